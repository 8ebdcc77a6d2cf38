// Operands, the choice of a format, and the scalar ALU formats.
#include "isa/decode.h"

#include <algorithm>

#include "isa/decoder.h"

namespace emu {
namespace {

constexpr u32 kLiteralCode = 255, kWideLiteralCode = 254;

struct FloatConstant {
  u16 half, brain;
  u32 single;
  u64 wide;
};

// Source codes 240 to 248: 0.5, 1, 2 and 4 with both signs, then 1 / (2 pi).
constexpr FloatConstant kFloatConstants[] = {
    {0x3800, 0x3f00, 0x3f000000, 0x3fe0000000000000}, {0xb800, 0xbf00, 0xbf000000, 0xbfe0000000000000},
    {0x3c00, 0x3f80, 0x3f800000, 0x3ff0000000000000}, {0xbc00, 0xbf80, 0xbf800000, 0xbff0000000000000},
    {0x4000, 0x4000, 0x40000000, 0x4000000000000000}, {0xc000, 0xc000, 0xc0000000, 0xc000000000000000},
    {0x4400, 0x4080, 0x40800000, 0x4010000000000000}, {0xc400, 0xc080, 0xc0800000, 0xc010000000000000},
    {0x3118, 0x3e22, 0x3e22f983, 0x3fc45f306dc9c882},
};

u64 float_constant(u32 index, Type type) {
  const FloatConstant& row = kFloatConstants[index];
  if (type == Type::F16 || type == Type::F16x2) return row.half;
  if (type == Type::BF16 || type == Type::BF16x2) return row.brain;
  return is_wide(type) ? row.wide : row.single;
}

void run_refused(Wave&, const Instruction& instruction) { fail(Status::NotSupported, instruction.refusal); }

const Meaning kNoMeaning{.run = run_refused, .category = Category::Control, .access = {}, .matrix = {}};

}  // namespace

Instruction decode(const Chip& chip, u32 lanes, std::span<const u32> code) {
  return Decoder(chip, lanes, code).decode();
}

void refuse(Instruction& instruction, std::string_view why) {
  if (instruction.refusal.empty()) instruction.refusal = why;
  instruction.run = run_refused;
}

Instruction Decoder::decode() {
  out_.meaning = &kNoMeaning;
  const std::vector<Encoding>& all = encodings(chip_);
  const u32 first = word(0);
  const auto encoding = std::find_if(all.begin(), all.end(), [&](auto& e) { return (first & e.mask) == e.match; });
  if (encoding == all.end()) {
    refuse(text(Hex{first}, " starts no compute instruction of ", chip_.arch));
  } else {
    encoding_ = &*encoding;
    out_.format = encoding->format;
    base_words_ = encoding->words;
    word(base_words_ - 1);
    opcode_ = encoding->opcode_of(first);
    identify(out_, *encoding, opcode_);
    // An instruction with no meaning is still decoded, since its length depends on its fields.
    switch (out_.format) {
      case Format::Vop1:
      case Format::Vop2:
      case Format::Vopc:
        decode_short_vector();
        break;
      case Format::Vop3:
        decode_vop3();
        break;
      case Format::Vop3p:
        decode_vop3p();
        break;
      case Format::Vopd:
        decode_dual(*encoding);
        break;
      case Format::Vopd3:
        decode_long_dual(*encoding);
        break;
      case Format::Tensor:
        decode_tensor();
        break;
      case Format::Smem:
        decode_smem();
        break;
      case Format::Ds:
        decode_ds();
        break;
      case Format::Flat:
      case Format::Scratch:
      case Format::Global:
        decode_flat();
        break;
      case Format::Buffer:
        decode_buffer();
        break;
      default:
        decode_scalar();
    }
  }
  out_.run = out_.refusal.empty() ? out_.meaning->run : run_refused;
  return std::move(out_);
}

const Opcode* Decoder::identify(Instruction& out, const Encoding& encoding, u32 opcode) {
  const Opcode& found = encoding.opcodes[opcode];
  out.name = found.name;
  out.meaning = found.meaning != nullptr ? found.meaning : &kNoMeaning;
  if (!found.name.empty()) {
    if (found.meaning == nullptr) refuse(text("the instruction `", found.name, "` is not emulated"));
  } else if (!found.foreign_name.empty()) {
    refuse(text(chip_.arch, " has no instruction `", found.foreign_name, "`"));
  } else {
    refuse(text(Hex{word(0)}, " starts no instruction of ", chip_.arch));
  }
  return &found;
}

// Reading a word makes it part of the instruction.
u32 Decoder::word(u32 index) {
  if (index >= code_.size()) {
    refuse("the code ends in the middle of an instruction");
    return 0;
  }
  out_.words = std::max(out_.words, u8(index + 1));
  return code_[index];
}

void Decoder::refuse(std::string_view why) { emu::refuse(out_, why); }

void Decoder::refuse_if(bool present, std::string_view modifier) {
  if (present) refuse(text("`", modifier, "` is not emulated on `", out_.name, "`"));
}

u32 Decoder::registers(Type type) const { return type == Type::Bit ? lanes_ / 32 : is_wide(type) ? 2 : 1; }

bool Decoder::is_null(u32 code) const { return has_.null_register != 0 && code == has_.null_register; }

Operand Decoder::vector(u32 reg, Type type, u32 count) {
  if (type == Type::None) return {};
  if (count == 0) count = registers(type);
  if (type == Type::Bit || (!has_.register_banks && reg % kAccumulators + count > kAccumulators)) {
    refuse(text("`", out_.name, "` names vector registers that it cannot use"));
    return {};
  }
  return {.kind = Operand::Vector, .type = type, .count = u8(count), .reg = u16(reg)};
}

Operand Decoder::scalar(u32 code, Type type, u32 count) {
  if (type == Type::None || is_null(code)) return {.type = type};
  if (count == 0) count = registers(type);
  const bool aligned = code % (count > 2 ? 4 : count) == 0;
  if (!aligned || code + count > kScalarRegisters || (has_.null_register == 0 && code == 125)) {
    refuse(text("`", out_.name, "` names scalar registers that it cannot use"));
    return {};
  }
  return {.kind = Operand::Scalar, .type = type, .count = u8(count), .reg = u16(code == 125 ? kM0 : code)};
}

Operand Decoder::literal(Type type) {
  const u32 value = word(base_words_);
  return constant(type == Type::F64 ? join(0, value) : type == Type::I64 ? u64(i32(value)) : value, type);
}

Operand Decoder::wide_literal(Type type) {
  refuse_if(base_words_ > 1 || !is_wide(type), "a literal of 64 bits");
  return constant(join(word(base_words_), word(base_words_ + 1)), type);
}

Operand Decoder::source(u32 code, Type type, u32 count) {
  if (code == kWideLiteralCode && has_.wide_literals && (type != Type::None || out_.meaning == &kNoMeaning)) {
    return wide_literal(type);
  }
  if (code == kLiteralCode && (type != Type::None || out_.meaning == &kNoMeaning)) {
    if (!has_.long_literals && base_words_ > 1) refuse(text("`", out_.name, "` cannot have a literal"));
    return literal(type);
  }
  if (type == Type::None) return {};
  const u64 width = low_bits(32 * registers(type));
  if (code >= 256) return vector(code - 256, type, count);
  if (is_null(code)) return constant(0, type);
  if (code < 128) return scalar(code, type, count);
  if (code <= 192) return constant(code - 128, type);
  if (code <= 208) return constant((u64{192} - code) & width, type);
  if (code >= 240 && code <= 248) {
    const bool is_single = has_.single_constants && (type == Type::BF16 || type == Type::BF16x2) &&
                           out_.meaning->category != Category::Matrix;
    return constant(float_constant(code - 240, is_single ? Type::F32 : type), type);
  }
  if ((code == 230 || code == 231) && has_.scratch_by_lane) {
    return constant(kFlatScratchBase >> 32 * (code - 230) & width, type);
  }
  switch (code) {
    case 235:
      return constant(join(0, kSharedAperture) & width, type);
    case 236:
      return constant(join(~0u, kSharedAperture) & width, type);
    case 237:
      return constant(join(0, kPrivateAperture) & width, type);
    case 238:
      return constant(join(~0u, kPrivateAperture) & width, type);
    case 251:
      return {.kind = Operand::VccIsZero, .type = type};
    case 252:
      return {.kind = Operand::ExecIsZero, .type = type};
    case 253:
      return {.kind = Operand::Scc, .type = type};
  }
  refuse(text("source operand ", code, " of `", out_.name, "` is not emulated"));
  return {};
}

void Decoder::decode_scalar() {
  const Meaning& meaning = *out_.meaning;
  const auto& types = meaning.sources;
  auto& src = out_.src;
  out_.immediate = out_.format == Format::Sopp || out_.format == Format::Sopk ? i16(bits(0, 16)) : 0;
  if (out_.format == Format::Sopp) return;
  if (out_.format != Format::Sopc) out_.dst = scalar(bits(16, 7), meaning.result);

  if (out_.format == Format::Sopk) {
    // The register field is also the first source, and the immediate is the last.
    const u32 last = types[1] != Type::None;
    if (meaning.has(kLiteralAddend)) {
      src[0] = literal(types[0]);
    } else if (meaning.has(kNoImmediate) || last == 1) {
      src[0] = source(bits(16, 7), types[0]);
    }
    if (!meaning.has(kNoImmediate)) {
      src[last] = constant(types[last] == Type::I32 ? u32(out_.immediate) : u16(out_.immediate), types[last]);
    }
    return;
  }

  src[0] = source(bits(0, 8), types[0]);
  if (out_.format == Format::Sop1) {
    if (meaning.has(kAccumulates)) src[1] = source(bits(16, 7), types[1]);
  } else if (meaning.has(kNoImmediate)) {
    out_.immediate = bits(8, 8);
  } else {
    src[1] = source(bits(8, 8), types[1]);
    if (meaning.has(kAccumulates)) src[2] = source(bits(16, 7), types[2]);
    if (meaning.has(kLiteralFactor | kLiteralAddend)) src[2] = literal(types[2]);
    if (meaning.has(kLiteralFactor)) std::swap(src[1], src[2]);
  }
  if (meaning.kernel == nullptr) return;

  // Scalar floating point runs as the vector operation of the same meaning.
  if (out_.format == Format::Sopc) out_.flag = {.kind = Operand::Scc, .type = Type::Bit};
  for (Operand& operand : src) operand.bits = is_half(operand.type) ? 16 : 32;
  if (meaning.has(kHighResult)) src[0].shift = 16;
  out_.immediate = meaning.parameter;
}

}  // namespace emu
