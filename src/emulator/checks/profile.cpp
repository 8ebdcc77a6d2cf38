#include "checks/profile.h"

#include "exec/banks.h"
#include "exec/occupancy.h"

namespace emu {

void Counts::issue(const Wave&, const Instruction& instruction) {
  const Meaning& meaning = *instruction.meaning;
  ++instructions[size_t(meaning.category)];
  const MatrixShape& shape = meaning.matrix;
  totals[kMatrixFlops] += u64{2} * shape.size * shape.size * shape.k * shape.blocks * shape.stacked;
}

// An atomic both reads and writes.
void Counts::access(const Wave& wave, const Touch& touch) {
  const Counter read = touch.memory == Memory::Global ? kGlobalRead
                       : touch.memory == Memory::Lds  ? kLdsRead
                                                      : kScratchRead;
  const u64 bytes = u64{touch.bytes} * std::popcount(touch.lanes);
  if (touch.kind != MemoryAccess::Store) totals[read] += bytes;
  if (touch.kind != MemoryAccess::Load) totals[read + 1] += bytes;
  // A copy shows one lane or one row at a time, which says nothing of the banks.
  if (touch.memory == Memory::Lds && !std::has_single_bit(touch.lanes))
    totals[kBankConflicts] += lds_passes(*wave.chip, touch).lost;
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
  Json by_category, limits, json;
  const Occupancy occupancy(kernel, dispatch.threads(), dispatch.lds_bytes);
  for (const auto& [resource, waves] : occupancy.limits) limits.add(resource, waves);
  for (size_t i = 0; i < instructions.size(); ++i) by_category.add(kCategories[i], instructions[i]);
  json.add("kernel", kernel.name).add("arch", kernel.chip.arch).add("grid", dispatch.grid).add("block", dispatch.block);
  json.add("wave_size", kernel.lanes).add("vgprs", kernel.used_vgprs).add("sgprs", kernel.used_sgprs);
  json.add("spills", kernel.spills).add("lds_bytes", dispatch.lds_bytes);
  json.add("scratch_bytes", kernel.descriptor.scratch_bytes).raw("instructions", by_category.finish());
  for (size_t i = 0; i < totals.size(); ++i) json.add(kTotals[i], totals[i]);
  return json.raw("occupancy_limits", limits.finish()).finish();
}

}  // namespace emu
