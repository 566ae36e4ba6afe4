#pragma once

#include "client/cli/commands.h"

namespace saiplan::cli {

// The parts of the command that differ between its two programs. Those that need Arrow or gRPC are
// null in `saiplan`, whose `hand_over` then becomes `saiplan-full`.
struct Program {
  void (*hand_over)(const Flags&, char** argv) = nullptr;
  std::unique_ptr<LocalClient> (*open_local)(const server::Config&,
                                             absl::Duration timeout) = nullptr;
  decltype(Client::Connect)* connect = nullptr;
  absl::Status (*serve)(const server::Config&) = nullptr;
  decltype(Scan)* scan = nullptr;
};

int Main(const Program& program, int argc, char** argv);

}  // namespace saiplan::cli
