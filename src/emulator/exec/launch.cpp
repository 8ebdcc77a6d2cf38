// Does what the driver does before a launch: fills the hidden arguments and the dispatch packet.
#include "exec/launch.h"

#include <algorithm>
#include <optional>

#include "checks/history.h"
#include "checks/profile.h"
#include "exec/hostcall.h"
#include "exec/scheduler.h"

namespace emu {
namespace {

// The start of hsa_kernel_dispatch_packet_t, which has 64 bytes.
struct Packet {
  u16 header, dimensions, block[3], reserved;
  u32 threads[3], scratch_bytes, lds_bytes;
  u64 kernel, arguments, unused[2];
};
static_assert(sizeof(Packet) == 64);

constexpr u16 kDimensions = 3;  // hipModuleLaunchKernel says so of every grid

// Null pointers stand for the services that are not emulated, so that using one is a stray access.
u64 hidden_value(std::string_view kind, const Launch& launch, u64 hostcall) {
  kind.remove_prefix(std::string_view("hidden_").size());
  for (u32 axis = 0; axis < 3; ++axis) {
    if (!kind.ends_with(std::array{"_x", "_y", "_z"}[axis])) continue;
    if (kind.starts_with("block_count")) return launch.grid[axis];
    if (kind.starts_with("group_size")) return launch.block[axis];
    if (kind.starts_with("remainder") || kind.starts_with("global_offset")) return 0;
  }
  const std::pair<std::string_view, u64> values[] = {
      {"grid_dims", kDimensions},
      {"dynamic_lds_size", launch.dynamic_lds_bytes},
      {"hostcall_buffer", hostcall},
      {"private_base", kPrivateAperture},
      {"shared_base", kSharedAperture},
      {"none", 0},
      {"multigrid_sync_arg", 0},
      {"heap_v1", 0},
      {"default_queue", 0},
      {"completion_action", 0},
      {"queue_ptr", 0},
  };
  for (const auto& [name, value] : values) {
    if (name == kind) return value;
  }
  fail(Status::NotSupported, "the argument `hidden_", kind, "` of `", launch.kernel->name, "` is not emulated");
}

}  // namespace

void prepare_launch(const Launch& launch, std::vector<Region> memory, Checks checks,
                    const std::function<void(const Dispatch&)>& use) {
  const Kernel& kernel = *launch.kernel;
  std::optional<Hostcall> hostcall;
  if (std::ranges::count(kernel.arguments, "hidden_hostcall_buffer", &Kernel::Argument::kind) != 0) {
    memory.push_back(hostcall.emplace().region());
  }

  // Compilers round the loads of the last arguments up.
  const size_t size = sizeof(Packet) + round_up(kernel.argument_bytes, 64) + 64;
  const std::shared_ptr<u8> constants = allocate(size);
  const u64 packet = address_of(constants.get()), arguments = packet + sizeof(Packet);
  std::memset(constants.get(), 0, size);
  std::ranges::copy(launch.arguments, pointer_to(arguments));
  for (const Kernel::Argument& argument : kernel.arguments) {
    if (!argument.hidden()) continue;
    const u64 value = hidden_value(argument.kind, launch, hostcall ? hostcall->region().begin : 0);
    std::memcpy(pointer_to(arguments + argument.offset), &value, std::min(argument.size, 8u));
  }
  const u32 lds_bytes = kernel.descriptor.lds_bytes + launch.dynamic_lds_bytes;
  Packet fields{};
  fields.dimensions = kDimensions;
  for (u32 axis = 0; axis < 3; ++axis) {
    fields.block[axis] = u16(launch.block[axis]);
    fields.threads[axis] = launch.block[axis] * launch.grid[axis];
  }
  fields.scratch_bytes = kernel.scratch_bytes;
  fields.lds_bytes = lds_bytes;
  fields.arguments = arguments;
  store(constants.get(), fields);
  memory.push_back({packet, packet + size, false, "", constants});

  std::optional<GlobalHistory> history;
  if (checks.sanitize) history.emplace(checks.races);
  const Dispatch dispatch{kernel,
                          launch.grid,
                          launch.block,
                          lds_bytes,
                          arguments,
                          packet,
                          AddressSpace(std::move(memory)),
                          hostcall ? &*hostcall : nullptr,
                          history ? &*history : nullptr,
                          launch.cluster};
  use(dispatch);
}

std::string run_kernel(const Launch& launch, std::vector<Region> memory, Checks checks) {
  std::string profile;
  prepare_launch(launch, std::move(memory), checks, [&](const Dispatch& dispatch) {
    Counts counts;
    run_grid(dispatch, checks.profile ? &counts : nullptr);
    if (checks.profile) profile = counts.report(dispatch);
  });
  return profile;
}

}  // namespace emu
