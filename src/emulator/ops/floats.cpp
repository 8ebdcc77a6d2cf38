#include "ops/floats.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "host.h"

#ifdef EMU_X86
#include <immintrin.h>
#endif

namespace emu {
namespace {

#ifdef EMU_X86

EMU_WIDE void widen_with_f16c(const u32* from, u32* to, u32 count) {
  for (u32 i = 0; i < count; i += 8) {
    const __m256i words = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from + i));
    const __m128i halves = _mm_packus_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
    _mm256_storeu_ps(reinterpret_cast<float*>(to + i), _mm256_cvtph_ps(halves));
  }
}

EMU_WIDE void narrow_with_f16c(u32* row, u32 count) {
  for (u32 i = 0; i < count; i += 8) {
    const __m128i halves = _mm256_cvtps_ph(_mm256_loadu_ps(reinterpret_cast<float*>(row + i)), 0);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(row + i), _mm256_cvtepu16_epi32(halves));
  }
}

#endif

}  // namespace

float SmallFloat::decode(u32 code) const {
  const u32 width = bits() - 1, magnitude = field(code, 0, width);
  const u32 exponent = magnitude >> mantissa_bits, mantissa = field(code, 0, mantissa_bits);
  const bool negative = bit(code, width);
  float value;
  if (specials == Ieee && exponent == low_bits(exponent_bits)) {
    value = as_float(0x7f800000 | (mantissa != 0 ? 0x400000 | mantissa << (23 - mantissa_bits) : 0));
  } else if ((specials == OnlyNan && magnitude == low_bits(width)) ||
             (specials == NanForNegativeZero && negative && magnitude == 0)) {
    value = std::numeric_limits<float>::quiet_NaN();
  } else {
    const u32 significand = mantissa | u32(exponent != 0) << mantissa_bits;
    value = std::ldexp(float(significand), std::max(int(exponent), 1) - bias - mantissa_bits);
  }
  return negative ? -value : value;
}

u32 SmallFloat::encode(double value, Rounding rounding, bool saturate, u32 random) const {
  const u64 raw = std::bit_cast<u64>(value);
  const u32 sign_bit = 1u << (bits() - 1), sign = bit(raw, 63) ? sign_bit : 0, ones = sign_bit - 1;
  const u32 infinity = ones >> mantissa_bits << mantissa_bits;
  const u32 largest = specials == Ieee ? infinity - 1 : specials == OnlyNan ? ones - 1 : ones;
  const u32 beyond = specials == Ieee ? sign | infinity : specials == NanForNegativeZero ? sign_bit : sign | ones;
  if (std::isnan(value) && specials == Ieee) {
    return beyond | 1u << (mantissa_bits - 1) | field(raw, 52 - mantissa_bits, mantissa_bits);
  }
  if (!std::isfinite(value)) return beyond;

  const int exponent = std::max(int(field(raw, 52, 11)) - 1023, 1 - bias);
  if (exponent > 256) return saturate ? sign | largest : beyond;
  const double places = std::fabs(value) * std::bit_cast<double>(u64(1023 + mantissa_bits - exponent) << 52);
  const u32 whole = u32(places);
  const double fraction = places - whole;
  const bool outward = rounding == (sign ? Rounding::Down : Rounding::Up);
  const bool directed = rounding != Rounding::Nearest && rounding != Rounding::Stochastic;
  const bool carries = directed                        ? outward && fraction > 0
                       : rounding == Rounding::Nearest ? fraction > 0.5 || (fraction == 0.5 && (whole & 1))
                                                       : fraction + random * 0x1p-32 >= 1;
  const u32 magnitude = (u32(exponent + bias - 1) << mantissa_bits) + whole + carries;
  if (magnitude > largest) return saturate || (directed && !outward) ? sign | largest : beyond;
  return magnitude == 0 && specials == NanForNegativeZero ? 0 : sign | magnitude;
}

void widen_halves(const u32* from, u32* to, u32 count) {
#ifdef EMU_X86
  if (has_wide_vectors()) return widen_with_f16c(from, to, count);
#endif
  for (u32 i = 0; i < count; ++i) to[i] = bits_of(half_to_float(from[i]));
}

void narrow_to_halves(u32* row, u32 count, Rounding rounding, bool saturate) {
#ifdef EMU_X86
  if (has_wide_vectors() && rounding == Rounding::Nearest && !saturate) return narrow_with_f16c(row, count);
#endif
  for (u32 i = 0; i < count; ++i) row[i] = kHalf.encode(as_float(row[i]), rounding, saturate);
}

}  // namespace emu
