#pragma once

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "server/network/admission.h"
#include "server/service.h"

namespace saiplan::server {

// Prometheus metrics. Thread-safe.
class Metrics {
 public:
  Metrics(Service& service, const Admission& admission)
      : service_(service), admission_(admission) {}

  void Record(std::string_view method, const Call& call, absl::Duration queued,
              absl::StatusCode code);

  // In the text format. One thread at a time.
  std::string Render();

 private:
  template <typename T>
  prometheus::Family<T>& Family(const std::string& name, const std::string& help) {
    return prometheus::detail::Builder<T>().Name("saiplan_" + name).Help(help).Register(registry_);
  }
  prometheus::Counter& Counter(const std::string& name, const std::string& help) {
    return Family<prometheus::Counter>(name, help).Add({});
  }
  prometheus::Gauge& Gauge(const std::string& name, const std::string& help) {
    return Family<prometheus::Gauge>(name, help).Add({});
  }

  Service& service_;
  const Admission& admission_;
  const prometheus::Histogram::BucketBoundaries seconds_ = {
      0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60, 600};
  prometheus::Registry registry_;
  prometheus::Family<prometheus::Counter>& requests_ =
      Family<prometheus::Counter>("requests_total", "Finished requests.");
  prometheus::Family<prometheus::Histogram>& latency_ =
      Family<prometheus::Histogram>("request_seconds", "From a request to its last response.");
  prometheus::Histogram& queued_ =
      Family<prometheus::Histogram>("queue_seconds", "Waits for a turn.").Add({}, seconds_);
  prometheus::Family<prometheus::Counter>& fallbacks_ =
      Family<prometheus::Counter>("fallbacks_total", "What made plans wider than their filters.");
  prometheus::Counter& planned_ = Counter("planned_bytes_total", "Uncompressed bytes in plans.");
  prometheus::Counter& skipped_ = Counter("skipped_bytes_total", "Uncompressed bytes left out.");
  prometheus::Counter& read_ = Counter("read_bytes_total", "Stored bytes of Data.db read.");
  prometheus::Counter& rows_ = Counter("rows_total", "Rows sent.");
  prometheus::Counter& downloaded_ = Counter("downloaded_bytes_total", "Bytes downloaded.");
  prometheus::Counter& hits_ = Counter("cache_hits_total", "Look-ups that the cache answered.");
  prometheus::Counter& misses_ = Counter("cache_misses_total", "Look-ups that it did not.");
  prometheus::Gauge& cache_bytes_ = Gauge("cache_bytes", "The size of the cache on disk.");
  prometheus::Gauge& running_ = Gauge("requests_running", "Requests at work.");
  prometheus::Gauge& stalled_ = Gauge("requests_stalled", "Requests whose client is not reading.");
  prometheus::Gauge& waiting_ = Gauge("requests_queued", "Requests that wait for a turn.");
  prometheus::Gauge& memory_ = Gauge("memory_bytes", "Resident memory, less mapped files.");
  prometheus::Gauge& kept_ = Gauge("kept_bytes", "Memory kept between requests.");
  prometheus::Gauge& reserved_ = Gauge("reserved_bytes", "Memory that the budget has given out.");
  prometheus::Gauge& descriptors_ = Gauge("open_files", "Open file descriptors.");
  absl::Time cache_sized_ = absl::InfinitePast();
};

}  // namespace saiplan::server
