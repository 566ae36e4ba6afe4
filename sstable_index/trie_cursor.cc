#include "sstable_index/trie_cursor.h"

#include "base/status.h"

namespace saiplan::sstable {
namespace {

// Keys are at most 64 KiB, and escaping at most doubles them.
constexpr size_t kMaxDepth = size_t{1} << 18;
// 256 pointers of eight bytes, a header, and a payload.
constexpr uint64_t kMaxNodeBytes = 2100;

}  // namespace

void TrieCursor::Seek(std::string_view bound) {
  bound_ = bound;
  depth_ = 0;
  started_ = false;
}

inline bool TrieCursor::Enter(uint64_t position, bool on_bound) {
  if (depth_ == stack_.size()) {
    stack_.resize(depth_ * 2 + 16);
    path_.resize(stack_.size());
  }
  Frame& frame = stack_[depth_++];
  last_position_ = position;
  // A tree has fewer nodes than bytes; damage that makes nodes shared could take for ever.
  if (visits_left_-- == 0 || depth_ > kMaxDepth ||
      (fetched_ != nullptr && !fetched_->Need(position, kMaxNodeBytes)) ||
      !frame.node.Load(file_, position)) {
    damaged_ = true;
    depth_ = 0;
    return false;
  }
  frame.on_bound = on_bound && depth_ <= bound_.size();
  frame.next_slot = frame.on_bound ? frame.node.LowerBound(bound_[depth_ - 1]) : 0;
  payload_bits_ = frame.node.payload_bits();
  payload_position_ = frame.node.payload_position();
  return payload_bits_ != 0;
}

bool TrieCursor::Next() {
  if (!started_) {
    started_ = true;
    visits_left_ = file_.size();
    if (Enter(root_, true)) return true;
  }
  while (depth_ > 0) {
    Frame& frame = stack_[depth_ - 1];
    if (frame.next_slot >= frame.node.slots()) {
      --depth_;
      continue;
    }
    const int slot = frame.next_slot++;
    const uint64_t distance = frame.node.Distance(slot);
    if (distance == 0) continue;
    const auto label = static_cast<char>(frame.node.Label(slot));
    path_[depth_ - 1] = label;
    if (Enter(frame.node.position() - distance, frame.on_bound && label == bound_[depth_ - 1])) {
      return true;
    }
  }
  return false;
}

absl::Status TrieCursor::status() const {
  return damaged_ ? Damaged("malformed trie node at offset ", last_position_) : absl::OkStatus();
}

}  // namespace saiplan::sstable
