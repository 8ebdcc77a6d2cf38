// Vector logic, shifts and bit fields.
#include "ops/arithmetic.h"
#include "ops/lanes.h"

namespace emu {
namespace {

constexpr u32 selected_byte(u64 bytes, u32 selector) {
  if (selector < 8) return field(bytes, 8 * selector, 8);
  if (selector < 12) return bit(bytes, 16 * (selector - 8) + 15) ? 0xff : 0;
  return selector == 12 ? 0 : 0xff;
}

template <typename Byte>
constexpr u32 two_bytes(i32 low, i32 high) {
  return u8(saturate<Byte>(low)) | u32{u8(saturate<Byte>(high))} << 8;
}

void define_logic(Table& t) {
  using enum Type;
  define(t, "v_mov_b32 v_accvgpr_mov_b32 v_accvgpr_read_b32 v_accvgpr_write_b32", [](u32 a) { return a; });
  t.derive("v_mov_b16", "v_mov_b32").typed(U16, U16).with(kSignModifiers);
  define(t, "v_mov_b64", [](u64 a) { return a; });
  define(t, "v_cndmask_b32", [](u32 a, u32 b, bool choice) { return choice ? b : a; }).with(kSignModifiers);
  t.derive("v_cndmask_b16", "v_cndmask_b32").typed(U16, U16, U16, Bit);
  define(t, "v_not_b32", "v_not_b16", [](u32 a) { return ~a; });
  define(t, "v_and_b32", "v_and_b16", [](u32 a, u32 b) { return a & b; });
  define(t, "v_or_b32", "v_or_b16", [](u32 a, u32 b) { return a | b; });
  define(t, "v_xor_b32", "v_xor_b16", [](u32 a, u32 b) { return a ^ b; });
  define(t, "v_xnor_b32", [](u32 a, u32 b) { return ~(a ^ b); });
  define(t, "v_or3_b32", [](u32 a, u32 b, u32 c) { return a | b | c; });
  define(t, "v_xor3_b32", [](u32 a, u32 b, u32 c) { return a ^ b ^ c; });
  define(t, "v_and_or_b32", [](u32 a, u32 b, u32 c) { return (a & b) | c; });
  define(t, "v_bfi_b32", [](u32 mask, u32 a, u32 b) { return (mask & a) | (~mask & b); });
  define(t, "v_bitop3_b32", [](u32 a, u32 b, u32 c, Context context) {
    const auto row = [&](u32 index) { return 0u - (context.immediate >> index & 1); };
    const auto pick = [](u32 choice, u32 zero, u32 one) { return (choice & one) | (~choice & zero); };
    const auto by_b_and_c = [&](u32 i) {
      return pick(b, pick(c, row(i), row(i + 1)), pick(c, row(i + 2), row(i + 3)));
    };
    return pick(a, by_b_and_c(0), by_b_and_c(4));
  }).with(kTruthTable);
  t.derive("v_bitop3_b16", "v_bitop3_b32").typed(U16, U16, U16, U16);
  define(t, "v_prng_b32", [](u32 a) { return next_random(a); });
}

void define_shifts(Table& t) {
  using enum Type;
  define(t, "v_lshlrev_b32", [](u32 n, u32 a) { return a << (n & 31); });
  define(t, "v_lshrrev_b32", [](u32 n, u32 a) { return a >> (n & 31); });
  define(t, "v_ashrrev_i32", [](u32 n, i32 a) { return a >> (n & 31); });
  define(t, "", "v_lshlrev_b16", [](u32 n, u32 a) { return a << (n & 15); });
  define(t, "", "v_lshrrev_b16", [](u32 n, u32 a) { return a >> (n & 15); });
  define(t, "", "v_ashrrev_i16", [](u32 n, i32 a) { return a >> (n & 15); });
  define(t, "v_lshlrev_b64", [](u32 n, u64 a) { return a << (n & 63); });
  define(t, "v_lshrrev_b64", [](u32 n, u64 a) { return a >> (n & 63); });
  define(t, "v_ashrrev_i64", [](u32 n, i64 a) { return a >> (n & 63); });
  define(t, "v_lshl_or_b32", [](u32 a, u32 n, u32 c) { return a << (n & 31) | c; });
  define(t, "v_alignbit_b32", [](u32 high, u32 low, u32 n) { return u32(join(low, high) >> (n & 31)); });
  define(t, "v_alignbyte_b32", [](u32 high, u32 low, u32 n) { return u32(join(low, high) >> 8 * (n & 3)); });
  define(t, "v_ashr_pk_i8_i32", [](i32 a, i32 b, u32 n) {
    return two_bytes<i8>(a >> (n & 31), b >> (n & 31));
  }).result = U16;
  define(t, "v_ashr_pk_u8_i32", [](i32 a, i32 b, u32 n) {
    return two_bytes<u8>(a >> (n & 31), b >> (n & 31));
  }).result = U16;
  define(t, "v_sat_pk_u8_i16", [](u32 a) { return two_bytes<u8>(i16(a), i16(a >> 16)); }).result = U16;
}

void define_fields(Table& t) {
  define(t, "v_bfm_b32", [](u32 count, u32 first) { return ((1u << (count & 31)) - 1) << (first & 31); });
  define(t, "v_bfe_u32", [](u32 a, u32 first, u32 count) { return a >> (first & 31) & ((1u << (count & 31)) - 1); });
  define(t, "v_bfe_i32", [](i32 a, u32 first, u32 count) {
    const u32 size = 1u << (count & 31), top = size / 2;
    return i32(((u32(a >> (first & 31)) & (size - 1)) ^ top) - top);
  });
  define(t, "v_perm_b32", [](u32 high, u32 low, u32 selectors) {
    u32 result = 0;
    for (u32 at = 0; at < 32; at += 8) result |= selected_byte(join(low, high), field(selectors, at, 8)) << at;
    return result;
  });
  define(t, "v_bfrev_b32", [](u32 a) { return reverse_bits(a); });
  define(t, "v_bcnt_u32_b32", [](u32 a, u32 b) { return u32(std::popcount(a)) + b; });
  define(t, "v_ffbl_b32 v_ctz_i32_b32", [](u32 a) { return first_one(a); });
  define(t, "v_ffbh_u32 v_clz_i32_u32", [](u32 a) { return leading_zeros(a); });
  define(t, "v_ffbh_i32 v_cls_i32", [](u32 a) { return leading_signs(a); });
}

}  // namespace

void define_bits(Table& table) {
  define_logic(table);
  define_shifts(table);
  define_fields(table);
}

}  // namespace emu
