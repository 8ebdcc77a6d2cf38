// Vector conversions.
#include "ops/arithmetic.h"
#include "ops/lanes.h"

namespace emu {
namespace {

constexpr u32 pack(u32 low, u32 high) { return (low & 0xffff) | high << 16; }
constexpr u32 insert(u32 word, u32 value, u32 first, u32 count) {
  return (word & ~u32(low_bits(count) << first)) | value << first;
}

template <typename T>
u32 normalized(float value) {
  constexpr float kLeast = std::is_signed_v<T> ? -1 : 0;
  return u16(to_integer<T>(std::nearbyint(double{std::clamp(value, kLeast, 1.0f)} * std::numeric_limits<T>::max())));
}

void define_plain(Table& t) {
  using enum Type;
  define(t, "v_cvt_f32_i32", "v_cvt_f16_i16", [](i32 a) { return float(a); });
  define(t, "v_cvt_f32_u32", "v_cvt_f16_u16", [](u32 a) { return float(a); });
  define(t, "v_cvt_f64_i32", [](i32 a) { return double(a); });
  define(t, "v_cvt_f64_u32", [](u32 a) { return double(a); });
  define(t, "v_cvt_i32_f32", [](float a) { return to_integer<i32>(a); }).with(kSignModifiers);
  define(t, "v_cvt_u32_f32", [](float a) { return to_integer<u32>(a); }).with(kSignModifiers);
  define(t, "v_cvt_i32_f64", [](double a) { return to_integer<i32>(a); }).with(kSignModifiers);
  define(t, "v_cvt_u32_f64", [](double a) { return to_integer<u32>(a); }).with(kSignModifiers);
  define(t, "", "v_cvt_i16_f16", [](float a) { return i32{to_integer<i16>(a)}; });
  define(t, "", "v_cvt_u16_f16", [](float a) { return u32{to_integer<u16>(a)}; });
  define(t, "v_cvt_flr_i32_f32 v_cvt_floor_i32_f32", [](float a) { return to_integer<i32>(std::floor(a)); });
  define(t, "v_cvt_rpi_i32_f32 v_cvt_nearest_i32_f32", [](float a) { return to_integer<i32>(std::floor(a + 0.5)); });
  define(t, "v_cvt_f32_f64", [](double a) { return float(a); });
  define(t, "v_cvt_f64_f32", [](float a) { return double{a}; });
  t.derive("v_cvt_f16_f32", "v_mov_b32").typed(F16, F32);
  t.derive("v_cvt_f32_f16", "v_mov_b32").typed(F32, F16);
  t.derive("v_cvt_f32_bf16", "v_mov_b32").typed(F32, BF16);
  t.derive("v_cvt_i32_i16", "v_mov_b32").typed(I32, I16);
  t.derive("v_cvt_u32_u16", "v_mov_b32").typed(U32, U16);
  define(t, "v_cvt_off_f32_i4", [](u32 a) { return float(sign_extend(a, 4)) / 16; });
  define(t, "v_cvt_f32_ubyte0", [](u32 a, Context byte) { return float(i32(a >> 8 * byte.immediate & 0xff)); });
  for (u32 byte = 1; byte < 4; ++byte) t.derive(text("v_cvt_f32_ubyte", byte), "v_cvt_f32_ubyte0").given(byte);
  define(t, "", "v_cvt_norm_i16_f16", [](float a) { return normalized<i16>(a); });
  define(t, "", "v_cvt_norm_u16_f16", [](float a) { return normalized<u16>(a); });
}

void define_packing(Table& t) {
  using enum Type;
  define(t, "v_pack_b32_f16", [](u32 a, u32 b) { return pack(a, b); }).typed(U32, F16, F16).with(kRawBits);
  define(t, "v_cvt_pk_u16_u32", [](u32 a, u32 b) { return pack(saturate<u16>(a), saturate<u16>(b)); });
  define(t, "v_cvt_pk_i16_i32", [](i32 a, i32 b) { return pack(saturate<i16>(a), saturate<i16>(b)); });
  define(t, "v_cvt_pk_u16_f32", [](float a, float b) { return pack(to_integer<u16>(a), to_integer<u16>(b)); });
  define(t, "v_cvt_pk_i16_f32", [](float a, float b) { return pack(to_integer<i16>(a), to_integer<i16>(b)); });
  define(t, "v_cvt_pknorm_i16_f32 v_cvt_pk_norm_i16_f32",
         [](float a, float b) { return pack(normalized<i16>(a), normalized<i16>(b)); });
  define(t, "v_cvt_pknorm_u16_f32 v_cvt_pk_norm_u16_f32",
         [](float a, float b) { return pack(normalized<u16>(a), normalized<u16>(b)); });
  t.derive("v_cvt_pknorm_i16_f16 v_cvt_pk_norm_i16_f16", "v_cvt_pknorm_i16_f32").typed(U32, F16, F16);
  t.derive("v_cvt_pknorm_u16_f16 v_cvt_pk_norm_u16_f16", "v_cvt_pknorm_u16_f32").typed(U32, F16, F16);
  define(t, "v_cvt_pk_u8_f32",
         [](float a, u32 byte, u32 old) { return insert(old, to_integer<u8>(std::nearbyint(a)), 8 * (byte & 3), 8); });
  t.derive("v_cvt_pkaccum_u8_f32", "v_cvt_pk_u8_f32").with(kAccumulates);
  define(t, "v_cvt_pkrtz_f16_f32 v_cvt_pk_rtz_f16_f32", [](float a, float b) {
    return pack(kHalf.encode(a, Rounding::TowardZero), kHalf.encode(b, Rounding::TowardZero));
  });
  define(t, "v_cvt_pk_f16_f32", [](float a, float b, Context mode) {
    return pack(kHalf.encode(a, Rounding::Nearest, mode.saturates), kHalf.encode(b, Rounding::Nearest, mode.saturates));
  });
  define(t, "v_cvt_pk_bf16_f32", [](float a, float b) { return pack(float_to_brain(a), float_to_brain(b)); });
  define(t, "v_cvt_sr_f16_f32", [](float a, u32 seed) {
    return kHalf.encode(a, Rounding::Stochastic, false, seed);
  }).result = U16;
  define(t, "v_cvt_sr_bf16_f32", [](float a, u32 seed) {
    return kBrain.encode(a, Rounding::Stochastic, false, seed);
  }).result = U16;
}

template <bool kBrainFormat>
void define_eight_bits(Table& t, const char* name) {
  static constexpr auto format = [](Context context) -> auto& { return eight_bit_format(kBrainFormat, context.fnuz); };
  define(t, text("v_cvt_f32_", name), [](u32 a, Context c) { return format(c).decode(a); }).with(kByteSource);
  define(t, text("v_cvt_pk_f32_", name), [](u32 a, Context c) {
    return join(bits_of(format(c).decode(a)), bits_of(format(c).decode(a >> 8)));
  }).with(kByteSource);
  define(t, text("v_cvt_pk_", name, "_f32"), [](float a, float b, Context c) {
    return format(c).encode(a, Rounding::Nearest, c.saturates) | format(c).encode(b, Rounding::Nearest, c.saturates)
                                                                     << 8;
  }).result = Type::U16;
  define(t, text("v_cvt_sr_", name, "_f32"), [](float a, u32 seed, u32 old, Context c) {
    return insert(old, format(c).encode(a, Rounding::Stochastic, c.saturates, seed), 8 * field(c.immediate, 2, 2), 8);
  }).with(kAccumulates | kOwnSelectors);
}

// CDNA 4 converts between a wide format and a narrow one that a power of two scales.
struct NumberFormat {
  const char* name;
  const SmallFloat* small;  // null for f32
  Type type, pair;

