// gfx1250's tensor data mover: one instruction copies the tile that a descriptor in scalar registers describes.
#include <algorithm>

#include "ops/copies.h"

namespace emu {
namespace {

constexpr u32 kAxes = 5;

// The 20 words of a descriptor's four groups. A group that is absent reads as zeros.
class Words {
 public:
  Words(const Wave& wave, const Instruction& instruction) {
    for (u32 group = 0; group < 4; ++group) {
      const Operand& registers = instruction.src[group];
      std::copy_n(&wave.s[registers.reg], registers.count, &words_[kStarts[group]]);
    }
  }

  // The bits lie within two words.
  u64 get(u32 group, u32 first, u32 count) const {
    return load<u64>(&words_[kStarts[group] + first / 32]) >> first % 32 & low_bits(count);
  }

 private:
  static constexpr u32 kStarts[] = {0, 4, 12, 16};
  std::array<u32, 21> words_{};
};

// The axes are listed innermost first, and count elements. The extents start at the tile's first element.
struct Axis {
  u64 size, extent, stride;
};

class Move {
 public:
  Move(Wave& wave, const Instruction& instruction)
      : wave_(wave),
        instruction_(instruction),
        words_(wave, instruction),
        loads_(instruction.meaning->access.kind == MemoryAccess::Load),
        address_(words_.get(0, 64, 57)),
        lds_address_(words_.get(0, 32, 32)),
        element_bytes_(1u << words_.get(1, 16, 2)),
        axes_{{{words_.get(1, 112, 16), words_.get(1, 48, 32), 1},
               {words_.get(1, 128, 16), words_.get(1, 80, 32), words_.get(1, 160, 48)},
               {words_.get(1, 144, 16), words_.get(2, 0, 32), words_.get(1, 208, 48)},
               {words_.get(2, 112, 16), words_.get(2, 32, 32), words_.get(2, 64, 48)},
               {words_.get(3, 80, 16), words_.get(3, 48, 32), words_.get(3, 0, 48)}}} {
    if (loads_ && words_.get(1, 20, 1)) {  // a store skips nothing
      pad_interval_ = 8u << words_.get(1, 22, 3);
      pad_amount_ = 4 * (u32(words_.get(1, 25, 7)) + 1);
    }
  }

  void run() {
    const u64 count = words_.get(0, 0, 2);
    if (count == 0) return;
    if (count != 1) fail(Status::NotSupported, "a descriptor that counts ", count, " tensors is not emulated");
    if (loads_) check_sharers(wave_, u32(words_.get(1, 0, 16)));
    const bool lists_rows = words_.get(0, 31, 1);
    if (!lists_rows && words_.get(1, 19, 1)) fail(Status::NotSupported, "a descriptor that iterates is not emulated");
    if (axes_[0].size != 0) lists_rows ? move_listed_rows() : move_tile();
    if (words_.get(1, 18, 1)) arrive_in_lds(wave_, instruction_, 0, 8 * u32(words_.get(1, 32, 16)), 1);
  }

 private:
  void move_listed_rows() {
    const u32 bits = words_.get(0, 30, 1) ? 32 : 16;
    if (axes_[1].size * bits > 256) {
      fail(Status::LaunchFailure, "a descriptor cannot list ", axes_[1].size, " rows by numbers of ", bits, " bits");
    }
    for (u32 i = 0; i < axes_[1].size; ++i) {
      const u64 row = words_.get(2, i * bits, bits);
      move_row(row * axes_[1].stride, row < axes_[1].extent);
    }
  }

  // An axis of size 0 is not in use.
  void move_tile() {
    u64 rows = 1;
    for (u32 axis = 1; axis < kAxes; ++axis) rows *= std::max<u64>(axes_[axis].size, 1);
    if (rows > wave_.chip->lds_bytes) fail(Status::IllegalAddress, "a tile of ", rows, " rows does not fit in LDS");
    for (u64 row = 0; row < rows; ++row) {
      u64 start = 0, rest = row;
      bool is_inside = true;
      for (u32 axis = 1; axis < kAxes; ++axis) {
        const auto [size, extent, stride] = axes_[axis];
        if (size == 0) continue;
        start += rest % size * stride;
        is_inside &= rest % size < extent;
        rest /= size;
      }
      move_row(start, is_inside);
    }
  }

  void move_row(u64 start, bool is_inside) {
    const u64 bytes = axes_[0].size * element_bytes_;
    const u64 inside = is_inside ? std::min(bytes, axes_[0].extent * element_bytes_) : 0;
    for (u64 done = 0, count; done < bytes; done += count, position_ += count) {
      count = (done < inside ? inside : bytes) - done;
      u64 offset = lds_address_ + position_;
      if (pad_interval_ != 0) {
        count = std::min(count, pad_interval_ - position_ % pad_interval_);
        offset += position_ / pad_interval_ * pad_amount_;
      }
      if (done < inside) {
        copy_run(wave_, instruction_, 0, address_ + start * element_bytes_ + done, offset, u32(count));
      } else if (loads_) {
        zero_run(wave_, instruction_, offset, u32(count));
      }
    }
  }

  Wave& wave_;
  const Instruction& instruction_;
  const Words words_;
  const bool loads_;
  const u64 address_, lds_address_;
  const u32 element_bytes_;
  const std::array<Axis, kAxes> axes_;
  u32 pad_interval_ = 0, pad_amount_ = 0;  // in bytes
  u64 position_ = 0;                       // the bytes of the tile that have been moved, without the gaps
};

}  // namespace

// It ignores EXEC.
void run_data_mover(Wave& wave, const Instruction& instruction) { Move(wave, instruction).run(); }

}  // namespace emu
