// Runs a kernel to its end.
#pragma once

#include <functional>

#include "loader/code_object.h"

namespace emu {

struct Dispatch;

struct Launch {
  const Kernel* kernel;
  Triple grid, block;
  u32 dynamic_lds_bytes;
  std::vector<u8> arguments;  // the explicit ones, at their offsets
  Triple cluster{1, 1, 1};
};

// A launch that did not reach its end. `finding` says what and where, as JSON.
struct KernelError : Error {
  KernelError(Status code, std::string what, std::string json)
      : Error(code, std::move(what)), finding(std::move(json)) {}
  std::string finding;
};

struct Checks {
  bool sanitize = false, profile = false;
  bool races = true;  // whether the sanitizer looks for them
};

// Does what the driver does before a launch, and hands the result to `use`. The kernel may touch `memory`.
void prepare_launch(const Launch& launch, std::vector<Region> memory, Checks checks,
                    const std::function<void(const Dispatch&)>& use);

// Returns the profile as JSON, if one was asked for.
std::string run_kernel(const Launch& launch, std::vector<Region> memory, Checks checks);

}  // namespace emu
