# It compiles only the parsers and what relies on them: no gRPC, RocksDB or Boost. Every preset
# defines it, for the linter's sake, and only "fuzz" can link it.
set(patterns
  base/*.cc cql/*.cc sstable_index/*.cc sstable_data/*.cc sai_reader/*.cc table/*.cc planner/*.cc
  planner/*/*.cc scanner/*.cc scanner/*/*.cc server/parsing.cc server/requests.cc server/envelope.cc
  storage/file/*.cc storage/request/pin.cc)
list(TRANSFORM patterns PREPEND ${PROJECT_SOURCE_DIR}/)
file(GLOB fuzzed CONFIGURE_DEPENDS ${patterns})
file(GLOB harness CONFIGURE_DEPENDS *.cc)

add_library(saiplan_fuzzed OBJECT EXCLUDE_FROM_ALL ${fuzzed})
set_target_properties(saiplan_fuzzed PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_precompile_headers(saiplan_fuzzed PRIVATE
  <algorithm> <functional> <map> <ranges> <absl/container/flat_hash_map.h> <absl/status/statusor.h>
  <absl/strings/str_format.h> <absl/time/time.h>)
target_link_libraries(saiplan_fuzzed PUBLIC
  saiplan_options saiplan_proto Arrow::arrow_shared Crc32c::crc32c absl::statusor hwy::hwy ICU::i18n
  ICU::uc libdeflate::libdeflate_shared Snappy::snappy saiplan_dep::gmp saiplan_dep::lz4
  saiplan_dep::xxhash saiplan_dep::zstd simdutf::simdutf)

add_executable(saiplan_fuzz EXCLUDE_FROM_ALL ${harness})
target_link_libraries(saiplan_fuzz PRIVATE saiplan_fuzzed)
target_link_options(saiplan_fuzz PRIVATE -fsanitize=fuzzer)
target_compile_definitions(saiplan_fuzz PRIVATE
  SAIPLAN_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
