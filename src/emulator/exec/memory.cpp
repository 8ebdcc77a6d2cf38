#include "exec/memory.h"

#include <algorithm>
#include <new>

namespace emu {

std::shared_ptr<u8> allocate(size_t bytes) {
  constexpr size_t kAlignment = 256;
  // The spare bytes after it also keep a small overrun from landing in the next allocation.
  u8* block = bytes < size_t{1} << 47 ? new (std::nothrow) u8[bytes + 2 * kAlignment] : nullptr;
  if (block == nullptr) fail(Status::OutOfMemory, "cannot allocate ", bytes, " bytes");
  return {pointer_to(round_up(address_of(block), kAlignment)), [block](u8*) { delete[] block; }};
}

AddressSpace::AddressSpace(std::vector<Region> regions) : regions_(std::move(regions)) {
  std::ranges::sort(regions_, {}, &Region::begin);
  for (const Region& region : regions_) reach_.push_back(std::max(region.end, reach_.empty() ? 0 : reach_.back()));
}

const Region* AddressSpace::find(u64 address, u64 bytes, bool writing) const {
  size_t index = std::ranges::upper_bound(regions_, address, {}, &Region::begin) - regions_.begin();
  while (index > 0 && reach_[--index] > address) {
    const Region& region = regions_[index];
    if (region.holds(address, bytes) && (region.writable || !writing)) return &region;
  }
  return nullptr;
}

const Region* AddressSpace::nearest(u64 address) const {
  const Region* best = nullptr;
  u64 least = u64{1} << 34;
  for (const Region& region : regions_) {
    // Running past the end is the more common mistake, and the emulator's own memory the less likely aim.
    u64 distance = address < region.begin ? 4 * std::min(region.begin - address, least)
                   : address < region.end ? 0
                                          : std::min(address - region.end + 1, least);
    if (region.name.empty()) distance <<= 16;
    if (distance < least) least = distance, best = &region;
  }
  return best;
}

}  // namespace emu
