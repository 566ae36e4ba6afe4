#pragma once

#include <string>

#include "tests/support/memory_snapshot.h"

// Each of these mends the checksums of the file `name`, so that a mutation reaches its parser.
namespace saiplan::fuzz {

void MendSaiFile(const std::string& name, storage::Contents& files);
void MendStatistics(const std::string& name, storage::Contents& files);
// For a compressed Data.db whose chunks still lie where CompressionInfo.db says.
void MendChunks(const std::string& name, storage::Contents& files);
// For a Data.db that holds rows as they are: frames it as chunks, and writes CompressionInfo.db.
void FrameRows(const std::string& name, storage::Contents& files);

inline std::string PrefixOf(const std::string& file) { return file.substr(0, file.rfind('-') + 1); }

}  // namespace saiplan::fuzz
