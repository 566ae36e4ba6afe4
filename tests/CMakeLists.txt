find_package(GTest CONFIG REQUIRED)

# One test program per folder of unit/, linked to the library of the same name.
file(GLOB suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/unit unit/*)
foreach(suite IN LISTS suites)
  file(GLOB sources CONFIGURE_DEPENDS unit/${suite}/*.cc)
  add_executable(${suite}_test ${sources})
  target_link_libraries(${suite}_test PRIVATE saiplan_${suite} GTest::gmock GTest::gtest_main)
  target_compile_options(${suite}_test PRIVATE -O0)
  target_compile_definitions(${suite}_test PRIVATE
    SAIPLAN_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
  add_test(NAME ${suite} COMMAND ${suite}_test)
endforeach()
target_link_libraries(server_test PRIVATE saiplan_arrow_scan)

add_subdirectory(bench)
add_subdirectory(fuzz)
