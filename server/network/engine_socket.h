#pragma once

#include <sys/types.h>

#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace saiplan::server {

// Where an engine listens: a Unix socket in a folder that only this user may enter.
class EngineSocket {
 public:
  static absl::StatusOr<std::unique_ptr<EngineSocket>> Make();
  ~EngineSocket();

  std::string address() const { return "unix:" + folder_ + "/socket"; }

  // Whether the process that started this one has ended, or has closed our standard input. A
  // process that it forked keeps that open, so neither sign is enough.
  bool IsAbandoned() const;

 private:
  explicit EngineSocket(std::string folder);

  const std::string folder_;
  const pid_t parent_;
};

}  // namespace saiplan::server
