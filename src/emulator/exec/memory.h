// The host memory that kernels may touch. A device address is a host address.
#pragma once

#include <memory>

#include "base.h"

namespace emu {

// Memory that is aligned as hipMalloc's is, and not yet initialised.
std::shared_ptr<u8> allocate(size_t bytes);

inline u64 address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }
inline u8* pointer_to(u64 address) { return reinterpret_cast<u8*>(address); }

struct Region {
  u64 begin = 0, end = 0;
  bool writable = false;
  std::string name;
  std::shared_ptr<u8> owner;  // keeps the emulator's own memory alive while a kernel runs

  bool holds(u64 address, u64 bytes) const { return address >= begin && address <= end && bytes <= end - address; }
};

// The regions of one launch. They may overlap, as views of one array do.
class AddressSpace {
 public:
  explicit AddressSpace(std::vector<Region> regions);

  const Region* find(u64 address, u64 bytes, bool writing) const;
  // The region that a stray address most likely ran out of. Null if none is near.
  const Region* nearest(u64 address) const;

 private:
  std::vector<Region> regions_;  // by their beginning
  std::vector<u64> reach_;       // the highest end among each region and those before it
};

}  // namespace emu
