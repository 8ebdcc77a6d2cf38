cmake_minimum_required(VERSION 3.25)

# Under pip, CXX defaults to Python's own. conda's adds a folder unquoted, which breaks if its path has a space.
if(SKBUILD AND "$ENV{CXX}" MATCHES "^(.+) -B .*compiler_compat(.*)$")
  set(ENV{CXX} "${CMAKE_MATCH_1}${CMAKE_MATCH_2}")
endif()

project(flydsl LANGUAGES CXX)

# A toolchain file cannot set the link rule itself: project() overwrites it with the platform's.
if(FLYDSL_LINK_RULE)
  set(CMAKE_CXX_CREATE_SHARED_LIBRARY "${FLYDSL_LINK_RULE}")
endif()

set(FLYDSL_INSTALL_DIR "flydsl/_native" CACHE STRING "Where the libraries are installed; a relative path starts at the prefix")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_SKIP_RPATH ON)

# The C++ runtime is linked statically everywhere: the libraries load into any Python, beside any other C++ code.
if(MSVC)
  set(CMAKE_MSVC_RUNTIME_LIBRARY "MultiThreaded$<$<CONFIG:Debug>:Debug>")
  add_compile_options(/W4 /permissive- /utf-8 /bigobj /Zc:preprocessor /fp:precise)
  add_compile_definitions(_CRT_SECURE_NO_WARNINGS)
else()
  # The emulator's arithmetic must round as written, on every host.
  add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -ffp-contract=off)
  add_compile_options("-ffile-prefix-map=${PROJECT_SOURCE_DIR}=.")
  if(WIN32)
    add_link_options(-static LINKER:--no-insert-timestamp $<$<CONFIG:Release>:-s>)
  else()
    add_link_options(-static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL LINKER:--no-undefined)
  endif()
endif()

if(NOT Python_EXECUTABLE)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
endif()

foreach(part IN ITEMS runtime emulator)
  add_subdirectory(src/${part})
  if(WIN32)
    set_target_properties(flydsl_${part} PROPERTIES PREFIX "")
    install(TARGETS flydsl_${part} RUNTIME DESTINATION "${FLYDSL_INSTALL_DIR}" COMPONENT libraries)
  else()
    # Hidden visibility does not cover the standard library's templates; the version script does.
    set(exports "${PROJECT_SOURCE_DIR}/envs/c-api-only.map")
    target_link_options(flydsl_${part} PRIVATE "LINKER:--version-script=${exports}")
    set_property(TARGET flydsl_${part} APPEND PROPERTY LINK_DEPENDS "${exports}")
    install(TARGETS flydsl_${part} LIBRARY DESTINATION "${FLYDSL_INSTALL_DIR}" COMPONENT libraries)
  endif()
endforeach()

if(WIN32)
  # For C programs that link to the runtime. MSVC's linker and lld both read this import library.
  install(FILES "$<TARGET_LINKER_FILE:flydsl_runtime>" DESTINATION lib RENAME flydsl_runtime.lib COMPONENT headers)
endif()

if(FLYDSL_PREFIX AND NOT WIN32 AND EXISTS "${PROJECT_SOURCE_DIR}/tests/real_hip/driver")
  add_subdirectory(tests/real_hip/driver)
endif()
