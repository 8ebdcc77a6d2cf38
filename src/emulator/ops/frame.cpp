// The frame around every vector operation: fetches and modifies the sources, runs the kernel, and writes back.
#include <algorithm>
#include <cfenv>

#include "ops/floats.h"
#include "ops/lanes.h"

#ifdef EMU_X86
#include <emmintrin.h>
#endif

namespace emu {
namespace {

using Row = u32[kMaxLanes];

struct Result {
  alignas(32) Row rows[2];
  u64 lanes, flags;
};

constexpr std::array<u32, 32> kLaneBits = [] {
  std::array<u32, 32> bits{};
  for (u32 lane = 0; lane < 32; ++lane) bits[lane] = 1u << lane;
  return bits;
}();

// Everything here is for a fixed number of lanes, so that each loop becomes a few vector instructions.
template <u32 kLanes>
struct Frame {
  template <typename Function>
  static const u32* map(const u32* from, u32* to, Function function) {
    EMU_INDEPENDENT
    for (u32 lane = 0; lane < kLanes; ++lane) to[lane] = function(from[lane]);
    return to;
  }

  static void fill(u32* to, u32 value) {
    for (u32 lane = 0; lane < kLanes; ++lane) to[lane] = value;
  }

  static void expand(u64 mask, u32* to) {
    for (u32 first = 0; first < kLanes; first += 32) {
      for (u32 lane = 0; lane < 32; ++lane) to[first + lane] = u32(mask >> first) & kLaneBits[lane] ? ~0u : 0;
    }
  }

  static u64 gather(const u32* flags) {
    u64 mask = 0;
#ifdef EMU_X86
    for (u32 lane = 0; lane < kLanes; lane += 4) {
      mask |= u64(_mm_movemask_ps(_mm_loadu_ps(reinterpret_cast<const float*>(flags + lane)))) << lane;
    }
#else
    for (u32 lane = 0; lane < kLanes; ++lane) mask |= u64{flags[lane] & 1} << lane;
#endif
    return mask;
  }

  // Writes `bits` of the lanes in `mask`.
  static void merge(u32* to, const u32* from, u64 mask, u32 bits = ~0u) {
    alignas(32) Row chosen;
    expand(mask, chosen);
    EMU_INDEPENDENT
    for (u32 lane = 0; lane < kLanes; ++lane) to[lane] ^= (to[lane] ^ from[lane]) & chosen[lane] & bits;
  }

  // `direction` is 0 for a source and 1 for a result.
  static bool flushes(const Wave& wave, const Meaning& meaning, Type type, u32 direction) {
    if (type == Type::F32 && meaning.has(kFlushes)) return true;
    if ((type != Type::F32 && type != Type::F64 && type != Type::F16) || meaning.has(kRawBits)) return false;
    return !bit(wave.mode, (type == Type::F32 ? Wave::kDenormalSingle : Wave::kDenormalOther) + direction);
  }

  static void flush(Type type, const u32* (&from)[2], Row (&to)[2]) {
    if (type != Type::F64) {
      const u32 exponent = type == Type::F32 ? 0x7f800000 : 0x7c00, sign = type == Type::F32 ? 1u << 31 : 0x8000;
      from[0] = map(from[0], to[0], [=](u32 x) { return x & exponent ? x : x & sign; });
      return;
    }
    for (u32 lane = 0; lane < kLanes; ++lane) {
      const bool tiny = (from[1][lane] & 0x7ff00000) == 0;
      to[0][lane] = tiny ? 0 : from[0][lane];
      to[1][lane] = from[1][lane] & (tiny ? 1u << 31 : ~0u);
    }
    from[0] = to[0], from[1] = to[1];
  }

