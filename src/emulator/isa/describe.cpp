// Prints what the decoder understood, so that it can be compared with another disassembler.
#include "isa/decode.h"
#include "isa/meaning.h"

namespace emu {
namespace {

std::string describe(const Operand& operand) {
  std::string name;
  switch (operand.kind) {
    case Operand::None:
      return "";
    case Operand::Scc:
      name = "scc";
      break;
    case Operand::VccIsZero:
      name = "vccz";
      break;
    case Operand::ExecIsZero:
      name = "execz";
      break;
    case Operand::Constant:
      name = text(Hex{operand.value});
      break;
    default:
      const char* file = operand.kind == Operand::Scalar ? "s" : operand.reg < kAccumulators ? "v" : "a";
      const u32 first = operand.reg % kAccumulators;
      name = text(file, "[", first, ":", first + operand.count - 1, "]");
  }
  if (operand.bits != 32) name += text(".", operand.shift, ":", operand.bits);
  return text(" ", operand.neg ? "-" : "", operand.abs ? "|" : "", name, operand.abs ? "|" : "");
}

}  // namespace

std::string describe(const Instruction& instruction) {
  if ((instruction.format == Format::Vopd || instruction.format == Format::Vopd3) && instruction.parts.size() == 2) {
    return text(describe(instruction.parts[0]), " :: ", describe(instruction.parts[1]));
  }
  std::string line = text(instruction.name, describe(instruction.dst), describe(instruction.flag));
  for (const Operand& operand : instruction.src) line += describe(operand);
  const auto modifier = [&](const char* name, i64 value) {
    if (value != 0) line += text(" ", name, "=", value);
  };
  modifier("immediate", instruction.immediate);
  modifier("clamp", instruction.clamp);
  modifier("omod", instruction.omod);
  modifier("op_sel", instruction.op_sel);
  modifier("op_sel_hi", instruction.op_sel_hi);
  modifier("neg_lo", instruction.neg_lo);
  modifier("neg_hi", instruction.neg_hi);
  modifier("cbsz", instruction.cbsz);
  modifier("abid", instruction.abid);
  modifier("blgp", instruction.blgp);
  modifier("idxen", instruction.indexed);
  modifier("offen", instruction.has_offset);
  modifier("lds", instruction.to_lds);
  modifier("scale_offset", instruction.scales_offset);
  for (u32 i = 0; i < 2; ++i) {
    modifier(i == 0 ? "a_scale" : "b_scale", instruction.scales[i].upper_lanes);
    modifier(i == 0 ? "a_scale_fmt" : "b_scale_fmt", instruction.scales[i].format);
  }
  modifier("dpp", !instruction.pattern.empty());
  return line;
}

}  // namespace emu
