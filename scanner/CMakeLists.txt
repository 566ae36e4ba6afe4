saiplan_library(scanner PUBLIC saiplan_planner)
saiplan_library(arrow_scan ROOMS arrow PUBLIC saiplan_scanner Arrow::arrow_shared PRIVATE simdutf::simdutf)
