// The matrix instructions: MFMA and WMMA, dense and sparse.
//
// The operands are unpacked to one row of lanes for each element that a lane holds. Neighbouring lanes hold
// neighbouring rows of A, and neighbouring columns of B and D, so a product needs no transposition. Each sum runs in
// the order of k, and is rounded after every step.
#include "host.h"
#include "ops/arithmetic.h"
#include "ops/half_products.h"
#include "ops/table.h"

#ifdef EMU_X86
#include <immintrin.h>
#endif

namespace emu {
namespace {

constexpr u32 kMaxElements = 32, kMaxK = 128;

// Where each k is in the unpacked A and B.
struct Depths {
  u32 count;
  std::array<u16, kMaxK> a, b;
};

// Four runs of `width` sums, each for one row of A. `a` and `b` point to the lanes of the first k.
template <typename T>
void accumulate(const Depths& depths, const T* const (&a)[4], const T* b, T* const (&sums)[4], u32 width) {
  for (u32 k = 0; k < depths.count; ++k) {
    for (u32 row = 0; row < 4; ++row) {
      for (u32 j = 0; j < width; ++j) sums[row][j] = std::fma(a[row][depths.a[k]], b[depths.b[k] + j], sums[row][j]);
    }
  }
}

// For products that are exact in `T`, this gives the same without the host's FMA.
template <typename T>
void accumulate_exact(const Depths& depths, const T* const (&a)[4], const T* b, T* const (&sums)[4], u32 width) {
  for (u32 k = 0; k < depths.count; ++k) {
    for (u32 row = 0; row < 4; ++row) {
      const T factor = a[row][depths.a[k]];
      for (u32 j = 0; j < width; ++j) sums[row][j] += factor * b[depths.b[k] + j];
    }
  }
}

#ifdef EMU_X86
EMU_WIDE void accumulate_wide(const Depths& depths, const float* const (&a)[4], const float* b, float* const (&sums)[4],
                              u32 width) {
  for (u32 j = 0; j < width; j += 16) {
    __m256 s0 = _mm256_loadu_ps(sums[0] + j), s1 = _mm256_loadu_ps(sums[0] + j + 8);
    __m256 s2 = _mm256_loadu_ps(sums[1] + j), s3 = _mm256_loadu_ps(sums[1] + j + 8);
    __m256 s4 = _mm256_loadu_ps(sums[2] + j), s5 = _mm256_loadu_ps(sums[2] + j + 8);
    __m256 s6 = _mm256_loadu_ps(sums[3] + j), s7 = _mm256_loadu_ps(sums[3] + j + 8);
    for (u32 k = 0; k < depths.count; ++k) {
      const __m256 left = _mm256_loadu_ps(b + depths.b[k] + j), right = _mm256_loadu_ps(b + depths.b[k] + j + 8);
      const auto step = [&](u32 row, __m256& low, __m256& high) EMU_WIDE {
        const __m256 factor = _mm256_broadcast_ss(a[row] + depths.a[k]);
        low = _mm256_fmadd_ps(factor, left, low);
        high = _mm256_fmadd_ps(factor, right, high);
      };
      step(0, s0, s1), step(1, s2, s3), step(2, s4, s5), step(3, s6, s7);
    }
    const __m256 all[] = {s0, s1, s2, s3, s4, s5, s6, s7};
    for (u32 i = 0; i < 8; ++i) _mm256_storeu_ps(sums[i / 2] + j + i % 2 * 8, all[i]);
  }
}
#endif

const float* decoding_table(Element element, bool fnuz) {
  static const auto kTables = [] {
    const SmallFloat* formats[] = {&kFp8, &kBf8, &kFp6, &kBf6, &kFp4, &kFp8Fnuz, &kBf8Fnuz};
    std::array<std::array<float, 256>, std::size(formats)> tables;
    for (u32 i = 0; i < tables.size() * 256; ++i) tables[i / 256][i % 256] = formats[i / 256]->decode(i % 256);
    return tables;
  }();
  return kTables[u32(element) - u32(Element::Fp8) + (fnuz ? 5 : 0)].data();
}

// A scaled WMMA has the scales of a row in one lane, a byte for each of so many blocks of k.
u32 scale_blocks(const Operand& scales) { return is_wide(scales.type) ? 8 : 4; }

double block_scale(const Wave& wave, const Instruction& instruction, u32 source, u32 row, u32 block) {
  constexpr SmallFloat kUnsignedScale{5, 3, 15, SmallFloat::OnlyNan};
  const Operand& scales = instruction.src[3 + source];
  const ScaleChoice choice = instruction.scales[source];
  const u32 code = scales.kind == Operand::Vector
                       ? field(wave.row(scales.reg + block / 4)[row + 16 * choice.upper_lanes], block % 4 * 8, 8)
                       : field(wave.read(scales), 8 * block, 8);
  if (choice.format != ScaleChoice::E8M0)
    return (choice.format == ScaleChoice::E4M3 ? kFp8 : kUnsignedScale).decode(code);
  return code == 255 ? std::numeric_limits<double>::quiet_NaN() : std::bit_cast<double>(u64{code + 896} << 52);
}

// `T` is double for f64, and for scales that could take an operand out of the range of float.
template <typename T>
class Product {
 public:
  Product(Wave& wave, const Instruction& instruction)
      : wave_(wave),
        instruction_(instruction),
        shape_(instruction.meaning->matrix),
        unit_(wave.chip->matrix_unit),
        lanes_(wave.lanes),
        count_(shape_.size * shape_.size * shape_.blocks / lanes_) {}