  u32 bits() const { return small ? small->bits() : 32; }
};
constexpr NumberFormat kWideFormats[] = {{"f32", nullptr, Type::F32, Type::U64},
                                         {"f16", &kHalf, Type::F16, Type::F16x2},
                                         {"bf16", &kBrain, Type::BF16, Type::BF16x2}};
constexpr NumberFormat kNarrowFormats[] = {{"fp8", &kFp8, Type::U32, Type::U32},
                                           {"bf8", &kBf8, Type::U32, Type::U32},
                                           {"fp4", &kFp4, Type::U32, Type::U32},
                                           {"fp6", &kFp6, Type::U32, Type::U32},
                                           {"bf6", &kBf6, Type::U32, Type::U32}};

struct Scaling {
  u8 wide : 2, narrow : 3, widens : 1, stochastic : 1, two_sources : 1;  // the elements alternate between two sources
  u8 count;
  u16 shared_scales = 0;  // gfx1250: the scale is a byte that another lane may hold
};

// One lane's bits of an operand.
struct LaneBits {
  LaneBits() = default;
  LaneBits(const Wave& wave, const Operand& operand, u32 lane) {
    for (u32 i = 0; i < std::max<u32>(operand.count, 1); ++i) {
      words[i] =
          operand.kind == Operand::Vector ? wave.row(operand.reg + i)[lane] : u32(wave.read(operand) >> 32 * (i & 1));
    }
    const u32 sign = is_half(operand.type) ? 0x8000 : operand.type == Type::F32 ? 1u << 31 : 0x80008000;
    words[0] = (words[0] >> operand.shift & (operand.abs ? ~sign : ~0u)) ^ (operand.neg ? sign : 0);
  }
  u32 get(u32 first, u32 count) const { return field(load<u64>(&words[first / 32]), first % 32, count); }
  void set(u32 first, u32 count, u64 value) {
    store(&words[first / 32], (load<u64>(&words[first / 32]) & ~(low_bits(count) << first % 32)) | value << first % 32);
  }
  std::array<u32, 33> words{};
};

// The 16 lanes that bit 0 of `select` picks hold the scales of the whole wave. The others bits pick a byte for each
// half of the wave: the same one, neighbours, or with a byte between them.
u32 shared_scale(const Wave& wave, const Operand& scales, u32 select, bool is_eight_bits, u32 lane) {
  const u32 half = lane / 16 % 2, pair = 2 * bit(select, 1);
  const u32 byte = is_eight_bits    ? pair + (bit(select, 3) ? half : bit(select, 2))
                   : bit(select, 2) ? bit(select, 1) + 2 * half
                                    : pair + half;
  return field(wave.read(scales, lane % 16 + 16 * bit(select, 0)), 8 * byte, 8);
}

void run_scaling(Wave& wave, const Instruction& instruction) {
  const auto scaling = std::bit_cast<Scaling>(instruction.meaning->parameter);
  const NumberFormat &wide = kWideFormats[scaling.wide], &narrow = kNarrowFormats[scaling.narrow];
  const NumberFormat &from = scaling.widens ? narrow : wide, &to = scaling.widens ? wide : narrow;
  // `op_sel` picks the byte or half where something smaller than a register is read or written.
  const u32 read = from.bits() * scaling.count, written = to.bits() * scaling.count, select = instruction.op_sel;
  const u32 first_in = !scaling.widens || read >= 32 ? 0 : read == 16 ? 16 * bit(select, 0) : 8 * field(select, 0, 2);
  const u32 first_out = written >= 32 ? 0 : written == 16 ? 16 * bit(select, 3) : 8 * field(select, 2, 2);
  const Operand& scale = instruction.src[scaling.stochastic || scaling.two_sources ? 2 : 1];
  u32 exponents[kMaxLanes];
  for (const u32 lane : Bits{wave.exec()}) {
    exponents[lane] = scaling.shared_scales ? shared_scale(wave, scale, select, narrow.bits() == 8, lane)
                                            : field(wave.read(scale, lane), 23, 8);
  }
  for (const u32 lane : Bits{wave.exec()}) {
    const LaneBits sources[2] = {{wave, instruction.src[0], lane}, {wave, instruction.src[1], lane}};
    const int exponent = int(exponents[lane]);
    const double factor = exponent == 255 ? std::numeric_limits<double>::quiet_NaN()
                                          : std::ldexp(1.0, scaling.widens ? exponent - 127 : 127 - exponent);
    LaneBits result;
    result.words[0] = wave.row(instruction.dst.reg)[lane];
    for (u32 i = 0, random = sources[1].words[0]; i < scaling.count; ++i, random = next_random(random)) {
      const u32 code =
          sources[i & scaling.two_sources].get(first_in + (i >> scaling.two_sources) * from.bits(), from.bits());
      const double value = factor * (from.small ? from.small->decode(code) : as_float(code));
      const Rounding rounding = scaling.stochastic ? Rounding::Stochastic : Rounding::Nearest;
      result.set(first_out + i * to.bits(), to.bits(),
                 to.small ? to.small->encode(value, rounding, bit(wave.mode, Wave::kSaturates), random)
                          : bits_of(float(value)));
    }
    for (u32 i = 0; i < instruction.dst.count; ++i) wave.row(instruction.dst.reg + i)[lane] = result.words[i];
  }
}

void define_scaling(Table& t, const char* prefix, Scaling scaling) {
  const NumberFormat &wide = kWideFormats[scaling.wide], &narrow = kNarrowFormats[scaling.narrow];
  const NumberFormat &from = scaling.widens ? narrow : wide, &to = scaling.widens ? wide : narrow;
  Meaning& meaning = t.add(
      text(scaling.shared_scales ? "v_cvt_scale_" : "v_cvt_scalef32_", prefix, to.name, "_", from.name), run_scaling);
  meaning.given(std::bit_cast<u32>(scaling)).with(kOwnSelectors);
  const u32 each = scaling.count >> scaling.two_sources;
  const Type source = each == 1 ? from.type : each == 2 ? from.pair : Type::U32;
  meaning.typed(Type::U32, source,
                scaling.two_sources                           ? source
                : scaling.stochastic || scaling.shared_scales ? Type::U32
                                                              : Type::F32,
                scaling.two_sources || scaling.stochastic ? Type::F32 : Type::None);
  const u8 registers = u8((from.bits() * each + 31) / 32);
  meaning.registers = {u8((to.bits() * scaling.count + 31) / 32), registers, scaling.two_sources ? registers : u8{0},
                       0};
}

// Of these combinations, the chip has those that the opcode table names.
void define_scalings(Table& t) {
  for (u8 index = 0; index < std::size(kWideFormats) * std::size(kNarrowFormats); ++index) {
    const auto add = [&](const char* prefix, u8 count, bool widens, bool stochastic, bool two_sources) {
      define_scaling(t, prefix, {u8(index % 3 & 3), u8(index / 3 & 7), widens, stochastic, two_sources, count});
    };
    add("", 1, true, false, false);
    add("pk_", 2, true, false, false);
    add("pk32_", 32, true, false, false);
    add("sr_", 1, false, true, false);
    add("sr_pk_", 2, false, true, false);
    add("sr_pk32_", 32, false, true, false);
    add("pk_", 2, false, false, index % 3 == 0);
    add("pk32_", 32, false, false, false);
    add("2xpk16_", 32, false, false, true);
    for (const u8 count : {u8{8}, u8{16}}) {
      const std::string prefix = text("pk", count, "_");
      add(prefix.c_str(), count, false, false, false);
      add(("sr_" + prefix).c_str(), count, false, true, false);
      define_scaling(t, prefix.c_str(), {u8(index % 3 & 3), u8(index / 3 & 7), true, false, false, count, true});
    }
  }
}

}  // namespace

void define_conversions(Table& table) {
  define_plain(table);
  define_packing(table);
  define_eight_bits<false>(table, "fp8");
  define_eight_bits<true>(table, "bf8");
  define_scalings(table);
}

}  // namespace emu
