// The vector ALU formats. Modifiers are folded into the operands here, so that execution never looks at a format.
#include <algorithm>

#include "isa/decoder.h"

namespace emu {
namespace {

// In the first source's field, these announce a word that holds the real source and its modifiers.
constexpr u32 kDpp8 = 233, kDpp8Inactive = 234, kSdwa = 249, kDpp16 = 250;

constexpr bool is_pattern(u32 code) { return code == kDpp8 || code == kDpp8Inactive || code == kDpp16; }

u32 arity(const Meaning& meaning) {
  return u32(std::find(meaning.sources.begin(), meaning.sources.end(), Type::None) - meaning.sources.begin());
}

void select_half(Operand& operand, bool high) {
  operand.bits = 16;
  operand.shift = high ? 16 : 0;
}

// The lane that `lane` reads under a DPP16 control, `kNowhere` if it has none, or -1 for an invalid control.
int pattern_source(u32 control, u32 lane, const Features& has) {
  constexpr int kNowhere = LanePattern::kNowhere;
  const u32 row = lane & ~15u, column = lane & 15, n = control & 15;
  if (control <= 0xff) return (lane & ~3u) + field(control, 2 * (lane & 3), 2);
  switch (control & ~15u) {
    case 0x100:
      return column + n < 16 ? int(lane + n) : kNowhere;  // row_shl
    case 0x110:
      return column >= n ? int(lane - n) : kNowhere;  // row_shr
    case 0x120:
      return row + ((column - n) & 15);  // row_ror
    case 0x150:
      return row + n;  // row_share, row_newbcast
    case 0x160:
      return has.dpp_row_xmask ? int(lane ^ n) : -1;  // row_xmask
  }
  if (control == 0x140) return lane ^ 15;  // row_mirror
  if (control == 0x141) return lane ^ 7;   // row_half_mirror
  if (!has.dpp_across_rows) return -1;
  switch (control) {
    case 0x130:
      return lane < 63 ? int(lane + 1) : kNowhere;  // wave_shl
    case 0x134:
      return (lane + 1) & 63;  // wave_rol
    case 0x138:
      return lane > 0 ? int(lane - 1) : kNowhere;  // wave_shr
    case 0x13c:
      return (lane - 1) & 63;  // wave_ror
    case 0x142:
      return row > 0 ? int(row - 1) : kNowhere;  // row_bcast:15
    case 0x143:
      return lane >= 32 ? 31 : kNowhere;  // row_bcast:31
  }
  return -1;
}

}  // namespace

// Returns the code of the real first source.
u32 Decoder::decode_pattern(u32 marker, u32 extension) {
  refuse_if(!out_.meaning->has(kTakesPattern) || (!has_.dpp8 && marker != kDpp16), "dpp");
  LanePattern& pattern = out_.pattern.emplace_back();
  pattern.reads_inactive = marker == kDpp8Inactive || (marker == kDpp16 && has_.dpp8 && bit(extension, 18));
  pattern.zero_if_missing = marker != kDpp16 || bit(extension, 19);
  for (u32 lane = 0; lane < 64; ++lane) {
    if (marker != kDpp16) {
      pattern.source[lane] = u8((lane & ~7u) + field(extension, 8 + 3 * (lane & 7), 3));
      continue;
    }
    const int from = pattern_source(field(extension, 8, 9), lane, has_);
    if (from < 0) refuse_if(true, text("dpp control ", Hex{field(extension, 8, 9)}));
    pattern.source[lane] = u8(from);
    if (!bit(extension, 28 + lane / 16) || !bit(extension, 24 + lane / 4 % 4)) pattern.enabled &= ~(u64{1} << lane);
  }
  return 256 + field(extension, 0, 8);
}

// With `halves`, the top bit of a 16-bit operand's register number picks the upper half.
void Decoder::short_operands(Instruction& out, u32 dst, u32 first, u32 second, bool halves) {
  const Meaning& meaning = *out.meaning;
  const auto& types = meaning.sources;
  const auto operand = [&](u32 code, Type type) {
    const bool high = halves && is_half(type) && code >= 256 + 128;
    Operand made = source(high ? code - 128 : code, type);
    if (is_half(type)) select_half(made, high);
    return made;
  };
  out.dst = meaning.has(kScalarResult) ? scalar(dst, meaning.result) : operand(256 + dst, meaning.result);
  if (meaning.has(kSetsFlag))
    out.flag = scalar(meaning.has(kSetsExec) && has_.compares_only_to_exec ? kExec : kVcc, Type::Bit);
  out.src[0] = operand(first, types[0]);
  if (out.format != Format::Vop1) out.src[1] = operand(second, types[1]);
  if (types[2] == Type::Bit) out.src[2] = scalar(kVcc, Type::Bit);
  if (meaning.has(kAccumulates)) out.src[arity(meaning) - 1] = operand(256 + dst, types[arity(meaning) - 1]);
  if (meaning.has(kLiteralFactor | kLiteralAddend)) out.src[2] = operand(is_wide(types[2]) ? 254 : 255, types[2]);
  if (meaning.has(kLiteralFactor)) std::swap(out.src[1], out.src[2]);
}

void Decoder::decode_short_vector() {
  const Meaning& meaning = *out_.meaning;
  u32 first = bits(0, 9), second = 256 + bits(9, 8);
  const u32 marker = first;
  const bool sdwa = marker == kSdwa && has_.sdwa;
  const u32 extension = sdwa || is_pattern(marker) ? word(1) : 0;
  if (is_pattern(marker)) first = decode_pattern(marker, extension);
  if (sdwa) {
    first = field(extension, 0, 8) + (bit(extension, 23) ? 0 : 256);
    if (bit(extension, 31)) second -= 256;
  }
  short_operands(out_, bits(17, 8), first, second, has_.half_registers);
  if (out_.name == "v_accvgpr_mov_b32") {
    out_.dst.reg += kAccumulators;
    if (out_.src[0].kind == Operand::Vector) out_.src[0].reg += kAccumulators;
  }
  if (marker == kDpp16) {
    apply({.abs = u32(bit(extension, 21) | bit(extension, 23) << 1),
           .neg = u32(bit(extension, 20) | bit(extension, 22) << 1)});
  }
  if (meaning.has(kPacked)) {
    out_.op_sel_hi = 7;
    return split_packed();
  }
  finish_vector(out_, true);
  if (sdwa) decode_sdwa(extension);
}

void Decoder::decode_sdwa(u32 extension) {
  refuse_if(!out_.meaning->has(kTakesPattern), "sdwa");
  const auto select = [&](Operand& operand, u32 selector) {
    refuse_if(selector == 7, "sdwa selector 7");
    operand.bits = selector < 4 ? 8 : selector < 6 ? 16 : 32;
    operand.shift = u8(selector < 4 ? 8 * selector : selector == 5 ? 16 : 0);
    operand.plain = false;
  };
  for (u32 i = 0; i < (out_.format == Format::Vop1 ? 1u : 2u); ++i) {
    const u32 fields = field(extension, 16 + 8 * i, 6);
    select(out_.src[i], fields & 7);
    out_.src[i].rest = bit(fields, 3) ? Operand::SignExtend : Operand::Zero;
    out_.src[i].neg = bit(fields, 4);
    out_.src[i].abs = bit(fields, 5);
  }
  if (out_.format == Format::Vopc) {
    if (bit(extension, 15)) out_.flag = scalar(field(extension, 8, 7), Type::Bit);
    return;
  }
  out_.clamp = bit(extension, 13);
  out_.omod = u8(field(extension, 14, 2));
  finish_vector(out_, true);
  if (is_wide(out_.dst.type)) return;
  select(out_.dst, field(extension, 8, 3));
  refuse_if(field(extension, 11, 2) == 3, "dst_unused:3");
  out_.dst.rest = Operand::Rest(field(extension, 11, 2));
}

void Decoder::apply(const Modifiers& modifiers) {
  for (u32 i = 0; i < 3; ++i) {
    Operand& operand = out_.src[i];
    if (!operand || operand.type == Type::Bit) continue;
    operand.abs = bit(modifiers.abs, i);
    operand.neg = bit(modifiers.neg, i);
    const bool allowed = is_float(operand.type) || out_.meaning->has(kSignModifiers);
    refuse_if((operand.abs || operand.neg) && !allowed, operand.abs ? "abs" : "neg");
  }
}

void Decoder::decode_vop3() {
  const Meaning& meaning = *out_.meaning;
  const u32 count = arity(meaning);
  u32 codes[3] = {bits(32, 9), bits(41, 9), bits(50, 9)};
  if (has_.long_dpp && is_pattern(codes[0])) codes[0] = decode_pattern(codes[0], word(2));

  refuse_if(meaning.has(kPacked) || out_.name == "v_accvgpr_mov_b32", "the long encoding");
  const bool compares = meaning.has(kSetsFlag) && meaning.result == Type::None;
  const bool carries = meaning.has(kSetsFlag) && !compares;  // the mask's field displaces `abs` and `op_sel`
  Modifiers modifiers{.abs = carries ? 0 : bits(8, 3), .neg = bits(61, 3), .op_sel = carries ? 0 : bits(11, 4)};
  out_.clamp = bits(15, 1);
  out_.omod = u8(bits(59, 2));
  refuse_if(out_.clamp && has_.unsigned_fp8 && out_.name.ends_with("_fp8_f32"), "clamp");
  out_.dst = meaning.has(kScalarResult) ? scalar(bits(0, 8), meaning.result)
                                        : vector(bits(0, 8), meaning.result, meaning.registers[0]);
  if (carries) out_.flag = scalar(bits(8, 7), Type::Bit);
  if (compares)
    out_.flag = scalar(meaning.has(kSetsExec) && has_.compares_only_to_exec ? kExec : bits(0, 8), Type::Bit);
  for (u32 i = 0; i < 3; ++i) {
    const bool implied = meaning.has(kAccumulates) && i == count - 1;
    out_.src[i] = source(implied ? 256 + bits(0, 8) : codes[i], meaning.sources[i], meaning.registers[i + 1]);
    if (implied && !meaning.has(kOwnSelectors))
      modifiers.op_sel = (modifiers.op_sel & ~(1u << i)) | bit(modifiers.op_sel, 3) << i;
  }
  if (meaning.has(kReadsVcc)) out_.src[3] = scalar(kVcc, Type::Bit);
  if (meaning.has(kAccumulates) && count == 4) out_.src[3] = vector(bits(0, 8), meaning.sources[3]);

  const u32 table = modifiers.neg | modifiers.abs << 3 | out_.omod << 6;
  if (meaning.has(kTruthTable)) modifiers.abs = modifiers.neg = out_.omod = 0;
  apply(modifiers);
  out_.op_sel = u8(modifiers.op_sel);
  for (u32 i = 0; i < 4; ++i) {
    Operand& operand = i < 3 ? out_.src[i] : out_.dst;
    const bool selected = bit(modifiers.op_sel, i);
    if (is_half(operand.type)) {
      select_half(operand, selected);
    } else if (operand && !meaning.has(kOwnSelectors | kByteSource)) {
      refuse_if(selected, "op_sel");
    }
  }
  if (meaning.has(kByteSource)) {
    refuse_if(out_.clamp && has_.unsigned_fp8, "clamp");
    const u32 swapped = bit(modifiers.op_sel, 0) << 1 | bit(modifiers.op_sel, 1);
    out_.src[0].shift = u8(8 * swapped);
    out_.src[0].bits = is_wide(meaning.result) ? 16 : 8;
  }
  finish_vector(out_, opcode_ < has_.first_long_opcode);
  if (meaning.has(kTruthTable)) out_.immediate = table;
}

void Decoder::decode_vop3p() {
  const Meaning& meaning = *out_.meaning;
  if (out_.name == "v_mfma_ld_scale_b32") return decode_matrix_scales();
  if (out_.name.starts_with("v_wmma_ld_scale")) return decode_wide_matrix_scales();
  if (meaning.category == Category::Matrix) {
    return chip_.matrix_unit == MatrixUnit::WmmaGfx1250 ? decode_wide_matrix() : decode_matrix();
  }
  u32 codes[3] = {bits(32, 9), bits(41, 9), bits(50, 9)};
  if (has_.long_dpp && is_pattern(codes[0])) codes[0] = decode_pattern(codes[0], word(2));
  out_.clamp = bits(15, 1);
  out_.op_sel = u8(bits(11, 3));
  out_.op_sel_hi = u8(bits(59, 2) | bits(14, 1) << 2);
  out_.neg_lo = u8(bits(61, 3));
  out_.neg_hi = u8(bits(8, 3));

  const u32 count = meaning.has(kPacked) && !is_half(meaning.result) ? 2 : 0;
  out_.dst = vector(bits(0, 8), meaning.result, count);
  for (u32 i = 0; i < 3; ++i) {
    const bool half = meaning.has(kMixed) && bit(out_.op_sel_hi, i);
    const Type half_type = meaning.has(kBrainHalves) ? Type::BF16 : Type::F16;
    out_.src[i] = source(codes[i], half ? half_type : meaning.sources[i], count);
    if (half) select_half(out_.src[i], bit(out_.op_sel, i));
  }
  if (out_.name == "v_accvgpr_write_b32") out_.dst.reg += kAccumulators;
  if (out_.name == "v_accvgpr_read_b32" && out_.src[0].kind == Operand::Vector) out_.src[0].reg += kAccumulators;
  if (meaning.has(kPacked)) return split_packed();

  if (meaning.has(kMixed)) {
    apply({.abs = out_.neg_hi, .neg = out_.neg_lo});
    if (is_half(meaning.result)) select_half(out_.dst, meaning.has(kHighResult));
  } else if (meaning.has(kDot) && !meaning.has(kMixedSigns)) {
    apply({.neg = out_.neg_lo & 4u});
  }
  finish_vector(out_, false);
}

// A packed instruction runs as two ordinary ones.
void Decoder::split_packed() {
  refuse_if(!out_.pattern.empty(), "dpp");
  const bool halves = is_half(out_.meaning->result);
  const bool orders_integers =
      !is_float(out_.meaning->result) && arity(*out_.meaning) == 3 && !out_.name.starts_with("v_pk_mad");
  refuse_if(orders_integers && (out_.neg_lo | out_.neg_hi) != 0, "neg");
  const auto select = [&](Operand& operand, bool high) {
    if (halves) return select_half(operand, high);
    operand.count = 1;
    if (has_.repeats_scalars && operand.kind == Operand::Scalar) return;
    operand.reg = u16(operand.reg + high);
    if (high) operand.value = operand.value >> 31 && !is_float(operand.type) ? ~0u : 0;  // of a 64-bit constant
  };
  for (const bool high : {false, true}) {
    Instruction part;
    part.meaning = out_.meaning;
    part.clamp = out_.clamp;
    part.dst = out_.dst;
    part.src = out_.src;
    select(part.dst, high);
    for (u32 i = 0; i < 3; ++i) {
      select(part.src[i], bit(high ? out_.op_sel_hi : out_.op_sel, i));
      part.src[i].neg = part.src[i] && bit(high ? out_.neg_hi : out_.neg_lo, i);
    }
    if (out_.meaning->has(kOwnSelectors)) {  // v_pk_mov_b32: each half has a source to itself
      part.src[0] = out_.src[high];
      select(part.src[0], bit(out_.op_sel, high));
    }
    finish_vector(part, false);
    part.dst.rest = Operand::Keep;
    out_.parts.push_back(std::move(part));
  }
}

void Decoder::decode_dual(const Encoding& encoding) {
  const u32 first_dst = bits(56, 8);
  const u32 dst[2] = {first_dst, bits(49, 7) << 1 | (~first_dst & 1)};
  const u32 opcodes[2] = {bits(22, 4), bits(17, 5)};
  for (u32 i = 0; i < 2; ++i) {
    Instruction part;
    part.format = Format::Vopd;
    identify(part, encoding, opcodes[i]);
    short_operands(part, dst[i], bits(32 * i, 9), 256 + bits(32 * i + 9, 8), false);
    finish_vector(part, true);
    out_.parts.push_back(std::move(part));
  }
  if (lanes_ != 32) refuse("dual instructions need waves of 32 lanes");
}

void Decoder::finish_vector(Instruction& out, bool was_short) {
  const Meaning& meaning = *out.meaning;
  if (is_half(out.dst.type)) {
    const bool zeroes =
        has_.zeroes_high_halves && (was_short ? !meaning.has(kKeepsHighHalf) : meaning.has(kZeroesHighHalf));
    out.dst.rest = zeroes ? Operand::Zero : Operand::Keep;
  }
  if (meaning.has(kDot)) {
    const bool packed = out.format == Format::Vop3p;
    out.immediate = packed ? out.op_sel | out.op_sel_hi << 4 | out.neg_lo << 8 | out.neg_hi << 12 : 0x30;
  } else {
    out.immediate = meaning.has(kOwnSelectors) ? out.op_sel : meaning.parameter;
  }
  const bool can_clamp = is_float(meaning.result) || is_half(meaning.result) || meaning.saturating != nullptr;
  refuse_if(out.clamp && !can_clamp && !meaning.has(kSetsFlag | kSignModifiers), "clamp");
  refuse_if(out.omod != 0 && !is_float(meaning.result), "omod");
  const auto classify = [](Operand& operand) {
    operand.plain =
        operand.kind == Operand::Vector && !is_half(operand.type) && operand.bits == 32 && !operand.abs && !operand.neg;
  };
  classify(out.dst);
  for (Operand& operand : out.src) classify(operand);
}

// The destination is also the addend, and the third source holds the places of A's values.
void Decoder::decode_sparse_matrix() {
  const MatrixShape& shape = out_.meaning->matrix;
  const bool is_mfma = chip_.matrix_unit == MatrixUnit::Mfma;
  const auto file = [&](u32 at) { return is_mfma && bits(at, 1) ? kAccumulators : 0u; };
  const u32 each = shape.size * shape.k / lanes_, words = each * element_bits(shape.b) / 32;
  if (is_mfma) {
    out_.cbsz = u8(bits(8, 3));
    out_.abid = u8(bits(11, 4));
    refuse_if(bits(61, 3), "blgp");
  } else {
    out_.clamp = bits(15, 1);
    out_.op_sel = u8(bits(11, 2) % (32 / each));
    out_.neg_lo = u8(bits(61, 2));
    out_.neg_hi = u8(bits(8, 2));
    refuse_if(out_.clamp && shape.result != Element::I32, "clamp");
    refuse_if(bits(10, 1) || bits(63, 1), "a negated addend");
  }
  refuse_if(words < 2, "a wave of 64");
  const u32 counts[] = {words / 2, words, 1}, files[] = {file(59), file(60), 0};
  for (u32 i = 0; i < 3; ++i) {
    refuse_if(bits(32 + 9 * i, 9) < 256, "a matrix that is not in vector registers");
    out_.src[i == 2 ? 3 : i] = vector(bits(32 + 9 * i, 8) + files[i], Type::U32, counts[i]);
  }
  const u32 results = shape.size * shape.size * element_bits(shape.result) / 32 / lanes_;
  out_.src[2] = out_.dst = vector(bits(0, 8) + file(15), out_.meaning->result, results);
}

void Decoder::decode_matrix() {
  if (out_.meaning->has(kSparse)) return decode_sparse_matrix();
  const MatrixShape& shape = out_.meaning->matrix;
  Element elements[2] = {shape.a, shape.b};
  u32 file[3] = {};  // of A, of B, and of C and D
  if (chip_.matrix_unit == MatrixUnit::Mfma) {
    out_.cbsz = u8(bits(8, 3));
    out_.abid = u8(bits(11, 4));
    out_.blgp = u8(bits(61, 3));
    file[0] = bits(59, 1) * kAccumulators;
    file[1] = bits(60, 1) * kAccumulators;
    file[2] = !has_.unified_registers || bits(15, 1) ? kAccumulators : 0;
    if (shape.a == Element::Any) {
      refuse_if(out_.cbsz > 4 || out_.blgp > 4, "an element format above 4");
      elements[0] = kChosenElements[out_.cbsz % 5];
      elements[1] = kChosenElements[out_.blgp % 5];
    } else {
      refuse_if((1u << out_.cbsz) > shape.blocks || out_.abid >> out_.cbsz != 0, "this `cbsz` and `abid`");
    }
  } else {
    out_.clamp = bits(15, 1);
    out_.op_sel = u8(bits(11, 3));
    out_.neg_lo = u8(bits(61, 3));
    out_.neg_hi = u8(bits(8, 3));
    refuse_if(out_.clamp && shape.result != Element::I32, "clamp");
  }
  // In the first WMMA every 16 lanes hold all of A and B, and a 16-bit result has a register to itself.
  const bool has_copies = chip_.matrix_unit == MatrixUnit::WmmaGfx11;
  const u32 spread = has_copies ? 16 : lanes_;
  for (u32 i = 0; i < 2; ++i) {
    const u32 count = std::max(shape.size * shape.k * shape.blocks * element_bits(elements[i]) / 32 / spread, 1u);
    const u32 code = bits(32 + 9 * i, 9);
    refuse_if(code < 256, "a matrix that is not in vector registers");
    out_.src[i] = vector(code % 256 + file[i], Type::U32, count);
  }
  const u32 result_bits = has_copies ? 32 : element_bits(shape.result);
  const u32 count = shape.size * shape.size * shape.blocks * result_bits / 32 / lanes_;
  const u32 addend = bits(50, 9);
  const Type type = out_.meaning->result;
  out_.dst = vector(bits(0, 8) + file[2], type, count);
  out_.src[2] = addend >= 256 ? vector(addend - 256 + file[2], type, count) : source(addend, type);
  refuse_if(out_.src[2].kind != Operand::Vector && out_.src[2].kind != Operand::Constant, "a scalar addend");
}

// A scaled MFMA is two instructions in one: the first half loads the scales.
void Decoder::decode_matrix_scales() {
  Operand scales[2];
  for (u32 i = 0; i < 2; ++i) {
    scales[i] = source(bits(32 + 9 * i, 9), Type::U32);
    scales[i].bits = 8;
    scales[i].shift = u8(8 * (bits(11 + i, 1) | bits(59 + i, 1) << 1));
    // A floating-point constant gives its exponent.
    if (bits(32 + 9 * i, 9) >= 240 && bits(32 + 9 * i, 9) <= 248) scales[i].shift = 23;
  }
  const bool followed = code_.size() >= 4 && code_[2] >> 23 == code_[0] >> 23 && field(code_[2], 16, 7) != opcode_;
  Instruction product = followed ? Decoder(chip_, lanes_, code_.subspan(2)).decode() : Instruction{};
  if (!followed || product.meaning->matrix.a != Element::Any) return refuse("scales are loaded for no scaled MFMA");
  if (product.refusal.empty()) product.refusal = out_.refusal;
  out_ = std::move(product);
  out_.name =
      out_.meaning->matrix.size == 16 ? "v_mfma_scale_f32_16x16x128_f8f6f4" : "v_mfma_scale_f32_32x32x64_f8f6f4";
  out_.words = 4;
  out_.abid = 0;  // here it only says that there are scales
  out_.src[3] = scales[0];
  out_.src[4] = scales[1];
}

}  // namespace emu
