// The arithmetic that came with gfx1250.
#include "ops/arithmetic.h"
#include "ops/lanes.h"

namespace emu {
namespace {

using enum Type;

// The sum saturates before it is compared.
template <typename T, typename Narrow>
void define_bounded_sums(Table& t, const char* prefix, const char* suffix) {
  constexpr bool kIsPacked = sizeof(Narrow) == 2;
  const auto both = [&](const char* stem, auto function) {
    const std::string name = text(prefix, stem, suffix);
    Meaning& meaning = define(t, kIsPacked ? "" : name, kIsPacked ? name : "", function);
    if (kIsPacked) meaning.with(kPacked).run = run_parts;
  };
  both("add_max", [](T a, T b, T c) { return std::max<T>(saturate<Narrow>(i64{a} + b), c); });
  both("add_min", [](T a, T b, T c) { return std::min<T>(saturate<Narrow>(i64{a} + b), c); });
}

template <bool kSigned>
u32 saturated_nibbles(u32 bytes) {
  u32 nibbles = 0;
  for (u32 i = 0; i < 4; ++i) {
    const u32 byte = field(bytes, 8 * i, 8);
    nibbles |= (kSigned ? u32(std::clamp<i32>(i8(byte), -8, 7)) & 15 : std::min(byte, 15u)) << 4 * i;
  }
  return nibbles;
}

void define_integer_forms(Table& t) {
  define(t, "v_add_nc_u64", [](u64 a, u64 b) { return a + b; });
  define(t, "v_sub_nc_u64", [](u64 a, u64 b) { return a - b; });
  define(t, "v_mul_u64", [](u64 a, u64 b) { return a * b; });
  define(t, "v_min_u64", [](u64 a, u64 b) { return std::min(a, b); });
  define(t, "v_max_u64", [](u64 a, u64 b) { return std::max(a, b); });
  define(t, "v_min_i64", [](i64 a, i64 b) { return std::min(a, b); });
  define(t, "v_max_i64", [](i64 a, i64 b) { return std::max(a, b); });
  define(t, "v_mad_u32", [](u32 a, u32 b, u32 c) { return a * b + c; });
  define(t, "v_mad_nc_u64_u32", [](u32 a, u32 b, u64 c) { return u64{a} * b + c; });
  define(t, "v_mad_nc_i64_i32", [](i32 a, i32 b, i64 c) { return i64(u64(i64{a} * b) + u64(c)); });
  define_bounded_sums<i32, i32>(t, "v_", "_i32");
  define_bounded_sums<u32, u32>(t, "v_", "_u32");
  define_bounded_sums<i32, i16>(t, "v_pk_", "_i16");
  define_bounded_sums<u32, u16>(t, "v_pk_", "_u16");
  define(t, "v_sat_pk4_i4_i8", [](u32 a) { return saturated_nibbles<true>(a); }).result = U16;
  define(t, "v_sat_pk4_u4_u8", [](u32 a) { return saturated_nibbles<false>(a); }).result = U16;
}

// As `original`, with bf16 for each float.
Meaning& derive_brain(Table& t, std::string_view name, std::string_view original) {
  Meaning& meaning = t.derive(name, original);
  meaning.result = BF16;
  for (Type& type : meaning.sources) type = type == None ? None : BF16;
  return meaning;
}

void define_float_forms(Table& t) {
  define(t, "v_tanh_f32", "v_tanh_f16", [](float a) { return float(std::tanh(double{a})); });
  t.derive("v_fmamk_f64", "v_fma_f64").with(kLiteralFactor);
  t.derive("v_fmaak_f64", "v_fma_f64").with(kLiteralAddend);
  for (const std::string_view stem : split("tanh rcp sqrt rsq log exp sin cos")) {
    derive_brain(t, text("v_", stem, "_bf16"), text("v_", stem, "_f32"));
  }
  for (const std::string_view stem : split("fma add mul min_num max_num")) {
    derive_brain(t, text("v_pk_", stem, "_bf16"), text("v_pk_", stem, "_f16"));
  }
  t.derive("v_fma_mix_f32_bf16", "v_fma_mix_f32").with(kBrainHalves);
  t.derive("v_fma_mixlo_bf16", "v_fma_mix_f32_bf16").result = BF16;
  t.derive("v_fma_mixhi_bf16", "v_fma_mixlo_bf16").with(kHighResult);
}

// Each half of the seed rounds one value.
template <const SmallFloat& kFormat>
u32 round_pair_at_random(float a, float b, u32 seed) {
  return kFormat.encode(a, Rounding::Stochastic, false, seed << 16) |
         kFormat.encode(b, Rounding::Stochastic, false, seed & 0xffff0000) << 16;
}

template <const SmallFloat& kFormat>
void define_eight_bit_halves(Table& t, const char* name) {
  t.derive(text("v_cvt_f16_", name), text("v_cvt_f32_", name)).result = F16;
  t.derive(text("v_cvt_sr_", name, "_f16"), text("v_cvt_sr_", name, "_f32")).sources[0] = F16;
  define(t, text("v_cvt_pk_f16_", name), [](u32 a) {
    return kHalf.encode(kFormat.decode(a)) | kHalf.encode(kFormat.decode(a >> 8)) << 16;
  }).typed(U32, U16);
  define(t, text("v_cvt_pk_", name, "_f16"), [](u32 a, Context c) {
    const auto narrow = [&](u32 half) { return kFormat.encode(half_to_float(half), Rounding::Nearest, c.saturates); };
    return narrow(a) | narrow(a >> 16) << 8;
  }).typed(U16, F16x2);
}

void define_conversion_forms(Table& t) {
  define(t, "v_cvt_sr_pk_f16_f32", [](float a, float b, u32 c) { return round_pair_at_random<kHalf>(a, b, c); });
  define(t, "v_cvt_sr_pk_bf16_f32", [](float a, float b, u32 c) { return round_pair_at_random<kBrain>(a, b, c); });
  define_eight_bit_halves<kFp8>(t, "fp8");
  define_eight_bit_halves<kBf8>(t, "bf8");
}

// The second source is a lane or a distance, and the third the size of the groups. A lane that would read beyond
// its group keeps its own value.
enum GroupPermute : u32 { kBroadcast, kUp, kDown, kXor };

void run_group_permute(Wave& wave, const Instruction& instruction) {
  const u32 kind = instruction.meaning->parameter, step = u32(wave.read(instruction.src[1]));
  const u32 width = u32(wave.read(instruction.src[2]));
  if (!std::has_single_bit(width) || width > wave.lanes) {
    fail(Status::NotSupported, "groups of ", width, " lanes are not emulated");
  }
  u32 values[kMaxLanes];
  for (u32 lane = 0; lane < wave.lanes; ++lane) {
    const i64 first = lane - lane % width;
    const i64 source = kind == kBroadcast ? first + step % width
                       : kind == kUp      ? i64{lane} - step
                       : kind == kDown    ? i64{lane} + step
                                          : lane ^ step;
    const bool is_inside = source < first + width && (source >= first || kind == kXor);
    values[lane] = wave.read(instruction.src[0], is_inside ? u32(source) : lane);
  }
  merge_row(wave.row(instruction.dst.reg), values, wave.exec(), wave.lanes);
}

void define_derived(Table& t) {
  for (const std::string_view name : split("max3_i16 max3_u16 min3_i16 min3_u16 min3_num_f16 max3_num_f16")) {
    t.derive(text("v_pk_", name), text("v_", name)).with(kPacked).run = run_parts;
  }
  for (const std::string_view name : split("sub_nc_u32 lshrrev_b32 ashrrev_i32 max_i32 min_i32 fma_f32 fma_f64 add_f64 "
                                           "mul_f64 max_num_f64 min_num_f64")) {
    t.derive(text("v_dual_", name), text("v_", name)).run = run_parts;
  }
  t.derive("v_dual_bitop2_b32", "v_bitop3_b32").run = run_parts;
}

}  // namespace

void define_gfx1250_arithmetic(Table& table) {
  define_integer_forms(table);
  define_float_forms(table);
  define_conversion_forms(table);
  define_derived(table);
  u32 kind = kBroadcast;
  for (const std::string_view stem : split("bcast up down xor")) {
    table.add(text("v_permlane_", stem, "_b32"), run_group_permute).typed(U32, U32, U32, U32).given(kind++);
  }
}

}  // namespace emu
