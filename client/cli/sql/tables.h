#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "client/cli/commands.h"
#include "cql/schema.h"
#include "storage/request/table_name.h"

namespace saiplan::cli {

// What DuckDB asks of one table.
struct TableRead {
  std::string filter;
  std::vector<std::string> columns;
  std::optional<uint64_t> limit;
};

// The tables that a statement may read, all from one pin. Thread-safe.
class SqlTables {
 public:
  struct Opened {
    storage::TableName name;
    cql::Schema schema;
    std::shared_ptr<arrow::Schema> arrow_schema;
    uint64_t stored_rows = 0;
  };

  // Pins the tables that a statement names. If it names none of ours, or names something else in a
  // keyspace, as a mistake or information_schema does, it pins all.
  static absl::StatusOr<std::unique_ptr<SqlTables>> Pin(const Job& job, LocalClient& client,
                                                        std::span<const storage::TableName> named);
  ~SqlTables();

  const std::vector<storage::TableName>& names() const { return names_; }
  // The indexes of the names that SQL's `typed` may mean. Case counts only where it tells them
  // apart.
  std::vector<size_t> Find(const storage::TableName& typed) const;
  bool is_any_named() const { return is_any_named_; }

  // The result lives as long as this.
  absl::StatusOr<const Opened*> Open(size_t table);
  absl::StatusOr<v1::ExplainResponse> Explain(const Opened& table, const std::string& filter);
  absl::StatusOr<std::unique_ptr<RowSplits>> Scan(const Opened& table, const TableRead& read);

  // DuckDB turns a failure into text, so the first is kept here with its code.
  void NoteFailure(const absl::Status& status);
  absl::Status TakeFailure();

 private:
  SqlTables(const Job& job, LocalClient& client) : job_(job), client_(client) {}
  v1::PlanRequest RequestFor(const storage::TableName& name, const TableRead& read) const;

  const Job& job_;
  LocalClient& client_;
  std::string pin_;
  std::vector<storage::TableName> names_;
  bool is_any_named_ = false;
  Mutex mutex_;
  std::map<size_t, Opened> opened_ ABSL_GUARDED_BY(mutex_);
  std::map<std::pair<const Opened*, std::string>, v1::ExplainResponse> plans_
      ABSL_GUARDED_BY(mutex_);
  std::set<std::string> warned_ ABSL_GUARDED_BY(mutex_);
  absl::Status failure_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace saiplan::cli
