// Counts what a launch did.
#pragma once

#include "exec/wave.h"

namespace emu {

struct Counts {
  enum Counter {
    kGlobalRead,
    kGlobalWritten,
    kLdsRead,
    kLdsWritten,
    kScratchRead,
    kScratchWritten,
    kMatrixFlops,
    kBankConflicts,
    kCounters
  };

  void count(const Instruction& instruction);
  // `read` is the counter of bytes read from some memory. An atomic both reads and writes.
  void count_bytes(Counter read, MemoryAccess::Kind kind, u64 bytes);
  void count_bank_conflicts(const Chip& chip, const u64* offsets, u64 lanes, u32 bytes);
  Counts& operator+=(const Counts& other);
  std::string report(const Dispatch& dispatch) const;

  std::array<u64, size_t(Category::kCount)> instructions{};
  std::array<u64, kCounters> totals{};
};

}  // namespace emu
