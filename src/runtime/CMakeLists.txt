add_library(flydsl_runtime SHARED
  api.cpp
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