  // Returns the lanes that are still written.
  static u64 permute(const LanePattern& pattern, u64 exec, u32 count, const u32* (&from)[2], Row (&to)[2]) {
    const u64 readable = pattern.reads_inactive ? ~u64{0} : exec;
    u64 found = 0;
    for (u32 i = 0; i < count; ++i) {
      Row moved;
      for (u32 lane = 0; lane < kLanes; ++lane) {
        const u32 source = pattern.source[lane];
        const bool valid = source < kLanes && bit(readable, source);
        moved[lane] = valid ? from[i][source] : 0;
        found |= u64{valid} << lane;
      }
      from[i] = map(moved, to[i], [](u32 x) { return x; });
    }
    return exec & pattern.enabled & (pattern.zero_if_missing ? ~u64{0} : found);
  }

  static void modify(const Wave& wave, const Meaning& meaning, const Operand& operand, const u32* (&rows)[2],
                     Row (&own)[2]) {
    const Type type = operand.type;
    if (operand.bits != 32 || is_half(type)) {
      const u32 width = std::min<u32>(operand.bits, is_half(type) ? 16 : 32), shift = operand.shift;
      const u32 mask = u32(low_bits(width)), top = 1u << (width - 1);
      const u32 extended = operand.rest == Operand::SignExtend || (type == Type::I16 && width == 16) ? top : 0;
      const u32 kept = is_half(type) && type != Type::I16 ? 0xffff : ~0u;
      rows[0] = map(rows[0], own[0], [=](u32 x) { return (((x >> shift & mask) ^ extended) - extended) & kept; });
    }
    if (operand.abs || operand.neg) {
      const u32 sign = is_half(type) ? 0x8000 : type == Type::F16x2 || type == Type::BF16x2 ? 0x80008000 : 1u << 31;
      const u32 kept = operand.abs ? ~sign : ~0u, flipped = operand.neg ? sign : 0, top = is_wide(type);
      rows[top] = map(rows[top], own[top], [=](u32 x) { return (x & kept) ^ flipped; });
    }
    if (flushes(wave, meaning, type, 0)) flush(type, rows, own);
    if (type == Type::F16 && !meaning.has(kRawBits)) widen_halves(rows[0], own[0], kLanes), rows[0] = own[0];
    if (type == Type::BF16) rows[0] = map(rows[0], own[0], [](u32 x) { return x << 16; });
  }

  template <typename T>
  static T scale_and_clamp(T value, const Instruction& instruction) {
    constexpr T kScales[] = {1, 2, 4, 0.5};
    value *= kScales[instruction.omod];
    return !instruction.clamp ? value : value > 0 ? std::min<T>(value, 1) : 0;
  }

  static void finish(const Wave& wave, const Instruction& instruction, Rounding rounding, Row (&rows)[2]) {
    const Meaning& meaning = *instruction.meaning;
    const Type type = meaning.result;
    u32* low = rows[0];
    if (type == Type::F64 && (instruction.clamp || instruction.omod)) {
      for (u32 lane = 0; lane < kLanes; ++lane) {
        const double value = std::bit_cast<double>(join(low[lane], rows[1][lane]));
        const u64 bits = std::bit_cast<u64>(scale_and_clamp(value, instruction));
        low[lane] = u32(bits), rows[1][lane] = u32(bits >> 32);
      }
    } else if (is_float(type) && (instruction.clamp || instruction.omod)) {
      map(low, low, [&](u32 x) { return bits_of(scale_and_clamp(as_float(x), instruction)); });
    } else if (instruction.clamp && (type == Type::U16 || type == Type::I16)) {
      const i32 least = type == Type::U16 ? 0 : -32768;
      map(low, low, [=](u32 x) { return u32(std::clamp(i32(x), least, least + 65535)); });
    }
    if (type == Type::F16) narrow_to_halves(low, kLanes, rounding, bit(wave.mode, Wave::kSaturates));
    if (type == Type::BF16) map(low, low, [](u32 x) { return float_to_brain(as_float(x)); });
    const u32* both[2] = {rows[0], rows[1]};
    if (flushes(wave, meaning, type, 1)) flush(type, both, rows);
  }

