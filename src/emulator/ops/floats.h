// The floating-point formats that are narrower than f32.
#pragma once

#include "base.h"

namespace emu {

// The first four are the values of the MODE register's fields.
enum class Rounding : u8 { Nearest, Up, Down, TowardZero, Stochastic };

struct SmallFloat {
  enum Specials : u8 { Ieee, OnlyNan, NanForNegativeZero, None };
  u8 exponent_bits, mantissa_bits;
  int bias;
  Specials specials;

  constexpr u32 bits() const { return 1u + exponent_bits + mantissa_bits; }
  float decode(u32 code) const;
  // `random` is the fraction that stochastic rounding adds, in units of 2^-32 of the last place.
  u32 encode(double value, Rounding rounding = Rounding::Nearest, bool saturate = false, u32 random = 0) const;
};

inline constexpr SmallFloat kHalf{5, 10, 15, SmallFloat::Ieee}, kBrain{8, 7, 127, SmallFloat::Ieee};
inline constexpr SmallFloat kFp8{4, 3, 7, SmallFloat::OnlyNan}, kBf8{5, 2, 15, SmallFloat::Ieee};
inline constexpr SmallFloat kFp8Fnuz{4, 3, 8, SmallFloat::NanForNegativeZero};
inline constexpr SmallFloat kBf8Fnuz{5, 2, 16, SmallFloat::NanForNegativeZero};
inline constexpr SmallFloat kFp6{2, 3, 1, SmallFloat::None}, kBf6{3, 2, 3, SmallFloat::None};
inline constexpr SmallFloat kFp4{2, 1, 1, SmallFloat::None};

constexpr const SmallFloat& eight_bit_format(bool brain, bool fnuz) {
  return brain ? (fnuz ? kBf8Fnuz : kBf8) : (fnuz ? kFp8Fnuz : kFp8);
}

inline float as_float(u32 bits) { return std::bit_cast<float>(bits); }
inline u32 bits_of(float value) { return std::bit_cast<u32>(value); }

// These read the low 16 bits. They have no branches, so loops over them vectorise.
inline float brain_to_float(u32 code) { return as_float(code << 16); }
inline float half_to_float(u32 code) {
  const u32 magnitude = (code & 0x7fff) << 13;
  const u32 finite = bits_of(as_float(magnitude) * 0x1p112f);
  return as_float((magnitude >= 0x0f800000 ? magnitude | 0x7f800000 : finite) | (code & 0x8000) << 16);
}
inline u32 float_to_brain(float value) {
  const u32 bits = bits_of(value);
  return value != value ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// Whole rows, of a multiple of 8 values. A half has 32 bits to itself, the upper 16 of them zero.
void widen_halves(const u32* from, u32* to, u32 count);
void narrow_to_halves(u32* row, u32 count, Rounding rounding, bool saturate);

}  // namespace emu
