#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sai_reader/container.h"
#include "sai_reader/key_store.h"
#include "sai_reader/packed.h"
#include "sstable_index/files.h"

// Finds an SSTable's SAI files, and opens those that all of its indexes share.
namespace saiplan::sai {

// Files that are read together. The first describes the rest.
using FileGroup = std::vector<const storage::File*>;

enum class SharedPart : uint8_t { kTokens, kPartitions, kPartitionKeys, kClusterings };

// NOT_FOUND, naming the file, unless the whole shared set is there.
absl::Status CheckSharedFiles(const sstable::Files& files, bool has_clustering);

// Only after CheckSharedFiles has passed.
FileGroup FilesOf(const sstable::Files& files, SharedPart part);

enum class Structure : uint8_t { kTrie, kTree, kGraph };  // A vector index is a graph.

// The marker and then, unless that is all, Meta, PostingLists, and the files of the structure.
// NOT_FOUND, naming the file, if the index is missing or partial.
absl::StatusOr<FileGroup> FilesOf(const sstable::Files& files, std::string_view index,
                                  Structure structure);

// Row id to token (kTokens), or to the partition's number in the SSTable (kPartitions).
absl::StatusOr<PackedArray> OpenArray(std::vector<Component> files, SharedPart part);

// Partition number to escaped key (kPartitionKeys), or row id to byte-comparable clustering.
absl::StatusOr<KeyStore> OpenKeys(std::vector<Component> files);

}  // namespace saiplan::sai
