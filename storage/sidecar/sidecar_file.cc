#include "storage/sidecar/sidecar_file.h"

#include <algorithm>
#include <map>

#include "base/digest.h"
#include "base/single_flight.h"
#include "base/status.h"
#include "base/thread_pool.h"
#include "cql/format.h"
#include "storage/file/local_file.h"
#include "storage/file/remote_file.h"
#include "storage/listing/store.h"
#include "storage/request/location.h"

namespace saiplan::storage {
namespace {

// Sidecar gives no ETag and no time, but Cassandra ends these files with a checksum:
// - an SAI file, of all its bytes;
// - a compressed Data.db, or else CRC.db, of the last chunk;
// - Statistics.db, of the header, which has the least timestamp and is never rewritten.
// So an SAI file vouches for itself, and the other two together for the rest of their SSTable.
constexpr uint64_t kTailBytes = 8;

struct Component {
  std::string Location() const {
    return absl::StrCat(snapshot->endpoint.tls ? "https://" : "http://",
                        snapshot->endpoint.Authority(), snapshot->RouteOf(entry));
  }

  absl::StatusOr<std::string> Tail(const Context& context) const {
    return last_bytes.Keep(context, [&]() -> absl::StatusOr<std::string> {
      std::string tail(std::min(entry.size, kTailBytes), '\0');
      RETURN_IF_ERROR(Download(context, entry.size - tail.size(), tail));
      return tail;
    });
  }

  absl::Status Read(const Context& context, uint64_t offset, std::span<char> out) const {
    const std::optional<std::string> tail = last_bytes.kept();
    if (tail && tail->size() == entry.size) {
      tail->copy(out.data(), out.size(), offset);
      return absl::OkStatus();
    }
    RETURN_IF_ERROR(Download(context, offset, out));
    if (offset + out.size() < entry.size || out.size() < kTailBytes) return absl::OkStatus();
    const std::string seen(out.end() - kTailBytes, out.end());
    ASSIGN_OR_RETURN(const std::string first, last_bytes.Keep(context, [&] { return seen; }));
    return first == seen ? absl::OkStatus() : Changed(Location());
  }

  absl::Status Download(const Context& context, uint64_t offset, std::span<char> out) const {
    if (out.empty()) return absl::OkStatus();  // Sidecar answers 416 for an empty file.
    const absl::Status status = snapshot->client->Download(context, snapshot->endpoint,
                                                           snapshot->RouteOf(entry), offset, out);
    if (absl::IsNotFound(status) || absl::IsOutOfRange(status)) return Changed(Location());
    return About(absl::StrCat(entry.name, " on ", snapshot->endpoint.Authority()), status);
  }

  const std::shared_ptr<const SidecarSnapshot> snapshot;
  const SidecarEntry entry;
  mutable SingleFlight<std::string> last_bytes;
};
using ComponentPtr = std::shared_ptr<const Component>;

class SidecarFile final : public RemoteFile {
 public:
  SidecarFile(ComponentPtr component, std::vector<ComponentPtr> witnesses)
      : component_(std::move(component)), witnesses_(std::move(witnesses)) {}

  const std::string& name() const override { return component_->entry.name; }
  std::string location() const override { return component_->Location(); }
  uint64_t size() const override { return component_->entry.size; }
  const Link* link() const override {
    return &component_->snapshot->client->LinkTo(component_->snapshot->endpoint);
  }

  std::string Place() const override {
    const SidecarSnapshot& snapshot = *component_->snapshot;
    Digest digest;
    digest.Add("sidecar").Add(snapshot.endpoint.address).Add(snapshot.endpoint.port);
    digest.Add(snapshot.keyspace).Add(component_->entry.directory).Add(name()).Add(size());
    return digest.Hex();
  }

  absl::StatusOr<std::string> Identity(const Context& context) const override {
    const auto is_unknown = [](const ComponentPtr& each) { return !each->last_bytes.kept(); };
    if (std::ranges::all_of(witnesses_, is_unknown)) {
      RETURN_IF_ERROR(RemoteThreads::Get().tasks.ForEach(
          witnesses_.size(), [&](size_t i) { return witnesses_[i]->Tail(context).status(); }));
    }
    Digest digest;
    digest.Add(Place());
    for (const ComponentPtr& witness : witnesses_) {
      ASSIGN_OR_RETURN(const std::string tail, witness->Tail(context));
      digest.Add(witness->entry.size).Add(tail);
    }
    return digest.Hex();
  }

  absl::Status ReadAt(const Context& context, uint64_t offset, std::span<char> out) const override {
    RETURN_IF_ERROR(CheckBounds(*this, offset, out.size()));
    return component_->Read(context, offset, out);
  }

 private:
  const ComponentPtr component_;
  const std::vector<ComponentPtr> witnesses_;
};

std::vector<ComponentPtr> WitnessesOf(const std::string& name,
                                      const std::map<std::string, ComponentPtr>& folder) {
  const std::string stem = name.substr(0, name.rfind('-') + 1);
  const auto data = folder.find(stem + (folder.contains(stem + "CRC.db") ? "CRC.db" : "Data.db"));
  const auto statistics = folder.find(stem + "Statistics.db");
  if (IsSaiFile(name) || data == folder.end() || statistics == folder.end())
    return {folder.at(name)};
  return {data->second, statistics->second};
}

}  // namespace

// Without quotes, Sidecar lowers a name's case on some routes, and refuses a leading digit on all.
std::string SidecarSnapshot::KeyspaceRoute() const {
  return absl::StrCat("/api/v1/keyspaces/", Escape(cql::QuoteIdentifier(keyspace)));
}

std::string SidecarSnapshot::Route() const {
  return absl::StrCat(KeyspaceRoute(), "/tables/", Escape(cql::QuoteIdentifier(table)),
                      "/snapshots/", Escape(name));
}

// This route takes the names of folders, so quotes do not help.
std::string SidecarSnapshot::RouteOf(const SidecarEntry& component) const {
  return absl::StrCat("/api/v1/keyspaces/", Escape(keyspace), "/tables/",
                      Escape(component.directory), "/snapshots/", Escape(name), "/components/",
                      Escape(component.name), "?dataDirectoryIndex=", component.data_directory);
}

std::string SidecarSnapshot::ToString() const {
  return absl::StrCat("snapshot ", name, " of ", keyspace, ".", table, " on ",
                      endpoint.Authority());
}

std::vector<Folder> SidecarFolders(SidecarSnapshot snapshot,
                                   std::span<const SidecarEntry> entries) {
  const auto shared = std::make_shared<const SidecarSnapshot>(std::move(snapshot));
  std::map<uint64_t, std::map<std::string, ComponentPtr>> directories;
  for (const SidecarEntry& entry : entries) {
    if (!IsPlainName(entry.name) || !entry.name.ends_with(".db") || IsUnread(entry.name)) continue;
    directories[entry.data_directory][entry.name] = std::make_shared<Component>(shared, entry);
  }
  std::vector<Folder> folders;
  for (const auto& [index, components] : directories) {
    Folder& folder = folders.emplace_back();
    for (const auto& [name, component] : components) {
      folder.files.push_back(
          std::make_shared<SidecarFile>(component, WitnessesOf(name, components)));
    }
  }
  return folders;
}

}  // namespace saiplan::storage
