saiplan_library(local_client PUBLIC saiplan_server)
target_include_directories(saiplan_local_client PUBLIC . ../cpp)
saiplan_library(engine ROOMS full
  PUBLIC saiplan_local_client Arrow::arrow_shared PRIVATE saiplan_arrow_scan saiplan_bucket)
