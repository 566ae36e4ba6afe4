#pragma once

#include <array>
#include <optional>
#include <string>
#include <utility>

#include "planner/sstable.h"
#include "planner/workspace.h"

// Small results that are kept both in memory and in the cache on disk. T has memory(), Serialize()
// and a static Parse().
namespace saiplan::planner {

template <typename T>
std::optional<T> ReadDerived(const Context& context, Workspace& workspace, const std::string& key) {
  const std::optional<storage::Blob> blob = workspace.cache().Get(context, key);
  return blob ? T::Parse(blob->bytes) : std::nullopt;
}

// Null if it is in neither.
template <typename T>
std::shared_ptr<const T> FindDerived(const Context& context, Workspace& workspace,
                                     const std::string& key) {
  const auto read = [&]() -> absl::StatusOr<T> {
    std::optional<T> kept = ReadDerived<T>(context, workspace, key);
    if (!kept) return absl::NotFoundError("");
    return *std::move(kept);
  };
  return workspace.memory().Get<T>(context, key, read).value_or(nullptr);
}

template <typename T, typename Make>
Shared<T> Derive(const Context& context, Workspace& workspace, const std::string& key, Make make) {
  return workspace.memory().Get<T>(context, key, [&]() -> absl::StatusOr<T> {
    if (std::optional<T> kept = ReadDerived<T>(context, workspace, key)) return *std::move(kept);
    ASSIGN_OR_RETURN(T made, make());
    RETURN_IF_ERROR(CheckMappings(context));
    const auto store = [&workspace, key, bytes = made.Serialize()](const Context&) {
      workspace.cache().Put(key, std::array<std::string_view, 1>{bytes});
    };
    if (!workspace.RunLater(store)) store(context);
    return made;
  });
}

}  // namespace saiplan::planner
