// A quicker way for the matrix instructions that most kernels spend their time in.
#pragma once

#include "exec/wave.h"

namespace emu {

// Runs a 16 x 16 product of f16 or bf16 into f32 that has no modifier, with the result that matrices.cpp gives. For
// any other instruction, and without wide vectors, it does nothing and returns false.
bool run_half_product(Wave& wave, const Instruction& instruction);

}  // namespace emu
