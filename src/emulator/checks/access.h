// One memory access of a wave as the sanitizer sees it, and its division into lines.
#pragma once

#include <algorithm>

#include "exec/wave.h"

namespace emu {

// The sanitizer keeps its records by lines, with one bit of a mask for each byte.
constexpr u32 kLineBytes = 64;

// The bytes of one line that some neighbouring lanes touch.
struct LinePart {
  u64 start = ~u64{0};  // of the line, from the access's origin
  u64 mask = 0, crowded = 0;
  u8 data[kLineBytes];
};

// The bytes that a write would change.
inline u64 changed_bytes(const LinePart& part, const u8* memory) {
  u64 changed = 0;
  for (const u32 byte : Bits{part.mask}) changed |= u64{part.data[byte] != memory[byte]} << byte;
  return changed;
}

struct Access {
  // `Repeat` is only ever a record: of a write that found its own value there, left by another wave.
  enum Kind : u8 { Read, Write, Repeat, AtomicRead, AtomicWrite, None };

  const Wave& wave;
  const Instruction& instruction;
  Kind kind;
  bool in_lds;
  const u64* places;  // each lane's host address
  u64 lanes;
  u32 bytes;
  const u8* data = nullptr;  // what the lanes of a `Write` store, end to end
  bool declared = false;     // the compiler has marked it as atomic
  u64 crowded = 0;           // the lanes that write where another does too

  // The host address that lines are counted from.
  u64 origin() const { return in_lds ? address_of(wave.group->lds) : 0; }

  struct Spot {
    u32 lane;
    u64 offset;  // from the origin
  };
  // The first lane that touches one of these bytes of a part, and where.
  Spot first_among(const LinePart& part, u64 mask) const {
    for (const u32 lane : Bits{lanes}) {
      for (const u32 byte : Bits{mask}) {
        if (origin() + part.start + byte - places[lane] < bytes) return {lane, part.start + byte};
      }
    }
    return {0, part.start};
  }

  // The words for a byte in a finding. It also goes into the finding's `details`.
  std::string name_byte(u64 offset, Json& details) const {
    if (in_lds) {
      details.add("offset", i64(offset));
      return text("byte ", offset, " of LDS");
    }
    const Region* region = wave.group->dispatch.memory.find(offset, 1, false);
    if (region == nullptr || region->name.empty()) return text("the byte at ", Hex{offset});
    details.add("allocation", region->name).add("offset", i64(offset - region->begin));
    details.add("address", i64(offset)).add("bytes", 1);
    return text("byte ", offset - region->begin, " of `", region->name, "`");
  }
};

template <typename Visit>
void for_each_part(const Access& access, const Visit& visit) {
  const u64 origin = access.origin(), *places = access.places;
  const u32 bytes = access.bytes;
  LinePart part;
  for (u64 left = access.lanes; left != 0;) {
    // Take a run of lanes that each go on where the last has stopped, or that all read the same.
    const u32 lane = u32(std::countr_zero(left));
    const u32 limit = access.crowded != 0 ? lane + 1 : lane + u32(std::countr_one(left >> lane));
    u32 next = lane + 1, length = bytes;
    for (; next < limit && places[next] == places[lane] + length; ++next) length += bytes;
    while (next < limit && places[next] == places[lane]) ++next;
    left &= ~low_bits(next);

    for (u32 done = 0, count; done < length; done += count) {
      const u64 offset = places[lane] - origin + done;
      const u32 first = offset % kLineBytes;
      if (offset - first != part.start) {
        if (part.mask != 0) visit(part);
        part.start = offset - first, part.mask = part.crowded = 0;
      }
      count = std::min(length - done, kLineBytes - first);
      const u64 mask = low_bits(count) << first;
      part.mask |= mask;
      if (access.data == nullptr) continue;
      std::memcpy(part.data + first, access.data + lane * bytes + done, count);
      if (bit(access.crowded, lane)) part.crowded |= mask;
    }
  }
  if (part.mask != 0) visit(part);
}

}  // namespace emu
