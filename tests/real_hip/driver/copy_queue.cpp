// A queue of the copy engine (SDMA), with the packets that ROCr puts around a copy. Its pointers count bytes.
#include "events.h"
#include "mappings.h"
#include "queue.h"

namespace driver {
namespace {

enum Opcode { kNothing = 0, kCopy = 1, kStore = 5, kInterrupt = 6, kPoll = 8, kAtomic = 10, kTime = 13, kCaches = 17 };
constexpr u32 kEqual = 3, kAdd64 = 47;

class CopyQueue : public Queue {
 public:
  using Queue::Queue;

 private:
  // ROCr pads the end of the ring, so no packet wraps around it.
  void execute(u64 position) override {
    const u32* words = reinterpret_cast<const u32*>(ring_.ring_base_address + position % ring_.ring_size);
    shared<u64>(ring_.read_pointer_address) = position + 4 * carry_out(words);
  }

  // Returns the number of its words.
  u32 carry_out(const u32* words) const {
    const auto pair = [&](u32 first) { return join(words[first], words[first + 1]); };
    const u32 header = words[0];
    switch (field(header, 0, 8)) {
      case kNothing:
        return 1 + field(header, 16, 14);
      case kCopy:
        if (field(header, 8, 8) != 0) break;  // not a linear one
        copy(pair(5), pair(3), field(words[1], 0, 30) + 1);
        return 7;
      case kStore:
        shared<u32>(pair(1)) = words[3];
        return 4;
      case kInterrupt:
        interrupt();
        return 2;
      case kPoll:
        if (!bit(header, 31)) return 6;  // of a register, to flush a cache
        if (field(header, 28, 3) != kEqual) break;
        wait_until([&] { return (shared<u32>(pair(1)) & words[4]) == words[3]; });
        return 6;
      case kAtomic:
        if (field(header, 25, 7) != kAdd64) break;
        shared<u64>(pair(1)) += pair(3);
        return 8;
      case kTime:
        shared<u64>(pair(1)) = gpu_ticks();
        return 3;
      case kCaches:
        return 5;
    }
    give_up(text("it does not know the copy engine's packet ", Hex{header}));
  }

  void copy(u64 to, u64 from, u64 bytes) const {
    const AddressSpace memory = memory_of(gpu_);
    if (!memory.find(to, bytes, true) || !memory.find(from, bytes, false)) {
      fail(Status::IllegalAddress, "a copy of ", bytes, " bytes from ", Hex{from}, " to ", Hex{to}, " is not mapped");
    }
    std::memmove(pointer_to(to), pointer_to(from), bytes);
  }
};

}  // namespace

std::unique_ptr<Queue> copy_queue(const kfd_ioctl_create_queue_args& request) {
  return std::make_unique<CopyQueue>(request);
}

}  // namespace driver
