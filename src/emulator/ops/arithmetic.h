// Small functions that several instructions share.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/floats.h"

namespace emu {

template <typename T>
constexpr T saturate(i64 value) {
  return T(std::clamp<i64>(value, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
}

// Truncates, saturates, and gives 0 for NaN.
template <typename T, typename Float>
T to_integer(Float value) {
  constexpr T kLeast = std::numeric_limits<T>::min(), kMost = std::numeric_limits<T>::max();
  return value != value ? 0 : value <= Float(kLeast) ? kLeast : value >= Float(kMost) ? kMost : T(value);
}

template <typename T>
constexpr T reverse_bits(T value) {
  T mask = ~T{0};
  for (u32 step = 4 * sizeof(T); step > 0; step /= 2) {
    mask ^= mask << step;
    value = (value >> step & mask) | (value << step & ~mask);
  }
  return value;
}

// These three give -1 where there is no such bit.
template <typename T>
constexpr u32 first_one(T value) {
  return value == 0 ? ~0u : u32(std::countr_zero(value));
}
template <typename T>
constexpr u32 leading_zeros(T value) {
  return value == 0 ? ~0u : u32(std::countl_zero(value));
}
template <typename T>
constexpr u32 leading_signs(T value) {
  return leading_zeros(T(value >> (8 * sizeof(T) - 1) ? ~value : value));
}

template <typename T>
using BitsOf = std::conditional_t<sizeof(T) == 4, u32, u64>;

// The four orderings of IEEE 754-2019. In each, -0 is below +0.
template <typename T>
T minimum(T a, T b) {
  const T zeros = std::bit_cast<T>(std::bit_cast<BitsOf<T>>(a) | std::bit_cast<BitsOf<T>>(b));
  return a < b ? a : b < a ? b : a == b ? zeros : a + b;
}
template <typename T>
T maximum(T a, T b) {
  const T zeros = std::bit_cast<T>(std::bit_cast<BitsOf<T>>(a) & std::bit_cast<BitsOf<T>>(b));
  return a > b ? a : b > a ? b : a == b ? zeros : a + b;
}
template <typename T>
T min_number(T a, T b) {
  return minimum(a != a ? b : a, b != b ? a : b);
}
template <typename T>
T max_number(T a, T b) {
  return maximum(a != a ? b : a, b != b ? a : b);
}

// Rounds to the neighbour whose last bit is set, so that a second rounding to a narrower format is the only one.
inline float round_to_odd(double value) {
  const float nearest = float(value);
  const u32 toward_zero = bits_of(nearest) - (std::fabs(double{nearest}) > std::fabs(value));
  return as_float(toward_zero | (double{nearest} != value && value == value));
}

// One step of the shift register behind `v_prng_b32`.
constexpr u32 next_random(u32 a) { return a << 1 ^ (a >> 31 ? 197 : 0); }

}  // namespace emu
