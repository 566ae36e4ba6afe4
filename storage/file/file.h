#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/context.h"

namespace saiplan::storage {

class Link;
class Mapping;

// Read-only bytes in memory or mapped, kept alive by `owner`. Aligned to at least 8.
struct Blob {
  std::string_view bytes;
  std::shared_ptr<const void> owner;
  std::shared_ptr<const Mapping> mapping;  // Set if they are a file's own pages.
};

// One version of a file, wherever it lies. Thread-safe. A file that has since changed or gone
// fails to read; it never gives other bytes.
class File {
 public:
  virtual ~File() = default;

  virtual const std::string& name() const = 0;  // "nb-1-big-Data.db"
  virtual std::string location() const = 0;     // The full path or URL, free of credentials.
  virtual uint64_t size() const = 0;
  virtual bool is_local() const = 0;
  virtual absl::Time modified() const { return absl::UnixEpoch(); }  // Where its store tells.
  virtual const Link* link() const { return nullptr; }  // What a remote file comes over.

  // Differs whenever the table, node, name, size or content differs, and is the same in each
  // snapshot that holds the file. Opaque bytes. May ask the remote end, once per File.
  virtual absl::StatusOr<std::string> Identity(const Context& context) const = 0;

  // A hash of the location and the identity, where that is known with no request. Else 0.
  virtual uint64_t fingerprint() const { return 0; }

  // Fills all of `out`, or fails.
  virtual absl::Status ReadAt(const Context& context, uint64_t offset,
                              std::span<char> out) const = 0;

  // The same, into memory of its own, within the budget.
  virtual absl::StatusOr<Blob> ReadBlob(const Context& context, uint64_t offset,
                                        uint64_t size) const;
  // Tells a disk of bytes that will soon be read.
  virtual void WillNeed(uint64_t /*offset*/, uint64_t /*size*/) const {}

  struct Read {
    uint64_t offset = 0;
    std::span<char> out;
  };
  // The same for several places, which may cost less than each by itself.
  virtual absl::Status ReadEach(const Context& context, std::span<const Read> reads) const {
    for (const Read& read : reads) {
      if (absl::Status status = ReadAt(context, read.offset, read.out); !status.ok()) return status;
    }
    return absl::OkStatus();
  }
};
using FilePtr = std::shared_ptr<const File>;

}  // namespace saiplan::storage
