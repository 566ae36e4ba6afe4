#include "server/requests.h"

#include <charconv>
#include <cmath>

#include "base/checkpoint.h"
#include "base/status.h"
#include "cql/filter.h"
#include "cql/value.h"
#include "google/protobuf/util/time_util.h"
#include "server/limits.h"

namespace saiplan::server {
namespace {

using google::protobuf::util::TimeUtil;

std::string RealToText(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  char text[32];
  return {text, std::to_chars(text, text + sizeof(text), value).ptr};
}

absl::StatusOr<cql::Literal> ToLiteral(const v1::Literal& literal);

absl::StatusOr<cql::Literal> ToNested(cql::Literal::Form form, const v1::Literals& literals) {
  using enum cql::Literal::Form;
  if ((form == kMap || form == kUdt) && literals.elements_size() % 2 != 0) {
    return Invalid("a map or UDT literal needs an even number of elements");
  }
  cql::Literal nested{.form = form};
  for (const v1::Literal& element : literals.elements()) {
    ASSIGN_OR_RETURN(nested.elements.emplace_back(), ToLiteral(element));
  }
  return nested;
}

absl::StatusOr<cql::Literal> ToLiteral(const v1::Literal& literal) {
  Checkpoint();
  using enum cql::Literal::Form;
  switch (literal.value_case()) {
    case v1::Literal::VALUE_NOT_SET:
      // A kind of literal from a later API must not read as NULL.
      if (!literal.unknown_fields().empty()) return Invalid("unknown kind of literal");
      return cql::Literal{};
    case v1::Literal::kBoolean:
      return cql::Literal{kBoolean, literal.boolean() ? "true" : "false"};
    case v1::Literal::kInteger:
      return cql::Literal{kNumber, absl::StrCat(literal.integer())};
    case v1::Literal::kReal:
      return cql::Literal{kNumber, RealToText(literal.real())};
    case v1::Literal::kDecimal:
      return cql::Literal{kNumber, literal.decimal()};
    case v1::Literal::kText:
      return cql::Literal{kString, literal.text()};
    case v1::Literal::kBinary:
      return cql::Literal{kBlob, literal.binary()};
    case v1::Literal::kDateDays:
      return cql::Literal{kDateDays, absl::StrCat(literal.date_days())};
    case v1::Literal::kTimeNanos:
      return cql::Literal{kTimeNanos, absl::StrCat(literal.time_nanos())};
    case v1::Literal::kTimestampMicros:
      return cql::Literal{kTimeMicros, absl::StrCat(literal.timestamp_micros())};
    case v1::Literal::kList:
      return ToNested(kList, literal.list());
    case v1::Literal::kSet:
      return ToNested(kSet, literal.set());
    case v1::Literal::kMap:
      return ToNested(kMap, literal.map());
    case v1::Literal::kTuple:
      return ToNested(kTuple, literal.tuple());
    case v1::Literal::kUdt:
      return ToNested(kUdt, literal.udt());
  }
  return Invalid("unknown kind of literal");
}

absl::Status CheckShape(const v1::Expression& tree) {
  using Tree = v1::Expression;
  const Tree::Op op = tree.op();
  if (op == Tree::OP_UNSPECIFIED || !Tree::Op_IsValid(op)) {
    return Invalid("an expression has no known op");
  }
  const bool is_test = op > Tree::OP_NOT;
  const int literals = op == Tree::OP_IN                   ? tree.literals_size()
                       : op == Tree::OP_BETWEEN            ? 2
                       : is_test && op != Tree::OP_IS_NULL ? 1
                                                           : 0;
  const int children = op == Tree::OP_AND || op == Tree::OP_OR ? tree.children_size()
                       : op == Tree::OP_NOT                    ? 1
                                                               : 0;
  if (tree.literals_size() != literals || tree.children_size() != children ||
      tree.has_selector() != is_test) {
    return Invalid(Tree::Op_Name(op), " takes ", is_test ? "a" : "no", " selector, ", literals,
                   " literals and ", children, " children");
  }
  if (!v1::Selector::Function_IsValid(tree.selector().function())) {
    return Invalid("a selector has an unknown function");
  }
  const v1::Selector& selector = tree.selector();
  if (selector.fields().empty() == (selector.function() == v1::Selector::FUNCTION_FIELD) ||
      std::ranges::any_of(selector.fields(), &std::string::empty)) {
    return Invalid("FUNCTION_FIELD takes the names of fields, and no other function does");
  }
  return absl::OkStatus();
}

// Protobuf's parser has bounded the depth.
absl::StatusOr<cql::Expression> FromTree(const v1::Expression& tree) {
  static_assert(static_cast<int>(cql::Expression::Op::kILike) == v1::Expression::OP_ILIKE - 1);
  static_assert(static_cast<int>(cql::Selector::Function::kPart) == v1::Selector::FUNCTION_FIELD);
  RETURN_IF_ERROR(CheckShape(tree));
  Checkpoint();
  cql::Expression expression{.op = static_cast<cql::Expression::Op>(tree.op() - 1)};
  for (const v1::Expression& child : tree.children()) {
    ASSIGN_OR_RETURN(expression.children.emplace_back(), FromTree(child));
  }
  expression.literals.reserve(tree.literals_size());
  for (const v1::Literal& literal : tree.literals()) {
    ASSIGN_OR_RETURN(expression.literals.emplace_back(), ToLiteral(literal));
  }
  if (tree.has_selector()) {
    const v1::Selector& selector = tree.selector();
    expression.selector.function = static_cast<cql::Selector::Function>(selector.function());
    if (selector.function() != v1::Selector::FUNCTION_TOKEN) {
      expression.selector.columns = {selector.column()};
    }
    ASSIGN_OR_RETURN(expression.selector.map_key, ToLiteral(selector.map_key()));
    for (const std::string& field : selector.fields()) expression.selector.path.push_back({field});
  }
  return expression;
}

absl::StatusOr<storage::Consistency> ToConsistency(v1::Consistency level) {
  using enum storage::Consistency;
  constexpr storage::Consistency kLevels[] = {
      kLocalQuorum, kOne, kTwo, kThree, kQuorum, kLocalOne, kLocalQuorum, kEachQuorum, kAll};
  static_assert(std::size(kLevels) == v1::Consistency_ARRAYSIZE);
  if (!v1::Consistency_IsValid(level)) return Invalid("unknown consistency level");
  return kLevels[level];
}

absl::StatusOr<std::vector<cql::Operand>> ToColumns(const v1::ReadOptions& read,
                                                    const cql::Schema& schema) {
  std::vector<cql::Operand> columns;
  std::optional<size_t> star;  // Where all the table's columns go.
  if (read.columns().empty() && !read.no_columns()) star = 0;
  for (const std::string& text : read.columns()) {
    if (text == "*" && !schema.FindColumn(text)) {
      if (std::exchange(star, columns.size())) return Invalid("the columns have * twice");
      continue;
    }
    ASSIGN_OR_RETURN(columns.emplace_back(), cql::ParseOperand(text, schema));
  }
  if (!star) return columns;

  std::vector<cql::Operand> all;
  for (int index = 0; const cql::Column& column : schema.columns) {
    all.push_back({.column = index++, .type = column.type, .name = column.name});
  }
  std::vector<cql::Operand> before;
  for (size_t index = 0; cql::Operand& operand : columns) {
    const bool is_before = index++ < *star;
    if (operand.source == cql::Operand::Source::kColumn &&
        (operand.as_text || operand.decimal_scale)) {
      all[operand.column] = operand;
    } else {
      (is_before ? before : all).push_back(std::move(operand));
    }
  }
  all.insert(all.begin(), before.begin(), before.end());
  return all;
}

cql::TokenRange SliceOf(const v1::PlanRequest& request) {
  if (!request.has_slice()) return {};
  return {request.slice().start(), request.slice().end()};
}

}  // namespace

absl::Time ToTime(const google::protobuf::Timestamp& time) {
  return absl::FromUnixSeconds(time.seconds()) + absl::Nanoseconds(time.nanos());
}

void SetTime(absl::Time time, google::protobuf::Timestamp& out) {
  const timespec parts = absl::ToTimespec(time);
  out.set_seconds(parts.tv_sec);
  out.set_nanos(static_cast<int32_t>(parts.tv_nsec));
}

absl::StatusOr<storage::SourceRequest> ToSourceRequest(const v1::PlanRequest& request) {
  if (request.sources().empty() && request.pin().empty()) return Invalid("no source was given");
  if (!request.pin().empty() &&
      (!request.sources().empty() || !request.schema().empty() || !request.token_map().empty() ||
       !request.datacenter().empty() || request.consistency() != v1::CONSISTENCY_UNSPECIFIED)) {
    return Invalid("a pin stands in for sources, schema, token map, datacenter and consistency: ",
                   "give the pin or those");
  }
  if (static_cast<size_t>(request.sources_size()) > storage::kMaxSources) {
    return Invalid(request.sources_size(), " sources are past the limit of ", storage::kMaxSources);
  }
  if (!TimeUtil::IsTimestampValid(request.reference_time())) {
    return Invalid("the reference time must lie in the years 1 to 9999");
  }
  storage::SourceRequest sources{.sources = {request.sources().begin(), request.sources().end()},
                                 .schema = request.schema(),
                                 .table = request.table(),
                                 .token_map = request.token_map(),
                                 .datacenter = request.datacenter(),
                                 .slice = SliceOf(request)};
  if (sources.slice.empty()) {
    return Invalid("the slice (", sources.slice.start, ", ", sources.slice.end,
                   "] is empty or wraps: its start must be below its end");
  }
  ASSIGN_OR_RETURN(sources.consistency, ToConsistency(request.consistency()));
  if (request.has_snapshot_ttl()) {
    if (request.snapshot_ttl().seconds() <= 0) {
      return Invalid("the snapshot TTL must be at least a second");
    }
    sources.snapshot_ttl = absl::Seconds(request.snapshot_ttl().seconds());
  }
  return sources;
}

absl::StatusOr<cql::Expression> ToExpression(const v1::PlanRequest& request) {
  ASSIGN_OR_RETURN(cql::Expression text, cql::ParseExpression(request.filter()));
  if (!request.has_expression()) return text;
  ASSIGN_OR_RETURN(cql::Expression tree, FromTree(request.expression()));
  if (text.op == cql::Expression::Op::kTrue) return tree;
  cql::Expression both{.op = cql::Expression::Op::kAnd};
  both.children.push_back(std::move(text));
  both.children.push_back(std::move(tree));
  return both;
}

absl::StatusOr<planner::PlanOptions> ToPlanOptions(const v1::PlanRequest& request) {
  if (request.split_count() > planner::kMaxSplits) {
    return Invalid(request.split_count(), " splits are past the limit of ", planner::kMaxSplits);
  }
  return planner::PlanOptions{.slice = SliceOf(request),
                              .max_ranges = request.max_ranges(),
                              .split_count = request.split_count(),
                              .split_bytes = request.split_bytes(),
                              .bypass_result_cache = request.bypass_result_cache()};
}

absl::StatusOr<scanner::ScanOptions> ToScanOptions(const v1::ReadOptions& read,
                                                   const cql::Schema& schema) {
  if (read.no_columns() && !read.columns().empty()) {
    return Invalid("give columns or no_columns, not both");
  }
  if (static_cast<size_t>(read.columns_size()) > kMaxColumns) {
    return Invalid(read.columns_size(), " columns are past the limit of ", kMaxColumns);
  }
  if (read.decimal_scale() > 38) return Invalid("the decimal scale must be at most 38");
  if (!v1::ReadOptions::Rendering_IsValid(read.rendering())) return Invalid("unknown rendering");

  scanner::ScanOptions options;
  ASSIGN_OR_RETURN(options.columns, ToColumns(read, schema));
  using Rendering = scanner::TypeOptions::Rendering;
  static_assert(static_cast<int>(Rendering::kJson) == v1::ReadOptions::RENDERING_JSON);
  options.types.rendering = static_cast<Rendering>(read.rendering());
  options.types.big_numbers_as_text = read.big_numbers_as_text();
  if (read.has_decimal_scale())
    options.types.decimal_scale = static_cast<int>(read.decimal_scale());
  options.types.uuids_as_text = read.uuids_as_text();
  options.types.inets_as_binary = read.inets_as_binary();
  options.types.times_as_integers = read.times_as_integers();
  options.types.portable = read.portable_types();
  if (read.has_limit()) options.limit = read.limit();
  options.batch_rows = read.batch_rows();
  return options;
}

absl::StatusOr<scanner::PrimaryKey> ToPrimaryKey(const v1::PrimaryKey& key,
                                                 const cql::Schema& schema) {
  const int key_size = schema.partition_key_size;
  if (key.literals().empty()) {
    if (key.partition_key().empty() ||
        key.clustering_size() + int64_t{key.null_clustering()} > schema.clustering_size) {
      return Invalid("resume_after needs a partition key and at most ", schema.clustering_size,
                     " clustering values");
    }
    return scanner::PrimaryKey{key.partition_key(),
                               {key.clustering().begin(), key.clustering().end()},
                               key.null_clustering()};
  }
  if (key.literals_size() < key_size || key.literals_size() > key_size + schema.clustering_size) {
    return Invalid("resume_after needs ", key_size, " to ", key_size + schema.clustering_size,
                   " literals");
  }
  std::vector<std::string> values(key.literals_size());
  for (int i = 0; i < key.literals_size(); ++i) {
    const cql::Column& column = schema.columns[i];
    ASSIGN_OR_RETURN(values[i], About(column.name, cql::ParseValue(*column.type, key.literals(i))));
  }
  const std::vector<std::string_view> parts(values.begin(), values.begin() + key_size);
  return scanner::PrimaryKey{cql::JoinPartitionKey(parts),
                             {values.begin() + key_size, values.end()}};
}

}  // namespace saiplan::server
