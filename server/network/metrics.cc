#include "server/network/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <filesystem>

#include "server/machine.h"

namespace saiplan::server {
namespace {

const prometheus::Histogram::BucketBoundaries& Seconds() {
  static const prometheus::Histogram::BucketBoundaries bounds = {
      0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60, 600};
  return bounds;
}

}  // namespace

struct Metrics::Families {
  template <typename T>
  prometheus::Family<T>& Family(const std::string& name, const std::string& help) {
    return prometheus::detail::Builder<T>().Name("saiplan_" + name).Help(help).Register(registry);
  }
  prometheus::Counter& Counter(const std::string& name, const std::string& help) {
    return Family<prometheus::Counter>(name, help).Add({});
  }
  prometheus::Gauge& Gauge(const std::string& name, const std::string& help) {
    return Family<prometheus::Gauge>(name, help).Add({});
  }

  prometheus::Registry registry;
  prometheus::Family<prometheus::Counter>& requests =
      Family<prometheus::Counter>("requests_total", "Finished requests.");
  prometheus::Family<prometheus::Histogram>& latency =
      Family<prometheus::Histogram>("request_seconds", "From a request to its last response.");
  prometheus::Histogram& queued =
      Family<prometheus::Histogram>("queue_seconds", "Waits for a turn.").Add({}, Seconds());
  prometheus::Family<prometheus::Counter>& fallbacks =
      Family<prometheus::Counter>("fallbacks_total", "What made plans wider than their filters.");
  prometheus::Counter& planned = Counter("planned_bytes_total", "Uncompressed bytes in plans.");
  prometheus::Counter& skipped = Counter("skipped_bytes_total", "Uncompressed bytes left out.");
  prometheus::Counter& read = Counter("read_bytes_total", "Stored bytes of Data.db read.");
  prometheus::Counter& rows = Counter("rows_total", "Rows sent.");
  prometheus::Counter& downloaded = Counter("downloaded_bytes_total", "Bytes downloaded.");
  prometheus::Counter& hits = Counter("cache_hits_total", "Look-ups that the cache answered.");
  prometheus::Counter& misses = Counter("cache_misses_total", "Look-ups that it did not.");
  prometheus::Gauge& cache_bytes = Gauge("cache_bytes", "The size of the cache on disk.");
  prometheus::Gauge& running = Gauge("requests_running", "Requests at work.");
  prometheus::Gauge& stalled = Gauge("requests_stalled", "Requests whose client is not reading.");
  prometheus::Gauge& waiting = Gauge("requests_queued", "Requests that wait for a turn.");
  prometheus::Gauge& memory = Gauge("memory_bytes", "Resident memory, less mapped files.");
  prometheus::Gauge& kept = Gauge("kept_bytes", "Memory kept between requests.");
  prometheus::Gauge& reserved = Gauge("reserved_bytes", "Memory that the budget has given out.");
  prometheus::Gauge& descriptors = Gauge("open_files", "Open file descriptors.");
  absl::Time cache_sized = absl::InfinitePast();
};

Metrics::Metrics(Service& service, const Admission& admission)
    : service_(service), admission_(admission), families_(std::make_unique<Families>()) {}

Metrics::~Metrics() = default;

void Metrics::Record(std::string_view method, const Call& call, absl::Duration queued,
                     absl::StatusCode code) {
  Families& all = *families_;
  const auto add = [](prometheus::Counter& counter, uint64_t count) {
    if (count > 0) counter.Increment(static_cast<double>(count));
  };
  const std::string name(method);
  add(all.requests.Add({{"method", name}, {"code", absl::StatusCodeToString(code)}}), 1);
  all.latency.Add({{"method", name}}, Seconds())
      .Observe(absl::ToDoubleSeconds(absl::Now() - call.start));
  all.queued.Observe(absl::ToDoubleSeconds(queued));
  for (const auto& [kind, count] : call.fallbacks)
    add(all.fallbacks.Add({{"reason", kind}}), count);
  add(all.planned, call.planned_bytes);
  add(all.skipped, call.skipped_bytes);
  add(all.read, call.context.data_bytes_read);
  add(all.rows, call.rows);
  add(all.downloaded, call.context.bytes_downloaded);
  add(all.hits, call.context.cache_hits);
  add(all.misses, call.context.cache_misses);
}

std::string Metrics::Render() {
  Families& all = *families_;
  const auto set = [](prometheus::Gauge& gauge, auto value) {
    gauge.Set(static_cast<double>(value));
  };
  const Admission::Counts counts = admission_.counts();
  set(all.running, counts.running);
  set(all.stalled, counts.stalled);
  set(all.waiting, counts.queued);
  // Sizing the cache walks all of it.
  if (absl::Now() > all.cache_sized + absl::Minutes(1)) {
    const storage::CacheStats cache = service_.cache().Stats();
    set(all.cache_bytes, cache.file_bytes + cache.value_bytes);
    all.cache_sized = absl::Now();
  }
  set(all.memory, PrivateMemory());
  set(all.kept, service_.tables().kept_bytes());
  set(all.reserved, service_.tables().reserved_bytes());
  std::error_code ignored;
  set(all.descriptors,
      std::distance(std::filesystem::directory_iterator("/proc/self/fd", ignored), {}));
  return prometheus::TextSerializer().Serialize(all.registry.Collect());
}

}  // namespace saiplan::server
