// The state that the decoders of the formats share.
#pragma once

#include <span>

#include "isa/opcodes.h"

namespace emu {

// Some bits of an instruction.
struct Field {
  u8 first = 0, count = 0;

  explicit operator bool() const { return count != 0; }
};

class Decoder {
 public:
  Decoder(const Chip& chip, u32 lanes, std::span<const u32> code)
      : chip_(chip), has_(chip.features), lanes_(lanes), code_(code) {}

  Instruction decode();

 private:
  // The modifier fields of VOP3, one bit for each source; bit 3 of `op_sel` is for the destination.
  struct Modifiers {
    u32 abs = 0, neg = 0, op_sel = 0;
  };

  // decode.cpp
  u32 word(u32 index);
  u32 bits(u32 first, u32 count) { return field(word(first / 32), first % 32, count); }
  u32 read(Field where) { return bits(where.first, where.count); }
  void refuse(std::string_view why);
  void refuse_if(bool present, std::string_view modifier);
  const Opcode* identify(Instruction& out, const Encoding& encoding, u32 opcode);
  u32 registers(Type type) const;
  Operand vector(u32 reg, Type type, u32 count = 0);
  Operand scalar(u32 code, Type type, u32 count = 0);
  Operand source(u32 code, Type type, u32 count = 0);
  Operand literal(Type type);
  Operand wide_literal(Type type);
  bool is_null(u32 code) const;
  void decode_scalar();

  // decode_vector.cpp
  void decode_short_vector();
  void decode_vop3();
  void decode_vop3p();
  void decode_dual(const Encoding& encoding);
  void decode_sdwa(u32 extension);
  void decode_sparse_matrix();
  void decode_matrix();
  void decode_matrix_scales();
  u32 decode_pattern(u32 marker, u32 extension);
  void short_operands(Instruction& out, u32 dst, u32 first, u32 second, bool halves);
  void apply(const Modifiers& modifiers);
  void split_packed();
  void finish_vector(Instruction& out, bool was_short);

  // decode_memory.cpp
  void decode_smem();
  void decode_ds();
  void decode_flat();
  void decode_buffer();
  void data_operands(u32 data, u32 dst, bool returns);

  // decode_gfx1250.cpp
  void decode_long_dual(const Encoding& encoding);
  void decode_tensor();
  void decode_copy_operands(u32 data, u32 dst);
  void decode_wide_matrix();
  void decode_wide_matrix_scales();

  const Chip& chip_;
  const Features& has_;
  const u32 lanes_;
  std::span<const u32> code_;
  const Encoding* encoding_ = nullptr;
  u32 base_words_ = 1;
  u32 opcode_ = 0;
  Instruction out_;
};

inline Operand constant(u64 value, Type type = Type::U32) {
  return {.kind = Operand::Constant, .type = type, .value = value};
}

}  // namespace emu
