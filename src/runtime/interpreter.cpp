#include "interpreter.h"

#include <utility>

#include "error.h"

namespace flydsl {
namespace {

// Ctrl-C cannot reach this loop, so a launcher that never ends must be stopped here.
constexpr uint32_t kMaxIterations = 1 << 24;
constexpr size_t kMaxLaunches = 1 << 20;

template <typename T>
Relation relation(T a, T b) {
  return a < b ? kLess : a == b ? kEqual : a > b ? kGreater : kUnordered;
}

uint64_t magnitude_of(int64_t value) {
  return value < 0 ? 0 - static_cast<uint64_t>(value) : static_cast<uint64_t>(value);
}

// The upper half of the double-width product.
uint64_t multiply_high(uint64_t a, uint64_t b, int width) {
  constexpr uint64_t kLow = 0xffffffff;
  const uint64_t middle = (a >> 32) * (b & kLow) + ((a & kLow) * (b & kLow) >> 32);
  const uint64_t high = (a >> 32) * (b >> 32) + (middle >> 32) + (((a & kLow) * (b >> 32) + (middle & kLow)) >> 32);
  return width == 64 ? high : high << (64 - width) | a * b >> width;
}

uint64_t divide(Opcode opcode, Type type, uint64_t a_bits, uint64_t b_bits) {
  const uint64_t ua = as_unsigned(a_bits, type), ub = as_unsigned(b_bits, type);
  if (opcode == Opcode::kDivideUnsigned) return ua / ub;
  if (opcode == Opcode::kCeilDivideUnsigned) return ua / ub + (ua % ub != 0);
  if (opcode == Opcode::kRemainderUnsigned) return ua % ub;

  // Working on magnitudes lets the least integer divided by -1 wrap, where the processor would trap.
  const int64_t a = as_signed(a_bits, type), b = as_signed(b_bits, type);
  const uint64_t remainder = magnitude_of(a) % magnitude_of(b);
  if (opcode == Opcode::kRemainderSigned) return a < 0 ? 0 - remainder : remainder;
  const bool negative = (a < 0) != (b < 0);
  const bool away_from_zero = opcode == (negative ? Opcode::kFloorDivideSigned : Opcode::kCeilDivideSigned);
  const uint64_t quotient = magnitude_of(a) / magnitude_of(b) + (away_from_zero && remainder != 0);
  return negative ? 0 - quotient : quotient;
}

uint64_t integer_to_float(uint64_t magnitude, bool negative, Type type) {
  // Rounding to a double and then again could go wrong. One sticky bit for all the lowest makes the first step exact.
  constexpr uint64_t kLowest = 0xfff;
  if (type != Type::kF64 && magnitude >> 53 != 0 && (magnitude & kLowest) != 0) {
    magnitude = (magnitude & ~kLowest) | (kLowest + 1);
  }
  const auto value = static_cast<double>(magnitude);
  return from_double(negative ? -value : value, type);
}

// Saturates, and takes NaN to zero.
uint64_t float_to_integer(double value, bool is_signed, Type type) {
  const uint64_t largest = as_unsigned(~uint64_t{0}, type) >> (is_signed ? 1 : 0);
  const double bound = std::ldexp(1.0, width_of(type) - (is_signed ? 1 : 0));
  if (value >= bound) return largest;
  if (value >= 0) return static_cast<uint64_t>(value);
  if (!is_signed || std::isnan(value)) return 0;
  return value <= -bound ? ~largest : static_cast<uint64_t>(static_cast<int64_t>(value));
}

// IEEE 754's minimum and minimumNumber: -0 is below +0, and they differ in whether NaN wins.
double minimum(double a, double b, bool nan_wins) {
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) == nan_wins ? a : b;
  return a < b || (a == b && std::signbit(a)) ? a : b;
}

uint64_t multiply_add(double a, double b, double c, Type type) {
  if (type == Type::kF64) return from_double(std::fma(a, b, c), type);
  // The product is exact. Rounding the sum to odd keeps the second rounding from going wrong.
  const double product = a * b, sum = product + c;
  const double from_c = sum - product, error = (product - (sum - from_c)) + (c - from_c);
  const bool adjust = std::isfinite(sum) && error != 0 && (std::bit_cast<uint64_t>(sum) & 1) == 0;
  return from_double(adjust ? std::nextafter(sum, std::copysign(HUGE_VAL, error)) : sum, type);
}

// A double has more than twice the digits of each narrower type, so rounding its result again is exact.
uint64_t float_operation(const Instruction& instruction, uint64_t a_bits, uint64_t b_bits) {
  const Type type = instruction.type;
  const double a = as_double(a_bits, type), b = as_double(b_bits, type);
  switch (instruction.opcode) {
    case Opcode::kFloatAdd:
      return from_double(a + b, type);
    case Opcode::kFloatSubtract:
      return from_double(a - b, type);
    case Opcode::kFloatMultiply:
      return from_double(a * b, type);
    case Opcode::kFloatDivide:
      return from_double(a / b, type);
    case Opcode::kFloatRemainder:
      return from_double(std::fmod(a, b), type);
    case Opcode::kFloatMinimum:
    case Opcode::kFloatMinimumNumber:
      return from_double(minimum(a, b, instruction.opcode == Opcode::kFloatMinimum), type);
    case Opcode::kFloatMaximum:
    case Opcode::kFloatMaximumNumber:
      return from_double(-minimum(-a, -b, instruction.opcode == Opcode::kFloatMaximum), type);
    case Opcode::kFloatFlushDenormal: {
      const double least_normal = as_double(uint64_t{1} << format_of(type).fraction_bits, type);
      return std::abs(a) < least_normal ? from_double(std::copysign(0.0, a), type) : a_bits;
    }
    case Opcode::kFloatFunction:
      return from_double(kFloatFunctions[instruction.detail](a, b), type);
    case Opcode::kFloatCompare:
      return (instruction.detail & relation(a, b)) != 0;
    case Opcode::kFloatToSigned:
    case Opcode::kFloatToUnsigned:
      return float_to_integer(a, instruction.opcode == Opcode::kFloatToSigned, Type{instruction.detail});
    case Opcode::kFloatToFloat:
      return from_double(a, Type{instruction.detail});
    default:
      fail(FLYDSL_BAD_ARGUMENT, "opcode ", static_cast<int>(instruction.opcode), " has no float meaning");
  }
}

uint64_t integer_operation(const Program& program, const Instruction& instruction, uint64_t a_bits, uint64_t b_bits) {
  const Type type = instruction.type;
  const uint64_t a = as_unsigned(a_bits, type), b = as_unsigned(b_bits, type);
  const int64_t signed_a = as_signed(a, type), signed_b = as_signed(b, type);
  switch (instruction.opcode) {
    case Opcode::kZeroExtend:
      return a;
    case Opcode::kSignExtend:
      return static_cast<uint64_t>(signed_a);
    case Opcode::kAdd:
      return a + b;
    case Opcode::kSubtract:
      return a - b;
    case Opcode::kMultiply:
      return a * b;
    case Opcode::kMultiplyHighSigned:
      return multiply_high(a, b, width_of(type)) - (signed_a < 0 ? b : 0) - (signed_b < 0 ? a : 0);
    case Opcode::kMultiplyHighUnsigned:
      return multiply_high(a, b, width_of(type));
    case Opcode::kAnd:
      return a & b;
    case Opcode::kOr:
      return a | b;
    case Opcode::kXor:
      return a ^ b;
    case Opcode::kShiftLeft:
      return b < 64 ? a << b : 0;
    case Opcode::kShiftRightSigned:
      return static_cast<uint64_t>(signed_a >> std::min<uint64_t>(b, 63));
    case Opcode::kShiftRightUnsigned:
      return b < 64 ? a >> b : 0;
    case Opcode::kCountLeadingZeros:
      return width_of(type) - std::bit_width(a);
    case Opcode::kCountTrailingZeros:
      return std::min(std::countr_zero(a), width_of(type));
    case Opcode::kCountOnes:
      return std::popcount(a);
    case Opcode::kMinSigned:
      return signed_a < signed_b ? a : b;
    case Opcode::kMinUnsigned:
      return std::min(a, b);
    case Opcode::kMaxSigned:
      return signed_a > signed_b ? a : b;
    case Opcode::kMaxUnsigned:
      return std::max(a, b);
    case Opcode::kDivideSigned:
    case Opcode::kDivideUnsigned:
    case Opcode::kFloorDivideSigned:
    case Opcode::kCeilDivideSigned:
    case Opcode::kCeilDivideUnsigned:
    case Opcode::kRemainderSigned:
    case Opcode::kRemainderUnsigned:
    case Opcode::kRequire:
      if (b == 0) fail(FLYDSL_BAD_LAUNCH, program.strings[instruction.c]);
      return instruction.opcode == Opcode::kRequire ? a : divide(instruction.opcode, type, a, b);
    case Opcode::kCompareSigned:
      return (instruction.detail & relation(signed_a, signed_b)) != 0;
    case Opcode::kCompareUnsigned:
      return (instruction.detail & relation(a, b)) != 0;
    case Opcode::kSignedToFloat:
      return integer_to_float(magnitude_of(signed_a), signed_a < 0, Type{instruction.detail});
    case Opcode::kUnsignedToFloat:
      return integer_to_float(a, false, Type{instruction.detail});
    default:
      fail(FLYDSL_BAD_ARGUMENT, "opcode ", static_cast<int>(instruction.opcode), " has no integer meaning");
  }
}

}  // namespace

