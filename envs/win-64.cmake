# Clang 22 and lld with conda-forge's MinGW headers and libraries. FLYDSL_PREFIX is the win-64 environment.
# On Windows the two tools come from the ziglang wheel. On Linux they are conda-forge's, and all else is the same.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES FLYDSL_PREFIX)
if(NOT FLYDSL_PREFIX)
  file(TO_CMAKE_PATH "$ENV{CONDA_PREFIX}" FLYDSL_PREFIX)
endif()
set(zig "${FLYDSL_PREFIX}/Lib/site-packages/ziglang")
set(mingw "${FLYDSL_PREFIX}/Library/x86_64-w64-mingw32/sysroot/usr")
file(GLOB gcc "${FLYDSL_PREFIX}/Library/lib/gcc/x86_64-w64-mingw32/*")

if(CMAKE_HOST_WIN32)
  # `zig clang` is plain Clang; the `zig c++` driver would build a C++ library of its own, and fails under Wine.
  set(CMAKE_CXX_COMPILER "${zig}/zig.exe" clang)
  set(CMAKE_AR "${zig}/zig.exe" CACHE FILEPATH "")
  set(CMAKE_CXX_CREATE_STATIC_LIBRARY "<CMAKE_AR> ar rcs <TARGET> <OBJECTS>")
  set(linker "\"${zig}/zig.exe\" lld-link")
else()
  set(CMAKE_SYSTEM_NAME Windows)
  set(CMAKE_SYSTEM_PROCESSOR AMD64)
  set(CMAKE_CXX_COMPILER clang --no-default-config)
  set(linker lld-link)
endif()

# The prebuilt libstdc++ keeps its thread-local variables the way GCC does, hence -femulated-tls.
set(CMAKE_CXX_FLAGS_INIT "--target=x86_64-w64-mingw32 -femulated-tls -nostdinc")
foreach(headers IN ITEMS "${gcc}/include/c++" "${gcc}/include/c++/x86_64-w64-mingw32" "${zig}/lib/include" "${mingw}/include")
  string(APPEND CMAKE_CXX_FLAGS_INIT " -isystem \"${headers}\"")
endforeach()

# Only DLLs are ever linked. -timestamp:0 makes two builds of one source the same bytes.
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
string(JOIN " " FLYDSL_LINK_RULE
  "${linker}" -lldmingw -dll -timestamp:0 -entry:DllMainCRTStartup -alternatename:__image_base__=__ImageBase
  -out:<TARGET> -implib:<TARGET_IMPLIB> "\"${mingw}/lib/dllcrt2.o\"" <OBJECTS>
  "\"-libpath:${gcc}\"" "\"-libpath:${mingw}/lib\""
  libstdc++.a libmingw32.a libgcc.a libgcc_eh.a libmingwex.a libwinpthread.a libucrt.a libkernel32.a
)
