#include "base/checkpoint.h"

namespace saiplan::checkpoint_internal {

void Check() {
  steps_left = kStepsPerCheck;
  if (watched == nullptr) return;
  if (absl::Status status = watched->Check(); !status.ok()) throw Interruption{std::move(status)};
}

}  // namespace saiplan::checkpoint_internal