  void run() {
    depths_.count = shape_.k;
    unpack(0, a_, depths_.a);
    unpack(1, b_, depths_.b);
    if (unit_ == MatrixUnit::Mfma && instruction_.blgp != 0 && shape_.a != Element::Any && shape_.a != Element::F64)
      rearrange_b();
    read_addend();
    multiply();
    write_result();
  }

  // Each lane's `places` have two bits for each of its values of A: which of four neighbouring k that is.
  void run_sparse(const u32* places) {
    unpack(0, a_, depths_.a);
    unpack(1, b_, depths_.b);
    read_addend();
    const u32 size = shape_.size, groups = lanes_ / size, each = shape_.k / groups;
    // The groups of lanes take turns at runs of 16 bytes of B. So they do at A, but an MFMA gives each only one run.
    const u32 b_run = std::min(each, 128 / element_bits(shape_.b)), a_run = unit_ == MatrixUnit::Mfma ? each : b_run;
    for (u32 result = 0; result < count_ * groups; ++result) {
      const u32 row = source_lanes(result / groups, result % groups).first;
      for (u32 value = 0; value < shape_.k / 2u; ++value) {
        const u32 group = value / (each / 2), index = value % (each / 2), lane = group * size + row;
        const u32 own = index / 2 * 4 + field(places[lane], 2 * index, 2);
        const u32 k = (own / a_run * groups + group) * a_run + own % a_run;
        const T* b = b_ + (k / b_run / groups * b_run + k % b_run) * lanes_ + k / b_run % groups * size;
        T* sums = sums_ + result * size;
        for (u32 j = 0; j < size; ++j) sums[j] = std::fma(a_[index * lanes_ + lane], b[j], sums[j]);
      }
    }
    write_result();
  }

 private:
  bool negates_doubles(u32 source) const { return shape_.a == Element::F64 && bit(instruction_.blgp, source); }

