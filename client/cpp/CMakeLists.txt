add_library(saiplan_client STATIC client.cc connection.cc)
target_link_libraries(saiplan_client
  PUBLIC saiplan_proto absl::statusor absl::time Arrow::arrow_shared
  PRIVATE saiplan_raw_services $<BUILD_LOCAL_INTERFACE:saiplan_options>)
target_include_directories(saiplan_client PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}> $<INSTALL_INTERFACE:include>)
target_compile_features(saiplan_client PUBLIC cxx_std_20)
set_target_properties(saiplan_client PROPERTIES POSITION_INDEPENDENT_CODE ON EXPORT_NAME client)

# find_package(saiplan) gives saiplan::client.
include(CMakePackageConfigHelpers)
write_basic_package_version_file(saiplanConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(TARGETS saiplan_client saiplan_proto saiplan_raw_services EXPORT saiplan ARCHIVE DESTINATION lib)
install(EXPORT saiplan NAMESPACE saiplan:: FILE saiplanTargets.cmake DESTINATION lib/cmake/saiplan)
install(FILES saiplanConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/saiplanConfigVersion.cmake
  DESTINATION lib/cmake/saiplan)
install(DIRECTORY saiplan/ ${PROJECT_BINARY_DIR}/proto/generated/saiplan/v1
  ${PROJECT_SOURCE_DIR}/proto/saiplan/v1
  DESTINATION include/saiplan FILES_MATCHING REGEX "\\.(h|proto)$")
