#include "saiplan/engine.h"

#include <arrow/record_batch.h>
#include <gtest/gtest.h>

#include <filesystem>

#include "tests/support/truth.h"

namespace saiplan {
namespace {

using cql::Must;

TEST(Engine, ReadsRowsThroughItsPublicHeader) {
  const std::string cache = testing::TempDir() + "saiplan-engine-" + std::to_string(getpid());
  v1::PlanRequest request;
  request.add_sources(cql::FixturePath("people").string());
  request.set_split_count(3);
  size_t rows = 0;
  {
    const auto engine = Must(OpenEngine({.threads = 2, .cache_dir = cache}));
    const auto splits = Must(engine->Scan(request));
    for (size_t split = 0; split < splits->size(); ++split) {
      const auto reader = Must(splits->Open(split));
      while (const auto batch = Must(reader->Next())) rows += batch->num_rows();
    }
  }
  EXPECT_EQ(rows, cql::TrueRows("people").size());
  std::filesystem::remove_all(cache);
}

}  // namespace
}  // namespace saiplan