  void unpack(u32 source, T* to, std::array<u16, kMaxK>& depths) {
    const Element element = shape_.a == Element::Any ? kChosenElements[source ? instruction_.blgp : instruction_.cbsz]
                            : source                 ? shape_.b
                                                     : shape_.a;
    const Operand& operand = instruction_.src[source];
    const u32 bits = element_bits(element), each = operand.count * 32 / bits, span = shape_.size * shape_.blocks;
    // Each group of lanes holds a run of k. With 32 values of 8 bits, it holds two runs of 16.
    // On gfx1250 the runs have 16 bytes, or 32 narrower values.
    const bool is_wide_unit = unit_ == MatrixUnit::WmmaGfx1250;
    const u32 run = is_wide_unit ? std::min(each, bits < 8 ? 32 : 128 / bits) : each == 32 && bits == 8 ? 16 : each;
    const u32 groups = lanes_ / span;
    for (u32 k = 0, first = 0, group = 0; k < shape_.k; k += run) {
      for (u32 i = 0; i < run && k + i < shape_.k; ++i) depths[k + i] = u16((first + i) * lanes_ + group * span);
      if (++group == groups) group = 0, first += run;
    }
    for (u32 index = 0; index < each; ++index) {
      T* row = to + index * lanes_;
      unpack_row(element, source, wave_.row(operand.reg + index * bits / 32), index * bits % 32, row);
      const bool is_integer = shape_.result == Element::I32;
      if (negates_doubles(source) ||
          (!is_integer && bit(index % 2 ? instruction_.neg_hi : instruction_.neg_lo, source))) {
        for (u32 lane = 0; lane < lanes_; ++lane) row[lane] = -row[lane];
      }
    }
    const Operand& scales = instruction_.src[3 + source];
    if (scales && is_wide_unit) {
      const u32 length = shape_.k / scale_blocks(scales);
      for (u32 row = 0; row < span; ++row) {
        for (u32 k = 0; k < shape_.k; k += length) {
          const T scale = T(block_scale(wave_, instruction_, source, row, k / length));
          for (u32 i = k; i < k + length; ++i) to[depths[i] + row] *= scale;
        }
      }
    } else if (scales) {
      for (u32 lane = 0; lane < lanes_; ++lane) {
        const u32 code = field(wave_.read(scales, lane), scales.shift, 8);
        const T scale =
            code == 255 ? std::numeric_limits<T>::quiet_NaN() : T(std::bit_cast<double>(u64{code + 896} << 52));
        for (u32 k = lane / span * 32, end = k + 32; k < end; ++k) to[depths[k] + lane % span] *= scale;
      }
    }
  }

  void unpack_row(Element element, u32 source, const u32* words, u32 shift, T* to) const {
    const u32 lanes = lanes_ / 32 * 32, bits = element_bits(element);
    const auto convert = [&](auto function) {
      EMU_INDEPENDENT
      for (u32 lane = 0; lane < lanes; ++lane) to[lane] = T(function(words[lane] >> shift, lane));
    };
    switch (element) {
      case Element::F64:
        return convert([&](u32 low, u32 lane) { return std::bit_cast<double>(join(low, words[lanes + lane])); });
      case Element::F32:
        return convert([](u32 x, u32) { return as_float(x); });
      case Element::XF32:
        return convert([](u32 x, u32) { return as_float(x & 0xffffe000); });
      case Element::BF16:
        return convert([](u32 x, u32) { return brain_to_float(x); });
      case Element::F16: {
        alignas(32) u32 widened[kMaxLanes];
        for (u32 lane = 0; lane < lanes; ++lane) widened[lane] = words[lane] >> shift & 0xffff;
        widen_halves(widened, widened, lanes);
        return convert([&](u32, u32 lane) { return as_float(widened[lane]); });
      }
      case Element::I8:
      case Element::I4: {
        const u32 mask = (1u << bits) - 1,
                  top = unit_ == MatrixUnit::Mfma || bit(instruction_.neg_lo, source) ? mask / 2 + 1 : 0;
        return convert([=](u32 x, u32) { return i32(((x & mask) ^ top) - top); });
      }
      default:
        const float* table = decoding_table(element, wave_.chip->fnuz);
        if (shift + bits <= 32) return convert([=](u32 x, u32) { return table[x & 0xff]; });
        return convert([&](u32 x, u32 lane) { return table[(x | words[lanes + lane] << (32 - shift)) & 0xff]; });
    }
  }

  // `blgp` broadcasts or rotates the lanes of B.
  void rearrange_b() {
    const u32 pattern = instruction_.blgp;
    for (T* row = b_; row < b_ + shape_.k * shape_.size * shape_.blocks; row += 64) {
      T old[64];
      std::copy_n(row, 64, old);
      for (u32 lane = 0; lane < 64; ++lane) {
        row[lane] = old[pattern <= 2   ? 32 * (pattern - 1) + lane % 32
                        : pattern == 3 ? (lane + 16) % 64
                                       : 16 * (pattern - 4) + lane % 16];
      }
    }
  }

  // The register, and the first bit in it, of a lane's result with that index.
  std::pair<u32, u32> result_place(u32 index) const {
    const u32 bits = element_bits(shape_.result);
    if (unit_ == MatrixUnit::WmmaGfx11) return {index, bits == 16 && bit(instruction_.op_sel, 2) ? 16 : 0};
    return {index * bits / 32, index * bits % 32};
  }

