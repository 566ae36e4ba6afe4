#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "base/checkpoint.h"
#include "base/large_array.h"
#include "base/status.h"
#include "table/open_tables.h"

namespace saiplan {

template <typename T>
using StatusOrShared = absl::StatusOr<std::shared_ptr<const T>>;

// Names what is derived from `files`, by their content. Null files are allowed.
absl::StatusOr<std::string> KeyOf(const Context& context, std::string_view what,
                                  std::span<const storage::File* const> files);

// One request's hold on what is open. All that the request opens, or takes from the memory cache,
// passes through it. So it knows each mapped file that the answer rests on, and a file that is cut
// short fails only the requests that read it. Thread-safe.
class View {
 public:
  // Puts `context` under the memory budget. Both arguments must outlive the view.
  View(OpenTables& tables, Context& context) : tables_(tables), context_(context) {
    context.budget = &tables.budget_;
  }

  // The layers below know only the context.
  operator const Context&() const { return context_; }  // NOLINT(google-explicit-constructor)
  const Context& context() const { return context_; }
  absl::Status Check() const { return context_.Check(); }
  // Fails if a file that this request has read through a mapping was cut short since.
  absl::Status CheckFiles() const;

  // Does `work` interruptibly, and gives its result only if the files are still whole.
  template <typename Work>
  auto Run(Work work) const -> decltype(work()) {
    auto result = Interruptibly(&context_, work);
    RETURN_IF_ERROR(CheckFiles());
    return result;
  }

  const Thresholds& thresholds() const { return tables_.options_.thresholds; }
  const MemoryCache& memory() const { return tables_.memory_; }
  storage::Cache& cache() const { return tables_.cache_; }
  // The threads that compute, or with `is_local` false, those that wait for downloads.
  ThreadPool& pool(bool is_local = true) const {
    return is_local ? tables_.pool_ : RemoteThreads::Get().tasks;
  }

  // Fetches remote files side by side, so that later steps do not wait for each in turn. Those
  // steps meet any failure again. Of Data.db, and of files over `most_bytes`, it fetches only the
  // identity.
  void Prefetch(std::span<const storage::File* const> files,
                uint64_t most_bytes = UINT64_MAX) const;
  absl::StatusOr<storage::Blob> Load(const storage::File& file) const;
  std::optional<storage::Blob> LoadStored(const std::string& key) const;  // From the disk cache.
  absl::StatusOr<LargeArrays> Allocate(size_t bytes) const;
  void Hold(std::shared_ptr<const storage::Mapping> mapping) const;  // May be null.

  // The kept object of `key`, or null. A key always has one type.
  template <typename T>
  std::shared_ptr<const T> Find(const std::string& key) const {
    return As<T>(FindItem(key));
  }

  // The same, or else the StatusOr<T> that `make` builds through the view that it is given. The
  // object is kept with what it took through that view; T::memory() gives its other bytes.
  template <typename T, typename Make>
  StatusOrShared<T> Get(const std::string& key, Make make) const {
    ASSIGN_OR_RETURN(const MemoryCache::ItemPtr item,
                     GetItem(key, [&](const View& view) -> absl::StatusOr<MemoryCache::Item> {
                       ASSIGN_OR_RETURN(T value, make(view));
                       const uint64_t bytes = value.memory();
                       return MemoryCache::Item{std::make_shared<const T>(std::move(value)), bytes};
                     }));
    return As<T>(item);
  }

  // The same for a small result that the disk cache keeps too. T has Serialize() and Parse().
  template <typename T, typename Make>
  StatusOrShared<T> Derive(const std::string& key, Make make) const {
    return Get<T>(key, [&](const View& view) -> absl::StatusOr<T> {
      const std::optional<storage::Blob> blob = view.LoadStored(key);
      if (std::optional<T> stored = blob ? T::Parse(blob->bytes) : std::nullopt)
        return *std::move(stored);
      ASSIGN_OR_RETURN(T made, make(view));
      RETURN_IF_ERROR(view.CheckFiles());
      const auto bytes = std::make_shared<const std::string>(made.Serialize());
      view.Store(key, {*bytes}, bytes);
      return made;
    });
  }

  // Writes to the disk cache; in the background, if `owner` keeps the parts alive.
  void Store(std::string key, std::vector<std::string_view> parts,
             std::shared_ptr<const void> owner) const;

  // Runs `work` on a server's background thread, with a view of its own. False, with nothing run,
  // if there is no such thread or it is far behind.
  bool RunLater(std::function<absl::Status(const View&)> work) const;

 private:
  using MakeItem = absl::FunctionRef<absl::StatusOr<MemoryCache::Item>(const View&)>;

  // For making one kept object.
  explicit View(const View* outer)
      : tables_(outer->tables_), context_(outer->context_), outer_(outer) {}

  template <typename T>
  static std::shared_ptr<const T> As(const MemoryCache::ItemPtr& item) {
    return {item, item == nullptr ? nullptr : static_cast<const T*>(item->object.get())};
  }
  MemoryCache::ItemPtr FindItem(const std::string& key) const;
  absl::StatusOr<MemoryCache::ItemPtr> GetItem(const std::string& key, MakeItem make) const;
  absl::StatusOr<MemoryCache::ItemPtr> Build(MakeItem make) const;
  absl::Status CheckOwnFiles() const;
  void Count(const storage::Blob& blob) const;

  OpenTables& tables_;
  const Context& context_;
  const View* const outer_ = nullptr;
  mutable Mutex mutex_;
  mutable absl::flat_hash_set<std::shared_ptr<const storage::Mapping>> mappings_
      ABSL_GUARDED_BY(mutex_);
  mutable std::vector<std::pair<std::weak_ptr<const void>, uint64_t>> heap_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace saiplan
