add_subdirectory(cpp)
add_subdirectory(engine)
add_subdirectory(cli)