  void read_addend() {
    const Operand& addend = instruction_.src[2];
    // Integer products are summed exactly in float, and the addend joins them at the end.
    if (shape_.result == Element::I32) return void(std::fill_n(sums_, count_ * lanes_, T{0}));
    u32 constant[2 * kMaxLanes];
    for (u32 lane = 0; addend.kind != Operand::Vector && lane < lanes_; ++lane) {
      constant[lane] = u32(addend.value), constant[lanes_ + lane] = u32(addend.value >> 32);
    }
    for (u32 index = 0; index < count_; ++index) {
      const auto [reg, shift] = shape_.single_addend ? std::pair{index, 0u} : result_place(index);
      const bool is_vector = addend.kind == Operand::Vector;
      unpack_row(shape_.addend(), 2, is_vector ? wave_.row(addend.reg + reg) : constant, is_vector ? shift : 0,
                 sums_ + index * lanes_);
    }
    const bool absolute = bit(instruction_.neg_hi, 2), negated = bit(instruction_.neg_lo, 2) || negates_doubles(2);
    for (u32 i = 0; (absolute || negated) && i < count_ * lanes_; ++i) {
      sums_[i] = (absolute ? std::fabs(sums_[i]) : sums_[i]) * (negated ? -1 : 1);
    }
  }

  // The lane of A, and the first lane of B, that give the result with this index in a run of `size` lanes.
  std::pair<u32, u32> source_lanes(u32 index, u32 run) const {
    const u32 size = shape_.size, runs = lanes_ / size;
    if (unit_ == MatrixUnit::WmmaGfx11)
      return {16 * run + runs * index + run, 16 * run};  // each run has copies of its own
    if (unit_ != MatrixUnit::Mfma) return {index + 8 * (run % 2) + 4 * (run / 2), 0};
    u32 row, block;
    if (shape_.a == Element::F64) {
      row = size == 4 ? run / 4 : 4 * index + run, block = size == 4 ? run % 4 : 0;
    } else {
      const u32 rows_before = (index / 4 * runs + run) * 4;  // in all blocks
      row = rows_before % size + index % 4, block = rows_before / size;
    }
    const u32 shared = shape_.a == Element::Any ? 0 : (1u << instruction_.cbsz) - 1;
    return {((block & ~shared) + (instruction_.abid & shared)) * size + row, block * size};
  }

  void multiply() {
    auto add = element_bits(shape_.a) >= 32 || shape_.a == Element::BF16 ? accumulate<T> : accumulate_exact<T>;
#ifdef EMU_X86
    if constexpr (std::is_same_v<T, float>) add = shape_.size >= 16 && has_wide_vectors() ? accumulate_wide : add;
#endif
    T unused[32] = {};
    for (u32 run = 0; run < lanes_ / shape_.size; ++run) {
      for (u32 first = 0; first < count_; first += 4) {
        const auto [lane, b_lane] = source_lanes(first, run);
        const u32 step = count_ == 1 ? 0 : source_lanes(first + 1, run).first - lane;
        const T* a[4];
        T* sums[4];
        for (u32 i = 0; i < 4; ++i) {
          a[i] = a_ + lane + i * step;
          sums[i] = first + i < count_ ? sums_ + (first + i) * lanes_ + run * shape_.size : unused;
        }
        add(depths_, a, b_ + b_lane, sums, shape_.size);
      }
    }
  }

  // Matrix instructions ignore EXEC.
  void write_result() {
    const u32 lanes = lanes_ / 32 * 32;
    for (u32 index = 0; index < count_; ++index) {
      const auto [reg, shift] = result_place(index);
      u32* to = wave_.row(instruction_.dst.reg + reg);
      const T* sums = sums_ + index * lanes;
      if (shape_.result == Element::F32) {
        EMU_INDEPENDENT
        for (u32 lane = 0; lane < lanes; ++lane) to[lane] = bits_of(float(sums[lane]));
      } else if (shape_.result == Element::F64) {
        for (u32 lane = 0; lane < lanes; ++lane) {
          const u64 bits = std::bit_cast<u64>(double{sums[lane]});
          to[lane] = u32(bits), to[lanes + lane] = u32(bits >> 32);
        }
      } else if (shape_.result == Element::I32) {
        Operand addend = instruction_.src[2];
        addend.reg = u16(addend.reg + reg);
        for (u32 lane = 0; lane < lanes; ++lane) {
          const i64 sum = i64(sums[lane]) + i32(wave_.read(addend, lane));
          integers_[index * lanes + lane] = instruction_.clamp ? u32(saturate<i32>(sum)) : u32(sum);
        }
      } else {
        const SmallFloat& format = shape_.result == Element::F16 ? kHalf : kBrain;
        for (u32 lane = 0; lane < lanes; ++lane)
          to[lane] = (to[lane] & ~(0xffffu << shift)) | format.encode(sums[lane]) << shift;
      }
    }
    if (shape_.result == Element::I32) std::copy_n(integers_, count_ * lanes, wave_.row(instruction_.dst.reg));
  }

