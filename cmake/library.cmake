add_library(saiplan_options INTERFACE)
target_include_directories(saiplan_options INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_compile_options(saiplan_options INTERFACE
  -Wall -Wextra -Wno-missing-field-initializers
  # Packed SAI arrays predict values in single precision, which must round as Java does.
  -ffp-contract=off
  # It copies pairs of fields as one vector, whose load then waits for the stores of the two.
  -fno-tree-slp-vectorize)

# Makes the sources of the current folder, or of its ROOMS, the library saiplan_<name>.
function(saiplan_library name)
  cmake_parse_arguments(ARG "" "" "ROOMS;PUBLIC;PRIVATE" ${ARGN})
  if(NOT ARG_ROOMS)
    set(ARG_ROOMS .)
  endif()
  list(TRANSFORM ARG_ROOMS APPEND /*.cc)
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_ROOMS})
  add_library(saiplan_${name} STATIC ${sources})
  target_link_libraries(saiplan_${name} PUBLIC saiplan_options ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
endfunction()
