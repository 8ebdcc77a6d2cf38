// The architectures. The rows come from python/flydsl/targets.
#pragma once

#include "base.h"

namespace emu {

// `Features`, `Resources` and their enumerations. The Python files of the same names explain each field.
#include "chip_types.inc"

struct Chip {
  std::string_view arch;
  std::string_view family;  // with `opcode_table`, only for finding its opcodes
  u32 opcode_table;
  u32 wave_size;  // the default; a kernel for RDNA can ask for 64
  u32 lds_bytes;
  u32 elf_machine;
  bool fnuz;  // fp8 has one NaN and no negative zero
  bool emulated;
  MatrixUnit matrix_unit;
  Resources resources;
  Features features;
};

inline constexpr Chip kChips[] = {
#include "chips.inc"
};

// Looks up an emulated chip by its name or by a HIP target id.
const Chip& find_chip(std::string_view target_id);

}  // namespace emu
