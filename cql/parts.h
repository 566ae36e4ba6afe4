#pragma once

#include <cstdint>
#include <string_view>

#include "base/bytes.h"
#include "cql/type.h"
#include "cql/value.h"

namespace saiplan::cql {

// The type of a nested value's part at `index`, with parts numbered as by SplitValue.
inline const Type& PartType(const Type& type, size_t index) {
  if (type.HasFields()) return *type.elements[index];
  return *type.elements[type.kind == Kind::kMap ? index % 2 : 0];
}

// Walks the parts that SplitValue would list, without allocating.
class PartReader {
 public:
  PartReader(const Type& type, std::string_view value) : type_(type), reader_(value) {
    if (type.kind == Kind::kVector) {
      count_ = type.dimensions;
      element_size_ = type.elements[0]->StoredSize();
    } else if (type_.HasFields()) {
      count_ = type.elements.size();
    } else {
      count_ = size_t{reader_.Big<uint32_t>()} * type.elements.size();
    }
  }

  // Moves to the next part. False at the end, and on a malformed value.
  bool Next() {
    if (taken_ == count_) {
      if (!reader_.empty()) reader_.Fail();
      return false;
    }
    ++taken_;
    if (type_.kind == Kind::kVector) {
      part_ = element_size_ < 0 ? reader_.VIntPrefixed() : reader_.Bytes(element_size_);
    } else {
      // A value written before its type gained a field ends early.
      const int32_t size = type_.HasFields() && reader_.empty() ? -1 : reader_.Big<int32_t>();
      part_ = size < 0 ? Value() : reader_.Bytes(size);
    }
    return reader_.ok();
  }

  bool ok() const { return reader_.ok(); }
  size_t index() const { return taken_ - 1; }
  const Type& type() const { return PartType(type_, index()); }
  const Value& value() const { return part_; }

 private:
  const Type& type_;
  ByteReader reader_;
  size_t count_ = 0;
  size_t taken_ = 0;
  int element_size_ = -1;
  Value part_;
};

}  // namespace saiplan::cql
