// HIP's functions for modules and launches.
#include <algorithm>

#include "exec/occupancy.h"
#include "hip/state.h"
#include "timing/estimate.h"

using namespace emu;
using namespace emu::hip;

namespace {

void check_device(State& s, const Module& module) {
  if (module.device == s.current_ordinal()) return;
  fail(Status::InvalidDevice, "the module belongs to device ", module.device, ", but the current device is ",
       s.current_ordinal(), ". HIP would end the process.");
}

void check_sizes(const Launch& launch) {
  const Kernel& kernel = *launch.kernel;
  u64 threads = 1;
  for (u32 axis = 0; axis < 3; ++axis) {
    const u64 grid = launch.grid[axis], block = launch.block[axis];
    threads *= std::min<u64>(block, 1 << 20);
    const bool is_impossible = grid == 0 || block == 0 || grid * block >> 32 != 0;
    if (is_impossible || grid > (axis == 0 ? 0x7fffffff : 65536) || threads > 1024) {
      fail(is_impossible ? Status::InvalidConfiguration : Status::InvalidValue, "grid ", launch.grid, " with block ",
           launch.block, " is beyond the device's limits");
    }
  }
  u64 blocks = 1;
  for (u32 axis = 0; axis < 3; ++axis) {
    blocks *= std::min(launch.cluster[axis], 1024u);
    if (blocks == 0 || blocks > (kernel.chip.features.clusters ? 16 : 1) || launch.grid[axis] % launch.cluster[axis]) {
      fail(Status::InvalidConfiguration, kernel.chip.arch, " cannot run grid ", launch.grid, " in clusters of ",
           launch.cluster);
    }
  }
  if (threads > kernel.max_threads) {
    fail(Status::LaunchFailure, "the block has ", threads, " threads, but `", kernel.name, "` allows ",
         kernel.max_threads);
  }
  const u64 lds = u64{launch.dynamic_lds_bytes} + kernel.descriptor.lds_bytes;
  if (lds > kernel.chip.lds_bytes) {
    fail(launch.dynamic_lds_bytes > kernel.chip.lds_bytes ? Status::InvalidValue : Status::LaunchOutOfResources,
         "the launch needs ", lds, " bytes of LDS, but the device has ", kernel.chip.lds_bytes);
  }
}

std::vector<u8> pack_arguments(const Kernel& kernel, void** parameters, void** extra) {
  if (parameters && extra) fail(Status::InvalidValue, "kernelParams and extra are both given");
  if (extra && (address_of(extra[0]) != 1 || address_of(extra[2]) != 2 || address_of(extra[4]) != 3)) {
    fail(Status::InvalidValue, "extra must be {1, buffer, 2, &size, 3}");
  }
  std::vector<u8> packed(kernel.argument_bytes);
  size_t index = 0;
  for (const Kernel::Argument& argument : kernel.arguments) {
    if (argument.hidden()) continue;
    const bool in_extra =
        extra && extra[1] && argument.offset + argument.size <= required(static_cast<size_t*>(extra[3]));
    const void* from = parameters ? parameters[index]
                       : in_extra ? static_cast<u8*>(extra[1]) + argument.offset
                                  : nullptr;
    if (from == nullptr) fail(Status::InvalidValue, "argument ", index, " of `", kernel.name, "` is missing");
    std::copy_n(static_cast<const u8*>(from), argument.size, packed.begin() + argument.offset);
    ++index;
  }
  return packed;
}

void run(State& s, const void* handle, const Launch& launch) {
  const std::shared_ptr<Module> module = s.functions.at(handle)->module;  // a graph can outlive it
  std::vector<Region> memory = module->code.regions();
  for (const auto& [begin, allocation] : s.allocations) {
    if (allocation.kind != Allocation::OnDevice || allocation.device == module->device)
      memory.push_back(allocation.region);
  }
  const bool races = setting("FLYDSL_SANITIZE_RACES").empty() || is_on("FLYDSL_SANITIZE_RACES");
  const Checks checks{is_on("FLYDSL_SANITIZE"), s.profiling, races};
  std::string profile;
  {
    s.mutex.unlock();
    const std::unique_ptr<std::mutex, void (*)(std::mutex*)> relock(&s.mutex, [](std::mutex* mutex) { mutex->lock(); });
    ThreadState& thread = thread_state();
    if (thread.card) thread.estimates += timing::estimate(launch, memory, *thread.card) + "\n";
    if (thread.card && !thread.finishes) return;
    profile = run_kernel(launch, std::move(memory), checks);
  }
  if (checks.profile) s.profiles.push_back(std::move(profile));
}

// `launch` has its sizes. Without a cluster of its own, it has the one that the kernel was compiled for.
void submit(State& s, void* handle, Launch launch, void* stream, void** parameters, void** extra) {
  const Function& function = *s.functions.at(handle);
  const int device = s.current_ordinal();
  if (s.stream(stream).device != device || function.module->device != device) {
    fail(Status::InvalidHandle, "the current device is ", device, ", the stream's is ", s.stream(stream).device,
         " and the function's is ", function.module->device);
  }
  launch.kernel = function.kernel;
  if (launch.cluster == Triple{1, 1, 1}) launch.cluster = function.kernel->cluster;
  check_sizes(launch);
  launch.arguments = pack_arguments(*function.kernel, parameters, extra);
  s.submit(stream, [&s, handle, launch = std::move(launch)] { run(s, handle, launch); });
}

// hipLaunchAttribute and HIP_LAUNCH_CONFIG.
struct LaunchAttribute {
  enum Id { kIgnored = 0, kCooperative = 2, kCluster = 4 };
  int id;
  alignas(8) u32 value[16];
};
struct LaunchConfig {
  Triple grid, block;
  u32 lds_bytes;
  void* stream;
  const LaunchAttribute* attributes;
  u32 attribute_count;
};

}  // namespace