  Wave& wave_;
  const Instruction& instruction_;
  const MatrixShape& shape_;
  const MatrixUnit unit_;
  const u32 lanes_;
  const u32 count_;  // of results in each lane
  Depths depths_;
  alignas(32) T a_[kMaxElements * kMaxLanes];
  alignas(32) T b_[kMaxElements * kMaxLanes];
  alignas(32) T sums_[kMaxElements * kMaxLanes];
  u32 integers_[kMaxElements * kMaxLanes];
};

bool has_extreme_block_scales(const Wave& wave, const Instruction& instruction) {
  for (u32 source = 0; source < 2 && instruction.src[3 + source]; ++source) {
    for (u32 i = 0; i < 16 * scale_blocks(instruction.src[3 + source]); ++i) {
      const double size = std::fabs(block_scale(wave, instruction, source, i % 16, i / 16));
      if (size > 0x1p40 || (size < 0x1p-40 && size != 0)) return true;
    }
  }
  return false;
}

bool has_extreme_scales(const Wave& wave, const Instruction& instruction) {
  if (wave.chip->matrix_unit == MatrixUnit::WmmaGfx1250) return has_extreme_block_scales(wave, instruction);
  for (const Operand& scales : std::span(instruction.src).subspan(3)) {
    for (u32 lane = 0; scales && lane < wave.lanes; ++lane) {
      if (std::abs(int(field(wave.read(scales, lane), scales.shift, 8)) - 127) > 40) return true;
    }
  }
  return false;
}

// A register has room for several sets of places. `op_sel` chooses one, or `abid` does unless `cbsz` is set.
void run_sparse_product(Wave& wave, const Instruction& instruction) {
  const MatrixShape& shape = instruction.meaning->matrix;
  const u32 set = instruction.op_sel + (instruction.cbsz % 4 == 0 ? instruction.abid : 0u);
  u32 places[kMaxLanes];
  for (u32 lane = 0; lane < wave.lanes; ++lane)
    places[lane] = wave.row(instruction.src[3].reg)[lane] >> set * shape.size * shape.k / wave.lanes % 32;
  Instruction plain = instruction;
  plain.src[3] = {};
  plain.cbsz = plain.abid = 0;
  Product<float>(wave, plain).run_sparse(places);
}

EMU_WIDE void run_wide(Wave& wave, const Instruction& instruction) { Product<float>(wave, instruction).run(); }

void run_product(Wave& wave, const Instruction& instruction) {
  if (run_half_product(wave, instruction)) return;
  if (instruction.meaning->matrix.a == Element::F64 || has_extreme_scales(wave, instruction)) {
    return Product<double>(wave, instruction).run();
  }
  has_wide_vectors() ? run_wide(wave, instruction) : Product<float>(wave, instruction).run();
}

// The lower half of the registers of A, C and D is for the first 16 rows, and so are the lower lanes of A's scales.
void run_stacked_product(Wave& wave, const Instruction& whole) {
  Instruction half = whole;
  for (const bool is_upper : {false, true}) {
    for (Operand* operand : {&half.dst, &half.src[0], &half.src[2]}) {
      if (operand->kind != Operand::Vector) continue;
      is_upper ? void(operand->reg += operand->count) : void(operand->count /= 2);
    }
    half.scales[0].upper_lanes = is_upper;
    run_product(wave, half);
  }
}

struct Kind {
  const char *result_name, *input_name;
  Element result, a, b;
};

Meaning& define(Table& table, std::string_view names, const Kind& kind, u8 size, u8 k, u8 blocks = 1) {
  using enum Element;
  Meaning& meaning = table.add(names, run_product, Category::Matrix);
  meaning.matrix = {size, k, blocks, kind.a, kind.b, kind.result};
  meaning.result = kind.result == F64    ? Type::F64
                   : kind.result == F16  ? Type::F16x2
                   : kind.result == BF16 ? Type::BF16x2
                   : kind.result == I32  ? Type::I32
                                         : Type::F32;
  return meaning;
}

// Those of gfx1250 that are no combination of what the others have.
void define_wide_products(Table& table) {
  using enum Element;
  for (const u8 k : {u8{64}, u8{128}}) {
    for (const Kind& kind : {Kind{"f16", "fp8_fp8", F16, Fp8, Fp8},
                             {"f16", "fp8_bf8", F16, Fp8, Bf8},
                             {"f16", "bf8_fp8", F16, Bf8, Fp8},
                             {"f16", "bf8_bf8", F16, Bf8, Bf8}}) {
      define(table, text("v_wmma_f16_16x16x", k, "_", kind.input_name), kind, 16, k);
    }
  }
  define(table, "v_wmma_bf16f32_16x16x32_bf16", {"bf16", "bf16", BF16, BF16, BF16}, 16, 32).matrix.single_addend = true;
  Meaning& tall = define(table, "v_wmma_f32_32x16x128_f4", {"f32", "f4", F32, Fp4, Fp4}, 16, 128);
  tall.matrix.stacked = 2;
  tall.run = run_stacked_product;
  // The decoder joins these with the instruction after them.
  table.add("v_wmma_ld_scale_paired_b32", nullptr).typed(Type::None, Type::U32, Type::U32);
  table.add("v_wmma_ld_scale16_paired_b64", nullptr).typed(Type::None, Type::U64, Type::U64);
}

}  // namespace

// Of these combinations, a chip has those that its opcode table names.
void define_matrices(Table& table) {
  using enum Element;
  constexpr Kind kKinds[] = {
      {"f32", "f32", F32, F32, F32},      {"f32", "xf32", F32, XF32, XF32},  {"f64", "f64", F64, F64, F64},
      {"f32", "f16", F32, F16, F16},      {"f32", "bf16", F32, BF16, BF16},  {"f16", "f16", F16, F16, F16},
      {"bf16", "bf16", BF16, BF16, BF16}, {"i32", "i8", I32, I8, I8},        {"i32", "iu8", I32, I8, I8},
      {"i32", "iu4", I32, I4, I4},        {"f32", "fp8_fp8", F32, Fp8, Fp8}, {"f32", "fp8_bf8", F32, Fp8, Bf8},
      {"f32", "bf8_fp8", F32, Bf8, Fp8},  {"f32", "bf8_bf8", F32, Bf8, Bf8}, {"f32", "f8f6f4", F32, Any, Any},
  };
  for (const Kind& kind : kKinds) {
    for (const u8 size : {u8{4}, u8{16}, u8{32}}) {
      for (u32 k = 1; k <= kMaxK; k *= 2) {
        const std::string stem = text(kind.result_name, "_", size, "x", size, "x", k), mfma = "v_mfma_" + stem;
        const char* input = kind.input_name;
        define(table, text("v_wmma_", stem, "_", input, " ", mfma, "_", input), kind, size, u8(k));
        const std::string sparse = text("v_smfmac_", stem, "_", input, " v_swmmac_", stem, "_", input);
        table.derive(sparse, text(mfma, "_", input)).with(kSparse).run = run_sparse_product;
        // Before CDNA 3 the name leaves out the number of blocks, which follows from what a lane holds.
        const auto blocks = [&](u32 each) { return u8(std::max(64 * each / (size * k), 1u)); };
        const u32 each = kind.a == BF16 ? 2 : element_bits(kind.a) >= 32 ? 1 : 4;
        define(table, mfma + input, kind, size, u8(k), blocks(each));
        if (kind.a == BF16) define(table, mfma + "bf16_1k", kind, size, u8(k), blocks(4));
        const u8 several = u8(64 / size / (kind.a == F64 ? 4 : 1));
        define(table, text(mfma, "_", several, "b_", input), kind, size, u8(k), several);
      }
    }
  }
  // The decoder joins this with the instruction after it.
  table.add("v_mfma_ld_scale_b32", nullptr);
  define_wide_products(table);
}

}  // namespace emu
