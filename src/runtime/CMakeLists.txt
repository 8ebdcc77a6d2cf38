add_library(flydsl_runtime SHARED
  api.cpp
  dispatch.cpp
  driver.cpp
  executable.cpp
  interpreter.cpp
  program.cpp
  shared_library.cpp
)
target_compile_features(flydsl_runtime PRIVATE cxx_std_20)
target_compile_definitions(flydsl_runtime PRIVATE FLYDSL_RUNTIME_BUILD)
target_include_directories(flydsl_runtime PUBLIC include)
if(NOT WIN32)
  # Before glibc 2.34 these are libraries of their own.
  target_link_libraries(flydsl_runtime PRIVATE ${CMAKE_DL_LIBS} pthread)
endif()

install(FILES include/flydsl_runtime.h DESTINATION include COMPONENT headers)

# A HIP library for the tests. It is kept apart from the libraries that are shipped.
set(stand_in "${PROJECT_SOURCE_DIR}/tests/runtime/stand_in_hip.cpp")
if(EXISTS "${stand_in}" AND NOT SKBUILD)
  add_library(stand_in_hip SHARED "${stand_in}")
  set(folder "$<1:${PROJECT_SOURCE_DIR}/build/test-libraries>") # as an expression, it gets no subfolder for the build type
  set_target_properties(stand_in_hip PROPERTIES
    PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${folder}" RUNTIME_OUTPUT_DIRECTORY "${folder}")
  if(NOT WIN32)
    # Its copies must share no C++ symbol.
    target_link_options(stand_in_hip PRIVATE "LINKER:--version-script=${PROJECT_SOURCE_DIR}/envs/c-api-only.map")
  endif()
endif()
