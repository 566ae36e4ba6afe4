#pragma once

#include "absl/status/status.h"
#include "server/config.h"

namespace saiplan::server {

// Serves until SIGTERM or SIGINT, then drains. Call it before any other thread has started.
absl::Status Serve(const Config& config);

// Serves only this user, with the user's own rights, for as long as the parent process wants it. It
// prints its address when it is ready. Call it before any other thread has started.
absl::Status ServeParent(const Config& config);

}  // namespace saiplan::server
