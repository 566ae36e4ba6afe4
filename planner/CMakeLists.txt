saiplan_library(planner ROOMS . model query layout index match splits PUBLIC saiplan_table)
