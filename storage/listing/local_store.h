#pragma once

#include "storage/file/throttle.h"
#include "storage/listing/folder_watch.h"
#include "storage/request/path_guard.h"

namespace saiplan::storage {

// `watch` must outlive the store.
std::unique_ptr<Store> LocalStore(PathGuard guard, std::shared_ptr<Throttle> throttle,
                                  FolderWatch& watch);

}  // namespace saiplan::storage
