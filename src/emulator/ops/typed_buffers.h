// The elements of typed buffer instructions, which memory holds in one format and registers in another.
#pragma once

#include "exec/wave.h"

namespace emu {

// What a mnemonic says of its registers. It is the meaning's `parameter`.
struct TypedRegisters {
  u8 components, bits, first_bit;
  bool has_own_format;  // otherwise the descriptor has it, and says which component goes where
};

class TypedElement {
 public:
  // `flags` is the last word of the descriptor.
  TypedElement(Wave& wave, const Instruction& instruction, u32 flags);

  u32 bytes() const { return components_ * bits_ / 8; }
  // `rows` has a row of lanes for each word of the element, as it is in memory.
  void from_registers(u32* rows) const;
  void to_registers(const u32* rows) const;

  // In the order of the hardware's numbers.
  enum Number : u8 { kUnorm, kSnorm, kUscaled, kSscaled, kUint, kSint, kReserved, kFloat };

 private:
  bool is_integer() const { return number_ == kUint || number_ == kSint; }
  bool is_signed() const { return number_ == kSnorm || number_ == kSscaled || number_ == kSint; }
  u32 widen(u32 code) const;
  u32 narrow(u32 value) const;

  Wave& wave_;
  const Instruction& instruction_;
  const TypedRegisters registers_;
  u32 components_, bits_, selectors_;
  Number number_;
};

}  // namespace emu
