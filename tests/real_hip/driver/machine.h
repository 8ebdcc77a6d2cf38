// The machine that tasks/real_hip.py has described, in the folder that FLYDSL_REAL_HIP_MACHINE names.
#pragma once

#include <chrono>

#include "isa/chip.h"

namespace driver {

using namespace emu;

struct Gpu {
  u32 id, render_minor, drm_family;
  std::string arch, name;
};

struct Machine {
  std::vector<Gpu> gpus;
  std::chrono::microseconds delay;  // before each kernel, so that a missing wait shows

  const Gpu& gpu(u32 id) const;
};

// Null if no machine is described. Then the library changes nothing.
const char* machine_folder();
const Machine& machine();

// For what a driver would do and this one does not. It ends the process, since HIP would hide an error code.
[[noreturn]] void give_up(std::string_view why);

// ROCr calls the driver until the process is gone, so its state is never destroyed.
template <typename T>
T& lasting() {
  static T& instance = *new T;
  return instance;
}

}  // namespace driver
