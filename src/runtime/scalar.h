// The scalar types of a host program, and their values as 64-bit patterns.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace flydsl {

// 1 to 64 is an integer of that many bits.
enum class Type : uint8_t { kF16 = 65, kBF16 = 66, kF32 = 67, kF64 = 68 };

struct FloatFormat {
  int exponent_bits;
  int fraction_bits;
};

constexpr bool is_integer(Type type) { return type >= Type{1} && type <= Type{64}; }
constexpr bool is_float(Type type) { return type >= Type::kF16 && type <= Type::kF64; }

constexpr FloatFormat format_of(Type type) {
  constexpr FloatFormat kFormats[] = {{5, 10}, {8, 7}, {8, 23}, {11, 52}};
  return kFormats[static_cast<int>(type) - static_cast<int>(Type::kF16)];
}

constexpr int width_of(Type type) {
  return is_float(type) ? 1 + format_of(type).exponent_bits + format_of(type).fraction_bits : static_cast<int>(type);
}

// The bits above a type's width mean nothing, so every read goes through one of these.
constexpr uint64_t as_unsigned(uint64_t bits, Type type) { return bits & (~uint64_t{0} >> (64 - width_of(type))); }

constexpr int64_t as_signed(uint64_t bits, Type type) {
  const int unused = 64 - width_of(type);
  return static_cast<int64_t>(bits << unused) >> unused;
}

inline double as_double(uint64_t bits, Type type) {
  if (type == Type::kF64) return std::bit_cast<double>(bits);
  const auto [exponent_bits, fraction_bits] = format_of(type);
  const uint64_t one = uint64_t{1} << fraction_bits;
  const int top = (1 << exponent_bits) - 1;
  const int exponent = static_cast<int>(bits >> fraction_bits & static_cast<uint64_t>(top));
  const uint64_t fraction = bits & (one - 1);
  double magnitude = fraction == 0 ? std::numeric_limits<double>::infinity() : std::numeric_limits<double>::quiet_NaN();
  if (exponent != top) {
    magnitude = std::ldexp(static_cast<double>(exponent == 0 ? fraction : one + fraction),
                           std::max(exponent, 1) - top / 2 - fraction_bits);
  }
  return as_signed(bits, type) < 0 ? -magnitude : magnitude;
}

// Rounds to nearest, ties to even.
inline uint64_t from_double(double value, Type type) {
  if (type == Type::kF64) return std::bit_cast<uint64_t>(value);
  const auto [exponent_bits, fraction_bits] = format_of(type);
  const int top = (1 << exponent_bits) - 1;
  const uint64_t sign = std::signbit(value) ? uint64_t{1} << (exponent_bits + fraction_bits) : 0;
  const uint64_t infinity = static_cast<uint64_t>(top) << fraction_bits;
  if (std::isnan(value)) return sign | infinity | uint64_t{1} << (fraction_bits - 1);
  if (std::isinf(value)) return sign | infinity;
  if (value == 0) return sign;
  // The significand's leading one adds 1 to the exponent field, and a carry out of the rounding adds another.
  const int exponent = std::max(std::ilogb(value), 1 - top / 2);
  const auto significand = static_cast<uint64_t>(std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent)));
  return sign | std::min((static_cast<uint64_t>(exponent + top / 2 - 1) << fraction_bits) + significand, infinity);
}

}  // namespace flydsl
