// Copies between global memory and LDS that go past the registers, and that a wave waits for on counters of their own.
#pragma once

#include "exec/wave.h"

namespace emu {

// One run of bytes of a copy instruction, in the direction that it means. `lane` is who asked for it.
void copy_run(Wave& wave, const Instruction& instruction, u32 lane, u64 address, u64 offset, u32 bytes);
// Where a load's source lies outside its tensor.
void zero_run(Wave& wave, const Instruction& instruction, u64 offset, u32 bytes);
// Counts arrivals at a barrier in LDS, and returns its eight bytes as they were.
u64 arrive_in_lds(Wave& wave, const Instruction& instruction, u32 lane, u32 offset, u32 count);

// With the sanitizer on, checks the blocks that a load is shared with. A mask of 0 shares it with none.
void check_sharers(const Wave& wave, u32 mask);

// In ops/data_mover.cpp.
void run_data_mover(Wave& wave, const Instruction& instruction);

}  // namespace emu
