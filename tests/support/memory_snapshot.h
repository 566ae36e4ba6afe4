#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/digest.h"
#include "base/mutex.h"
#include "base/status.h"
#include "storage/cache/cache.h"
#include "storage/request/snapshot.h"
#include "table/view.h"
#include "tests/support/truth.h"

// Fixtures held in memory, so that a test can change their bytes or fail their reads.
namespace saiplan::storage {

// In an allocation of its exact size, so that a sanitizer sees any read past its end.
inline Blob BlobOf(std::string_view bytes) {
  const auto owner = std::make_shared<const std::vector<char>>(bytes.begin(), bytes.end());
  return {{owner->data(), owner->size()}, owner};
}

struct FileBehaviour {
  bool is_local = true;
  std::function<absl::Status()> before_read = absl::OkStatus;
};

class MemoryFile final : public File {
 public:
  MemoryFile(std::string name, std::string bytes, FileBehaviour behaviour)
      : name_(std::move(name)),
        bytes_(std::move(bytes)),
        identity_(Digest().Add(name_).Add(bytes_).Hex()),
        behaviour_(std::move(behaviour)) {}

  const std::string& name() const override { return name_; }
  std::string location() const override { return name_; }
  uint64_t size() const override { return bytes_.size(); }
  bool is_local() const override { return behaviour_.is_local; }

  absl::StatusOr<std::string> Identity(const Context& /*context*/) const override {
    RETURN_IF_ERROR(behaviour_.before_read());
    return identity_;
  }

  absl::Status ReadAt(const Context& /*context*/, uint64_t offset,
                      std::span<char> out) const override {
    RETURN_IF_ERROR(behaviour_.before_read());
    if (offset > size() || out.size() > size() - offset) return Damaged(name_, " is too short");
    bytes_.copy(out.data(), out.size(), offset);
    return absl::OkStatus();
  }

 private:
  std::string name_;
  std::string bytes_;
  std::string identity_;
  FileBehaviour behaviour_;
};

class FakeCache final : public Cache {
 public:
  absl::StatusOr<Blob> Load(const Context& context, const File& file) override {
    std::string bytes(file.size(), '\0');
    RETURN_IF_ERROR(file.ReadAt(context, 0, bytes));
    return BlobOf(bytes);
  }

  std::optional<Blob> Get(const Context& /*context*/, std::string_view key) override {
    const Lock lock(mutex_);
    const auto found = values_.find(key);
    return found == values_.end() ? std::nullopt : std::optional(found->second);
  }

  void Put(std::string_view key, std::span<const std::string_view> parts) override {
    std::string value;
    for (const std::string_view part : parts) value.append(part);
    const Lock lock(mutex_);
    values_[std::string(key)] = BlobOf(value);
  }

  CacheStats Stats() override { return {}; }

  absl::Status Clear() override {
    const Lock lock(mutex_);
    values_.clear();
    return absl::OkStatus();
  }

 private:
  Mutex mutex_;
  std::map<std::string, Blob, std::less<>> values_ ABSL_GUARDED_BY(mutex_);
};

using Contents = std::map<std::string, std::string>;  // By file name.

inline Contents FixtureContents(std::string_view fixture) {
  Contents contents;
  for (const auto& entry : std::filesystem::directory_iterator(cql::FixturePath(fixture))) {
    if (entry.is_regular_file()) contents[entry.path().filename()] = cql::ReadWhole(entry.path());
  }
  return contents;
}

inline Snapshot SnapshotOf(const Contents& contents, const FileBehaviour& behaviour = {}) {
  Folder folder;
  for (const auto& [name, bytes] : contents) {
    folder.files.push_back(std::make_shared<MemoryFile>(name, bytes, behaviour));
  }
  return {.schema = contents.at("schema.cql"),
          .nodes = {{.folders = {std::move(folder)}}},
          .ranges = {{.nodes = {0}}}};
}

}  // namespace saiplan::storage

namespace saiplan {

// One request of a test, which stands in for its view.
struct Request {
  explicit Request(OpenTables& tables, std::function<bool()> is_cancelled = nullptr)
      : context{.is_cancelled = std::move(is_cancelled)}, view(tables, context) {}
  operator const View&() const { return view; }  // NOLINT(google-explicit-constructor)

  Context context;
  const View view;
};

}  // namespace saiplan
