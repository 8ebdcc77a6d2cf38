// HIP's functions for memory.
#include "hip/state.h"

using namespace emu;
using namespace emu::hip;

namespace {

enum Direction { kHostToHost, kHostToDevice, kDeviceToHost, kDeviceToDevice, kInferred };
constexpr size_t kDeviceBytes = size_t{16} << 30;

const Allocation* allocation_at(const State& s, u64 address) {
  for (auto at = s.allocations.upper_bound(address); at != s.allocations.begin();) {
    if ((--at)->second.region.holds(address, 1)) return &at->second;
  }
  return nullptr;
}

// Device memory must be in one allocation. Other memory may be unknown, but not run out of an allocation.
void check_range(const State& s, const void* pointer, size_t bytes, bool on_device) {
  const u64 address = address_of(pointer);
  const Allocation* found = allocation_at(s, address);
  for (const auto& [handle, module] : s.modules.objects) {
    for (const Region& region : found ? std::vector<Region>() : module->code.regions()) {
      if (region.holds(address, bytes)) return;
    }
  }
  if (pointer == nullptr || (on_device && !found)) fail(Status::InvalidValue, Hex{address}, " is not in an allocation");
  if (found && found->kind != Allocation::Registered && !found->region.holds(address, bytes)) {
    fail(Status::InvalidValue, bytes, " bytes at ", Hex{address}, " run past the end of their allocation");
  }
}

int make(void** pointer, size_t bytes, Allocation::Kind kind) {
  return call([&](State& s) {
    required(pointer) = nullptr;
    const int device = s.current_ordinal();
    s.forbid_during_capture("allocating memory", true);
    if (bytes > kDeviceBytes)
      fail(Status::OutOfMemory, "cannot allocate ", bytes, " bytes: the device has ", kDeviceBytes);
    if (bytes == 0) return;
    const std::shared_ptr<u8> memory = allocate(bytes);
    poison(memory.get(), bytes);
    const u64 begin = address_of(memory.get());
    s.allocations.emplace(begin, Allocation{{begin, begin + bytes, true, text(Hex{begin}), memory}, kind, device});
    *pointer = memory.get();
  });
}

int release(void* pointer) {
  return call([&](State& s) {
    if (pointer == nullptr) return;
    s.forbid_during_capture("freeing memory", true);
    for (auto [at, end] = s.allocations.equal_range(address_of(pointer)); at != end; ++at) {
      if (at->second.region.owner) return void(s.allocations.erase(at));
    }
    fail(Status::InvalidValue, "no allocation starts at ", Hex{address_of(pointer)});
  });
}

void copy(State& s, void* to, const void* from, size_t bytes, int direction, void* stream) {
  if (direction < kHostToHost || direction > kInferred)
    fail(Status::InvalidMemcpyDirection, "there is no direction ", direction);
  if (bytes == 0) return;
  const auto check = [=, &s] {
    check_range(s, to, bytes, direction == kHostToDevice || direction == kDeviceToDevice);
    check_range(s, from, bytes, direction == kDeviceToHost || direction == kDeviceToDevice);
  };
  check();
  s.submit(stream, [=] { check(), std::memmove(to, from, bytes); });
}

template <typename T>
void fill(State& s, void* to, T value, size_t count, void* stream) {
  if (count == 0) return;
  if (count > kDeviceBytes) fail(Status::InvalidValue, count, " values run past the end of their allocation");
  check_range(s, to, count * sizeof(T), true);
  s.submit(stream, [=, &s] {
    check_range(s, to, count * sizeof(T), true);
    for (size_t i = 0; i < count; ++i) store(static_cast<T*>(to) + i, value);
  });
}

}  // namespace

EMU_API int hipMalloc(void** pointer, size_t bytes) { return make(pointer, bytes, Allocation::OnDevice); }
EMU_API int hipMallocManaged(void** pointer, size_t bytes, unsigned) {
  return make(pointer, bytes, Allocation::Managed);
}
EMU_API int hipHostMalloc(void** pointer, size_t bytes, unsigned) { return make(pointer, bytes, Allocation::Host); }
EMU_API int hipFree(void* pointer) { return release(pointer); }
EMU_API int hipHostFree(void* pointer) { return release(pointer); }

