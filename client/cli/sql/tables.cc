#include "client/cli/sql/tables.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "base/status.h"
#include "client/cli/full/reading.h"
#include "client/cli/request.h"
#include "client/engine/local_client.h"
#include "server/requests.h"

namespace saiplan::cli {

std::vector<size_t> SqlTables::Find(const storage::TableName& typed) const {
  std::vector<size_t> found;
  for (size_t index = 0; index < names_.size(); ++index) {
    if (absl::EqualsIgnoreCase(names_[index].table, typed.table) &&
        (typed.keyspace.empty() ||
         absl::EqualsIgnoreCase(names_[index].keyspace, typed.keyspace))) {
      found.push_back(index);
    }
  }
  const auto is_exact = [&](size_t index) { return typed.Agrees(names_[index]); };
  if (std::ranges::any_of(found, is_exact)) std::erase_if(found, std::not_fn(is_exact));
  return found;
}

absl::StatusOr<std::unique_ptr<SqlTables>> SqlTables::Pin(
    const Job& job, LocalClient& client, std::span<const storage::TableName> named) {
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

  // The sources of one table may be of kinds that only a pin of one takes, as incremental backups
  // are.
  const bool is_one_table = names.size() == 1;
  std::set<size_t> used;
  bool needs_all = false;
  for (const storage::TableName& typed : named) {
    const std::vector<size_t> found = tables->Find(typed);
    used.insert(found.begin(), found.end());
    needs_all |= found.empty() && !typed.keyspace.empty();
  }
  tables->is_any_named_ = !used.empty() && !needs_all;
  if (tables->is_any_named_) {
    std::vector<storage::TableName> kept(used.size());
    std::ranges::transform(used, kept.begin(), [&](size_t index) { return names[index]; });
    names = std::move(kept);
  }

  auto request = server::WithDataOf<v1::PinRequest>(job.request);
  if (is_one_table) {
    request.set_table(names.front().Spelling());
  } else {
    for (const storage::TableName& name : names) request.add_tables(name.Spelling());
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
  const auto describe = [&](server::Call& call) -> absl::StatusOr<Opened> {
    ASSIGN_OR_RETURN(const server::BoundRequest query,
                     client_.service().Prepare(call, RequestFor(name, {})));
    ASSIGN_OR_RETURN(const scanner::ScanOptions options, server::ScanOptionsOf(query));
    Opened opened{name, query.table->schema()};
    ASSIGN_OR_RETURN(opened.arrow_schema, scanner::ArrowSchema(opened.schema, options));
    for (const SSTable& sstable : query.table->sstables())
      opened.stored_rows += sstable.statistics().rows;
    return opened;
  };
  ASSIGN_OR_RETURN(Opened opened, About(name.Spelling(), client_.Run(describe)));
  return &opened_.emplace(table, std::move(opened)).first->second;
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
