// The scalar integer instructions. Sources arrive zero-extended, and the destination takes as much as it holds.
#include "ops/arithmetic.h"
#include "ops/table.h"

namespace emu {
namespace {

using enum Type;

void run_scalar(Wave& wave, const Instruction& instruction) {
  const u64 result =
      instruction.meaning->scalar(wave.read(instruction.src[0]), wave.read(instruction.src[1]), wave.scc);
  wave.write(instruction.dst, result);
}

void run_conditional_move(Wave& wave, const Instruction& instruction) {
  if (wave.scc) wave.write(instruction.dst, wave.read(instruction.src[0]));
}

// Combines the source with EXEC. The parameter says whether the destination gets the new mask instead of the old.
void run_exec_update(Wave& wave, const Instruction& instruction) {
  const Meaning& meaning = *instruction.meaning;
  const Operand exec{.kind = Operand::Scalar, .count = u8(meaning.result == U64 ? 2 : 1), .reg = kExec};
  const u64 before = wave.read(exec), after = meaning.scalar(wave.read(instruction.src[0]), before, wave.scc);
  wave.write(exec, after);
  wave.write(instruction.dst, meaning.parameter ? after : before);
}

// The parameter is the set of outcomes that count: less 1, equal 2, greater 4.
template <typename T>
void run_comparison(Wave& wave, const Instruction& instruction) {
  const T a = T(wave.read(instruction.src[0])), b = T(wave.read(instruction.src[1]));
  wave.scc = instruction.meaning->parameter & (a < b ? 1 : a == b ? 2 : 4);
}

Meaning& define(Table& table, std::string_view names, Type result, Type a, Type b, ScalarKernel kernel) {
  Meaning& meaning = table.add(names, run_scalar, Category::Scalar).typed(result, a, b);
  meaning.scalar = kernel;
  return meaning;
}

u64 carrying(u64 exact, bool& scc) { return scc = exact >> 32 != 0, exact; }
u64 overflowing(i64 exact, bool& scc) { return scc = exact != i32(exact), u64(exact); }
template <typename T = u32>
u64 tested(u64 result, bool& scc) {
  return scc = T(result) != 0, T(result);
}

template <typename T>
u64 extract(u64 value, u64 control, bool is_signed) {
  constexpr u32 kBits = 8 * sizeof(T);
  const u32 first = control % kBits, count = std::min(field(control, 16, 7), kBits - first);
  return count == 0 ? 0 : is_signed ? u64(sign_extend(value >> first, count)) : value >> first & low_bits(count);
}

// One bit for each group of four that has any; `kWidth` copies of it, `kWidth` apart.
template <u32 kWidth>
u64 quads(u64 mask) {
  u64 result = 0;
  for (u32 quad = 0; quad < 16; ++quad) result |= field(mask, 4 * quad, 4) ? low_bits(kWidth) << kWidth * quad : 0;
  return result;
}

template <typename T>
void define_bitwise(Table& t) {
  static constexpr u32 kBits = 8 * sizeof(T);
  constexpr Type kType = kBits == 32 ? U32 : U64;
  const auto names = [](std::string_view stems, std::string_view tail = "_b") {
    std::string all;
    for (const std::string_view stem : split(stems)) all += text(" s_", stem, tail, kBits);
    return all;
  };
  const std::pair<const char*, ScalarKernel> logic[] = {
      {"and", [](u64 a, u64 b, bool& scc) { return tested<T>(a & b, scc); }},
      {"or", [](u64 a, u64 b, bool& scc) { return tested<T>(a | b, scc); }},
      {"xor", [](u64 a, u64 b, bool& scc) { return tested<T>(a ^ b, scc); }},
      {"nand", [](u64 a, u64 b, bool& scc) { return tested<T>(~(a & b), scc); }},
      {"nor", [](u64 a, u64 b, bool& scc) { return tested<T>(~(a | b), scc); }},
      {"xnor", [](u64 a, u64 b, bool& scc) { return tested<T>(~(a ^ b), scc); }},
      {"andn1 and_not0", [](u64 a, u64 b, bool& scc) { return tested<T>(~a & b, scc); }},
      {"andn2 and_not1", [](u64 a, u64 b, bool& scc) { return tested<T>(a & ~b, scc); }},
      {"orn1 or_not0", [](u64 a, u64 b, bool& scc) { return tested<T>(~a | b, scc); }},
      {"orn2 or_not1", [](u64 a, u64 b, bool& scc) { return tested<T>(a | ~b, scc); }},
  };
  for (const auto& [stems, kernel] : logic) {
    define(t, names(stems), kType, kType, kType, kernel);
    define(t, names(stems, "_saveexec_b"), kType, kType, None, kernel).run = run_exec_update;
    define(t, names(stems, "_wrexec_b"), kType, kType, None, kernel).given(1).run = run_exec_update;
  }
  define(t, names("mov"), kType, kType, None, [](u64 a, u64, bool&) { return a; });
  t.add(names("cmov"), run_conditional_move, Category::Scalar).typed(kType, kType);
  define(t, names("cselect"), kType, kType, kType, [](u64 a, u64 b, bool& scc) { return scc ? a : b; });
  define(t, names("not"), kType, kType, None, [](u64 a, u64, bool& scc) { return tested<T>(~a, scc); });
  define(t, names("brev"), kType, kType, None, [](u64 a, u64, bool&) -> u64 { return reverse_bits(T(a)); });
  define(t, names("wqm"), kType, kType, None, [](u64 a, u64, bool& scc) { return tested<T>(quads<4>(a), scc); });
  define(t, names("quadmask"), kType, kType, None, [](u64 a, u64, bool& scc) { return tested<T>(quads<1>(a), scc); });
  define(t, names("bcnt0_i32"), U32, kType, None,
         [](u64 a, u64, bool& scc) { return tested(std::popcount(T(~a)), scc); });
  define(t, names("bcnt1_i32"), U32, kType, None, [](u64 a, u64, bool& scc) { return tested(std::popcount(a), scc); });
  define(t, names("ff0_i32"), U32, kType, None, [](u64 a, u64, bool&) -> u64 { return first_one(T(~a)); });
  define(t, names("ff1_i32 ctz_i32"), U32, kType, None, [](u64 a, u64, bool&) -> u64 { return first_one(a); });
  define(t, names("flbit_i32") + names("clz_i32", "_u"), U32, kType, None,
         [](u64 a, u64, bool&) -> u64 { return leading_zeros(T(a)); });
  define(t, names("flbit cls", kBits == 32 ? "_i" : "_i32_i"), U32, kType, None,
         [](u64 a, u64, bool&) -> u64 { return leading_signs(T(a)); });
  define(t, names("bitset0"), kType, U32, kType, [](u64 n, u64 old, bool&) {
    return old & ~(u64{1} << n % kBits);
  }).with(kAccumulates);
  define(t, names("bitset1"), kType, U32, kType, [](u64 n, u64 old, bool&) {
    return old | u64{1} << n % kBits;
  }).with(kAccumulates);
  define(t, names("bitcmp0"), None, kType, U32,
         [](u64 a, u64 n, bool& scc) -> u64 { return scc = !bit(a, n % kBits); });
  define(t, names("bitcmp1"), None, kType, U32, [](u64 a, u64 n, bool& scc) -> u64 { return scc = bit(a, n % kBits); });

  constexpr Type kSigned = kBits == 32 ? I32 : I64;
  define(t, names("lshl"), kType, kType, U32, [](u64 a, u64 n, bool& scc) { return tested<T>(a << n % kBits, scc); });
  define(t, names("lshr"), kType, kType, U32, [](u64 a, u64 n, bool& scc) { return tested<T>(a >> n % kBits, scc); });
  define(t, names("ashr", "_i"), kType, kSigned, U32,
         [](u64 a, u64 n, bool& scc) { return tested<T>(sign_extend(a, kBits) >> n % kBits, scc); });
  define(t, names("bfm"), kType, U32, U32,
         [](u64 count, u64 first, bool&) { return low_bits(count % kBits) << first % kBits; });
  define(t, names("bfe", "_u"), kType, kType, U32,
         [](u64 a, u64 b, bool& scc) { return tested<T>(extract<T>(a, b, false), scc); });
  define(t, names("bfe", "_i"), kType, kSigned, U32,
         [](u64 a, u64 b, bool& scc) { return tested<T>(extract<T>(a, b, true), scc); });
}

template <u32 kShift>
u64 shift_and_add(u64 a, u64 b, bool& scc) {
  return carrying((a << kShift) + b, scc);
}

template <u32 kLow, u32 kHigh>
u64 pack_halves(u64 a, u64 b, bool&) {
  return field(a, kLow, 16) | field(b, kHigh, 16) << 16;
}

void define_arithmetic(Table& t) {
  const std::pair<const char*, ScalarKernel> binary[] = {
      {"s_add_u32 s_add_co_u32", shift_and_add<0>},
      {"s_sub_u32 s_sub_co_u32", [](u64 a, u64 b, bool& scc) { return carrying(a - b, scc); }},
      {"s_addc_u32 s_add_co_ci_u32", [](u64 a, u64 b, bool& scc) { return carrying(a + b + scc, scc); }},
      {"s_subb_u32 s_sub_co_ci_u32", [](u64 a, u64 b, bool& scc) { return carrying(a - b - scc, scc); }},
      {"s_add_i32 s_add_co_i32 s_addk_i32 s_addk_co_i32",
       [](u64 a, u64 b, bool& scc) { return overflowing(i64{i32(a)} + i32(b), scc); }},
      {"s_sub_i32 s_sub_co_i32", [](u64 a, u64 b, bool& scc) { return overflowing(i64{i32(a)} - i32(b), scc); }},
      {"s_lshl1_add_u32", shift_and_add<1>},
      {"s_lshl2_add_u32", shift_and_add<2>},
      {"s_lshl3_add_u32", shift_and_add<3>},
      {"s_lshl4_add_u32", shift_and_add<4>},
      {"s_min_i32", [](u64 a, u64 b, bool& scc) { return (scc = i32(a) < i32(b)) ? a : b; }},
      {"s_max_i32", [](u64 a, u64 b, bool& scc) { return (scc = i32(a) > i32(b)) ? a : b; }},
      {"s_min_u32", [](u64 a, u64 b, bool& scc) { return (scc = a < b) ? a : b; }},
      {"s_max_u32", [](u64 a, u64 b, bool& scc) { return (scc = a > b) ? a : b; }},
      {"s_mul_i32 s_mulk_i32", [](u64 a, u64 b, bool&) { return a * b; }},
      {"s_mul_hi_u32", [](u64 a, u64 b, bool&) { return a * b >> 32; }},
      {"s_mul_hi_i32", [](u64 a, u64 b, bool&) { return u64(i64{i32(a)} * i32(b)) >> 32; }},
      {"s_absdiff_i32", [](u64 a, u64 b, bool& scc) { return tested(std::abs(i64{i32(a - b)}), scc); }},
      {"s_pack_ll_b32_b16", pack_halves<0, 0>},
      {"s_pack_lh_b32_b16", pack_halves<0, 16>},
      {"s_pack_hl_b32_b16", pack_halves<16, 0>},
      {"s_pack_hh_b32_b16", pack_halves<16, 16>},
  };
  for (const auto& [names, kernel] : binary) define(t, names, I32, I32, I32, kernel);
  define(t, "s_add_nc_u64", U64, U64, U64, [](u64 a, u64 b, bool&) { return a + b; });
  define(t, "s_sub_nc_u64", U64, U64, U64, [](u64 a, u64 b, bool&) { return a - b; });
  define(t, "s_mul_u64", U64, U64, U64, [](u64 a, u64 b, bool&) { return a * b; });
  define(t, "s_abs_i32", I32, I32, None, [](u64 a, u64, bool& scc) { return tested(std::abs(i64{i32(a)}), scc); });
  define(t, "s_sext_i32_i8", I32, I32, None, [](u64 a, u64, bool&) { return u64(i8(a)); });
  define(t, "s_sext_i32_i16", I32, I32, None, [](u64 a, u64, bool&) { return u64(i16(a)); });
  define(t, "s_bitreplicate_b64_b32", U64, U32, None, [](u64 a, u64, bool&) {
    u64 doubled = 0;
    for (const u32 index : Bits{a}) doubled |= u64{3} << 2 * index;
    return doubled;
  });
  t.derive("s_movk_i32", "s_mov_b32").typed(I32, I32);
  t.derive("s_cmovk_i32", "s_cmov_b32").typed(I32, I32);
}

}  // namespace

void define_scalars(Table& table) {
  define_bitwise<u32>(table);
  define_bitwise<u64>(table);
  define_arithmetic(table);
  u32 outcomes = 0;
  for (const std::string_view relation : split("lt eq le gt lg ge")) {
    const auto add = [&](const char* suffix, Handler run, Type type) {
      const std::string names = text("s_cmp_", relation, suffix, " s_cmpk_", relation, suffix);
      table.add(names, run, Category::Scalar).typed(None, type, type).given(outcomes);
    };
    ++outcomes;
    add("_i32", run_comparison<i32>, I32);
    add("_u32", run_comparison<u32>, U32);
    add("_u64", run_comparison<u64>, U64);
  }
}

}  // namespace emu
