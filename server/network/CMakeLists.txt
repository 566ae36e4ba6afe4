saiplan_library(network
  PUBLIC saiplan_server
  PRIVATE saiplan_arrow_scan saiplan_bucket saiplan_raw_services gRPC::grpc++_reflection OpenSSL::SSL
          Boost::headers prometheus-cpp::core)
# Only reflection uses this, so nothing would draw it from an archive.
add_library(saiplan_flight_description OBJECT ${PROJECT_SOURCE_DIR}/proto/arrow/flight/protocol/service.proto)
protobuf_generate(TARGET saiplan_flight_description IMPORT_DIRS ${PROJECT_SOURCE_DIR}/proto
  PROTOC_OUT_DIR ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(saiplan_flight_description SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(saiplan_flight_description PRIVATE saiplan_proto)
