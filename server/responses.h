#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "planner/plan.h"
#include "saiplan/v1/planner.pb.h"
#include "table/table.h"

// Turns what the planner gives into messages.
namespace saiplan::server {

// Takes each message of a stream, and may change it. A failure ends the stream.
template <typename Message>
using Sink = absl::FunctionRef<absl::Status(Message&)>;

using Warnings = google::protobuf::RepeatedPtrField<v1::Warning>;

// Adds as many as fit in `max_bytes`, and then one that counts the rest.
void AddWarnings(std::span<const Warning> warnings, size_t max_bytes, Warnings& out);

// The `notes` of a message that has these warnings.
void AddNotes(const Warnings& warnings, const Table& table,
              google::protobuf::RepeatedPtrField<std::string>& notes);

void AddSizes(const planner::Split& split, v1::Sizes& sizes);

// Sends splits as messages of at most `max_bytes`, and reuses their buffers.
class SplitSender {
 public:
  SplitSender(const Table& table, size_t max_bytes, Sink<v1::PlanResponse> sink)
      : table_(table), max_bytes_(max_bytes), sink_(sink) {}

  absl::Status Send(const planner::Split& split, std::string_view handle, bool with_ranges);

 private:
  struct Names {
    std::string data_file;
    std::string location;
  };

  v1::Split& part() { return *message_.mutable_split(); }
  void StartPart();
  // Takes room for up to `count` items beside `overhead`, in the next message if this one is full.
  absl::StatusOr<size_t> Reserve(size_t count, size_t item_bytes, size_t overhead);
  v1::SSTableRanges& Entry(const Names& names);
  absl::Status AddSSTable(const planner::SSTableRanges& ranges);

  const Table& table_;
  const size_t max_bytes_;
  const Sink<v1::PlanResponse> sink_;
  absl::flat_hash_map<size_t, Names> names_;
  v1::PlanResponse message_;
  v1::SSTableRanges* entry_ = nullptr;  // In `message_`, for the SSTable being added.
  uint32_t index_ = 0;
  size_t room_ = 0;
};

// Adds the table's sizes, the leaves and the fallbacks, as many as fit in `max_bytes`.
void AddReport(const planner::PlanReport& report, const Table& table, size_t max_bytes,
               v1::PlanTotals& totals);

absl::StatusOr<v1::DescribeTableResponse> Describe(const View& view, const Table& table);

}  // namespace saiplan::server
