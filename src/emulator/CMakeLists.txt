set(targets "${PROJECT_SOURCE_DIR}/python/flydsl/targets")
set(generator "${PROJECT_SOURCE_DIR}/tasks/isa_chips.py")
add_custom_command(
  OUTPUT chip_types.inc chips.inc
  COMMAND "${Python_EXECUTABLE}" "${generator}" "${targets}" .
  DEPENDS "${generator}" "${targets}/families.py" "${targets}/features.py" "${targets}/resources.py"
  VERBATIM
)

# What runs for every instruction, and the rest, which is optimised less so that it builds faster.
set(hot
  checks/copies.cpp
  checks/history.cpp
  checks/marks.cpp
  checks/races.cpp
  checks/sanitizer.cpp
  exec/banks.cpp
  exec/scheduler.cpp
  exec/wave.cpp
  ops/addressing.cpp
  ops/bits.cpp
  ops/comparisons.cpp
  ops/conversions.cpp
  ops/dot_products.cpp
  ops/float_arithmetic.cpp
  ops/floats.cpp
  ops/frame.cpp
  ops/gfx1250.cpp
  ops/half_products.cpp
  ops/integers.cpp
  ops/matrices.cpp
  ops/moves.cpp
  ops/transfer.cpp
  timing/caches.cpp
  timing/sample.cpp
  timing/unit.cpp
  base.cpp
)
set(cold
  checks/idioms.cpp
  checks/profile.cpp
  exec/barriers.cpp
  exec/hostcall.cpp
  exec/launch.cpp
  exec/memory.cpp
  exec/occupancy.cpp
  hip/allocations.cpp
  hip/devices.cpp
  hip/extensions.cpp
  hip/modules.cpp
  hip/state.cpp
  hip/streams.cpp
  host.cpp
  isa/decode.cpp
  isa/decode_gfx1250.cpp
  isa/decode_memory.cpp
  isa/decode_vector.cpp
  isa/describe.cpp
  isa/opcodes.cpp
  loader/code_object.cpp
  loader/elf.cpp
  loader/msgpack.cpp
  ops/control.cpp
  ops/copies.cpp
  ops/data_mover.cpp
  ops/derived.cpp
  ops/memory_table.cpp
  ops/scalars.cpp
  ops/table.cpp
  ops/typed_buffers.cpp
  timing/card.cpp
  timing/costs.cpp
  timing/estimate.cpp
)
add_library(flydsl_emulator SHARED ${hot} ${cold} chips.inc)
target_include_directories(flydsl_emulator PRIVATE . "${CMAKE_CURRENT_BINARY_DIR}")
if(NOT MSVC)
  target_compile_options(flydsl_emulator PRIVATE -fno-math-errno -fno-trapping-math)
  set_source_files_properties(${cold} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
endif()
if(NOT WIN32)
  target_link_libraries(flydsl_emulator PRIVATE pthread)
endif()

# For tasks/isa_fuzz.py.
if(FLYDSL_FUZZ)
  list(FILTER cold EXCLUDE REGEX "^hip/")
  add_executable(fuzz "${PROJECT_SOURCE_DIR}/tests/emulator/fuzz.cpp" ${hot} ${cold} chips.inc)
  target_include_directories(fuzz PRIVATE . "${CMAKE_CURRENT_BINARY_DIR}")
  target_compile_options(fuzz PRIVATE -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  target_link_options(fuzz PRIVATE -fsanitize=address,undefined -pthread)
endif()
