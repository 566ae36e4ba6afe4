#pragma once

#include <string>
#include <vector>

#include "storage/request/snapshot.h"

namespace saiplan::storage {

// What a request's sources come to.
struct Resolved {
  Snapshot snapshot;
  std::vector<std::string> sources;  // Canonical, each naming its snapshot.
  std::string pin;                   // From Pin::Encode.
  bool made_snapshot = false;        // For this request, so the caller must release the pin.
};

}  // namespace saiplan::storage
