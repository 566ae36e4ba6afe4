// Recursion is safe: types nest at most cql::kMaxTypeDepth deep.
#include "scanner/arrow/column_builder.h"

#include <arrow/array/data.h>
#include <arrow/buffer.h>
#include <arrow/extension/uuid.h>
#include <arrow/type.h>
#include <arrow/util/bit_util.h>
#include <simdutf.h>

#include <algorithm>
#include <limits>
#include <new>
#include <tuple>
#include <utility>

#include "base/status.h"
#include "cql/format.h"
#include "cql/parts.h"

namespace saiplan::scanner {
namespace {

using cql::Kind;

constexpr int kDecimalDigits = 38;
constexpr size_t kCostlyNullBytes = 256;

std::shared_ptr<arrow::Buffer> Bitmap(int64_t length, char fill) {
  GrowingBuffer bits;
  const size_t size = arrow::bit_util::BytesForBits(length);
  std::fill_n(bits.Extend(size), size, fill);
  return bits.Finish();
}

std::shared_ptr<arrow::Buffer> PackBooleans(const arrow::Buffer& bytes) {
  std::shared_ptr<arrow::Buffer> bits = Bitmap(bytes.size(), 0);
  for (int64_t i = 0; i < bytes.size(); ++i) {
    arrow::bit_util::SetBitTo(bits->mutable_data(), i, bytes.data()[i] != 0);
  }
  return bits;
}

// The strings are checked end to end, so it remains to see that none starts inside a character.
bool IsEachUtf8(const arrow::ArrayData& strings) {
  const std::string_view text(*strings.buffers[2]);
  if (simdutf::validate_ascii(text.data(), text.size())) return true;
  const auto starts_inside = [&](size_t start) {
    return start < text.size() && (text[start] & 0xC0) == 0x80;
  };
  return simdutf::validate_utf8(text.data(), text.size()) &&
         std::ranges::none_of(std::span(strings.GetValues<int32_t>(1), strings.length),
                              starts_inside);
}

absl::Status Malformed(const cql::Type& type, std::string_view value) {
  return Damaged("a value of ", value.size(), " bytes is no ", type.ToString());
}

}  // namespace

absl::Status Swollen() {
  return absl::OutOfRangeError(absl::StrCat(
      "repeated columns, or null vectors in collections, take a row past the limit of ",
      kMaxSwollenBytes >> 20, " MiB; name each column once, or read with portable_types"));
}

void GrowingBuffer::Grow(size_t count) {
  const size_t held = size();
  const auto capacity =
      static_cast<int64_t>(std::max({held + count, 2 * held, last_size_ * 9 / 8, size_t{1024}}));
  if (buffer_ == nullptr) buffer_ = arrow::AllocateResizableBuffer(capacity).ValueOr(nullptr);
  if (buffer_ == nullptr || !buffer_->Resize(capacity).ok()) throw std::bad_alloc();
  begin_ = buffer_->mutable_data_as<char>();
  next_ = begin_ + held;
  end_ = begin_ + capacity;
}

std::shared_ptr<arrow::Buffer> GrowingBuffer::Finish() {
  if (buffer_ == nullptr) Grow(0);
  last_size_ = size();
  if (!buffer_->Resize(static_cast<int64_t>(last_size_), false).ok()) throw std::bad_alloc();
  begin_ = next_ = end_ = nullptr;
  return std::move(buffer_);
}

ColumnBuilder::ColumnBuilder(const cql::Type& type, const TypeOptions& options) : type_(&type) {
  if (options.rendering == TypeOptions::Rendering::kJson) {
    Choose(Form::kJson, arrow::utf8());
  } else if (options.rendering == TypeOptions::Rendering::kText) {
    Choose(type.IsText() ? Form::kBytes : Form::kText, arrow::utf8());
  } else if (type.IsNested()) {
    ChooseNested(options);
  } else {
    ChooseScalar(options);
  }
  if (has_offsets()) offsets_.Append(int32_t{0});
}

void ColumnBuilder::Choose(Form form, std::shared_ptr<arrow::DataType> arrow_type) {
  form_ = form;
  arrow_type_ = std::move(arrow_type);
  width_ = form == Form::kBoolean ? 1 : form == Form::kUuid ? 16 : arrow_type_->byte_width();
  width_ = std::max(width_, 0);
}

void ColumnBuilder::ChooseScalar(const TypeOptions& options) {
  const std::tuple<Kind, Form, std::shared_ptr<arrow::DataType>> plain[] = {
      {Kind::kAscii, Form::kBytes, arrow::utf8()},
      {Kind::kText, Form::kBytes, arrow::utf8()},
      {Kind::kBlob, Form::kBytes, arrow::binary()},
      {Kind::kBoolean, Form::kBoolean, arrow::boolean()},
      {Kind::kTinyint, Form::kOneByte, arrow::int8()},
      {Kind::kSmallint, Form::kTwoBytes, arrow::int16()},
      {Kind::kInt, Form::kFourBytes, arrow::int32()},
      {Kind::kBigint, Form::kEightBytes, arrow::int64()},
      {Kind::kCounter, Form::kEightBytes, arrow::int64()},
      {Kind::kFloat, Form::kFourBytes, arrow::float32()},
      {Kind::kDouble, Form::kEightBytes, arrow::float64()},
      {Kind::kDate, Form::kDate, arrow::date32()}};
  for (const auto& [kind, form, arrow_type] : plain) {
    if (kind == type_->kind) return Choose(form, arrow_type);
  }
  const auto as_text = [&] { Choose(Form::kText, arrow::utf8()); };
  switch (type_->kind) {
    case Kind::kTime:
      if (options.times_as_integers) return Choose(Form::kEightBytes, arrow::int64());
      return Choose(Form::kEightBytes, arrow::time64(arrow::TimeUnit::NANO));
    case Kind::kTimestamp:
      return Choose(Form::kEightBytes, arrow::timestamp(arrow::TimeUnit::MILLI, "UTC"));
    case Kind::kVarint:
    case Kind::kDecimal:
      if (options.big_numbers_as_text) return as_text();
      scale_ = type_->kind == Kind::kDecimal ? options.decimal_scale : 0;
      return Choose(Form::kDecimal, arrow::decimal128(kDecimalDigits, scale_));
    case Kind::kUuid:
    case Kind::kTimeuuid:
      return options.uuids_as_text ? as_text() : Choose(Form::kUuid, arrow::extension::uuid());
    case Kind::kInet:
      return options.inets_as_binary ? Choose(Form::kInetBytes, arrow::binary()) : as_text();
    case Kind::kDuration:
      if (!options.portable) return Choose(Form::kInterval, arrow::month_day_nano_interval());
      for (const Kind part : {Kind::kInt, Kind::kInt, Kind::kBigint}) {
        children_.emplace_back(*cql::NativeType(part), options);
      }
      return Choose(Form::kIntervalStruct, arrow::struct_({{"months", arrow::int32()},
                                                           {"days", arrow::int32()},
                                                           {"nanoseconds", arrow::int64()}}));
    default:
      return Choose(Form::kNull, arrow::null());
  }
}

void ColumnBuilder::ChooseNested(const TypeOptions& options) {
  arrow::FieldVector fields;
  for (const cql::TypePtr& element : type_->elements) {
    const size_t index = fields.size();
    fields.push_back(
        arrow::field(type_->kind == Kind::kUdt ? type_->field_names[index] : std::to_string(index),
                     children_.emplace_back(*element, options).arrow_type()));
  }
  if (type_->HasFields()) {
    Choose(Form::kStruct, arrow::struct_(fields));
  } else if (type_->kind == Kind::kMap) {
    Choose(Form::kMap, arrow::map(fields[0]->type(), fields[1]->type()));
  } else if (type_->kind == Kind::kVector && !options.portable) {
    Choose(Form::kVector, arrow::fixed_size_list(fields[0]->type(), type_->dimensions));
  } else {
    Choose(Form::kList, arrow::list(fields[0]->type()));
  }
  may_swell_ = std::ranges::any_of(children_, [&](const ColumnBuilder& child) {
    return child.may_swell_ || (has_offsets() && child.least_bytes() > kCostlyNullBytes);
  });
}

bool ColumnBuilder::has_offsets() const {
  return form_ == Form::kBytes || (form_ >= Form::kText && form_ <= Form::kMap);
}

size_t ColumnBuilder::least_bytes() const {
  if (has_offsets()) return sizeof(int32_t);
  size_t bytes = std::max(width_, children_.empty() ? 1 : 0);
  for (const ColumnBuilder& child : children_) bytes += child.least_bytes();
  // The bound only keeps nested vectors from overflowing.
  return std::min(bytes * (form_ == Form::kVector ? type_->dimensions : 1), size_t{1} << 32);
}

size_t ColumnBuilder::most_null_bytes() const {
  size_t bytes = least_bytes();
  for (const ColumnBuilder& child : children_) bytes = std::max(bytes, child.most_null_bytes());
  return bytes;
}

size_t ColumnBuilder::held_bytes() const {
  size_t bytes = values_.size() + offsets_.size() + nulls_.size() * sizeof(int64_t);
  for (const ColumnBuilder& child : children_) bytes += child.held_bytes();
  return bytes;
}

void ColumnBuilder::AppendNull() {
  nulls_.push_back(length_++);
  if (has_offsets()) {
    offsets_.Append(
        static_cast<int32_t>(children_.empty() ? values_.size() : children_[0].length_));
    return;
  }
  std::fill_n(values_.Extend(width_), width_, '\0');
  for (int count = form_ == Form::kVector ? type_->dimensions : 1; count > 0; --count) {
    for (ColumnBuilder& child : children_) child.AppendNull();
  }
}

bool ColumnBuilder::AppendOther(std::string_view value) {
  if (form_ == Form::kNull || (form_ != Form::kJson && cql::IsVoid(*type_, value))) {
    AppendNull();
    return true;
  }
  if (absl::Status status = Convert(value); !status.ok()) {
    failure_ = std::move(status);
    return false;
  }
  ++length_;
  return true;
}

absl::Status ColumnBuilder::Convert(std::string_view value) {
  if (form_ <= Form::kDate && std::cmp_not_equal(value.size(), width_)) {
    return Malformed(*type_, value);
  }
  switch (form_) {
    case Form::kOneByte:
    case Form::kBoolean:
      values_.Append(value[0]);
      return absl::OkStatus();
    case Form::kTwoBytes:
      values_.Append(LoadBig<uint16_t>(value.data()));
      return absl::OkStatus();
    case Form::kDate:  // Day 2^31 is 1970-01-01.
      values_.Append(LoadBig<uint32_t>(value.data()) ^ uint32_t{1} << 31);
      return absl::OkStatus();
    case Form::kDecimal: {
      const absl::StatusOr<absl::int128> scaled = cql::ToScaledInteger(*type_, value, scale_);
      if (absl::IsOutOfRange(scaled.status())) {
        return absl::OutOfRangeError(absl::StrCat(
            "a ", type_->ToString(), " does not fit ", arrow_type_->ToString(),
            "; read it with --big-numbers-as-text (big_numbers_as_text)",
            type_->kind == Kind::kDecimal ? " or another --decimal-scale (decimal_scale)" : "",
            ". For this column alone, give the columns *,CAST(NAME AS text)",
            type_->kind == Kind::kDecimal ? " or *,CAST(NAME AS decimal(38, SCALE))" : ""));
      }
      if (scaled.ok()) values_.Append(*scaled);
      return scaled.status();
    }
    case Form::kInterval:
    case Form::kIntervalStruct:
      return AppendDuration(value);
    case Form::kText:
    case Form::kJson:
      text_.clear();
      RETURN_IF_ERROR(
          (form_ == Form::kJson ? cql::AppendJson : cql::AppendText)(*type_, value, text_));
      value = text_;
      [[fallthrough]];
    case Form::kInetBytes:
      values_.AppendBytes(value);
      offsets_.Append(static_cast<int32_t>(values_.size()));
      return absl::OkStatus();
    default:
      return AppendParts(value);
  }
}

absl::Status ColumnBuilder::AppendDuration(std::string_view value) {
  ByteReader reader(value);
  const int64_t months = reader.SignedVInt();
  const int64_t days = reader.SignedVInt();
  const int64_t nanoseconds = reader.SignedVInt();
  if (!reader.ok() || !reader.empty() || !std::in_range<int32_t>(months) ||
      !std::in_range<int32_t>(days)) {
    return Malformed(*type_, value);
  }
  const auto append = [&](size_t part, auto number) {
    if (children_.empty()) return values_.Append(number);
    children_[part].values_.Append(number);
    ++children_[part].length_;
  };
  append(0, static_cast<int32_t>(months));
  append(1, static_cast<int32_t>(days));
  append(2, nanoseconds);
  return absl::OkStatus();
}

absl::Status ColumnBuilder::AppendParts(std::string_view value) {
  cql::PartReader parts(*type_, value);
  for (size_t index = 0; parts.Next(); index = index + 1 == children_.size() ? 0 : index + 1) {
    ColumnBuilder& child = children_[index];
    const cql::Value& part = parts.value();
    if (!part) {
      child.AppendNull();
    } else if (!child.Append(*part)) {
      return child.failure_;
    }
    if (may_swell_ && child.held_bytes() > kMaxSwollenBytes) return Swollen();
  }
  if (!parts.ok()) return Malformed(*type_, value);
  if (form_ == Form::kMap && !children_[0].nulls_.empty()) {
    return absl::OutOfRangeError(
        "a map has a key of zero bytes, which Arrow cannot hold; read it with --format json "
        "(RENDERING_JSON)");
  }
  if (has_offsets()) offsets_.Append(static_cast<int32_t>(children_[0].length_));
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<arrow::ArrayData>> ColumnBuilder::Finish() {
  constexpr int64_t kMost = std::numeric_limits<int32_t>::max();
  if (length_ > kMost || values_.size() > kMost) {
    return absl::OutOfRangeError("a value is past the 2 GiB that Arrow can hold");
  }
  auto array =
      arrow::ArrayData::Make(arrow_type_, length_, {nullptr}, static_cast<int64_t>(nulls_.size()));
  if (!nulls_.empty() && form_ != Form::kNull) {
    array->buffers[0] = Bitmap(length_, '\xFF');
    for (const int64_t at : nulls_)
      arrow::bit_util::ClearBit(array->buffers[0]->mutable_data(), at);
  }
  if (has_offsets()) {
    array->buffers.push_back(offsets_.Finish());
    offsets_.Append(int32_t{0});
  }
  if (children_.empty() && form_ != Form::kNull) {
    const std::shared_ptr<arrow::Buffer> values = values_.Finish();
    array->buffers.push_back(form_ == Form::kBoolean ? PackBooleans(*values) : values);
  }
  if (form_ == Form::kBytes && type_->IsText() && !IsEachUtf8(*array)) {
    return Damaged("a value of type ", type_->ToString(), " is not UTF-8");
  }
  for (ColumnBuilder& child : children_) {
    ASSIGN_OR_RETURN(array->child_data.emplace_back(), child.Finish());
  }
  if (form_ == Form::kMap) {
    array->child_data = {arrow::ArrayData::Make(arrow_type_->field(0)->type(),
                                                array->child_data[0]->length, {nullptr},
                                                array->child_data, 0)};
  }
  length_ = 0;
  nulls_.clear();
  return array;
}

}  // namespace saiplan::scanner