Module::Module(const u8* source, const Device& owner, int ordinal)
    : device(ordinal),
      code(copy_elf(find_elf(source, find_chip(owner.target_id).arch)), *owner.chip, owner.target_id) {}

EMU_API int hipModuleLoadData(void** handle, const void* image) {
  return call([&](State& s) {
    const int ordinal = s.current_ordinal();
    required(handle) =
        s.modules.add(std::make_shared<Module>(&required(static_cast<const u8*>(image)), s.device(ordinal), ordinal));
  });
}

// HIP ignores the options too.
EMU_API int hipModuleLoadDataEx(void** handle, const void* image, unsigned, void*, void**) {
  return hipModuleLoadData(handle, image);
}

EMU_API int hipModuleUnload(void* handle) {
  return call([&](State& s) {
    const std::shared_ptr<Module> module = s.modules.at(handle);
    std::erase_if(s.functions.objects, [&](const auto& entry) { return entry.second->module == module; });
    s.modules.remove(handle);
  });
}

EMU_API int hipModuleGetFunction(void** function, void* handle, const char* name) {
  return call([&](State& s) {
    const std::shared_ptr<Module>& module = s.modules.at(handle);
    check_device(s, *module);
    const auto kernel = std::ranges::find(module->code.kernels, &required(name), &Kernel::name);
    if (kernel == module->code.kernels.end()) fail(Status::NotFound, "the module has no kernel `", name, "`");
    for (const auto& [known, other] : s.functions.objects) {
      if (other->kernel == &*kernel) return void(required(function) = const_cast<void*>(known));
    }
    required(function) = s.functions.add(std::make_shared<Function>(Function{module, &*kernel}));
  });
}

EMU_API int hipModuleGetGlobal(void** pointer, size_t* bytes, void* handle, const char* name) {
  return call([&](State& s) {
    const Module& module = *s.modules.at(handle);
    check_device(s, module);
    const auto symbol = module.code.elf.symbols.find(std::string_view(&required(name)));
    if (symbol == module.code.elf.symbols.end()) fail(Status::NotFound, "the module has no variable `", name, "`");
    if (pointer) *pointer = pointer_to(module.code.base() + symbol->second.address);
    if (bytes) *bytes = symbol->second.size;
  });
}

EMU_API int hipFuncGetAttribute(int* value, int attribute, void* function) {
  return call([&](State& s) {
    const Kernel& kernel = *s.functions.at(function)->kernel;
    const u32 values[] = {kernel.max_threads, kernel.descriptor.lds_bytes, 0, kernel.descriptor.scratch_bytes,
                          kernel.used_vgprs};
    if (size_t(attribute) >= std::size(values))
      fail(Status::InvalidValue, "function attribute ", attribute, " is not emulated");
    required(value) = int(values[attribute]);
  });
}

EMU_API int hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, void* function, int threads,
                                                               size_t lds_bytes) {
  return call([&](State& s) {
    const Kernel& kernel = *s.functions.at(function)->kernel;
    if (threads < 1) fail(Status::InvalidValue, "a block cannot have ", threads, " threads");
    const u64 lds = std::min<u64>(lds_bytes, ~0u) + kernel.descriptor.lds_bytes;
    required(blocks) = int(Occupancy(kernel, u32(threads), lds).groups);
  });
}

EMU_API int hipModuleLaunchKernel(void* handle, u32 grid_x, u32 grid_y, u32 grid_z, u32 block_x, u32 block_y,
                                  u32 block_z, u32 lds_bytes, void* stream, void** parameters, void** extra) {
  return call([&](State& s) {
    const Launch launch{nullptr, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, lds_bytes, {}};
    submit(s, handle, launch, stream, parameters, extra);
  });
}

EMU_API int hipDrvLaunchKernelEx(const void* settings, void* handle, void** parameters, void** extra) {
  return call([&](State& s) {
    const LaunchConfig& config = required(static_cast<const LaunchConfig*>(settings));
    Launch launch{nullptr, config.grid, config.block, config.lds_bytes, {}};
    for (u32 i = 0; i < config.attribute_count; ++i) {
      const auto& [id, value] = (&required(config.attributes))[i];
      if (id == LaunchAttribute::kCluster) {
        launch.cluster = {value[0], value[1], value[2]};
      } else if (id != LaunchAttribute::kIgnored && (id != LaunchAttribute::kCooperative || value[0] != 0)) {
        fail(Status::NotSupported, "launch attribute ", id, " is not emulated");
      }
    }
    submit(s, handle, launch, config.stream, parameters, extra);
  });
}
