# gRPC's generated stubs and services for Planner and Flight, with grpc::ByteBuffer as every message
# and every call a stream, which is the same on the wire. So a server parses nothing before it knows
# the caller, and sends Arrow's buffers with no copy.
set(raw ${generated}/raw)
file(CONFIGURE OUTPUT ${raw}/bytes.proto CONTENT "syntax = 'proto3'; package grpc; message ByteBuffer {}")
set(raw_sources "")
foreach(definition saiplan/v1/planner arrow/flight/protocol/service)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${definition}.proto)
  file(STRINGS ${definition}.proto lines REGEX "^(package|service|  rpc) ")
  string(REGEX REPLACE "\\([^;]*" "(grpc.ByteBuffer) returns (stream grpc.ByteBuffer)" text "${lines}")
  string(REPLACE "\\" "" text "${text}")
  get_filename_component(name ${definition} NAME)
  file(CONFIGURE OUTPUT ${raw}/${name}.proto CONTENT "syntax = 'proto3'; import 'bytes.proto'; ${text} }")
  file(CONFIGURE OUTPUT ${raw}/${name}.pb.h CONTENT "")
  add_custom_command(OUTPUT ${raw}/${name}.grpc.pb.cc ${raw}/${name}.grpc.pb.h
    COMMAND protobuf::protoc -I ${raw} --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>
            --grpc_out=services_namespace=raw:${raw} ${name}.proto
    DEPENDS ${raw}/${name}.proto VERBATIM)
  list(APPEND raw_sources ${raw}/${name}.grpc.pb.cc)
endforeach()
add_library(saiplan_raw_services STATIC ${raw_sources})
target_link_libraries(saiplan_raw_services PUBLIC saiplan_proto gRPC::grpc++)
set_target_properties(saiplan_raw_services PROPERTIES POSITION_INDEPENDENT_CODE ON EXPORT_NAME raw_services)
