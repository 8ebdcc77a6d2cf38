// What a mnemonic means. The decoder reads the operand types from here, and the families share one table.
#pragma once

#include "isa/instruction.h"

namespace emu {

// What a lane's computation can depend on beside its sources.
struct Context {
  u32 immediate;
  bool fnuz;       // the chip's flavour of fp8
  bool saturates;  // the mode FP16_OVFL: small floats overflow to their largest value
};

// The rows that one vector operation reads and writes. The second row of each pair is for 64-bit values.
struct LaneRows {
  const u32* in[4][2];
  u32* out[2];
  u32* flags;  // all ones or 0
  u32 lanes;
  Context context;
};
using LaneKernel = void (*)(const LaneRows&);
using ScalarKernel = u64 (*)(u64 a, u64 b, bool& scc);
using AtomicKernel = u64 (*)(u64 old, u64 data, u64 second);

enum Trait : u32 {
  kAccumulates = 1 << 0,       // the last source is the destination
  kLiteralFactor = 1 << 1,     // the second source is a literal
  kLiteralAddend = 1 << 2,     // the third source is a literal
  kReadsVcc = 1 << 3,          // the last source is VCC in every encoding
  kSetsFlag = 1 << 4,          // writes a lane mask
  kSetsExec = 1 << 5,          // and that mask is EXEC
  kScalarResult = 1 << 6,      // a vector encoding with a scalar destination
  kFlushes = 1 << 7,           // knows no f32 denormals, whatever the mode
  kSignModifiers = 1 << 8,     // takes `neg` and `abs` on raw bits
  kPacked = 1 << 9,            // works on both halves, each on its own
  kMixed = 1 << 10,            // each source is f32 or a half
  kHighResult = 1 << 11,       // writes the upper half
  kDot = 1 << 12,              // sources are packed, and summed into one result
  kZeroesHighHalf = 1 << 13,   // where results zero high halves: against the rule for its encoding
  kKeepsHighHalf = 1 << 14,    // likewise
  kOwnSelectors = 1 << 15,     // gives `op_sel` a meaning of its own
  kTruthTable = 1 << 16,       // the modifier fields hold a truth table
  kByteSource = 1 << 17,       // `op_sel` picks a byte or a half of the first source
  kMixedSigns = 1 << 18,       // `neg` says which sources are signed
  kTakesPattern = 1 << 19,     // can have DPP and SDWA
  kNoImmediate = 1 << 20,      // a scalar instruction with a 16-bit field that it does not read as a source
  kRawBits = 1 << 21,          // float sources are neither widened nor flushed
  kIgnoresRounding = 1 << 22,  // is the same in every rounding mode
  kTyped = 1 << 23,            // converts the elements of a buffer
  kSparse = 1 << 24,           // A holds two of every four values of k, and a register says which
  kBrainHalves = 1 << 25,      // with `kMixed`: the halves are bf16
};

enum class Category : u8 { Scalar, Control, Vector, Matrix, ScalarMemory, Lds, VectorMemory, kCount };

struct MemoryAccess {
  enum Kind : u8 { None, Load, Store, Atomic };
  enum Half : u8 { Whole, Low, High };
  enum Counter : u8 { Usual, Async, Tensor, Uncounted };  // with the middle two, a load fills LDS and a store reads it
  Kind kind = None;
  u8 bytes = 0;
  bool is_signed = false;
  Half half = Whole;     // of the data register
  u8 operands = 1;       // how many values an atomic takes
  bool returns = false;  // for LDS atomics; the others have a bit in the encoding
  u8 pair_stride = 0;    // LDS: two addresses, whose offsets count this many elements
  bool by_lane = false;  // the lane's number stands in for an address register
  bool to_lds = false;
  u8 transposed_bits = 0;  // of the elements that a transposing load exchanges between lanes
  u8 transposed_run = 0;   // gfx1250: two groups of lanes take turns at the addresses of so many lanes
  Counter counter = Usual;
  AtomicKernel combine = nullptr;

  bool is_copy() const { return counter == Async || counter == Tensor; }
};

// An element of a matrix operand. Fp8 and Bf8 are in the chip's flavour; with `Any`, the instruction chooses.
enum class Element : u8 { F64, F32, XF32, F16, BF16, Fp8, Bf8, Fp6, Bf6, Fp4, I32, I8, I4, Any };

constexpr u32 element_bits(Element element) {
  constexpr u8 kBits[] = {64, 32, 32, 16, 16, 8, 8, 6, 6, 4, 32, 8, 4, 8};
  return kBits[u32(element)];
}

// What `cbsz` and `blgp` choose for A and B where the element is `Any`.
inline constexpr Element kChosenElements[] = {Element::Fp8, Element::Bf8, Element::Fp6, Element::Bf6, Element::Fp4};

// `blocks` independent products of size x k by k x size.
struct MatrixShape {
  u8 size = 0, k = 0, blocks = 1;
  Element a = Element::F32, b = Element::F32, result = Element::F32;
  u8 stacked = 1;              // so many times `size` rows of A share one B
  bool single_addend = false;  // C is f32, whatever D is

  Element addend() const { return single_addend ? Element::F32 : result; }
};

struct Meaning {
  Handler run = nullptr;
  Category category = Category::Vector;
  Type result = Type::None;
  std::array<Type, 4> sources{};
  u32 traits = 0;
  u32 parameter = 0;
  std::array<u8, 4> registers{};  // of the result and the sources, where an operand is longer than its type

  LaneKernel kernel = nullptr;
  LaneKernel saturating = nullptr;  // under `clamp`, for integers of 32 bits and more
  ScalarKernel scalar = nullptr;
  MemoryAccess access;
  MatrixShape matrix;

  bool has(u32 trait) const { return (traits & trait) != 0; }
  Meaning& with(u32 trait) { return traits |= trait, *this; }
  Meaning& in(Category kind) { return category = kind, *this; }
  Meaning& given(u32 value) { return parameter = value, *this; }
  Meaning& typed(Type to, Type a = Type::None, Type b = Type::None, Type c = Type::None, Type d = Type::None) {
    return result = to, sources = {a, b, c, d}, *this;
  }
};

// Null for a mnemonic that is not emulated.
const Meaning* find_meaning(std::string_view mnemonic);

}  // namespace emu
