// Every size is a constant here, and the sums go from the wave's registers to the host's and back.
#include "ops/half_products.h"

#include "host.h"
#include "isa/meaning.h"

#ifdef EMU_X86
#include <immintrin.h>
#endif

namespace emu {

#ifdef EMU_X86
namespace {

// To one row of lanes for each element, as in matrices.cpp.
template <u32 kLanes, u32 kRegisters>
EMU_WIDE void unpack(const u32* words, bool is_brain, float* to) {
  const __m256i parted =
      _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15));
  for (u32 reg = 0; reg < kRegisters; ++reg) {
    for (u32 lane = 0; lane < kLanes; lane += 8) {
      const __m256i pairs = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(words + reg * kLanes + lane));
      float* low = to + 2 * reg * kLanes + lane;
      if (is_brain) {
        _mm256_storeu_ps(low, _mm256_castsi256_ps(_mm256_slli_epi32(pairs, 16)));
        _mm256_storeu_ps(low + kLanes, _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_srli_epi32(pairs, 16), 16)));
      } else {
        const __m256i halves = _mm256_permute4x64_epi64(_mm256_shuffle_epi8(pairs, parted), 0b11'01'10'00);
        _mm256_storeu_ps(low, _mm256_cvtph_ps(_mm256_castsi256_si128(halves)));
        _mm256_storeu_ps(low + kLanes, _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1)));
      }
    }
  }
}

// Each run of 16 lanes holds a part of k and a block of rows. With `kCopies`, it holds all of k and every other row.
template <u32 kLanes, u32 kDepth, bool kCopies>
EMU_WIDE void multiply(Wave& wave, const Instruction& instruction) {
  constexpr u32 kRuns = kLanes / 16, kEach = kCopies ? kDepth : kDepth / kRuns, kResults = 16 / kRuns;
  constexpr u32 kRowStep = kCopies ? kRuns : 1;
  float a[kEach * kLanes], b[kEach * kLanes];
  const bool is_brain = instruction.meaning->matrix.a == Element::BF16;
  unpack<kLanes, kEach / 2>(wave.row(instruction.src[0].reg), is_brain, a);
  unpack<kLanes, kEach / 2>(wave.row(instruction.src[1].reg), is_brain, b);

  const Operand& addend = instruction.src[2];
  const __m256 constant = _mm256_castsi256_ps(_mm256_set1_epi32(i32(addend.value)));
  const float* from = addend.kind == Operand::Vector ? reinterpret_cast<float*>(wave.row(addend.reg)) : nullptr;
  float* to = reinterpret_cast<float*>(wave.row(instruction.dst.reg));
  for (u32 run = 0; run < kRuns; ++run) {
    for (u32 first = 0; first < kResults; first += 4) {
      const auto place = [&](u32 i) { return (first + i / 2) * kLanes + 16 * run + i % 2 * 8; };
      const auto start = [&](u32 i) EMU_WIDE { return from ? _mm256_loadu_ps(from + place(i)) : constant; };
      __m256 s0 = start(0), s1 = start(1), s2 = start(2), s3 = start(3);
      __m256 s4 = start(4), s5 = start(5), s6 = start(6), s7 = start(7);
      const float* rows = a + (kCopies ? 17 * run : kResults * run) + first * kRowStep;
      const float* columns = b + (kCopies ? 16 * run : 0);
      for (u32 part = 0; part < kDepth / kEach; ++part) {
        for (u32 element = 0; element < kEach; ++element) {
          const u32 at = element * kLanes + 16 * part;
          const __m256 left = _mm256_loadu_ps(columns + at), right = _mm256_loadu_ps(columns + at + 8);
          const auto step = [&](u32 row, __m256& low, __m256& high) EMU_WIDE {
            const __m256 factor = _mm256_broadcast_ss(rows + at + row * kRowStep);
            low = _mm256_fmadd_ps(factor, left, low);
            high = _mm256_fmadd_ps(factor, right, high);
          };
          step(0, s0, s1), step(1, s2, s3), step(2, s4, s5), step(3, s6, s7);
        }
      }
      const auto finish = [&](u32 i, const __m256& sums) EMU_WIDE { _mm256_storeu_ps(to + place(i), sums); };
      finish(0, s0), finish(1, s1), finish(2, s2), finish(3, s3);
      finish(4, s4), finish(5, s5), finish(6, s6), finish(7, s7);
    }
  }
}

struct Way {
  MatrixUnit unit;
  u32 lanes, depth;
  void (*run)(Wave&, const Instruction&);
};

constexpr Way kWays[] = {
    {MatrixUnit::Mfma, 64, 16, multiply<64, 16, false>},
    {MatrixUnit::Mfma, 64, 32, multiply<64, 32, false>},
    {MatrixUnit::WmmaGfx11, 32, 16, multiply<32, 16, true>},
    {MatrixUnit::WmmaGfx12, 32, 16, multiply<32, 16, false>},
};

bool is_plain(const Instruction& instruction) {
  const MatrixShape& shape = instruction.meaning->matrix;
  const Operand &addend = instruction.src[2], &result = instruction.dst;
  const bool is_shifted = addend.kind == Operand::Vector && addend.reg != result.reg &&
                          addend.reg < result.reg + result.count && result.reg < addend.reg + addend.count;
  return (shape.a == Element::F16 || shape.a == Element::BF16) && shape.result == Element::F32 && shape.size == 16 &&
         shape.blocks == 1 && !is_shifted &&
         (instruction.neg_lo | instruction.neg_hi | instruction.blgp | instruction.cbsz) == 0;
}

}  // namespace

bool run_half_product(Wave& wave, const Instruction& instruction) {
  if (!is_plain(instruction) || !has_wide_vectors()) return false;
  for (const Way& way : kWays) {
    if (way.unit == wave.chip->matrix_unit && way.lanes == wave.lanes && way.depth == instruction.meaning->matrix.k) {
      way.run(wave, instruction);
      return true;
    }
  }
  return false;
}

#else

bool run_half_product(Wave&, const Instruction&) { return false; }

#endif

}  // namespace emu
