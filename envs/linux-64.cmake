# conda-forge's GCC, whose sysroot is glibc 2.28. FLYDSL_PREFIX is the environment that holds it.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES FLYDSL_PREFIX)
if(NOT FLYDSL_PREFIX)
  set(FLYDSL_PREFIX "$ENV{CONDA_PREFIX}")
endif()
set(CMAKE_CXX_COMPILER "${FLYDSL_PREFIX}/bin/x86_64-conda-linux-gnu-g++")

# This GCC's specs file writes its own folder, unquoted, into every search path. Link with its built-in specs instead.
set(CMAKE_SHARED_LINKER_FLAGS_INIT -specs=builtin.specs)
set(CMAKE_EXE_LINKER_FLAGS_INIT -specs=builtin.specs)
