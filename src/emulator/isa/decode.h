// Turns machine code into instructions.
#pragma once

#include <span>

#include "isa/chip.h"
#include "isa/instruction.h"

namespace emu {

// Decodes the instruction that `code` starts with. Any bits decode: what cannot run comes back with a `refusal`.
Instruction decode(const Chip& chip, u32 lanes, std::span<const u32> code);

// Moves the vector registers to the banks that `s_set_vgpr_msb` has chosen.
void select_banks(Instruction& instruction, u8 banks);

// Makes running the instruction an error. The first reason given is kept.
void refuse(Instruction& instruction, std::string_view why);

// The mnemonic, then the operands and modifiers as they were understood.
std::string describe(const Instruction& instruction);

}  // namespace emu
