#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "saiplan/client.h"

namespace saiplan {

// What is left at its default is taken as the command takes it: from SAIPLAN_* variables, or to fit
// the machine.
struct EngineOptions {
  uint64_t threads = 0;
  uint64_t memory_bytes = 0;
  std::string cache_dir;
  absl::Duration timeout = absl::InfiniteDuration();  // For each call.
};

// A client that needs no server. It plans and reads in this process, with the user's own rights.
absl::StatusOr<std::unique_ptr<Client>> OpenEngine(const EngineOptions& options);

}  // namespace saiplan
