#pragma once

#include <arrow/result.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/time/time.h"

namespace arrow::fs {
class FileSystem;
struct S3Options;
}  // namespace arrow::fs

namespace saiplan::storage {

class Link;

struct ObjectInfo {
  std::string key;  // Within the bucket, from a slash.
  uint64_t size = 0;
  absl::Time modified;
  // Names the object's bytes, if the listing does: an ETag, or the like. Each read then checks it.
  std::optional<std::string> tag;
};

struct ObjectPage {
  std::vector<ObjectInfo> objects;
  std::vector<std::string> folders;  // Their names alone.
  std::string next;                  // What to list the next page with. Empty after the last.
};

// One bucket. Calls block, and cannot be interrupted. They fail with ENOENT for a folder that holds
// nothing, and for an object that is gone or is not the one that was listed.
class ObjectStore {
 public:
  virtual ~ObjectStore() = default;

  virtual arrow::Result<ObjectPage> List(const std::string& folder,
                                         const std::string& page) const = 0;
  virtual arrow::Status Read(const ObjectInfo& object, uint64_t offset,
                             std::span<char> out) const = 0;
  // The tag that the object has now: its MD5 in hex, where the store knows that.
  virtual arrow::Result<std::string> FetchTag(const ObjectInfo& object) const {
    return object.tag.value_or("");
  }
};

// Google Cloud Storage and Azure are read through Arrow.
std::shared_ptr<ObjectStore> ArrowObjects(std::shared_ptr<arrow::fs::FileSystem> files,
                                          std::string bucket);

// S3 is read through its own SDK, since Arrow drops the ETags from listings and reads. Asking for
// them doubles the round trips of a plan, and triples its requests. `link` hears of each 503 and
// 429.
std::shared_ptr<ObjectStore> S3Objects(const arrow::fs::S3Options& options, std::string bucket,
                                       const std::shared_ptr<Link>& link);

// Starts the SDK if need be, and has it stopped when the process exits.
arrow::Status StartS3();

}  // namespace saiplan::storage
