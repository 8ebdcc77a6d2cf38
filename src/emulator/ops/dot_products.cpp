// Dot products within a lane. The immediate holds `op_sel`, `op_sel_hi`, `neg_lo` and `neg_hi`, four bits each.
#include "ops/arithmetic.h"
#include "ops/lanes.h"

namespace emu {
namespace {

template <float kWiden(u32)>
double dot_of_halves(u32 a, u32 b, float sum, u32 modifiers) {
  const auto element = [&](u32 word, u32 index) {  // `index` is the source, plus 4 for the second product
    return double{kWiden(word >> 16 * bit(modifiers, index) ^ bit(modifiers, 8 + index) << 15)};
  };
  return element(a, 0) * element(b, 1) + element(a, 4) * element(b, 5) + sum;
}

enum class Signs { None, Both, Chosen };

template <u32 kBits, Signs kSigns>
i64 dot_of_integers(u32 a, u32 b, i64 sum, u32 modifiers) {
  const auto element = [&](u32 word, u32 source, u32 first) {
    const bool is_signed = kSigns == Signs::Both || (kSigns == Signs::Chosen && bit(modifiers, 8 + source));
    if (kBits == 16) first = 16 * bit(modifiers, source + first / 4);
    return is_signed ? sign_extend(word >> first, kBits) : i64{field(word, first, kBits)};
  };
  for (u32 first = 0; first < 32; first += kBits) sum += element(a, 0, first) * element(b, 1, first);
  return sum;
}

template <u32 kBits, Signs kSigns>
void define_integer(Table& t, std::string_view name, std::string_view accumulating_name = "") {
  using T = std::conditional_t<kSigns == Signs::None, u32, i32>;
  static constexpr auto exact = dot_of_integers<kBits, kSigns>;
  Meaning& meaning = define(t, name, [](u32 a, u32 b, T c, Context x) { return T(exact(a, b, c, x.immediate)); });
  meaning.saturating = kernel_of([](u32 a, u32 b, T c, Context x) { return saturate<T>(exact(a, b, c, x.immediate)); });
  meaning.with(kDot).with(kSigns == Signs::Chosen ? u32{kMixedSigns} : 0);
  t.derive(accumulating_name, name).with(kAccumulates);
}

template <bool kBrainA, bool kBrainB>
void define_eight_bits(Table& t, std::string_view name) {
  define(t, name, [](u32 a, u32 b, float c) {
    double sum = c;
    for (u32 at = 0; at < 32; at += 8) {
      sum += eight_bit_format(kBrainA, false).decode(a >> at) * eight_bit_format(kBrainB, false).decode(b >> at);
    }
    return float(sum);
  }).with(kDot);
}

}  // namespace

void define_dot_products(Table& t) {
  using enum Type;
  static constexpr auto halves = dot_of_halves<half_to_float>, brains = dot_of_halves<brain_to_float>;
  define(t, "v_dot2_f32_f16", [](u32 a, u32 b, float c, Context x) { return float(halves(a, b, c, x.immediate)); })
      .typed(F32, F16x2, F16x2, F32)
      .with(kDot);
  define(t, "v_dot2_f32_bf16", [](u32 a, u32 b, float c, Context x) { return float(brains(a, b, c, x.immediate)); })
      .typed(F32, BF16x2, BF16x2, F32)
      .with(kDot);
  t.derive("v_dot2c_f32_f16 v_dot2acc_f32_f16", "v_dot2_f32_f16").with(kAccumulates);
  t.derive("v_dot2c_f32_bf16 v_dot2acc_f32_bf16", "v_dot2_f32_bf16").with(kAccumulates);
  t.derive("v_dot2_f16_f16", "v_dot2_f32_f16").typed(F16, F16x2, F16x2, F16);
  t.derive("v_dot2_bf16_bf16", "v_dot2_f32_bf16").typed(BF16, BF16x2, BF16x2, BF16);

  define_integer<16, Signs::Both>(t, "v_dot2_i32_i16", "v_dot2c_i32_i16");
  define_integer<8, Signs::Both>(t, "v_dot4_i32_i8", "v_dot4c_i32_i8");
  define_integer<4, Signs::Both>(t, "v_dot8_i32_i4", "v_dot8c_i32_i4");
  define_integer<16, Signs::None>(t, "v_dot2_u32_u16");
  define_integer<8, Signs::None>(t, "v_dot4_u32_u8");
  define_integer<4, Signs::None>(t, "v_dot8_u32_u4");
  define_integer<8, Signs::Chosen>(t, "v_dot4_i32_iu8");
  define_integer<4, Signs::Chosen>(t, "v_dot8_i32_iu4");
  define_eight_bits<false, false>(t, "v_dot4_f32_fp8_fp8");
  define_eight_bits<false, true>(t, "v_dot4_f32_fp8_bf8");
  define_eight_bits<true, false>(t, "v_dot4_f32_bf8_fp8");
  define_eight_bits<true, true>(t, "v_dot4_f32_bf8_bf8");
}

}  // namespace emu
