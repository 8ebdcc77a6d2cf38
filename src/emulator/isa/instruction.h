// A decoded instruction, in a form that is the same for every encoding and family.
#pragma once

#include <array>

#include "base.h"

namespace emu {

struct Instruction;
struct Meaning;
struct Wave;

using Handler = void (*)(Wave&, const Instruction&);

enum class Format : u8 {
  Sop1,
  Sopc,
  Sopp,
  Sopk,
  Sop2,
  Smem,
  Vop1,
  Vopc,
  Vop2,
  Vop3p,
  Vop3,
  Vopd,
  Vopd3,
  Ds,
  Flat,
  Scratch,
  Global,
  Buffer,
  Tensor,
  Unknown
};

// How an operand's bits are read. `Bit` is one bit of a lane mask; the `x2` types are two halves in a register.
enum class Type : u8 { None, Bit, U16, I16, F16, BF16, F16x2, BF16x2, U32, I32, F32, U64, I64, F64 };

constexpr bool is_half(Type type) { return type >= Type::U16 && type <= Type::BF16; }
constexpr bool is_wide(Type type) { return type >= Type::U64; }
constexpr bool is_float(Type type) {
  return (type >= Type::F16 && type <= Type::BF16x2) || type == Type::F32 || type == Type::F64;
}

// Scalar registers keep the numbers that the encodings give them, but for M0, which some chips swap with null.
constexpr u16 kVcc = 106, kTtmp = 108, kM0 = 124, kExec = 126, kScalarRegisters = 128;
// Accumulation registers follow the 256 ordinary vector registers. A chip with banks has up to 1024 ordinary ones.
constexpr u16 kAccumulators = 256, kVectorRegisters = 1024;

// Flat addresses with these upper words are in LDS and in scratch memory. No host pointer is that high.
constexpr u32 kSharedAperture = 0x10000, kPrivateAperture = 0x20000;
// Where such an address holds the lane's number, it is this, plus that number from `kScratchLaneShift`, plus the
// offset.
constexpr u64 kFlatScratchBase = u64{1} << 58;
constexpr u32 kScratchLaneShift = 52;

struct Operand {
  enum Kind : u8 { None, Vector, Scalar, Constant, Scc, VccIsZero, ExecIsZero };
  enum Rest : u8 { Zero, SignExtend, Keep };

  Kind kind = None;
  Type type = Type::None;
  u8 count = 0;  // of registers
  u8 shift = 0;  // the operand is `bits` bits of its register, from bit `shift`
  u8 bits = 32;
  Rest rest = Zero;  // what becomes of the other bits
  bool abs = false;
  bool neg = false;
  bool plain = false;  // whole vector registers, with nothing to convert or modify
  u16 reg = 0;
  u64 value = 0;  // of a constant

  explicit operator bool() const { return kind != None; }
};

// Data-parallel primitives: the first source comes from other lanes.
struct LanePattern {
  static constexpr u8 kNowhere = 0xff;
  std::array<u8, 64> source;
  u64 enabled = ~u64{0};
  bool zero_if_missing = false;  // otherwise the lane is not written
  bool reads_inactive = false;
};

// How a scaled WMMA reads the scales of one operand.
struct ScaleChoice {
  enum Format : u8 { E8M0, E5M3, E4M3 };
  Format format = E8M0;
  bool upper_lanes = false;
};

struct Instruction {
  Handler run = nullptr;
  const Meaning* meaning = nullptr;

  // For memory instructions the sources are in the order of `MemorySlot`.
  Operand dst;
  Operand flag;  // the lane mask that a comparison or a carry writes
  std::array<Operand, 5> src;
  i64 immediate = 0;

  bool clamp = false;
  u8 omod = 0;
  u8 op_sel = 0, op_sel_hi = 0, neg_lo = 0, neg_hi = 0;  // where they are not folded into the operands
  u8 cbsz = 0, abid = 0, blgp = 0;                       // of MFMA
  bool indexed = false, has_offset = false;              // which of the two a buffer instruction's address holds
  u8 element_format = 0;                                 // of a `tbuffer` instruction
  bool to_lds = false;
  bool scales_offset = false;  // the offset in a register counts accesses, not bytes
  std::array<ScaleChoice, 2> scales;
  u8 banks = 0;           // that its vector registers have been moved to
  bool coherent = false;  // a load or a store that goes past the nearest cache, as atomic and volatile ones do

  Format format = Format::Unknown;
  u8 words = 1;
  u32 address = 0;  // in the code object
  std::string_view name;

  std::vector<LanePattern> pattern;  // none or one
  std::vector<Instruction> parts;    // of a dual or packed instruction, which all read before any writes
  std::string refusal;               // why it cannot run
};

template <typename Visit>
void for_each_operand(const Instruction& instruction, const Visit& visit) {
  for (const Instruction& part : instruction.parts) for_each_operand(part, visit);
  if (!instruction.parts.empty()) return;
  visit(instruction.dst);
  visit(instruction.flag);
  for (const Operand& source : instruction.src) visit(source);
}

enum MemorySlot { kAddress, kData, kSecondData, kBase, kScalarOffset };

}  // namespace emu
