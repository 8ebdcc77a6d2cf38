#include "requests.h"

#include <linux/kfd_ioctl.h>

#include <cerrno>
#include <ctime>

#include "events.h"
#include "isa/instruction.h"
#include "mappings.h"
#include "queue.h"

namespace driver {
namespace {

u64 nanoseconds(clockid_t clock) {
  timespec now;
  clock_gettime(clock, &now);
  return u64(now.tv_sec) * 1'000'000'000 + u64(now.tv_nsec);
}

void get_version(kfd_ioctl_get_version_args& version) { version = {1, 14}; }  // the first whose events have ages

void get_apertures(kfd_ioctl_get_process_apertures_new_args& request) {
  const std::vector<Gpu>& gpus = machine().gpus;
  auto* rows = reinterpret_cast<kfd_process_device_apertures*>(request.kfd_process_device_apertures_ptr);
  for (size_t i = 0; i < std::min<size_t>(gpus.size(), request.num_of_nodes); ++i) {
    rows[i] = {join(0, kSharedAperture),
               join(~0u, kSharedAperture),
               join(0, kPrivateAperture),
               join(~0u, kPrivateAperture),
               0x10000,
               low_bits(47),
               gpus[i].id,
               0};
  }
  request.num_of_nodes = u32(gpus.size());
}

void get_clocks(kfd_ioctl_get_clock_counters_args& clocks) {
  clocks.gpu_clock_counter = gpu_ticks();
  clocks.cpu_clock_counter = nanoseconds(CLOCK_MONOTONIC_RAW);
  clocks.system_clock_counter = nanoseconds(CLOCK_BOOTTIME);
  clocks.system_clock_freq = 1'000'000'000;
}

void get_tiling(kfd_ioctl_get_tile_config_args& tiling) { tiling.num_tile_configs = tiling.num_macro_tile_configs = 0; }

void get_free_memory(kfd_ioctl_get_available_memory_args& memory) { memory.available = u64{8} << 30; }

// A negative value is a question.
int set_xnack(kfd_ioctl_set_xnack_mode_args& mode) {
  if (mode.xnack_enabled > 0) return EPERM;
  mode.xnack_enabled = 0;
  return 0;
}

template <typename Result, typename Arguments>
int call(Result (*handler)(Arguments&), void* arguments) {
  if constexpr (std::is_void_v<Result>) {
    handler(*static_cast<Arguments*>(arguments));
    return 0;
  } else {
    return handler(*static_cast<Arguments*>(arguments));
  }
}

}  // namespace

int answer(unsigned long request, void* arguments) {
  // By the number alone, since the size of some arguments varies.
  switch (_IOC_NR(request)) {
#define ROW(name, handler)         \
  case _IOC_NR(AMDKFD_IOC_##name): \
    return call(handler, arguments);
    ROW(GET_VERSION, get_version)
    ROW(GET_PROCESS_APERTURES_NEW, get_apertures)
    ROW(GET_CLOCK_COUNTERS, get_clocks)
    ROW(GET_TILE_CONFIG, get_tiling)
    ROW(AVAILABLE_MEMORY, get_free_memory)
    ROW(SET_XNACK_MODE, set_xnack)
    ROW(ALLOC_MEMORY_OF_GPU, allocate_memory)
    ROW(FREE_MEMORY_OF_GPU, free_memory)
    ROW(MAP_MEMORY_TO_GPU, map_memory)
    ROW(UNMAP_MEMORY_FROM_GPU, unmap_memory)
    ROW(SVM, share_memory)
    ROW(CREATE_EVENT, create_event)
    ROW(DESTROY_EVENT, destroy_event)
    ROW(SET_EVENT, set_event)
    ROW(WAIT_EVENTS, wait_for_events)
    ROW(CREATE_QUEUE, create_queue)
    ROW(DESTROY_QUEUE, destroy_queue)
#undef ROW
    // The emulator has no caches or page tables, and brings its own scratch memory and traps.
    case _IOC_NR(AMDKFD_IOC_ACQUIRE_VM):
    case _IOC_NR(AMDKFD_IOC_SET_MEMORY_POLICY):
    case _IOC_NR(AMDKFD_IOC_SET_SCRATCH_BACKING_VA):
    case _IOC_NR(AMDKFD_IOC_SET_TRAP_HANDLER):
    case _IOC_NR(AMDKFD_IOC_UPDATE_QUEUE):  // a priority, or ROCr stopping a queue that it is about to destroy
      return 0;
    default:
      give_up(text("it does not know the ioctl ", Hex{_IOC_NR(request)}));
  }
}

}  // namespace driver
