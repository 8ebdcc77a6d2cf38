# Built only by tasks/real_hip.py, since it reads the headers of the `hip` environment. It is never installed.
add_library(stand_in_driver SHARED EXCLUDE_FROM_ALL
  compute_queue.cpp
  copy_queue.cpp
  events.cpp
  interposed.cpp
  machine.cpp
  mappings.cpp
  queue.cpp
  requests.cpp
)
add_dependencies(stand_in_driver flydsl_emulator)
cmake_path(REPLACE_FILENAME FLYDSL_PREFIX hip OUTPUT_VARIABLE hip)
target_include_directories(stand_in_driver PRIVATE $<TARGET_PROPERTY:flydsl_emulator,INCLUDE_DIRECTORIES>)
target_compile_options(stand_in_driver PRIVATE -O1 -U_FORTIFY_SOURCE -idirafter "${hip}/include")
# All of the emulator but its own HIP functions, which would hide AMD's.
target_link_libraries(stand_in_driver PRIVATE
  "$<FILTER:$<TARGET_OBJECTS:flydsl_emulator>,EXCLUDE,\\.dir/(\\./)?hip/>" ${CMAKE_DL_LIBS} pthread)
target_link_options(stand_in_driver PRIVATE "LINKER:--version-script=${PROJECT_SOURCE_DIR}/envs/c-api-only.map")
set_target_properties(stand_in_driver PROPERTIES
  PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${PROJECT_SOURCE_DIR}/build/test-libraries")
