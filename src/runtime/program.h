// A launcher's host program. docs/contributing/runtime.md defines the format; flydsl/runtime/bytecode.py writes it.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "scalar.h"

namespace flydsl {

// What an instruction's `type`, `detail` and `c` hold. `result`, `a` and `b` are always registers.
enum class Form {
  kInteger,         // type: an integer type
  kChecked,         // type: an integer type; c: the string to fail with
  kFloat,           // type: a float type
  kFloatFunction,   // type: a float type; detail: a row of kFloatFunctions
  kFloatTernary,    // type: a float type; c: a register
  kIntegerCompare,  // type: an integer type; detail: Relation bits
  kFloatCompare,    // type: a float type; detail: Relation bits
  kIntegerToFloat,  // type, detail: the source and result types
  kFloatToInteger,
  kFloatToFloat,
  kSelect,  // c: a register
  kJump,    // c: an instruction, or the end
  kLaunch,  // c: a launch site
};

// An opcode is the index of its row. Add rows only at the end.
#define FLYDSL_OPCODES(ROW)             \
  ROW(ZeroExtend, kInteger)             \
  ROW(SignExtend, kInteger)             \
  ROW(Add, kInteger)                    \
  ROW(Subtract, kInteger)               \
  ROW(Multiply, kInteger)               \
  ROW(MultiplyHighSigned, kInteger)     \
  ROW(MultiplyHighUnsigned, kInteger)   \
  ROW(And, kInteger)                    \
  ROW(Or, kInteger)                     \
  ROW(Xor, kInteger)                    \
  ROW(ShiftLeft, kInteger)              \
  ROW(ShiftRightSigned, kInteger)       \
  ROW(ShiftRightUnsigned, kInteger)     \
  ROW(MinSigned, kInteger)              \
  ROW(MinUnsigned, kInteger)            \
  ROW(MaxSigned, kInteger)              \
  ROW(MaxUnsigned, kInteger)            \
  ROW(DivideSigned, kChecked)           \
  ROW(DivideUnsigned, kChecked)         \
  ROW(FloorDivideSigned, kChecked)      \
  ROW(CeilDivideSigned, kChecked)       \
  ROW(CeilDivideUnsigned, kChecked)     \
  ROW(RemainderSigned, kChecked)        \
  ROW(RemainderUnsigned, kChecked)      \
  ROW(Require, kChecked)                \
  ROW(CompareSigned, kIntegerCompare)   \
  ROW(CompareUnsigned, kIntegerCompare) \
  ROW(FloatAdd, kFloat)                 \
  ROW(FloatSubtract, kFloat)            \
  ROW(FloatMultiply, kFloat)            \
  ROW(FloatDivide, kFloat)              \
  ROW(FloatRemainder, kFloat)           \
  ROW(FloatMinimum, kFloat)             \
  ROW(FloatMaximum, kFloat)             \
  ROW(FloatMinimumNumber, kFloat)       \
  ROW(FloatMaximumNumber, kFloat)       \
  ROW(FloatFlushDenormal, kFloat)       \
  ROW(FloatCompare, kFloatCompare)      \
  ROW(SignedToFloat, kIntegerToFloat)   \
  ROW(UnsignedToFloat, kIntegerToFloat) \
  ROW(FloatToSigned, kFloatToInteger)   \
  ROW(FloatToUnsigned, kFloatToInteger) \
  ROW(FloatToFloat, kFloatToFloat)      \
  ROW(Select, kSelect)                  \
  ROW(Jump, kJump)                      \
  ROW(JumpUnless, kJump)                \
  ROW(Launch, kLaunch)                  \
  ROW(CountLeadingZeros, kInteger)      \
  ROW(CountTrailingZeros, kInteger)     \
  ROW(CountOnes, kInteger)              \
  ROW(FloatFunction, kFloatFunction)    \
  ROW(FloatMultiplyAdd, kFloatTernary)  \
  ROW(Cluster, kSelect) /* a, b and c: the sizes of the clusters of the next launch */

enum class Opcode : uint8_t {
#define FLYDSL_ENUMERATE(name, form) k##name,
  FLYDSL_OPCODES(FLYDSL_ENUMERATE)
#undef FLYDSL_ENUMERATE
};

// Add rows only at the end.
inline constexpr double (*kFloatFunctions[])(double, double) = {
    [](double a, double) { return std::floor(a); },      [](double a, double) { return std::ceil(a); },
    [](double a, double) { return std::trunc(a); },      [](double a, double) { return std::round(a); },
    [](double a, double) { return std::nearbyint(a); },  [](double a, double) { return std::sqrt(a); },
    [](double a, double) { return 1 / std::sqrt(a); },   [](double a, double) { return std::exp(a); },
    [](double a, double) { return std::exp2(a); },       [](double a, double) { return std::expm1(a); },
    [](double a, double) { return std::log(a); },        [](double a, double) { return std::log2(a); },
    [](double a, double) { return std::log10(a); },      [](double a, double) { return std::log1p(a); },
    [](double a, double) { return std::sin(a); },        [](double a, double) { return std::cos(a); },
    [](double a, double) { return std::tan(a); },        [](double a, double) { return std::tanh(a); },
    [](double a, double) { return std::erf(a); },        [](double a, double b) { return std::pow(a, b); },
    [](double a, double b) { return std::atan2(a, b); },
};

// A comparison is true if its `detail` has the bit of the relation between a and b.
enum Relation : uint8_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

struct Instruction {
  Opcode opcode;
  Type type;
  uint8_t detail;
  uint32_t result, a, b, c;
};

struct Operand {
  Type type;
  uint32_t source;
};

// One kernel argument. The lanes of a vector are packed with no gaps, the first one lowest.
struct Argument {
  Type type;
  std::vector<uint32_t> lanes;

  size_t bytes() const { return std::bit_ceil((lanes.size() * width_of(type) + 7) / 8); }
  size_t words() const { return (bytes() + 7) / 8; }
};

struct LaunchSite {
  std::string kernel;
  std::array<Operand, 3> grid, block;
  Operand shared_bytes, stream;
  std::vector<Argument> arguments;
};

// Whatever `parse` returns can be interpreted with no further check of an index or a type.
struct Program {
  static Program parse(std::string_view bytes);

  uint32_t argument_count = 0;
  std::vector<uint64_t> registers;  // their first values; the arguments replace the leading ones
  std::vector<std::string> strings;
  std::vector<LaunchSite> sites;
  std::vector<Instruction> instructions;
};

}  // namespace flydsl
