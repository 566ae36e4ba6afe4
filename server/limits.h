#pragma once

#include <cstddef>

namespace saiplan::server {

inline constexpr size_t kMaxRequestBytes = size_t{32} << 20;
inline constexpr size_t kMaxMessageBytes = size_t{1} << 20;
inline constexpr size_t kMaxPinBytes = size_t{256} << 10;
inline constexpr size_t kMaxTables = 10'000;
inline constexpr size_t kMaxColumns = 10'000;
inline constexpr size_t kMaxKeysPerBatch = 1'000'000;
inline constexpr size_t kMaxFlightInfoBytes = size_t{128} << 20;

inline constexpr size_t kMaxWarningBytes = 32 << 10;  // In one message.

}  // namespace saiplan::server
