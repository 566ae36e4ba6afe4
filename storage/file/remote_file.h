#pragma once

#include <string>

#include "storage/file/file.h"

namespace saiplan::storage {

// A file whose identity costs a request, unless all of the file has just been read.
class RemoteFile : public File {
 public:
  bool is_local() const final { return false; }

  // The part of the identity that is known without a request.
  virtual std::string Place() const = 0;
};

}  // namespace saiplan::storage
