#include "table/view.h"

#include "base/digest.h"
#include "storage/file/mapping.h"

namespace saiplan {
namespace {

// Part of every key. Raise it when the layout or meaning of anything derived changes.
constexpr uint64_t kDerivedVersion = 3;
constexpr uint64_t kItemOverhead = 4096;
constexpr size_t kMaxBackgroundTasks = 64;

}  // namespace

absl::StatusOr<std::string> KeyOf(const Context& context, std::string_view what,
                                  std::span<const storage::File* const> files) {
  Digest digest;
  digest.Add(kDerivedVersion).Add(what);
  for (const storage::File* file : files) {
    if (file == nullptr) continue;
    ASSIGN_OR_RETURN(const std::string identity, file->Identity(context));
    digest.Add(identity);
  }
  return digest.Hex();
}

absl::Status View::CheckOwnFiles() const {
  const Lock lock(mutex_);
  for (const auto& mapping : mappings_) RETURN_IF_ERROR(mapping->Check());
  return absl::OkStatus();
}

absl::Status View::CheckFiles() const {
  for (const View* view = this; view != nullptr; view = view->outer_)
    RETURN_IF_ERROR(view->CheckOwnFiles());
  return absl::OkStatus();
}

void View::Hold(std::shared_ptr<const storage::Mapping> mapping) const {
  if (mapping == nullptr) return;
  const Lock lock(mutex_);
  mappings_.insert(std::move(mapping));
}

void View::Count(const storage::Blob& blob) const {
  if (blob.mapping != nullptr) return Hold(blob.mapping);
  const Lock lock(mutex_);
  if (outer_ != nullptr) heap_.emplace_back(blob.owner, blob.bytes.size());
}

void View::Prefetch(std::span<const storage::File* const> files, uint64_t most_bytes) const {
  std::vector<const storage::File*> remote;
  for (const storage::File* file : files) {
    if (file != nullptr && !file->is_local()) remote.push_back(file);
  }
  std::ranges::sort(remote);
  remote.erase(std::ranges::unique(remote).begin(), remote.end());
  const auto fetch = [&](size_t index) {
    const storage::File* file = remote[index];
    const absl::Status status = file->size() > most_bytes || file->name().ends_with("-Data.db")
                                    ? file->Identity(context_).status()
                                    : cache().Fetch(context_, *file);
    return IsInterruption(status) ? status : absl::OkStatus();
  };
  pool(/*is_local=*/false).ForEach(remote.size(), fetch).IgnoreError();
}

absl::StatusOr<storage::Blob> View::Load(const storage::File& file) const {
  ASSIGN_OR_RETURN(storage::Blob blob, cache().Load(context_, file));
  Count(blob);
  return blob;
}

std::optional<storage::Blob> View::LoadStored(const std::string& key) const {
  std::optional<storage::Blob> blob = cache().Get(context_, key);
  if (blob) Count(*blob);
  return blob;
}

absl::StatusOr<LargeArrays> View::Allocate(size_t bytes) const {
  ASSIGN_OR_RETURN(LargeArrays arrays, LargeArrays::Make(context_, bytes));
  Count({{arrays.Take<char>(0).data(), arrays.size()}, arrays.owner()});
  return arrays;
}

// An item with a file that was cut counts as absent, so the request opens that file anew.
MemoryCache::ItemPtr View::FindItem(const std::string& key) const {
  MemoryCache::ItemPtr item = tables_.memory_.Find(key);
  if (item == nullptr) return nullptr;
  const Lock lock(mutex_);
  for (const auto& weak : item->mappings) {
    auto mapping = weak.lock();
    if (mapping == nullptr || mappings_.contains(mapping)) continue;
    if (!mapping->Check().ok()) return nullptr;
    mappings_.insert(std::move(mapping));
  }
  return item;
}

absl::StatusOr<MemoryCache::ItemPtr> View::Build(MakeItem make) const {
  const View maker(this);
  absl::StatusOr<MemoryCache::Item> item = make(maker);
  RETURN_IF_ERROR(maker.CheckOwnFiles());
  RETURN_IF_ERROR(item.status());
  item->bytes += kItemOverhead;
  item->reservation = Charge(context_, item->bytes);
  const Lock lock(maker.mutex_);
  // What the object does not hold has been freed by now.
  for (const auto& [owner, bytes] : maker.heap_) item->bytes += owner.expired() ? 0 : bytes;
  item->mappings.assign(maker.mappings_.begin(), maker.mappings_.end());
  return std::make_shared<const MemoryCache::Item>(*std::move(item));
}

absl::StatusOr<MemoryCache::ItemPtr> View::GetItem(const std::string& key, MakeItem make) const {
  if (MemoryCache::ItemPtr kept = FindItem(key)) {
    ++context_.cache_hits;
    return kept;
  }
  const auto build = [&]() -> absl::StatusOr<MemoryCache::ItemPtr> {
    if (MemoryCache::ItemPtr kept = FindItem(key)) return kept;  // Its maker has just finished.
    ASSIGN_OR_RETURN(MemoryCache::ItemPtr item, Build(make));
    tables_.memory_.Keep(key, item);
    return item;
  };
  ASSIGN_OR_RETURN(MemoryCache::ItemPtr item, tables_.builds_.Share(context_, key, build));
  for (const auto& mapping : item->mappings) Hold(mapping.lock());
  return item;
}

void View::Store(std::string key, std::vector<std::string_view> parts,
                 std::shared_ptr<const void> owner) const {
  const bool may_wait = owner != nullptr;
  const auto store = [key = std::move(key), parts = std::move(parts),
                      owner = std::move(owner)](const View& view) {
    // A server that stops still writes it.
    return Interruptibly(nullptr, [&] { return view.cache().Put(key, parts), absl::OkStatus(); });
  };
  if (!may_wait || !RunLater(store)) store(*this).IgnoreError();
}

bool View::RunLater(std::function<absl::Status(const View&)> work) const {
  if (!tables_.options_.has_background || tables_.background_tasks_ >= kMaxBackgroundTasks)
    return false;
  ++tables_.background_tasks_;
  tables_.background_.Post([&tables = tables_, work = std::move(work)] {
    Context context{.is_cancelled = [&] { return tables.stopping_.load(); }};
    const View view(tables, context);
    view.Run([&] { return work(view); }).IgnoreError();  // It only spares later work.
    --tables.background_tasks_;
  });
  return true;
}

}  // namespace saiplan
