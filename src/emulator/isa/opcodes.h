// Which instruction a word starts, for each family.
#pragma once

#include "isa/chip.h"
#include "isa/meaning.h"

namespace emu {

struct Opcode {
  std::string_view name;  // empty where the family has no instruction
  const Meaning* meaning = nullptr;
  std::string_view foreign_name;  // what another family of the table has here
};

struct Encoding {
  Format format;
  u32 words;  // without a literal or an extension
  u32 mask, match;
  u32 opcode_shift, opcode_bits;
  std::vector<Opcode> opcodes;

  u32 opcode_of(u32 word) const { return field(word, opcode_shift, opcode_bits); }
};

// The first encoding that matches a word is the right one.
const std::vector<Encoding>& encodings(const Chip& chip);

}  // namespace emu
