#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/bytes.h"
#include "cql/type.h"
#include "cql/value.h"
#include "scanner/type_options.h"

namespace arrow {
struct ArrayData;
class Buffer;
class DataType;
class ResizableBuffer;
}  // namespace arrow

namespace saiplan::scanner {

// An Arrow buffer that grows at its end. Out of memory, it throws as a vector does.
class GrowingBuffer {
 public:
  size_t size() const { return next_ - begin_; }
  char* Extend(size_t count) {
    if (count > static_cast<size_t>(end_ - next_)) [[unlikely]]
      Grow(count);
    next_ += count;
    return next_ - count;
  }
  template <typename T>
  void Append(T value) {
    std::memcpy(Extend(sizeof(T)), &value, sizeof(T));
  }
  void AppendBytes(std::string_view bytes) { bytes.copy(Extend(bytes.size()), bytes.size()); }

  // Leaves it empty.
  std::shared_ptr<arrow::Buffer> Finish();

 private:
  void Grow(size_t count);

  std::shared_ptr<arrow::ResizableBuffer> buffer_;
  char* begin_ = nullptr;
  char* next_ = nullptr;
  char* end_ = nullptr;
  size_t last_size_ = 0;  // The next batch is likely to be as large.
};

// The most that a batch may take where it can be far larger than its stored values.
inline constexpr size_t kMaxSwollenBytes = size_t{64} << 20;
absl::Status Swollen();

// Turns serialized values of one CQL type into Arrow arrays.
class ColumnBuilder {
 public:
  ColumnBuilder(const cql::Type& type, const TypeOptions& options);

  const std::shared_ptr<arrow::DataType>& arrow_type() const { return arrow_type_; }
  // What a null costs.
  size_t least_bytes() const;
  // The most that one null costs, here or within a value.
  size_t most_null_bytes() const;
  // Whether it has a collection whose nulls are costly, so that a small value may take many bytes.
  bool may_swell() const { return may_swell_; }
  size_t held_bytes() const;

  // False, with the cause in failure(), for a value that is malformed or does not fit.
  bool Append(std::string_view value) {
    if (form_ == Form::kBytes) {
      values_.AppendBytes(value);
      offsets_.Append(static_cast<int32_t>(values_.size()));
    } else if (form_ == Form::kFourBytes && value.size() == 4) {
      values_.Append(LoadBig<uint32_t>(value.data()));
    } else if (form_ == Form::kEightBytes && value.size() == 8) {
      values_.Append(LoadBig<uint64_t>(value.data()));
    } else if (form_ == Form::kUuid && value.size() == 16) {
      std::memcpy(values_.Extend(16), value.data(), 16);
    } else {
      return AppendOther(value);
    }
    ++length_;
    return true;
  }
  void AppendNull();
  const absl::Status& failure() const { return failure_; }

  // Leaves it empty. Fails on text that is not UTF-8, and past what 32-bit offsets reach.
  absl::StatusOr<std::shared_ptr<arrow::ArrayData>> Finish();

 private:
  enum class Form : uint8_t {
    kBytes,
    kOneByte,
    kTwoBytes,
    kFourBytes,
    kEightBytes,
    kUuid,
    kBoolean,
    kDate,
    kDecimal,
    kInterval,
    kIntervalStruct,
    kText,
    kInetBytes,
    kJson,
    kList,
    kMap,
    kVector,
    kStruct,
    kNull,
  };

  void Choose(Form form, std::shared_ptr<arrow::DataType> arrow_type);
  void ChooseScalar(const TypeOptions& options);
  void ChooseNested(const TypeOptions& options);
  bool has_offsets() const;
  bool AppendOther(std::string_view value);
  absl::Status Convert(std::string_view value);
  absl::Status AppendDuration(std::string_view value);
  absl::Status AppendParts(std::string_view value);

  Form form_ = Form::kNull;
  bool may_swell_ = false;
  int64_t length_ = 0;
  GrowingBuffer values_;
  GrowingBuffer offsets_;
  std::vector<int64_t> nulls_;  // Their positions.
  std::vector<ColumnBuilder> children_;
  const cql::Type* type_;
  std::shared_ptr<arrow::DataType> arrow_type_;
  int width_ = 0;  // Of a value in `values_`, where that is fixed.
  int scale_ = 0;
  std::string text_;
  absl::Status failure_;
};

}  // namespace saiplan::scanner
