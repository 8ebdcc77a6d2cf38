#include "timing/costs.h"

#include <algorithm>

#include "checks/operands.h"

namespace emu::timing {
namespace {

bool starts_with_any(std::string_view name, std::string_view beginnings) {
  return std::ranges::any_of(split(beginnings), [&](std::string_view each) { return name.starts_with(each); });
}

double matrix_rate(const MatrixShape& shape, const Card& card) {
  const u32 bits = std::max(element_bits(shape.a), element_bits(shape.b));
  if (shape.a == Element::XF32) return card.matrix_flops_16 / 2;
  return bits >= 32   ? card.matrix_flops_32
         : bits == 16 ? card.matrix_flops_16
         : bits == 8  ? card.matrix_flops_8
                      : card.matrix_flops_4;
}

double vector_flops(const Instruction& instruction) {
  double flops = 0;
  for (const Instruction& part : parts_of(instruction)) {
    const Meaning& meaning = *(part.meaning ? part : instruction).meaning;
    const std::string_view name = part.name.empty() ? instruction.name : part.name;
    const auto has = [&](std::string_view word) { return name.find(word) != name.npos; };
    if (is_float(meaning.result))
      flops += has("_dot2")                              ? 4
               : has("_fma") || has("_ma") > has("_max") ? 2
                                                         : has("_add") || has("_sub") || has("_mul");
  }
  return flops;
}

void add_vector_cost(Cost& cost, const Instruction& instruction, const Sample& sample, const Card& card) {
  constexpr float kQuarterRate = 4, kSlowDoubles = 32;
  const Features& has = sample.chip.features;
  const float passes = float(sample.lanes / card.simd_lanes);
  cost.pipe = kVector;
  cost.issue = cost.busy = passes;
  if (starts_with_any(instruction.name, "v_exp v_log v_rcp v_rsq v_sqrt v_sin v_cos v_s_")) {
    cost.busy *= kQuarterRate;
    if (has.transcendental_pipe) cost.pipe = kTranscendental;
  } else if (has.slow_doubles && instruction.meaning->result == Type::F64) {
    cost.busy *= kSlowDoubles;
  } else if (starts_with_any(instruction.name, "v_mul_lo_u32 v_mul_hi_u32 v_mul_hi_i32 v_mad_u64 v_mad_i64 v_mad_co")) {
    cost.busy *= kQuarterRate;
  }
  cost.latency = float(card.vector_latency) + cost.busy - passes;
  cost.flops = vector_flops(instruction) * sample.lanes;
}

void add_registers(std::vector<Cost::Registers>& list, const Operand& operand) {
  if (is_register(operand)) list.push_back({u16(slot_of(operand)), operand.count});
}

}  // namespace

Cost cost_of(const Instruction& instruction, const Sample& sample, const Card& card) {
  const Meaning& meaning = *instruction.meaning;
  const MatrixShape& shape = meaning.matrix;
  Cost cost;
  cost.issue = cost.busy = float(sample.chip.wave_size / card.simd_lanes);
  switch (meaning.category) {
    case Category::Vector:
      add_vector_cost(cost, instruction, sample, card);
      break;
    case Category::Matrix:
      cost.pipe = kMatrix;
      cost.flops = 2.0 * shape.size * shape.size * shape.k * shape.blocks;
      cost.latency = cost.busy =
          float(cost.flops / std::max(matrix_rate(shape, card), 1.0)) / (meaning.has(kSparse) ? 2 : 1);
      cost.stops_vector = sample.chip.features.matrix_stops_vector;
      break;
    case Category::Lds:
      cost.pipe = kLds;
      break;
    case Category::VectorMemory:
      cost.pipe = kAddresses;
      break;
    case Category::Control:
      cost.busy = 0;
      if (starts_with_any(instruction.name, "s_delay_alu s_clause s_wait")) cost.issue = 0;
      if (instruction.name.starts_with("s_cbranch")) cost.issue = float(card.branch * 0.6);
      break;
    default:
      break;
  }
  for (const Instruction& part : parts_of(instruction)) {
    for (const Operand& source : part.src) add_registers(cost.sources, source);
    if (cost.latency > 0) add_registers(cost.results, part.dst), add_registers(cost.results, part.flag);
  }
  return cost;
}

}  // namespace emu::timing
