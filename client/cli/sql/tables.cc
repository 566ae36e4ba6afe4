#include "client/cli/sql/tables.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "client/cli/full/reading.h"
#include "client/cli/request.h"
#include "client/engine/local_client.h"
#include "server/requests.h"

namespace saiplan::cli {
namespace {

// Cassandra allows no other characters in the name of a table.
std::set<std::string> WordsOf(std::string text) {
  std::ranges::replace_if(text, [](char c) { return !absl::ascii_isalnum(c) && c != '_'; }, ' ');
  return absl::StrSplit(absl::AsciiStrToLower(text), ' ', absl::SkipEmpty());
}

}  // namespace

absl::StatusOr<std::unique_ptr<SqlTables>> SqlTables::Pin(const Job& job, LocalClient& client,
                                                          const std::string& statement) {
  std::unique_ptr<SqlTables> tables(new SqlTables(job, client));
  std::vector<storage::TableName>& names = tables->names_;
  v1::ListTablesRequest listing;
  *listing.mutable_sources() = job.request.sources();
  for (std::string& name : TablePatterns(job.flags)) listing.add_tables(std::move(name));
  RETURN_IF_ERROR(client.ListTables(listing, [&](v1::ListTablesResponse& part) {
    for (const v1::ListTablesResponse::Table& table : part.tables()) {
      const storage::TableName name = {table.keyspace(), table.table()};
      if (names.empty() || !names.back().Agrees(name)) names.push_back(name);
    }
    return absl::OkStatus();
  }));

  const std::set<std::string> words = WordsOf(statement);
  const auto is_named = [&](const storage::TableName& name) {
    return words.contains(absl::AsciiStrToLower(name.table));
  };
  tables->is_any_named_ = std::ranges::any_of(names, is_named);
  if (tables->is_any_named_) std::erase_if(names, std::not_fn(is_named));

  auto request = server::WithDataOf<v1::PinRequest>(job.request);
  // The sources of one table may be of kinds that only such a pin takes, as incremental backups
  // are.
  if (names.size() == 1) request.set_table(names.front().Spelling());
  for (const storage::TableName& name :
       std::span(names).first(names.size() == 1 ? 0 : names.size())) {
    request.add_tables(name.Spelling());
  }
  ASSIGN_OR_RETURN(const v1::PinResponse pinned, client.Pin(request));
  tables->pin_ = pinned.pin();
  return tables;
}

SqlTables::~SqlTables() {
  if (!pin_.empty()) Release(client_, pin_);
}

v1::PlanRequest SqlTables::RequestFor(const storage::TableName& name, const TableRead& read) const {
  v1::PlanRequest request;
  request.set_pin(pin_);
  request.set_table(name.Spelling());
  request.set_filter(read.filter);
  request.set_split_bytes(SplitBytes(job_, read.limit));
  v1::ReadOptions& options = *request.mutable_read() = job_.request.read();
  options.set_portable_types(true);  // DuckDB's intervals would lose a duration's nanoseconds.
  options.mutable_columns()->Assign(read.columns.begin(), read.columns.end());
  if (read.limit) options.set_limit(*read.limit);
  return request;
}

absl::StatusOr<const SqlTables::Opened*> SqlTables::Open(size_t table) {
  const Lock lock(mutex_);
  if (const auto known = opened_.find(table); known != opened_.end()) return &known->second;
  const storage::TableName& name = names_.at(table);
  return About(name.Spelling(), client_.Run([&](server::Call& call) ABSL_EXCLUSIVE_LOCKS_REQUIRED(
                                                mutex_) -> absl::StatusOr<const Opened*> {
    ASSIGN_OR_RETURN(const server::BoundRequest query,
                     client_.service().Prepare(call, RequestFor(name, {})));
    ASSIGN_OR_RETURN(const scanner::ScanOptions options, server::ScanOptionsOf(query));
    Opened opened{name, query.table->schema()};
    ASSIGN_OR_RETURN(opened.arrow_schema, scanner::ArrowSchema(opened.schema, options));
    for (const SSTable& sstable : query.table->sstables())
      opened.stored_rows += sstable.statistics().rows;
    return &opened_.emplace(table, std::move(opened)).first->second;
  }));
}

absl::StatusOr<v1::ExplainResponse> SqlTables::Explain(const Opened& table,
                                                       const std::string& filter) {
  const Lock lock(mutex_);
  if (const auto known = plans_.find({&table, filter}); known != plans_.end()) return known->second;
  ASSIGN_OR_RETURN(const v1::ExplainResponse plan,
                   client_.Explain(RequestFor(table.name, {filter})));
  return plans_[{&table, filter}] = plan;
}

absl::StatusOr<std::unique_ptr<RowSplits>> SqlTables::Scan(const Opened& table,
                                                           const TableRead& read) {
  v1::PlanRequest request = RequestFor(table.name, read);
  request.mutable_read()->set_no_columns(read.columns.empty());
  ASSIGN_OR_RETURN(std::unique_ptr<RowSplits> splits,
                   About(table.name.Spelling(), client_.Scan(request)));
  const Lock lock(mutex_);
  for (const v1::Warning& warning : splits->header().warnings()) {
    const std::string message = absl::StrCat(table.name.Spelling(), ": ", warning.message());
    if (warned_.insert(message).second) Warn(warning.kind(), message);
  }
  return splits;
}

void SqlTables::NoteFailure(const absl::Status& status) {
  const Lock lock(mutex_);
  failure_.Update(status);
}

absl::Status SqlTables::TakeFailure() {
  const Lock lock(mutex_);
  return std::exchange(failure_, absl::OkStatus());
}

}  // namespace saiplan::cli