  static Rounding rounding_of(const Wave& wave, const Meaning& meaning) {
    if (field(wave.mode, 0, 4) == 0 || meaning.has(kIgnoresRounding)) return Rounding::Nearest;
    const bool single = meaning.result == Type::F32 && meaning.sources[0] != Type::F64;
    return Rounding(field(wave.mode, single ? Wave::kRoundSingle : Wave::kRoundOther, 2));
  }

  // With `in_place`, writes the destination at once if nothing is left to do to it, and then clears `result.lanes`.
  static u64 compute(Wave& wave, const Instruction& instruction, Result& result, bool in_place) {
    const Meaning& meaning = *instruction.meaning;
    alignas(32) Row own[4][2], flags;
    LaneRows rows;
    const bool keeps_denormals = field(wave.mode, Wave::kDenormalSingle, 4) == 15 && !meaning.has(kFlushes);
    u64 active = wave.exec();
    for (u32 i = 0; i < 4 && instruction.src[i]; ++i) {
      const Operand& operand = instruction.src[i];
      const u32*(&in)[2] = rows.in[i];
      if (operand.kind == Operand::Vector) {
        in[0] = wave.row(operand.reg), in[1] = in[0] + kLanes;
        if (i == 0 && !instruction.pattern.empty())
          active = permute(instruction.pattern[0], active, operand.count, in, own[0]);
        if (operand.plain && keeps_denormals) continue;
      } else {
        const u64 value = wave.read(operand);
        in[0] = own[i][0], in[1] = own[i][1];
        operand.type == Type::Bit ? expand(value, own[i][0]) : fill(own[i][0], u32(value));
        if (is_wide(operand.type)) fill(own[i][1], u32(value >> 32));
      }
      modify(wave, meaning, operand, in, own[i]);
    }

    const bool finished = !is_half(meaning.result) && keeps_denormals && !instruction.clamp && !instruction.omod;
    in_place &= finished && instruction.dst.plain && active == low_bits(kLanes);
    rows.out[0] = in_place ? wave.row(instruction.dst.reg) : result.rows[0];
    rows.out[1] = rows.out[0] + (in_place ? kLanes : kMaxLanes);
    rows.flags = flags;
    rows.lanes = kLanes;
    rows.context = {u32(instruction.immediate), wave.chip->fnuz, bit(wave.mode, Wave::kSaturates)};
    const LaneKernel kernel = instruction.clamp && meaning.saturating ? meaning.saturating : meaning.kernel;
    const Rounding rounding = rounding_of(wave, meaning);
    constexpr int kHostRoundings[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    if (rounding != Rounding::Nearest) std::fesetround(kHostRoundings[u32(rounding)]);
    kernel(rows);
    if (rounding != Rounding::Nearest) std::fesetround(FE_TONEAREST);
    if (!finished) finish(wave, instruction, rounding, result.rows);
    result.lanes = in_place ? 0 : active;
    if (meaning.has(kSetsFlag)) result.flags = gather(flags);
    return active;
  }

  static void write_value(Wave& wave, const Instruction& instruction, Result& result) {
    const Operand& dst = instruction.dst;
    const u32 width = is_half(dst.type) ? 0xffff : ~0u;
    if (dst.kind != Operand::Vector) return wave.write(dst, result.rows[0][0] & width);
    if (result.lanes == 0) return;
    u32 written = ~0u;
    if (!dst.plain) {
      const u32 mask = u32(low_bits(dst.bits)), shift = dst.shift;
      const u32 top = dst.rest == Operand::SignExtend ? 1u << (dst.bits - 1) : 0;
      map(result.rows[0], result.rows[0], [=](u32 x) { return (((x & width & mask) ^ top) - top) << shift; });
      if (dst.rest == Operand::Keep) written = mask << shift;
    }
    for (u32 i = 0; i < dst.count; ++i) merge(wave.row(dst.reg + i), result.rows[i], result.lanes, written);
  }

  static void run(Wave& wave, const Instruction& instruction) {
    Result result;
    const u64 active = compute(wave, instruction, result, true);
    write_value(wave, instruction, result);
    if (!instruction.meaning->has(kSetsFlag)) return;
    wave.write(instruction.flag, result.flags & (instruction.flag.kind == Operand::Scc ? 1 : active));
    if (instruction.meaning->has(kSetsExec)) wave.set_exec(result.flags & active);
  }

  static void run_both(Wave& wave, const Instruction& instruction) {
    Result results[2];
    for (u32 i = 0; i < 2; ++i) compute(wave, instruction.parts[i], results[i], i == 1);
    for (u32 i = 0; i < 2; ++i) write_value(wave, instruction.parts[i], results[i]);
  }

  EMU_WIDE static void run_wide(Wave& wave, const Instruction& instruction) { run(wave, instruction); }
  EMU_WIDE static void run_both_wide(Wave& wave, const Instruction& instruction) { run_both(wave, instruction); }
};

const bool kWide = has_wide_vectors();

void run_direct(Wave& wave, const Instruction& instruction) {
  if (wave.lanes == 32) return kWide ? Frame<32>::run_wide(wave, instruction) : Frame<32>::run(wave, instruction);
  kWide ? Frame<64>::run_wide(wave, instruction) : Frame<64>::run(wave, instruction);
}

// As on the hardware, a source beyond the wave's registers is v0, and such a destination is not written.
void run_indexed(Wave& wave, const Instruction& original) {
  Instruction instruction = original;
  for (u32 i = 0; i < 4; ++i) {
    Operand& operand = i < 3 ? instruction.src[i] : instruction.dst;
    if (!bit(wave.indexed_operands, i) || operand.kind != Operand::Vector) continue;
    const Kernel& kernel = wave.group->dispatch.kernel;
    const u32 end = operand.reg < kAccumulators ? kernel.vector_registers : kAccumulators + kernel.accumulators;
    operand.reg = u16(operand.reg + field(wave.s[kM0], 0, 8));
    if (operand.reg + operand.count <= end) continue;
    if (i == 3) return;
    operand.reg = 0;
  }
  run_direct(wave, instruction);
}

Type half_of(Type type) {
  return type == Type::F32 ? Type::F16 : type == Type::U32 ? Type::U16 : type == Type::I32 ? Type::I16 : type;
}

}  // namespace

void run_lanes(Wave& wave, const Instruction& instruction) {
  wave.indexed_operands != 0 ? run_indexed(wave, instruction) : run_direct(wave, instruction);
}

void run_parts(Wave& wave, const Instruction& instruction) {
  if (wave.lanes == 32)
    return kWide ? Frame<32>::run_both_wide(wave, instruction) : Frame<32>::run_both(wave, instruction);
  kWide ? Frame<64>::run_both_wide(wave, instruction) : Frame<64>::run_both(wave, instruction);
}

void merge_row(u32* to, const u32* from, u64 mask, u32 lanes) {
  lanes == 32 ? Frame<32>::merge(to, from, mask) : Frame<64>::merge(to, from, mask);
}

Meaning& lanes::define(Table& table, std::string_view names, std::string_view half_names, const Signature& signature) {
  Meaning meaning;
  meaning.run = run_lanes;
  meaning.kernel = signature.kernel();
  meaning.result = signature.result;
  std::copy_n(signature.sources.begin(), meaning.sources.size(), meaning.sources.begin());
  meaning.with(kTakesPattern).with(signature.flagged ? u32{kSetsFlag} : 0);
  if (!half_names.empty()) {
    Meaning& half = table.add(half_names, nullptr) = meaning;
    half.result = half_of(half.result);
    for (Type& type : half.sources) type = half_of(type);
    if (names.empty()) return half;
  }
  return table.add(names, nullptr) = meaning;
}

}  // namespace emu
