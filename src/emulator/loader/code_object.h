// A loaded code object and its kernels.
#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <mutex>

#include "exec/memory.h"
#include "isa/chip.h"
#include "isa/instruction.h"
#include "loader/elf.h"

namespace emu {

class CodeObject;
struct Packed;

// What the hardware reads to start a kernel.
struct KernelDescriptor {
  u32 lds_bytes, scratch_bytes, argument_bytes, reserved0;
  u64 entry_offset;
  u32 reserved1[5];
  u32 resources3, resources1, resources2;
  u16 properties, preload;
  u32 reserved2;
};
static_assert(sizeof(KernelDescriptor) == 64);

class Kernel {
 public:
  struct Argument {
    u32 offset, size;
    std::string kind;
    bool hidden() const { return kind.starts_with("hidden_"); }
  };

  Kernel(const CodeObject& owner, const Packed& metadata);
  // As the hardware sees a kernel that something else has loaded into `code`: with no name, and no list of arguments.
  Kernel(const Chip& target, const Region& code, u64 descriptor_address, u32 scratch);

  // Each instruction is decoded once, when a wave first reaches it. Any thread may call this.
  const Instruction& instruction_at(u32 address) const {
    const u32 index = std::rotr(address - code_begin_, 2);
    const Instruction* known = index < code_.size() ? decoded_[index].load(std::memory_order_acquire) : nullptr;
    return known != nullptr ? *known : decode_at(address);
  }

  // The same instruction, with its vector registers in these banks.
  const Instruction& in_banks(const Instruction& plain, u8 banks) const {
    const Instruction* last = banked_[(plain.address - code_begin_) / 4].load(std::memory_order_acquire);
    return last != nullptr && last->banks == banks ? *last : move_to_banks(plain, banks);
  }

  const u64 base;  // what the addresses of its instructions count from
  const Chip& chip;
  std::string name;
  KernelDescriptor descriptor;
  u32 entry;
  u32 lanes;
  u32 vector_registers, accumulators;  // that a wave is given
  u32 scratch_bytes;                   // for each thread
  u32 argument_bytes;
  std::vector<Argument> arguments;
  u32 max_threads = 1024;
  u32 named_barriers = 0;
  Triple cluster{1, 1, 1};                         // that it was compiled for
  u32 used_vgprs = 0, used_sgprs = 0, spills = 0;  // as the compiler reports them

 private:
  const Instruction& decode_at(u32 address) const;
  const Instruction& move_to_banks(const Instruction& plain, u8 banks) const;
  void check_registers(Instruction& instruction) const;
  void prepare_code(u64 start);
  void read_arguments(const Packed& metadata);

  u32 code_begin_ = 0;
  std::span<const u32> code_;
  mutable std::mutex mutex_;
  mutable std::vector<std::atomic<const Instruction*>> decoded_, banked_;
  mutable std::map<std::pair<u32, u8>, Instruction> in_banks_;
  mutable std::deque<Instruction> instructions_;
};

class CodeObject {
 public:
  CodeObject(std::vector<u8> contents, const Chip& target, std::string_view target_id);

  u64 base() const { return address_of(memory.get()); }
  std::vector<Region> regions() const;

  const Chip& chip;
  const std::vector<u8> file;
  const Elf elf;
  std::shared_ptr<u8> memory;
  std::deque<Kernel> kernels;
};

}  // namespace emu
