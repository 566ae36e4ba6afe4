#include "sstable_data/data_stream.h"

#include <algorithm>
#include <cstring>

#include "base/status.h"
#include "sstable_data/chunk.h"

namespace saiplan::sstable {

DataStream::DataStream(const Context& context, const storage::File& file, const ChunkMap& chunks,
                       std::span<const ByteRange> planned, size_t readers)
    : context_(&context),
      file_(&file),
      chunks_(&chunks),
      offsets_(chunks.Covering(context, planned)),
      fetcher_(context, file,
               offsets_.ok() ? offsets_->FileRanges(planned, file.is_local() ? 0 : kJoinedGapBytes)
                             : std::vector<ByteRange>(),
               readers) {
  for (size_t i = 0; i < planned.size(); ++i) {
    const uint64_t end = planned[i].end;
    if (i + 1 == planned.size() || chunks.ChunkAt(planned[i + 1].start) > chunks.ChunkAt(end - 1)) {
      stops_.push_back(end);
    }
  }
}

void DataStream::Seek(ByteRange range) {
  limit_ = std::min(range.end, chunks_->data_size());
  position_ = std::min(range.start, limit_);
  const bool is_stopped = (buffered_.end & (chunks_->chunk_size() - 1)) != 0;
  if (position_ < buffered_.start || position_ > buffered_.end ||
      (is_stopped && limit_ > buffered_.end)) {
    const uint64_t start = chunks_->DataRange(chunks_->ChunkAt(position_)).start;
    buffered_ = {start, start};
  }
  UpdateWindow();
}

void DataStream::UpdateWindow() {
  const uint64_t end = std::min(buffered_.end, limit_);
  window_ = position_ < end
                ? std::string_view(&buffer_[position_ - buffered_.start], end - position_)
                : std::string_view();
}

absl::Status DataStream::Require(uint64_t size) {
  hit_bad_checksum_ = false;
  if (size > limit_ - position_) return Malformed("a row or partition runs past its end");
  if (size <= window_.size()) return absl::OkStatus();
  if (position_ > buffered_.start && position_ <= buffered_.end) {
    std::memmove(buffer_.data(), &buffer_[position_ - buffered_.start], buffered_.end - position_);
    buffered_.start = position_;
  }
  absl::Status status;
  while (status.ok() && buffered_.end < position_ + size) status = AppendChunk();
  UpdateWindow();
  return status;
}

absl::Status DataStream::AppendChunk() {
  const uint64_t chunk = chunks_->ChunkAt(buffered_.end);
  const ByteRange whole = chunks_->DataRange(chunk);
  if (offsets_.ok() && !offsets_->Covers(chunk))
    offsets_ = chunks_->Covering(*context_, {&whole, 1});
  RETURN_IF_ERROR(offsets_.status());
  const ByteRange stored_range = offsets_->FileRange(chunk);
  if (!chunks_->MayBeChunk(stored_range)) {
    return absl::UnavailableError(absl::StrCat(
        file_->location(), ": its CompressionInfo.db was cut short while it was being read"));
  }
  ASSIGN_OR_RETURN(const std::string_view stored, fetcher_.Get(stored_range));
  if (!ChunkIsIntact(*chunks_, chunk, stored)) {
    hit_bad_checksum_ = true;
    return Damaged(file_->location(), ": checksum mismatch in the chunk at offset ",
                   stored_range.start);
  }
  const size_t size = whole.size();
  const auto stop = std::ranges::lower_bound(stops_, limit_);
  const size_t needed =
      (stop == stops_.end() ? whole.end : std::min(*stop, whole.end)) - whole.start;
  buffer_.resize(std::max<size_t>(buffer_.size(), buffered_.size() + size));
  const size_t decoded = DecodeChunk(*chunks_, stored, {&buffer_[buffered_.size()], size}, needed);
  if (decoded == 0) {
    return Damaged(file_->location(), ": the chunk at offset ", stored_range.start,
                   " does not decompress to the ", size, " bytes that CompressionInfo.db gives");
  }
  buffered_.end += decoded;
  return absl::OkStatus();
}

absl::Status DataStream::Malformed(std::string_view what) const {
  return Damaged(file_->location(), ": at uncompressed offset ", position_, ", ", what);
}

}  // namespace saiplan::sstable
