// Vector floating-point arithmetic. Where the hardware approximates, as in `rcp` and `exp`, the result here is rounded
// correctly, and so can differ from a GPU's in the last place.
#include <numbers>

#include "ops/arithmetic.h"
#include "ops/lanes.h"

namespace emu {
namespace {

template <typename T>
using Limits = std::numeric_limits<T>;

template <typename T>
int biased_exponent(T value) {
  constexpr u32 kMantissa = Limits<T>::digits - 1;
  return int(field(std::bit_cast<BitsOf<T>>(value), kMantissa, 8 * sizeof(T) - 1 - kMantissa));
}

// Division is a sequence: `scale` both operands away from the ends of the range, refine a reciprocal, undo the scaling
// in the last `fma`, and `fix_up` the special cases.
template <typename T>
struct Division {
  static constexpr int kScale = sizeof(T) == 4 ? 64 : 128, kGap = sizeof(T) == 4 ? 96 : 768;

  static Flagged<T> scale(T value, T denominator, T numerator) {
    if (numerator == 0 || denominator == 0) return {Limits<T>::quiet_NaN(), false};
    const auto tiny = [](T x) { return std::fabs(x) < Limits<T>::min(); };
    const auto scaled = [&](T which, int power) { return value == which ? std::ldexp(value, power) : value; };
    const bool huge_denominator = tiny(1 / denominator), tiny_quotient = tiny(numerator / denominator);
    if (biased_exponent(numerator) - biased_exponent(denominator) >= kGap) return {scaled(denominator, kScale), true};
    if (tiny(denominator)) return {scaled(value, kScale), false};
    if (huge_denominator) return {scaled(tiny_quotient ? denominator : value, -kScale), tiny_quotient};
    if (tiny_quotient) return {scaled(numerator, kScale), true};
    return {biased_exponent(numerator) <= Limits<T>::digits ? scaled(value, kScale) : value, false};
  }

  static T fma(T a, T b, T c, bool scaled) {
    const T sum = std::fma(a, b, c);
    if (!scaled) return sum;
    if (std::fabs(c) >= 2) return std::ldexp(sum, kScale);
    // A denormal result is rounded once: what the first rounding lost decides a tie in the second.
    const T result = std::ldexp(sum, -kScale), lost = std::fma(a, b, c - sum);
    const bool tie = std::fabs(sum - std::ldexp(result, kScale)) == std::ldexp(Limits<T>::denorm_min(), kScale - 1);
    return tie && lost != 0 ? std::ldexp(std::nextafter(sum, lost * Limits<T>::infinity()), -kScale) : result;
  }