Plan::Plan(const Program& program, std::span<const uint64_t> slots) {
  if (slots.size() != program.argument_count) {
    fail(FLYDSL_BAD_ARGUMENT, "the launcher takes ", program.argument_count, " slots, not ", slots.size());
  }
  std::pmr::vector<uint64_t> registers(program.registers.begin(), program.registers.end(), &memory_);
  std::copy(slots.begin(), slots.end(), registers.begin());

  uint32_t iterations = 0;
  for (size_t next = 0; next < program.instructions.size();) {
    const Instruction& instruction = program.instructions[next++];
    const uint64_t a = registers[instruction.a], b = registers[instruction.b];
    uint64_t& result = registers[instruction.result];
    switch (instruction.opcode) {
      case Opcode::kSelect:
        result = (a & 1) != 0 ? b : registers[instruction.c];
        break;
      case Opcode::kFloatMultiplyAdd:
        result = multiply_add(as_double(a, instruction.type), as_double(b, instruction.type),
                              as_double(registers[instruction.c], instruction.type), instruction.type);
        break;
      case Opcode::kJumpUnless:
        if ((a & 1) != 0) break;
        [[fallthrough]];
      case Opcode::kJump:
        if (instruction.c < next && ++iterations > kMaxIterations) {
          fail(FLYDSL_BAD_LAUNCH, "the launcher's loops pass the limit of ", kMaxIterations,
               " iterations in one call. Check that they end.");
        }
        next = instruction.c;
        break;
      case Opcode::kCluster:
        next_cluster_ = {as_signed(a, Type{64}), as_signed(b, Type{64}), as_signed(registers[instruction.c], Type{64})};
        break;
      case Opcode::kLaunch:
        add_launch(program, instruction.c, registers);
        break;
      default:
        result = is_float(instruction.type) ? float_operation(instruction, a, b)
                                            : integer_operation(program, instruction, a, b);
    }
  }
}

