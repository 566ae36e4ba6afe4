# `saiplan` starts quickly because it loads neither Arrow nor gRPC. It hands what needs them over
# to `saiplan-full`, and SQL to `saiplan-sql`.
file(GLOB shared CONFIGURE_DEPENDS *.cc)
add_library(saiplan_cli OBJECT ${shared})
target_link_libraries(saiplan_cli
  PUBLIC saiplan_local_client absl::log_initialize absl::log_globals OpenSSL::Crypto
  PRIVATE CLI11::CLI11 indicators::indicators)
set_source_files_properties(flags.cc PROPERTIES
  COMPILE_DEFINITIONS SAIPLAN_VERSION="${PROJECT_VERSION}" COMPILE_OPTIONS -O1)

file(GLOB rows CONFIGURE_DEPENDS full/*.cc)
list(FILTER rows EXCLUDE REGEX "/main\\.cc$")
add_library(saiplan_cli_rows OBJECT ${rows})
target_link_libraries(saiplan_cli_rows
  PUBLIC saiplan_cli saiplan_engine
  PRIVATE Parquet::parquet_shared ICU::uc nlohmann_json::nlohmann_json)
set_source_files_properties(full/row_formats.cc PROPERTIES COMPILE_OPTIONS -O3)

add_executable(saiplan-full full/main.cc)
target_link_libraries(saiplan-full PRIVATE
  saiplan_cli saiplan_cli_rows saiplan_network saiplan_flight_description saiplan_client)

file(GLOB sql CONFIGURE_DEPENDS sql/*.cc)
add_executable(saiplan-sql ${sql})
target_link_libraries(saiplan-sql PRIVATE saiplan_cli saiplan_cli_rows saiplan_dep::duckdb)
target_compile_options(saiplan-sql PRIVATE -O1)  # DuckDB's headers are slow to compile, and no row passes here.

add_executable(saiplan quick/main.cc)
target_link_libraries(saiplan PRIVATE saiplan_cli)
add_dependencies(saiplan saiplan-full saiplan-sql)

install(TARGETS saiplan saiplan-full saiplan-sql COMPONENT command)
install(PROGRAMS ../demo.sh DESTINATION share/saiplan COMPONENT command)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION share/saiplan COMPONENT command)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/tests/fixtures/people ${PROJECT_SOURCE_DIR}/deploy
  DESTINATION share/saiplan COMPONENT command REGEX "\\.(mk|py|sh)$" EXCLUDE)
