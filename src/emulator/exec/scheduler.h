// Runs the workgroups of a launch on the host's cores.
#pragma once

#include "exec/wave.h"

namespace emu {

// Throws KernelError at the first fault, at Ctrl-C, and after FLYDSL_EMULATOR_TIMEOUT seconds.
void run_grid(const Dispatch& dispatch, Counts* counts);

}  // namespace emu