void Plan::add_launch(const Program& program, uint32_t site_index, std::span<const uint64_t> registers) {
  const LaunchSite& site = program.sites[site_index];
  if (launches_.size() == kMaxLaunches) {
    fail(FLYDSL_BAD_LAUNCH, "cannot launch kernel `", site.kernel, "`: the launcher passes the limit of ", kMaxLaunches,
         " launches in one call. Check that its loops end.");
  }
  const auto size = [&](Operand operand) { return as_signed(registers[operand.source], operand.type); };
  const auto bits = [&](Operand operand) { return as_unsigned(registers[operand.source], operand.type); };
  launches_.push_back({site_index,
                       {size(site.grid[0]), size(site.grid[1]), size(site.grid[2])},
                       {size(site.block[0]), size(site.block[1]), size(site.block[2])},
                       size(site.shared_bytes),
                       bits(site.stream),
                       arguments_.size(),
                       std::exchange(next_cluster_, kNoCluster)});
  for (const Argument& argument : site.arguments) {
    size_t position = arguments_.size() * 64;
    arguments_.resize(arguments_.size() + argument.words());
    for (const uint32_t lane : argument.lanes) {
      arguments_[position / 64] |= bits({argument.type, lane}) << position % 64;
      position += width_of(argument.type);
    }
  }
}

}  // namespace flydsl
