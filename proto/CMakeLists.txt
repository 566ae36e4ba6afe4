set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

file(GLOB_RECURSE protos CONFIGURE_DEPENDS grpc/*.proto saiplan/*.proto)
add_library(saiplan_proto STATIC ${protos})
protobuf_generate(TARGET saiplan_proto IMPORT_DIRS . PROTOC_OUT_DIR ${generated})
target_include_directories(saiplan_proto SYSTEM PUBLIC
  $<BUILD_INTERFACE:${generated}> $<INSTALL_INTERFACE:include>)
target_link_libraries(saiplan_proto PUBLIC protobuf::libprotobuf)
set_target_properties(saiplan_proto PROPERTIES POSITION_INDEPENDENT_CODE ON EXPORT_NAME proto)

include(raw_services.cmake)
