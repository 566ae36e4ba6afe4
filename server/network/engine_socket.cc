#include "server/network/engine_socket.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/ascii.h"

namespace saiplan::server {

absl::StatusOr<std::unique_ptr<EngineSocket>> EngineSocket::Make() {
  // A socket's whole path must fit in 108 bytes, and is then read as a URL.
  constexpr size_t kLongestParent = 80;
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || c == '/' || c == '.' || c == '-' || c == '_';
  };
  std::error_code ignored;
  std::string folder = std::filesystem::temp_directory_path(ignored);
  if (!folder.starts_with('/') || folder.size() > kLongestParent ||
      !std::ranges::all_of(folder, is_plain))
    folder = "/tmp";
  folder += "/saiplan-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return absl::ErrnoToStatus(errno, folder);
  return std::unique_ptr<EngineSocket>(new EngineSocket(folder));
}

EngineSocket::EngineSocket(std::string folder) : folder_(std::move(folder)), parent_(getppid()) {}

EngineSocket::~EngineSocket() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

bool EngineSocket::IsAbandoned() const {
  pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
  char byte = 0;
  return getppid() != parent_ || (poll(&input, 1, 0) > 0 && read(STDIN_FILENO, &byte, 1) <= 0);
}

}  // namespace saiplan::server