EMU_API int hipMemcpy(void* to, const void* from, size_t bytes, int direction) {
  return call([&](State& s) {
    s.forbid_during_capture("hipMemcpy", true);
    s.synchronize(s.current_ordinal());
    copy(s, to, from, bytes, direction, nullptr);
  });
}

EMU_API int hipMemcpyAsync(void* to, const void* from, size_t bytes, int direction, void* stream) {
  return call([&](State& s) { copy(s, to, from, bytes, direction, stream); });
}

EMU_API int hipMemsetAsync(void* to, int value, size_t bytes, void* stream) {
  return call([&](State& s) { fill(s, to, u8(value), bytes, stream); });
}

EMU_API int hipMemset(void* to, int value, size_t bytes) { return hipMemsetAsync(to, value, bytes, nullptr); }

EMU_API int hipMemsetD16Async(void* to, u16 value, size_t count, void* stream) {
  return call([&](State& s) { fill(s, to, value, count, stream); });
}

EMU_API int hipMemsetD32Async(void* to, int value, size_t count, void* stream) {
  return call([&](State& s) { fill(s, to, value, count, stream); });
}

// An unknown pointer is no error: its type is 0.
EMU_API int hipPointerGetAttributes(void* attributes, const void* pointer) {
  struct Attributes {
    int type, device;
    const void *on_device, *on_host;
    int managed;
    unsigned flags;
  };
  return call([&](State& s) {
    Attributes& out = required(static_cast<Attributes*>(attributes)) = {0, -2, nullptr, nullptr, 0, 0};
    const Allocation* found = allocation_at(s, address_of(pointer));
    if (found == nullptr) return;
    const int type = found->kind == Allocation::Registered ? Allocation::Host : found->kind;
    out = {type, found->device, pointer, type == Allocation::OnDevice ? nullptr : pointer, type == Allocation::Managed,
           0};
  });
}

// Lets the kernels of every device touch the caller's memory. Ranges may overlap, and may repeat.
EMU_API int emuRegisterMemory(void* base, size_t bytes, int writable, const char* name) {
  return call([&](State& s) {
    const u64 begin = address_of(base);
    if (base == nullptr || (begin | bytes) >> 48 != 0)
      fail(Status::InvalidValue, bytes, " bytes at ", Hex{begin}, " cannot be memory");
    const Region region{begin, begin + bytes, writable != 0, name ? name : text(Hex{begin}), nullptr};
    s.allocations.emplace(begin, Allocation{region, Allocation::Registered, 0});
  });
}

// Undoes the latest registration of that range.
EMU_API int emuUnregisterMemory(void* base, size_t bytes) {
  return call([&](State& s) {
    const u64 begin = address_of(base);
    for (auto [first, at] = s.allocations.equal_range(begin); at != first;) {
      const Allocation& allocation = (--at)->second;
      if (allocation.kind == Allocation::Registered && allocation.region.end == begin + bytes)
        return void(s.allocations.erase(at));
    }
    fail(Status::InvalidValue, bytes, " bytes at ", Hex{begin}, " are not registered");
  });
}

EMU_API int hipHostRegister(void* base, size_t bytes, unsigned) { return emuRegisterMemory(base, bytes, 1, nullptr); }

EMU_API int hipHostUnregister(void* base) {
  return call([&](State& s) {
    const auto found = s.allocations.find(address_of(base));
    if (found == s.allocations.end() || found->second.kind != Allocation::Registered) {
      fail(Status::InvalidValue, Hex{address_of(base)}, " is not registered");
    }
    s.allocations.erase(found);
  });
}

EMU_API int hipHostGetDevicePointer(void** on_device, void* on_host, unsigned) {
  return call([&](State& s) {
    check_range(s, on_host, 1, true);
    required(on_device) = on_host;
  });
}
