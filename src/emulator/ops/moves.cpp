// Moves between lanes, and between registers that are chosen at run time.
#include <algorithm>

#include "ops/lanes.h"

namespace emu {
namespace {

using Row = std::array<u32, kMaxLanes>;

u32* destination(Wave& wave, const Instruction& instruction) { return wave.row(instruction.dst.reg); }

u32* vector_row(Wave& wave, const Operand& operand) {
  if (operand.kind != Operand::Vector) fail(Status::NotSupported, "a scalar stands where a vector register is needed");
  return wave.row(operand.reg);
}

template <typename Function>
void write_lanes(Wave& wave, const Instruction& instruction, Function value_in) {
  Row values;
  for (u32 lane = 0; lane < wave.lanes; ++lane) values[lane] = value_in(lane);
  merge_row(destination(wave, instruction), values.data(), wave.exec(), wave.lanes);
}

// Each lane reads the lane that `source_of` names. One outside `readable` gives 0.
template <typename Function>
void pull(Wave& wave, const Instruction& instruction, const Operand& data, u64 readable, Function source_of) {
  const u32* from = vector_row(wave, data);
  write_lanes(wave, instruction, [&](u32 lane) {
    const u32 source = source_of(lane);
    return bit(readable, source) ? from[source] : 0;
  });
}

// On RDNA, a permute stays within each half of a wave of 64.
u32 addressed_lane(const Wave& wave, const Instruction& instruction, u32 lane) {
  const u32 span = wave.chip->features.permute_lanes - 1;
  return (lane & ~span) | ((wave.row(instruction.src[kAddress].reg)[lane] + u32(instruction.immediate)) / 4 & span);
}

void run_backward_permute(Wave& wave, const Instruction& instruction) {
  const u64 readable = instruction.meaning->parameter ? ~u64{0} : wave.exec();
  pull(wave, instruction, instruction.src[kData], readable,
       [&](u32 lane) { return addressed_lane(wave, instruction, lane); });
}

void run_forward_permute(Wave& wave, const Instruction& instruction) {
  Row values{};
  for (const u32 lane : Bits{wave.exec()})
    values[addressed_lane(wave, instruction, lane)] = wave.read(instruction.src[kData], lane);
  merge_row(destination(wave, instruction), values.data(), wave.exec(), wave.lanes);
}

void run_swizzle(Wave& wave, const Instruction& instruction) {
  const u32 control = u32(instruction.immediate), mask = control & 31;
  if (control >= 0xe000) fail(Status::NotSupported, "the FFT mode of `ds_swizzle_b32` is not emulated");
  pull(wave, instruction, instruction.src[kAddress], wave.exec(), [&](u32 lane) {
    if (control >= 0xc000) {
      const u32 step = field(control, 5, 5), rotated = bit(control, 10) ? lane - step : lane + step;
      return (lane & (32 | mask)) | (rotated & 31 & ~mask);
    }
    if (control >= 0x8000) return (lane & ~3u) | field(control, 2 * (lane & 3), 2);
    return ((lane & (32 | mask)) | field(control, 5, 5)) ^ field(control, 10, 5);
  });
}

// Within rows of 16, or with `kCrosses` from the neighbouring row. `op_sel` holds FI and BOUND_CTRL.
enum Permute16 : u32 { kCrosses = 16, kPerLane = 1 };

void run_permute16(Wave& wave, const Instruction& instruction) {
  const u32 kind = instruction.meaning->parameter, *from = vector_row(wave, instruction.src[0]);
  const u64 readable = bit(instruction.op_sel, 0) ? ~u64{0} : wave.exec();
  const u64 selectors =
      kind & kPerLane ? 0 : join(u32(wave.read(instruction.src[1])), u32(wave.read(instruction.src[2])));
  write_lanes(wave, instruction, [&](u32 lane) {
    const u32 column =
        kind & kPerLane ? wave.read(instruction.src[1], lane) & 15 : field(selectors, 4 * (lane & 15), 4);
    const u32 source = ((lane & ~15u) ^ (kind & kCrosses)) | column;
    return bit(readable, source) ? from[source] : bit(instruction.op_sel, 1) ? 0 : destination(wave, instruction)[lane];
  });
}

// Exchanges the odd runs of the destination with the even runs of the source.
void run_run_swap(Wave& wave, const Instruction& instruction) {
  const u32 run = instruction.meaning->parameter;
  u32 *first = destination(wave, instruction), *second = vector_row(wave, instruction.src[0]);
  const u64 exec = wave.exec();
  for (u32 lane = 0; lane < wave.lanes; ++lane) {
    if (lane & run) continue;
    if (bit(exec, lane) != bit(exec, lane + run))
      fail(Status::NotSupported, "a swap with an inactive lane is not emulated");
    if (bit(exec, lane)) std::swap(first[lane + run], second[lane]);
  }
}

void run_swap(Wave& wave, const Instruction& instruction) {
  const Operand &a = instruction.dst, &b = instruction.src[0];
  u32 *first = wave.row(a.reg), *second = vector_row(wave, b);
  for (const u32 lane : Bits{wave.exec()}) {
    const u32 difference = field(first[lane], a.shift, a.bits) ^ field(second[lane], b.shift, b.bits);
    first[lane] ^= difference << a.shift;
    second[lane] ^= difference << b.shift;
  }
}

// The parameter says which registers M0 displaces; with `kSplit` it holds a displacement for each.
enum Relative : u32 { kSource = 1, kDestination = 2, kSplit = 4, kSwaps = 8 };

// As on the hardware, a source beyond the wave's registers is the first, and such a destination is not written.
void run_relative(Wave& wave, const Instruction& original) {
  const u32 kind = original.meaning->parameter, m0 = wave.s[kM0];
  const auto displace = [&](Operand& operand, u32 first_bit) {
    const u64 reg = u64{operand.reg} + (kind & kSplit ? field(m0, first_bit, 10) : m0);
    const u32 end = operand.kind == Operand::Vector ? wave.group->dispatch.kernel.vector_registers : kVcc;
    const bool exists = reg + operand.count <= end;
    operand.reg = exists ? u16(reg) : 0;
    return exists;
  };
  Instruction instruction = original;
  if (kind & kSource) displace(instruction.src[0], 0);
  if (kind & kDestination && !displace(instruction.dst, 16)) return;
  if (kind & kSwaps) return run_swap(wave, instruction);
  if (instruction.dst.kind != Operand::Vector) return wave.write(instruction.dst, wave.read(instruction.src[0]));
  write_lanes(wave, instruction, [&](u32 lane) { return wave.read(instruction.src[0], lane); });
}

void run_count_lower_lanes(Wave& wave, const Instruction& instruction) {
  write_lanes(wave, instruction, [&](u32 lane) {
    const u32 lower = u32(low_bits(lane) >> instruction.meaning->parameter);
    return u32(std::popcount(wave.read(instruction.src[0], lane) & lower)) + wave.read(instruction.src[1], lane);
  });
}

u32 chosen_lane(const Wave& wave, const Instruction& instruction) {
  return u32(wave.read(instruction.src[1]) % wave.lanes);
}

}  // namespace

void define_moves(Table& t) {
  using enum Type;
  t.add("v_readfirstlane_b32",
        [](Wave& wave, const Instruction& i) {
          wave.write(i.dst, wave.read(i.src[0], u32(std::countr_zero(wave.exec())) % 64));
        })
      .typed(U32, U32)
      .with(kScalarResult);
  t.add("v_readlane_b32",
        [](Wave& wave, const Instruction& i) { wave.write(i.dst, wave.read(i.src[0], chosen_lane(wave, i))); })
      .typed(U32, U32, U32)
      .with(kScalarResult);
  t.add("v_writelane_b32", [](Wave& wave, const Instruction& i) {
     destination(wave, i)[chosen_lane(wave, i)] = u32(wave.read(i.src[0]));
   }).typed(U32, U32, U32);
  t.add("v_mbcnt_lo_u32_b32", run_count_lower_lanes).typed(U32, U32, U32);
  t.derive("v_mbcnt_hi_u32_b32", "v_mbcnt_lo_u32_b32").given(32);

  t.add("ds_bpermute_b32", run_backward_permute, Category::Lds).typed(U32, U32, U32);
  t.derive("ds_bpermute_fi_b32", "ds_bpermute_b32").given(1);
  t.add("ds_permute_b32", run_forward_permute, Category::Lds).typed(U32, U32, U32);
  t.add("ds_swizzle_b32", run_swizzle, Category::Lds).typed(U32, U32);
  t.add("v_permlane16_b32", run_permute16).typed(U32, U32, U32, U32).with(kOwnSelectors);
  t.derive("v_permlanex16_b32", "v_permlane16_b32").given(kCrosses);
  t.derive("v_permlane16_var_b32", "v_permlane16_b32").typed(U32, U32, U32).given(kPerLane);
  t.derive("v_permlanex16_var_b32", "v_permlane16_var_b32").given(kPerLane | kCrosses);
  t.add("v_permlane64_b32", [](Wave& wave, const Instruction& i) {
     if (wave.lanes == 64) pull(wave, i, i.src[0], ~u64{0}, [](u32 lane) { return lane ^ 32; });
   }).typed(U32, U32);
  t.add("v_permlane16_swap_b32", run_run_swap).typed(U32, U32).with(kOwnSelectors).given(16);
  t.derive("v_permlane32_swap_b32", "v_permlane16_swap_b32").given(32);
  t.add("v_swap_b32", run_swap).typed(U32, U32);
  t.add("v_swap_b16", run_swap).typed(U16, U16);

  const std::pair<const char*, u32> relative_moves[] = {{"movrels", kSource},
                                                        {"movreld", kDestination},
                                                        {"movrelsd", kSource | kDestination},
                                                        {"movrelsd_2", kSource | kDestination | kSplit},
                                                        {"swaprel", kSource | kDestination | kSplit | kSwaps}};
  for (const auto& [stem, kind] : relative_moves) {
    t.add(text("v_", stem, "_b32"), run_relative).typed(U32, U32).given(kind);
    t.add(text("s_", stem, "_b32"), run_relative, Category::Scalar).typed(U32, U32).given(kind);
    t.add(text("s_", stem, "_b64"), run_relative, Category::Scalar).typed(U64, U64).given(kind);
  }
  t.without_effect("v_nop v_pipeflush v_clrexcp", Category::Vector);
}

}  // namespace emu
