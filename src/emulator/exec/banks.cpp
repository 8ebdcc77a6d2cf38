#include "exec/banks.h"

#include <algorithm>

namespace emu {
namespace {

// The lanes that LDS serves in one phase. They are neighbours, except when CDNA reads 16 bytes for each.
u64 lanes_of_phase(const Chip& chip, const Touch& touch, u32 size, u32 first) {
  constexpr u64 kEights[] = {0x00f0'000f, 0x000f'00f0, 0xf000'0f00, 0x0f00'f000};
  constexpr u64 kSixteens[] = {0x0ff0'f00f, 0xf00f'0ff0};
  if (!chip.features.interleaved_lds_reads || touch.kind != MemoryAccess::Load || touch.bytes != 16)
    return low_bits(size) << first;
  return (size == 8 ? kEights : kSixteens)[first % 32 / size] << (first / 32 * 32);
}

}  // namespace

// LDS serves as many lanes at once as could fill its banks, and at most one lane for each bank. Such a phase takes one
// pass for each different word in its busiest bank.
Passes lds_passes(const Chip& chip, const Touch& touch) {
  const u32 banks = chip.resources.lds_banks, words = (touch.bytes + 3) / 4, phase = banks / std::bit_ceil(words);
  Passes total;
  for (u32 first = 0; first < kMaxLanes; first += phase) {
    std::array<u64, kMaxLanes> touched;
    auto end = touched.begin();
    for (const u32 lane : Bits{touch.lanes & lanes_of_phase(chip, touch, phase, first)}) {
      for (u32 word = 0; word < words; ++word) *end++ = touch.places[lane] / 4 + word;
    }
    if (end == touched.begin()) continue;
    std::sort(touched.begin(), end);
    std::array<u8, 64> passes{};
    std::for_each(touched.begin(), std::unique(touched.begin(), end), [&](u64 word) { ++passes[word % banks]; });
    total.needed += 1;
    total.lost += std::ranges::max(passes) - 1u;
  }
  return total;
}

}  // namespace emu