  static T fix_up(T quotient, T denominator, T numerator) {
    const auto special = [](T x) { return x == 0 || !std::isfinite(x); };
    if (special(numerator) || special(denominator)) return numerator / denominator;
    const int gap = biased_exponent(numerator) - biased_exponent(denominator);
    const T size = gap < Limits<T>::min_exponent - Limits<T>::digits - 1 ? 0
                   : quotient != quotient                                ? Limits<T>::infinity()
                                                                         : std::fabs(quotient);
    return std::signbit(numerator) != std::signbit(denominator) ? -size : size;
  }
};

// 53 bits of 2 / pi, from where they matter for reducing `value`.
double reduction_bits(double value, u32 segment) {
  constexpr u64 kTwoOverPi[] = {0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
                                0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484,
                                0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f,
                                0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d, 0x7527bac7ebe5f17b,
                                0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab};
  const int exponent = biased_exponent(value), first = int(segment & 31) * 53 + std::max(exponent - 1077, 0);
  u64 bits = 0;
  for (int at = first; at < first + 53; ++at) bits = bits << 1 | (at < 1201 && bit(kTwoOverPi[at / 64], 63 - at % 64));
  return std::ldexp(double(bits), -53 - first + (exponent >= 1968 ? 128 : 0));
}

// The angle is in turns, so that the zeros are exact.
float sine_of_turns(double turns) {
  if (turns == 0) return float(turns);
  const double angle = turns - std::nearbyint(turns);
  const double folded = std::fabs(angle) > 0.25 ? std::copysign(0.5, angle) - angle : angle;
  return float(std::sin(2 * std::numbers::pi * folded));
}

template <typename T>
T fraction(T value, T below_one) {
  const T rest = value - std::floor(value);
  return rest > below_one ? below_one : rest;
}

// `stems` are synonyms. f32 brings f16 with it.
template <typename T, typename Function>
Meaning& define_float(Table& table, std::string_view stems, Function function) {
  std::string names, half_names;
  for (const std::string_view stem : split(stems)) {
    names += text(" v_", stem, sizeof(T) == 4 ? "_f32" : "_f64");
    if (sizeof(T) == 4) half_names += text(" v_", stem, "_f16");
  }
  return define(table, names, half_names, function);
}

template <typename T>
void define_for_all_widths(Table& t) {
  const char* suffix = sizeof(T) == 4 ? "_f32" : "_f64";
  define_float<T>(t, "add", [](T a, T b) { return a + b; });
  define_float<T>(t, "mul", [](T a, T b) { return a * b; });
  define_float<T>(t, "min min_num", [](T a, T b) { return min_number(a, b); });
  define_float<T>(t, "max max_num", [](T a, T b) { return max_number(a, b); });
  define_float<T>(t, "minimum", [](T a, T b) { return minimum(a, b); });
  define_float<T>(t, "maximum", [](T a, T b) { return maximum(a, b); });
  define_float<T>(t, "trunc", [](T a) { return std::trunc(a); });
  define_float<T>(t, "ceil", [](T a) { return std::ceil(a); });
  define_float<T>(t, "floor", [](T a) { return std::floor(a); });
  define_float<T>(t, "rcp", [](T a) { return 1 / a; }).with(kFlushes);
  define_float<T>(t, "sqrt", [](T a) { return std::sqrt(a); }).with(kFlushes);
  define_float<T>(t, "rsq", [](T a) { return T(1 / std::sqrt(double{a})); }).with(kFlushes);
  define_float<T>(t, "ldexp", [](T a, i32 power) { return std::ldexp(a, std::clamp(power, -4096, 4096)); });
  define_float<T>(t, "frexp_mant", [](T a) {
    int exponent;
    return std::isfinite(a) ? std::frexp(a, &exponent) : a;
  });
  define(t, text("v_frexp_exp_i32", suffix), sizeof(T) == 4 ? "v_frexp_exp_i16_f16" : "",
         [](T a) { return std::isfinite(a) && a != 0 ? i32(std::ilogb(a) + 1) : 0; });
  define(t, text("v_rndne", suffix), [](T a) { return std::nearbyint(a); }).with(kIgnoresRounding);
  define(t, text("v_fract", suffix), [](T a) { return fraction(a, 1 - Limits<T>::epsilon() / 2); });
  define(t, text("v_fma", suffix), [](T a, T b, T c) { return std::fma(a, b, c); });
  define(t, text("v_div_scale", suffix), [](T a, T b, T c) { return Division<T>::scale(a, b, c); }).with(kRawBits);
  define(t, text("v_div_fmas", suffix), [](T a, T b, T c, bool d) {
    return Division<T>::fma(a, b, c, d);
  }).with(kReadsVcc);
  define_float<T>(t, "div_fixup", [](T a, T b, T c) { return Division<T>::fix_up(a, b, c); });
}

void define_for_narrow_widths(Table& t) {
  using enum Type;
  using T = float;
  define_float<T>(t, "sub", [](T a, T b) { return a - b; });
  define_float<T>(t, "subrev", [](T a, T b) { return b - a; });
  define_float<T>(t, "min3 min3_num", [](T a, T b, T c) { return min_number(min_number(a, b), c); });
  define_float<T>(t, "max3 max3_num", [](T a, T b, T c) { return max_number(max_number(a, b), c); });
  define_float<T>(t, "minmax minmax_num", [](T a, T b, T c) { return max_number(min_number(a, b), c); });
  define_float<T>(t, "maxmin maxmin_num", [](T a, T b, T c) { return min_number(max_number(a, b), c); });
  define_float<T>(t, "minimum3", [](T a, T b, T c) { return minimum(minimum(a, b), c); });
  define_float<T>(t, "maximum3", [](T a, T b, T c) { return maximum(maximum(a, b), c); });
  define_float<T>(t, "minimummaximum", [](T a, T b, T c) { return maximum(minimum(a, b), c); });
  define_float<T>(t, "maximumminimum", [](T a, T b, T c) { return minimum(maximum(a, b), c); });
  define_float<T>(t, "med3 med3_num", [](T a, T b, T c) {
    const T low = min_number(a, b);
    return a != a || b != b || c != c ? min_number(low, c) : maximum(low, minimum(maximum(a, b), c));
  });
  define_float<T>(t, "exp exp_legacy", [](T a) { return T(std::exp2(double{a})); }).with(kFlushes);
  define_float<T>(t, "log log_legacy", [](T a) { return T(std::log2(double{a})); }).with(kFlushes);
  define_float<T>(t, "sin", [](T a) { return sine_of_turns(a); });
  define_float<T>(t, "cos", [](T a) { return sine_of_turns(0.25 - std::fabs(a - std::nearbyint(a))); });
  t.derive("v_rcp_iflag_f32", "v_rcp_f32");
  t.derive("v_rndne_f16", "v_rndne_f32").typed(F16, F16);
  t.derive("v_div_fixup_legacy_f16", "v_div_fixup_f16").with(kZeroesHighHalf);
  define(t, "", "v_fract_f16", [](T a) { return fraction(a, 0x1.ffcp-1f); });
}

void define_multiply_adds(Table& t) {
  using T = float;
  define(t, "", "v_fma_f16", [](T a, T b, T c) { return round_to_odd(double{a} * b + c); });
  t.derive("v_fma_legacy_f16", "v_fma_f16").with(kZeroesHighHalf);
  // `mad` rounds the product, and knows no denormals.
  static constexpr auto flushed = [](T x, T least) { return std::fabs(x) < least ? std::copysign(T{0}, x) : x; };
  define(t, "v_mad_f32", [](T a, T b, T c) { return flushed(a * b, 0x1p-126f) + c; }).with(kFlushes);
  define(t, "", "v_mad_f16", [](T a, T b, T c) {
    const auto half = [](T x) { return flushed(half_to_float(kHalf.encode(x)), 0x1p-14f); };
    return half(half(half(a) * half(b)) + half(c));
  }).with(kKeepsHighHalf);
  t.derive("v_mad_legacy_f16", "v_mad_f16").with(kZeroesHighHalf);
  // In these, zero times anything is zero.
  define(t, "v_mul_legacy_f32 v_mul_dx9_zero_f32", [](T a, T b) { return a == 0 || b == 0 ? 0 : a * b; });
  define(t, "v_fma_legacy_f32 v_fma_dx9_zero_f32",
         [](T a, T b, T c) { return a == 0 || b == 0 ? 0 + c : std::fma(a, b, c); });
  define(t, "v_mad_legacy_f32", [](T a, T b, T c) {
    return (a == 0 || b == 0 ? 0 : flushed(a * b, 0x1p-126f)) + c;
  }).with(kFlushes);
  t.derive("v_fmac_legacy_f32 v_fmac_dx9_zero_f32", "v_fma_legacy_f32").with(kAccumulates);
  t.derive("v_mac_legacy_f32", "v_mad_legacy_f32").with(kAccumulates);
  t.derive("v_fmac_f64", "v_fma_f64").with(kAccumulates);
  for (const char* suffix : {"_f32", "_f16"}) {
    const std::string fused = text("v_fma", suffix), unfused = text("v_mad", suffix);
    t.derive(text("v_fmac", suffix), fused).with(kAccumulates);
    t.derive(text("v_fmamk", suffix), fused).with(kLiteralFactor);
    t.derive(text("v_fmaak", suffix), fused).with(kLiteralAddend);
    t.derive(text("v_mac", suffix), unfused).with(kAccumulates);
    t.derive(text("v_madmk", suffix), unfused).with(kLiteralFactor);
    t.derive(text("v_madak", suffix), unfused).with(kLiteralAddend);
  }
  for (const std::string stem : {"v_fma", "v_mad"}) {
    t.derive(stem + "_mix_f32", stem + "_f32").with(kMixed);
    t.derive(stem + "_mixlo_f16", stem + "_mix_f32").result = Type::F16;
    t.derive(stem + "_mixhi_f16", stem + "_mixlo_f16").with(kHighResult);
  }
}

}  // namespace

void define_floats(Table& table) {
  define_for_all_widths<float>(table);
  define_for_all_widths<double>(table);
  define_for_narrow_widths(table);
  define_multiply_adds(table);
  define(table, "v_trig_preop_f64", [](double a, u32 segment) { return reduction_bits(a, segment); });
}

}  // namespace emu
