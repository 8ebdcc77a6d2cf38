// The formats that came with gfx1250, and its banks of registers.
#include "isa/decode.h"
#include "isa/decoder.h"

namespace emu {
namespace {

// The places of the fields in the operand of `s_set_vgpr_msb`. The first three are those of the sources.
constexpr u32 kDestinationBank = 3;

void move_to_bank(Operand& operand, u32 banks, u32 place) {
  if (operand.kind == Operand::Vector) operand.reg = u16(operand.reg + 256 * field(banks, 2 * place, 2));
}

}  // namespace

void select_banks(Instruction& instruction, u8 banks) {
  instruction.banks = banks;
  for (Instruction& part : instruction.parts) select_banks(part, banks);
  const Meaning& meaning = *instruction.meaning;
  move_to_bank(instruction.dst, banks, kDestinationBank);
  // The scales of a product are always in the first bank.
  for (u32 i = 0; i < (meaning.category == Category::Matrix ? 3 : 4); ++i) {
    const bool is_last = i == 3 || meaning.sources[i + 1] == Type::None;
    const bool is_in_destination_field =
        i == kData && (instruction.format == Format::Buffer || meaning.access.kind == MemoryAccess::Load);
    const bool is_destination = meaning.has(kAccumulates) ? is_last : is_in_destination_field;
    move_to_bank(instruction.src[i], banks, is_destination ? kDestinationBank : i);
  }
}

// Two operations as in VOPD, but each has three sources, can negate them, and writes any register.
void Decoder::decode_long_dual(const Encoding& encoding) {
  constexpr struct {
    Field opcode, sources[3], neg, dst;
  } kHalves[] = {{{18, 6}, {{0, 9}, {48, 8}, {56, 8}}, {41, 3}, {64, 8}},
                 {{12, 6}, {{32, 9}, {72, 8}, {80, 8}}, {44, 3}, {88, 8}}};
  for (const auto& half : kHalves) {
    Instruction part;
    part.format = Format::Vopd3;
    identify(part, encoding, read(half.opcode));
    const Meaning& meaning = *part.meaning;
    refuse_if(read(half.sources[0]) == 254 || read(half.sources[0]) == 255, "a literal");
    if (!out_.refusal.empty()) return;
    part.dst = vector(read(half.dst), meaning.result);
    for (u32 i = 0; i < 3; ++i) {
      const Type type = meaning.sources[i];
      const u32 code = read(half.sources[i]);
      Operand& operand = part.src[i];
      operand = i == 0                                ? source(code, type)
                : i == 2 && meaning.has(kTruthTable)  ? constant(0)
                : i == 2 && meaning.has(kAccumulates) ? vector(read(half.dst), type)
                : type == Type::Bit                   ? scalar(code, type)
                                                      : vector(code, type);
      operand.neg = operand && bit(read(half.neg), i);
      refuse_if(operand.neg && !is_float(type) && (type == Type::Bit || !meaning.has(kSignModifiers)), "neg");
      refuse_if(type != Type::None && !operand, "a null source");
    }
    finish_vector(part, true);
    if (meaning.has(kTruthTable)) part.immediate = read(half.sources[2]);
    out_.parts.push_back(std::move(part));
  }
  if (lanes_ != 32) refuse("dual instructions need waves of 32 lanes");
}

// The sources are the four groups of a descriptor. The last two may be absent.
void Decoder::decode_tensor() {
  constexpr u32 kWords[] = {4, 8, 4, 4};
  for (u32 i = 0; i < 4; ++i) out_.src[i] = scalar(bits(64 + 8 * i, 8), Type::U32, kWords[i]);
  refuse_if(!out_.src[0] || !out_.src[1], "a null descriptor");
  out_.coherent = bits(50, 2) != 0;
}

// A copy between global memory and LDS keeps its address in LDS where others have their data.
void Decoder::decode_copy_operands(u32 data, u32 dst) {
  out_.src[kData] = vector(out_.meaning->access.kind == MemoryAccess::Load ? dst : data, Type::U32);
  out_.coherent = bits(50, 2) != 0;
}

void Decoder::decode_wide_matrix() {
  const MatrixShape& shape = out_.meaning->matrix;
  Element elements[2] = {shape.a, shape.b};
  if (shape.a == Element::Any) {  // elsewhere these bits say that an operand will be used again
    out_.cbsz = u8(bits(11, 3));
    out_.blgp = u8(bits(59, 2) | bits(14, 1) << 2);
    refuse_if(out_.cbsz > 4 || out_.blgp > 4, "an element format above 4");
    elements[0] = kChosenElements[out_.cbsz % 5];
    elements[1] = kChosenElements[out_.blgp % 5];
  }
  out_.clamp = bits(15, 1);
  out_.neg_lo = u8(bits(61, 3));
  out_.neg_hi = u8(bits(8, 3));
  refuse_if(out_.clamp && shape.result != Element::I32, "clamp");
  if (lanes_ != 32) return refuse("these matrix instructions need waves of 32 lanes");
  const auto registers_for = [&](u32 rows, u32 columns, Element element) {
    return rows * columns * element_bits(element) / 32 / lanes_;
  };
  const u32 rows = shape.size * shape.stacked;
  for (u32 i = 0; i < 2; ++i) {
    const u32 code = bits(32 + 9 * i, 9);
    refuse_if(code < 256, "a matrix that is not in vector registers");
    out_.src[i] = vector(code % 256, Type::U32, registers_for(i == 0 ? rows : shape.size, shape.k, elements[i]));
  }
  out_.dst = vector(bits(0, 8), out_.meaning->result, registers_for(rows, shape.size, shape.result));
  const Type type = shape.addend() == Element::F32 ? Type::F32 : out_.meaning->result;
  out_.src[2] = source(bits(50, 9), type, registers_for(rows, shape.size, shape.addend()));
  refuse_if(out_.src[2].kind != Operand::Vector && out_.src[2].kind != Operand::Constant, "a scalar addend");
}

// A scaled WMMA is two instructions in one: the first half names the scales.
void Decoder::decode_wide_matrix_scales() {
  const bool is_fine = out_.meaning->sources[0] == Type::U64;
  const bool followed = code_.size() >= 4 && code_[2] >> 24 == code_[0] >> 24;
  const Opcode* next = followed ? &encoding_->opcodes[encoding_->opcode_of(code_[2])] : nullptr;
  const Element element = next && next->meaning ? next->meaning->matrix.a : Element::F32;
  if (element != Element::Any && element != Element::Fp4) return refuse("scales are loaded for no scaled WMMA");

  Instruction product = Decoder(chip_, lanes_, code_.subspan(2, 2)).decode();
  for (u32 i = 0; i < 2; ++i) {
    const u32 code = bits(32 + 9 * i, 9);
    refuse_if(code == 254 || code == 255, "a literal");
    if (out_.refusal.empty()) product.src[3 + i] = source(code, out_.meaning->sources[i]);
    product.scales[i] = {.format = ScaleChoice::Format(bits(i == 0 ? 61 : 8, 2)),
                         .upper_lanes = bits(i == 0 ? 11 : 59, 1) != 0};
    refuse_if(product.scales[i].format > ScaleChoice::E4M3, "scale format 3");
  }
  if (product.refusal.empty()) product.refusal = out_.refusal;
  out_ = std::move(product);
  constexpr std::string_view kNames[2][2] = {
      {"v_wmma_scale_f32_16x16x128_f8f6f4", "v_wmma_scale16_f32_16x16x128_f8f6f4"},
      {"v_wmma_scale_f32_32x16x128_f4", "v_wmma_scale16_f32_32x16x128_f4"}};
  out_.name = kNames[element == Element::Fp4][is_fine];
  out_.words = 4;
}

}  // namespace emu
