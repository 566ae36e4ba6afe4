#include "cql/type.h"

#include <algorithm>
#include <array>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "cql/format.h"

namespace saiplan::cql {
namespace {

struct Spelling {
  std::string_view name;
  std::string_view java_class;
  int size = -1;
};

// In the order of Kind.
constexpr auto kSpellings = std::to_array<Spelling>({
    {"ascii", "AsciiType"},
    {"text", "UTF8Type"},
    {"blob", "BytesType"},
    {"boolean", "BooleanType", 1},
    {"tinyint", "ByteType", 1},
    {"smallint", "ShortType", 2},
    {"int", "Int32Type", 4},
    {"bigint", "LongType", 8},
    {"varint", "IntegerType"},
    {"decimal", "DecimalType"},
    {"float", "FloatType", 4},
    {"double", "DoubleType", 8},
    {"date", "SimpleDateType", 4},
    {"time", "TimeType", 8},
    {"timestamp", "TimestampType", 8},
    {"uuid", "UUIDType", 16},
    {"timeuuid", "TimeUUIDType", 16},
    {"inet", "InetAddressType"},
    {"duration", "DurationType"},
    {"counter", "CounterColumnType"},
    {"empty", "EmptyType", 0},
    {"list", "ListType"},
    {"set", "SetType"},
    {"map", "MapType"},
    {"tuple", "TupleType"},
    {"", "UserType"},
    {"vector", "VectorType"},
});
static_assert(kSpellings.size() == static_cast<size_t>(Kind::kVector) + 1);

std::optional<Kind> FindKind(std::string_view Spelling::* field, std::string_view text) {
  const auto* found = std::ranges::find(kSpellings, text, field);
  if (found == kSpellings.end()) return std::nullopt;
  return static_cast<Kind>(found - kSpellings.begin());
}

class MarshalParser {
 public:
  explicit MarshalParser(std::string_view text) : rest_(text) {}

  absl::StatusOr<MarshalType> Parse() {
    ASSIGN_OR_RETURN(TypePtr type, ParseType(0, /*frozen=*/false));
    if (!rest_.empty()) return Malformed();
    return MarshalType{std::move(type), reversed_};
  }

 private:
  static TypePtr Share(Type type) { return std::make_shared<const Type>(std::move(type)); }
  static absl::Status Malformed() { return Damaged("malformed type name"); }

  bool Take(std::string_view symbol) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return absl::ConsumePrefix(&rest_, symbol);
  }

  std::string_view Word() {
    const std::string_view word = rest_.substr(0, rest_.find_first_of("(),:"));
    rest_.remove_prefix(word.size());
    return absl::StripAsciiWhitespace(word);
  }

  absl::StatusOr<TypePtr> ParseType(int depth, bool frozen) {
    if (depth > 2 * kMaxTypeDepth) return Damaged("a type is nested too deeply");
    std::string_view name = Word();
    absl::ConsumePrefix(&name, "org.apache.cassandra.db.marshal.");
    if (name == "LegacyTimeUUIDType") return NativeType(Kind::kTimeuuid);
    if (name == "DateType") return Share({.kind = Kind::kTimestamp, .legacy = Legacy::kDate});
    if (name == "LexicalUUIDType")
      return Share({.kind = Kind::kUuid, .legacy = Legacy::kLexicalUuid});
    if (name == "CompositeType") return ParseComposite(depth + 1);
    const std::optional<Kind> kind = FindKind(&Spelling::java_class, name);
    if (kind && *kind < Kind::kList) return NativeType(*kind);
    if (name == "FrozenType" || name == "ReversedType") {
      if (depth == 0 && name == "ReversedType") reversed_ = true;
      if (!Take("(")) return Malformed();
      ASSIGN_OR_RETURN(TypePtr inner, ParseType(depth + 1, /*frozen=*/true));
      if (!Take(")")) return Malformed();
      return inner;
    }
    if (!kind) return ParseCustom(name);
    Type type{*kind, !frozen && kind != Kind::kTuple && kind != Kind::kVector};
    if (!Take("(")) return Malformed();
    RETURN_IF_ERROR(ParseArguments(depth + 1, type));
    if (!Take(")")) return Malformed();
    return Share(std::move(type));
  }

  absl::StatusOr<TypePtr> ParseComposite(int depth) {
    Type type{.legacy = Legacy::kComposite};
    if (!Take("(")) return Malformed();
    do {
      type.descending_parts.push_back(MarshalParser(rest_).Word().ends_with("ReversedType"));
      ASSIGN_OR_RETURN(type.elements.emplace_back(), ParseType(depth, /*frozen=*/true));
    } while (Take(","));
    if (!Take(")")) return Malformed();
    return Share(std::move(type));
  }

