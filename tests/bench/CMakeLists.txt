add_executable(saiplan_bench timer.cc)
target_link_libraries(saiplan_bench PRIVATE saiplan_client saiplan_arrow_scan absl::flags_parse)
