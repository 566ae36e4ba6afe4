saiplan_library(scanner PUBLIC saiplan_planner Arrow::arrow_shared PRIVATE simdutf::simdutf)
