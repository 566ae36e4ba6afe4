#include "server/network/metrics.h"

#include <prometheus/text_serializer.h>

#include <filesystem>

#include "server/machine.h"

namespace saiplan::server {

void Metrics::Record(std::string_view method, const Call& call, absl::Duration queued,
                     absl::StatusCode code) {
  const auto add = [](prometheus::Counter& counter, uint64_t count) {
    if (count > 0) counter.Increment(static_cast<double>(count));
  };
  const std::string name(method);
  add(requests_.Add({{"method", name}, {"code", absl::StatusCodeToString(code)}}), 1);
  latency_.Add({{"method", name}}, seconds_)
      .Observe(absl::ToDoubleSeconds(absl::Now() - call.start));
  queued_.Observe(absl::ToDoubleSeconds(queued));
  for (const auto& [kind, count] : call.fallbacks) add(fallbacks_.Add({{"reason", kind}}), count);
  add(planned_, call.planned_bytes);
  add(skipped_, call.skipped_bytes);
  add(read_, call.context.data_bytes_read);
  add(rows_, call.rows);
  add(downloaded_, call.context.bytes_downloaded);
  add(hits_, call.context.cache_hits);
  add(misses_, call.context.cache_misses);
}

std::string Metrics::Render() {
  const auto set = [](prometheus::Gauge& gauge, auto value) {
    gauge.Set(static_cast<double>(value));
  };
  const Admission::Counts counts = admission_.counts();
  set(running_, counts.running);
  set(stalled_, counts.stalled);
  set(waiting_, counts.queued);
  // Sizing the cache walks all of it.
  if (absl::Now() > cache_sized_ + absl::Minutes(1)) {
    const storage::CacheStats cache = service_.cache().Stats();
    set(cache_bytes_, cache.file_bytes + cache.value_bytes);
    cache_sized_ = absl::Now();
  }
  set(memory_, PrivateMemory());
  set(kept_, service_.tables().kept_bytes());
  set(reserved_, service_.tables().reserved_bytes());
  std::error_code ignored;
  set(descriptors_,
      std::distance(std::filesystem::directory_iterator("/proc/self/fd", ignored), {}));
  return prometheus::TextSerializer().Serialize(registry_.Collect());
}

}  // namespace saiplan::server
