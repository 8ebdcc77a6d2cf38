// A queue of HSA's packets. The emulator runs its kernels, with the packet and the arguments that HIP wrote.
#define LITTLEENDIAN_CPU
#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa_ext_amd.h>

#include <map>
#include <thread>
#include <utility>

#include "events.h"
#include "exec/scheduler.h"
#include "mappings.h"
#include "queue.h"

namespace driver {
namespace {

constexpr u64 kPacketBytes = 64;
constexpr u16 kCommandsFormat = 1, kWaitForValueFormat = 2;  // of AMD's own packets

// Grows whenever ROCr flushes the instruction caches, which it does after it has loaded code.
std::atomic<u64> code_version;

u64 value_address(hsa_signal_t signal) { return signal.handle + offsetof(amd_signal_t, value); }

void complete(hsa_signal_t handle, u64 start) {
  if (handle.handle == 0) return;
  amd_signal_t& signal = *reinterpret_cast<amd_signal_t*>(handle.handle);
  const u64 mailbox = signal.event_mailbox_ptr, event = signal.event_id;  // the host may free it once it has changed
  signal.start_ts = start;
  signal.end_ts = gpu_ticks();
  --shared<i64>(value_address(handle));
  if (mailbox == 0) return;
  shared<u64>(mailbox) = event;
  interrupt();
}

class ComputeQueue : public Queue {
 public:
  using Queue::Queue;

 private:
  void execute(u64 position) override {
    const u64 address = ring_.ring_base_address + position * kPacketBytes % ring_.ring_size;
    const auto header = shared<u16>(address);
    const auto type = [&] { return field(header, HSA_PACKET_HEADER_TYPE, HSA_PACKET_HEADER_WIDTH_TYPE); };
    wait_until([&] { return type() != HSA_PACKET_TYPE_INVALID; });
    const u64 start = gpu_ticks();
    // Every kind has its signal in the same place, and AMD's own have their format where a launch has its `setup`.
    const auto packet = load<hsa_kernel_dispatch_packet_t>(pointer_to(address));
    if (type() == HSA_PACKET_TYPE_KERNEL_DISPATCH) {
      launch(packet, address);
    } else if (type() == HSA_PACKET_TYPE_BARRIER_AND) {
      for (const hsa_signal_t signal : load<hsa_barrier_and_packet_t>(&packet).dep_signal) {
        if (signal.handle != 0) wait_until([&] { return shared<i64>(value_address(signal)) == 0; });
      }
    } else if (type() == HSA_PACKET_TYPE_VENDOR_SPECIFIC && packet.setup == kCommandsFormat) {
      ++code_version;
    } else if (type() == HSA_PACKET_TYPE_VENDOR_SPECIFIC && packet.setup == kWaitForValueFormat) {
      wait_for_value(load<hsa_amd_barrier_value_packet_t>(&packet));
    } else {
      give_up(text("it does not know packets of type ", type(), " and format ", packet.setup));
    }
    header = HSA_PACKET_TYPE_INVALID;
    shared<u64>(ring_.read_pointer_address) = position + 1;
    complete(packet.completion_signal, start);
  }

  void wait_for_value(const hsa_amd_barrier_value_packet_t& packet) const {
    if (packet.signal.handle == 0) return;
    wait_until([&] {
      const i64 value = shared<i64>(value_address(packet.signal)) & packet.mask;
      const bool by_condition[] = {value == packet.value, value != packet.value, value < packet.value,
                                   value >= packet.value};
      return by_condition[packet.cond % 4];
    });
  }

  const Kernel& kernel_of(const hsa_kernel_dispatch_packet_t& packet, const AddressSpace& memory) {
    if (const u64 now = code_version; std::exchange(code_version_, now) != now) kernels_.clear();
    const Region* code = memory.find(packet.kernel_object, sizeof(KernelDescriptor), false);
    if (code == nullptr) fail(Status::IllegalAddress, "there is no kernel at ", Hex{packet.kernel_object});
    const Chip& chip = find_chip(gpu_.arch);
    return kernels_.try_emplace(packet.kernel_object, chip, *code, packet.kernel_object, packet.private_segment_size)
        .first->second;
  }

  void launch(const hsa_kernel_dispatch_packet_t& packet, u64 address) {
    std::this_thread::sleep_for(machine().delay);
    const Triple threads{packet.grid_size_x, packet.grid_size_y, packet.grid_size_z};
    const Triple block{packet.workgroup_size_x, packet.workgroup_size_y, packet.workgroup_size_z};
    Triple grid;
    for (u32 axis = 0; axis < 3; ++axis) {
      if (block[axis] == 0 || threads[axis] % block[axis] != 0) {
        give_up(text(threads, " threads are not whole blocks of ", block));
      }
      grid[axis] = threads[axis] / block[axis];
    }
    AddressSpace memory = memory_of(gpu_);
    const Kernel& kernel = kernel_of(packet, memory);
    const Dispatch dispatch{.kernel = kernel,
                            .grid = grid,
                            .block = block,
                            .lds_bytes = packet.group_segment_size,
                            .arguments = address_of(packet.kernarg_address),
                            .packet = address,
                            .memory = std::move(memory),
                            .hostcall = nullptr,
                            .history = nullptr,
                            .interrupt = interrupt};
    run_grid(dispatch, nullptr);
  }

  std::map<u64, Kernel> kernels_;  // by the address of their descriptor
  u64 code_version_ = 0;
};

}  // namespace

std::unique_ptr<Queue> compute_queue(const kfd_ioctl_create_queue_args& request) {
  return std::make_unique<ComputeQueue>(request);
}

}  // namespace driver
