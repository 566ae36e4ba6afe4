#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace saiplan {

// An open file. Calls that fail return false and leave the cause in errno.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}  // Takes it over; -1 is none.
  // A new file is private to its owner.
  static Descriptor Open(const std::string& path, int flags);
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  explicit operator bool() const { return number_ >= 0; }
  int number() const { return number_; }

  // Fills all of `out`. Meeting the end of the file is ENODATA.
  bool Read(uint64_t offset, std::span<char> out) const;
  bool Write(uint64_t offset, std::string_view bytes) const;
  // Keeps others from locking this byte until the file is closed. EAGAIN if another has it.
  bool LockByte(uint64_t offset) const;
  // Whether `path` still names this file.
  bool IsAt(const std::string& path) const;

 private:
  int number_ = -1;
};

}  // namespace saiplan
