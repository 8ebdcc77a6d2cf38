#include "checks/profile.h"

#include <algorithm>

namespace emu {

void Counts::count(const Instruction& instruction) {
  const Meaning& meaning = *instruction.meaning;
  ++instructions[size_t(meaning.category)];
  const MatrixShape& shape = meaning.matrix;
  totals[kMatrixFlops] += u64{2} * shape.size * shape.size * shape.k * shape.blocks;
}

void Counts::count_bytes(Counter read, MemoryAccess::Kind kind, u64 bytes) {
  if (kind != MemoryAccess::Store) totals[read] += bytes;
  if (kind != MemoryAccess::Load) totals[read + 1] += bytes;
}

// LDS serves as many neighbouring lanes at once as could fill its banks, and at most one lane for each bank. Such a
// phase takes one pass for each different word in its busiest bank.
void Counts::count_bank_conflicts(const Chip& chip, const u64* offsets, u64 lanes, u32 bytes) {
  const u32 banks = chip.family == "cdna4" ? 64 : 32, words = (bytes + 3) / 4, phase = banks / std::bit_ceil(words);
  for (u32 first = 0; first < kMaxLanes; first += phase) {
    std::array<u64, kMaxLanes> touched;
    auto end = touched.begin();
    for (const u32 lane : Bits{lanes & low_bits(phase) << first}) {
      for (u32 word = 0; word < words; ++word) *end++ = offsets[lane] / 4 + word;
    }
    std::sort(touched.begin(), end);
    std::array<u8, 64> passes{};
    std::for_each(touched.begin(), std::unique(touched.begin(), end), [&](u64 word) { ++passes[word % banks]; });
    totals[kBankConflicts] += std::max(std::ranges::max(passes), u8{1}) - 1u;
  }
}

Counts& Counts::operator+=(const Counts& other) {
  for (size_t i = 0; i < instructions.size(); ++i) instructions[i] += other.instructions[i];
  for (size_t i = 0; i < totals.size(); ++i) totals[i] += other.totals[i];
  return *this;
}

std::string Counts::report(const Dispatch& dispatch) const {
  constexpr const char* kCategories[] = {"scalar",        "control", "vector",       "matrix",
                                         "scalar_memory", "lds",     "vector_memory"};
  constexpr const char* kTotals[] = {"global_bytes_read", "global_bytes_written", "lds_bytes_read",
                                     "lds_bytes_written", "scratch_bytes_read",   "scratch_bytes_written",
                                     "matrix_flops",      "lds_bank_conflicts"};
  const Kernel& kernel = dispatch.kernel;
  Json by_category, json;
  for (size_t i = 0; i < instructions.size(); ++i) by_category.add(kCategories[i], instructions[i]);
  json.add("kernel", kernel.name).add("arch", kernel.chip.arch).add("grid", dispatch.grid).add("block", dispatch.block);
  json.add("wave_size", kernel.lanes).add("vgprs", kernel.used_vgprs).add("sgprs", kernel.used_sgprs);
  json.add("spills", kernel.spills).add("lds_bytes", dispatch.lds_bytes);
  json.add("scratch_bytes", kernel.descriptor.scratch_bytes).raw("instructions", by_category.finish());
  for (size_t i = 0; i < totals.size(); ++i) json.add(kTotals[i], totals[i]);
  return json.finish();
}

}  // namespace emu
