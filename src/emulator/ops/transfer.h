// One access by the lanes of a wave: checks its addresses, then moves the data between memory and registers.
#pragma once

#include "exec/wave.h"

namespace emu {

class Transfer {
 public:
  static constexpr u32 kMaxBytes = 16;

  // `first` is the first of the instruction's data registers that this access is for.
  Transfer(Wave& wave, const Instruction& instruction, u32 bytes, u32 first = 0)
      : wave_(wave), instruction_(instruction), access_(instruction.meaning->access), bytes_(bytes), first_(first) {}

  // Each of these says in which memory some lanes' entries of `places` are, and turns them into host addresses.
  void in_global(u64 lanes);
  void in_lds(u64 lanes);
  void in_scratch(u64 lanes);
  // These lanes failed a buffer's range check: they read zeros and write nothing.
  void out_of_range(u64 lanes);

  // Loads, stores or combines, as the instruction means. `data` is the slot of the operand to store.
  void perform(MemorySlot data = kData);

  alignas(32) u64 places[kMaxLanes];
  u32* rows = nullptr;  // if set, these stand in for the data registers of a load or a store

 private:
  u32 small_value(u32 lane) const;
  void check_global(u64 lanes);
  void in_private_memory(u64 lanes, u64 base, u32 lane_stride, u32 size, const char* name);
  void move(const Operand& data);
  void move_watched(Sanitizer& sanitizer, const Operand& data);
  void load_registers();
  void store_registers(const Operand& data, const u64* to);
  void combine(const Operand& data);
  void copy_to_lds();
  void transpose();

  Wave& wave_;
  const Instruction& instruction_;
  const MemoryAccess& access_;
  const u32 bytes_, first_;
  u64 lanes_ = 0, global_lanes_ = 0, lds_lanes_ = 0;
  alignas(8) u8 spare_[kMaxLanes][kMaxBytes];  // stands in for memory that is not there
};

// Reads what there is of a range that no region holds whole. The rest is poison.
void read_stray(const Wave& wave, u64 address, u32 bytes, u8* to);
[[noreturn]] void stray_access(const Wave& wave, u32 lane, u64 address, u32 bytes, bool writing);
// Returns the old value.
u64 update_atomically(u64 address, u32 bytes, AtomicKernel combine, u64 data, u64 second, u32 lane);

// The address that each lane of a flat, global or scratch instruction gives.
void find_flat_addresses(const Wave& wave, const Instruction& instruction, u64* places);

// The active lanes, but for those that are left out of a write to LDS by their address.
u64 lanes_writing_lds(const Wave& wave, const Operand& address);

// The handlers, in ops/addressing.cpp.
void run_scalar_memory(Wave& wave, const Instruction& instruction);
void run_lds(Wave& wave, const Instruction& instruction);
void run_lds_counter(Wave& wave, const Instruction& instruction);
void run_flat(Wave& wave, const Instruction& instruction);
void run_buffer(Wave& wave, const Instruction& instruction);
void run_typed_buffer(Wave& wave, const Instruction& instruction);

}  // namespace emu
