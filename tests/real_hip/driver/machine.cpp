#include "machine.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>

namespace driver {
namespace {

Machine read_machine() {
  std::ifstream file(text(machine_folder(), "/gpus"));
  u64 microseconds = 0;
  if (!(file >> microseconds)) give_up(text(machine_folder(), " describes no machine"));
  Machine result{{}, std::chrono::microseconds(microseconds)};
  for (Gpu gpu; file >> gpu.id >> gpu.render_minor >> gpu.drm_family >> gpu.arch;) {
    gpu.name = text("Stand-in for ", gpu.arch);
    result.gpus.push_back(gpu);
  }
  return result;
}

}  // namespace

const Gpu& Machine::gpu(u32 id) const {
  const auto found = std::ranges::find(gpus, id, &Gpu::id);
  if (found == gpus.end()) give_up(text("there is no GPU with the id ", id));
  return *found;
}

const char* machine_folder() { return std::getenv("FLYDSL_REAL_HIP_MACHINE"); }

const Machine& machine() {
  static const Machine& instance = *new Machine(read_machine());
  return instance;
}

void give_up(std::string_view why) {
  std::fputs(text("The stand-in driver gives up: ", why, "\n").c_str(), stderr);
  std::abort();
}

}  // namespace driver