  // Its arguments may be anything, within balanced brackets.
  absl::StatusOr<TypePtr> ParseCustom(std::string_view name) {
    const auto is_of_name = [](char c) {
      return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '$';
    };
    if (name.empty() || !std::ranges::all_of(name, is_of_name)) return Malformed();
    for (int open = Take("(") ? 1 : 0; open > 0; rest_.remove_prefix(1)) {
      if (rest_.empty()) return Malformed();
      open += static_cast<int>(rest_[0] == '(') - static_cast<int>(rest_[0] == ')');
    }
    return Share({.legacy = Legacy::kCustom, .name = std::string(name)});
  }

  absl::Status ParseArguments(int depth, Type& type) {
    if (type.kind == Kind::kUdt) {
      Word();  // The keyspace.
      if (!Take(",") || !absl::HexStringToBytes(Word(), &type.name)) return Malformed();
      if (!Take(",")) return absl::OkStatus();
    }
    do {
      if (type.kind == Kind::kUdt &&
          !(absl::HexStringToBytes(Word(), &type.field_names.emplace_back()) && Take(":"))) {
        return Malformed();
      }
      ASSIGN_OR_RETURN(type.elements.emplace_back(), ParseType(depth, /*frozen=*/true));
    } while (type.kind != Kind::kVector && Take(","));
    if (type.HasFields()) return absl::OkStatus();
    if (type.kind == Kind::kVector &&
        !(Take(",") && absl::SimpleAtoi(Word(), &type.dimensions) && type.dimensions > 0 &&
          type.dimensions <= kMaxVectorDimensions)) {
      return Malformed();
    }
    return type.elements.size() == (type.kind == Kind::kMap ? 2 : 1) ? absl::OkStatus()
                                                                     : Malformed();
  }

  std::string_view rest_;
  bool reversed_ = false;
};

}  // namespace

int Type::ScalarSize() const { return kSpellings[static_cast<size_t>(kind)].size; }

int Type::StoredSize() const {
  using enum Kind;
  if (kind == kTinyint || kind == kSmallint || kind == kDate || kind == kTime) return -1;
  if (kind != kVector) return ScalarSize();
  const int64_t size = int64_t{elements[0]->StoredSize()} * dimensions;
  return static_cast<int>(std::clamp<int64_t>(size, -1, std::numeric_limits<int>::max()));
}

bool Type::Holds(std::initializer_list<Kind> kinds) const {
  return std::ranges::count(kinds, kind) > 0 ||
         std::ranges::any_of(elements, [&](const TypePtr& part) { return part->Holds(kinds); });
}

bool Type::HoldsLegacy() const {
  return legacy != Legacy::kNone || std::ranges::any_of(elements, &Type::HoldsLegacy);
}

const Type* Type::FindCustom() const {
  for (const TypePtr& part : elements) {
    if (const Type* custom = part->FindCustom()) return custom;
  }
  return legacy == Legacy::kCustom ? this : nullptr;
}

std::string Type::ToString() const {
  const std::string_view word = kSpellings[static_cast<size_t>(kind)].name;
  if (!IsNested()) return std::string(word);
  if (kind == Kind::kVector)
    return absl::StrCat(word, "<", elements[0]->ToString(), ", ", dimensions, ">");
  const auto append = [](std::string* out, const TypePtr& part) { *out += part->ToString(); };
  std::string text = kind == Kind::kUdt
                         ? QuoteIdentifier(name)
                         : absl::StrCat(word, "<", absl::StrJoin(elements, ", ", append), ">");
  return multi_cell ? text : absl::StrCat("frozen<", text, ">");
}

TypePtr NativeType(Kind kind) {
  static const auto* const kTypes = [] {
    auto* types = new std::array<TypePtr, static_cast<size_t>(Kind::kList)>;
    for (size_t i = 0; i < types->size(); ++i) {
      (*types)[i] = std::make_shared<const Type>(Type{static_cast<Kind>(i)});
    }
    return types;
  }();
  return kTypes->at(static_cast<size_t>(kind));
}

std::optional<Kind> KindNamed(std::string_view lower_case_name) {
  return lower_case_name == "varchar" ? Kind::kText : FindKind(&Spelling::name, lower_case_name);
}

absl::StatusOr<MarshalType> ParseMarshalType(std::string_view text) {
  return MarshalParser(text).Parse();
}

}  // namespace saiplan::cql
