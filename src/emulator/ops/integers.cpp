// Vector integer arithmetic. A saturating kernel is what the instruction does under `clamp`.
#include "ops/arithmetic.h"
#include "ops/lanes.h"

namespace emu {
namespace {

using std::max;
using std::min;

constexpr i64 signed24(u32 value) { return i32(value << 8) >> 8; }
constexpr i64 unsigned24(u32 value) { return value & 0xffffff; }
constexpr Flagged<u32> with_carry(u64 wide) { return {u32(wide), wide >> 32 != 0}; }
constexpr Flagged<u32> clamped(u64 wide) { return {saturate<u32>(i64(wide)), wide >> 32 != 0}; }

// The sum of the parts' absolute differences. `masked` leaves out the parts where `b` is 0.
constexpr i64 differences(u32 a, u32 b, u32 width, bool masked = false) {
  i64 sum = 0;
  for (u32 first = 0; first < 32; first += width) {
    const u32 x = field(a, first, width), y = field(b, first, width);
    sum += masked && y == 0 ? 0 : max(x, y) - min(x, y);
  }
  return sum;
}

constexpr u64 sliding_differences(u64 window, u32 reference, u64 sums, bool masked) {
  u64 result = 0;
  for (u32 i = 0; i < 4; ++i) {
    result |= u64{u16(differences(u32(window >> 8 * i), reference, 8, masked) + field(sums, 16 * i, 16))} << 16 * i;
  }
  return result;
}

// `Exact` computes in 64 bits. The instruction wraps the result, or saturates it under `clamp`.
template <typename T, typename Exact>
Meaning& define_ternary(Table& table, std::string_view names, Exact) {
  Meaning& meaning = define(table, names, [](T a, T b, T c) { return T(Exact()(a, b, c)); });
  meaning.saturating = kernel_of([](T a, T b, T c) { return saturate<T>(Exact()(a, b, c)); });
  return meaning;
}

template <typename T, typename Exact>
void define_binary(Table& table, std::string_view names, std::string_view half_names, Exact) {
  Meaning& meaning = define(table, names, half_names, [](T a, T b) { return T(Exact()(a, b)); });
  meaning.saturating = kernel_of([](T a, T b) { return saturate<T>(Exact()(a, b)); });
}

template <typename Exact>
void define_carrying(Table& table, std::string_view names, std::string_view names_with_input, Exact) {
  define(table, names, [](u32 a, u32 b) { return with_carry(Exact()(a, b, 0)); }).saturating =
      kernel_of([](u32 a, u32 b) { return clamped(Exact()(a, b, 0)); });
  define(table, names_with_input, [](u32 a, u32 b, bool c) { return with_carry(Exact()(a, b, c)); }).saturating =
      kernel_of([](u32 a, u32 b, bool c) { return clamped(Exact()(a, b, c)); });
}

// `letter` is how the mnemonics spell the type.
template <typename T>
void define_ordering(Table& t, const char* letter) {
  const auto both = [&](const char* stem, auto function) {
    define(t, text("v_", stem, "_", letter, "32"), text("v_", stem, "_", letter, "16"), function);
  };
  both("min", [](T a, T b) { return min(a, b); });
  both("max", [](T a, T b) { return max(a, b); });
  both("min3", [](T a, T b, T c) { return min(min(a, b), c); });
  both("max3", [](T a, T b, T c) { return max(max(a, b), c); });
  both("med3", [](T a, T b, T c) { return max(min(a, b), min(max(a, b), c)); });
  both("minmax", [](T a, T b, T c) { return max(min(a, b), c); });
  both("maxmin", [](T a, T b, T c) { return min(max(a, b), c); });
}

void define_sums(Table& t) {
  const auto add = [](i64 a, i64 b) { return a + b; };
  const auto subtract = [](i64 a, i64 b) { return a - b; };
  define_binary<u32>(t, "v_add_u32 v_add_nc_u32", "v_add_u16 v_add_nc_u16", add);
  define_binary<i32>(t, "v_add_i32 v_add_nc_i32", "v_add_i16 v_add_nc_i16", add);
  define_binary<u32>(t, "v_sub_u32 v_sub_nc_u32", "v_sub_u16 v_sub_nc_u16", subtract);
  define_binary<i32>(t, "v_sub_i32 v_sub_nc_i32", "v_sub_i16 v_sub_nc_i16", subtract);
  define_binary<u32>(t, "v_subrev_u32 v_subrev_nc_u32", "v_subrev_u16", [](i64 a, i64 b) { return b - a; });
  define_carrying(t, "v_add_co_u32", "v_addc_co_u32 v_add_co_ci_u32", [](u64 a, u64 b, u64 c) { return a + b + c; });
  define_carrying(t, "v_sub_co_u32", "v_subb_co_u32 v_sub_co_ci_u32", [](u64 a, u64 b, u64 c) { return a - b - c; });
  define_carrying(t, "v_subrev_co_u32", "v_subbrev_co_u32 v_subrev_co_ci_u32",
                  [](u64 a, u64 b, u64 c) { return b - a - c; });
  define(t, "v_add3_u32", [](u32 a, u32 b, u32 c) { return a + b + c; });
  define(t, "v_xad_u32", [](u32 a, u32 b, u32 c) { return (a ^ b) + c; });
  define(t, "v_lshl_add_u32", [](u32 a, u32 n, u32 c) { return (a << (n & 31)) + c; });
  define(t, "v_add_lshl_u32", [](u32 a, u32 b, u32 n) { return (a + b) << (n & 31); });
  define(t, "v_lshl_add_u64", [](u64 a, u32 n, u64 c) { return (a << (n & 7)) + c; });

  define_ternary<u32>(t, "v_sad_u8", [](u32 a, u32 b, u32 c) { return differences(a, b, 8) + c; });
  define_ternary<u32>(t, "v_sad_hi_u8", [](u32 a, u32 b, u32 c) { return (differences(a, b, 8) << 16) + c; });
  define_ternary<u32>(t, "v_sad_u16", [](u32 a, u32 b, u32 c) { return differences(a, b, 16) + c; });
  define_ternary<u32>(t, "v_sad_u32", [](u32 a, u32 b, u32 c) { return differences(a, b, 32) + c; });
  define_ternary<u32>(t, "v_msad_u8", [](u32 a, u32 b, u32 c) { return differences(a, b, 8, true) + c; });
  define(t, "v_qsad_pk_u16_u8", [](u64 a, u32 b, u64 c) { return sliding_differences(a, b, c, false); });
  define(t, "v_mqsad_pk_u16_u8", [](u64 a, u32 b, u64 c) { return sliding_differences(a, b, c, true); });
  define(t, "v_lerp_u8", [](u32 a, u32 b, u32 c) {
    u32 means = 0;
    for (u32 at = 0; at < 32; at += 8) means |= (field(a, at, 8) + field(b, at, 8) + bit(c, at)) / 2 << at;
    return means;
  });
}

void define_products(Table& t) {
  using enum Type;
  define(t, "v_mul_lo_u32 v_mul_lo_i32", [](u32 a, u32 b) { return a * b; });
  define(t, "v_mul_hi_u32", [](u32 a, u32 b) { return u32(u64{a} * b >> 32); });
  define(t, "v_mul_hi_i32", [](i32 a, i32 b) { return i32(i64{a} * b >> 32); });
  define_binary<u32>(t, "v_mul_u32_u24", "", [](u32 a, u32 b) { return unsigned24(a) * unsigned24(b); });
  define_binary<i32>(t, "v_mul_i32_i24", "", [](u32 a, u32 b) { return signed24(a) * signed24(b); });
  define(t, "v_mul_hi_u32_u24", [](u32 a, u32 b) { return u32(unsigned24(a) * unsigned24(b) >> 32); });
  define(t, "v_mul_hi_i32_i24", [](u32 a, u32 b) { return i32(signed24(a) * signed24(b) >> 32); });
  define_ternary<u32>(t, "v_mad_u32_u24", [](u32 a, u32 b, i64 c) { return unsigned24(a) * unsigned24(b) + c; });
  define_ternary<i32>(t, "v_mad_i32_i24", [](u32 a, u32 b, i64 c) { return signed24(a) * signed24(b) + c; });
  t.derive("v_mad_u32_u16", "v_mad_u32_u24").typed(U32, U16, U16, U32);
  t.derive("v_mad_i32_i16", "v_mad_i32_i24").typed(I32, I16, I16, I32);
  t.derive("v_mad_i16", "v_mad_i32_i24").typed(I16, I16, I16, I16);
  t.derive("v_mad_u16", "v_mad_u32_u24").typed(U16, U16, U16, U16).saturating =
      kernel_of([](u32 a, u32 b, u32 c) { return min(a * b + c, 0xffffu); });
  t.derive("v_mul_lo_u16", "v_mul_lo_u32").typed(U16, U16, U16).saturating =
      kernel_of([](u32 a, u32 b) { return min(a * b, 0xffffu); });
  t.derive("v_mad_legacy_u16", "v_mad_u16").with(kZeroesHighHalf);
  t.derive("v_mad_legacy_i16", "v_mad_i16").with(kZeroesHighHalf);

  // The flag is bit 64 of the exact sum.
  define(t, "v_mad_u64_u32 v_mad_co_u64_u32", [](u32 a, u32 b, u64 c) {
    const u64 sum = u64{a} * b + c;
    return Flagged<u64>{sum, sum < c};
  });
  define(t, "v_mad_i64_i32 v_mad_co_i64_i32", [](i32 a, i32 b, i64 c) {
    const u64 product = u64(i64{a} * b), sum = product + u64(c);
    return Flagged<i64>{i64(sum), bit(product ^ u64(c), 63) != (sum < product)};
  });
}

}  // namespace

void define_integers(Table& table) {
  define_sums(table);
  define_products(table);
  define_ordering<u32>(table, "u");
  define_ordering<i32>(table, "i");
}

}  // namespace emu
