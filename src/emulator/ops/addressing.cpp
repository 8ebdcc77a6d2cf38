// How each kind of memory instruction finds its addresses.
#include <algorithm>

#include "checks/sanitizer.h"
#include "ops/transfer.h"
#include "ops/typed_buffers.h"

namespace emu {
namespace {

constexpr std::array<u32, kMaxLanes> kZeros{};

const u32* row_or_zeros(const Wave& wave, const Operand& operand, u32 index = 0) {
  return operand ? wave.row(operand.reg + index) : kZeros.data();
}

// Lets the compiler see that there is no remainder to vectorise.
u32 whole_lanes(const Wave& wave) { return wave.lanes / 32 * 32; }

u32 unit_of_offset(const Instruction& instruction) {
  return instruction.scales_offset ? instruction.meaning->access.bytes : 1;
}

struct Descriptor {
  Descriptor(const Wave& wave, u32 reg) : records(wave.s[reg + 2]) {
    const u32 second = wave.s[reg + 1], flags = wave.s[reg + 3];
    const BufferDescriptor kind = wave.chip->features.buffer_descriptor;
    const bool has_element_size = kind == BufferDescriptor::Gfx11;
    base = join(wave.s[reg], second & 0xffff);
    stride = field(second, 16, 14);
    swizzled = field(second, has_element_size ? 30 : 31, 2) != 0;
    element_bytes = has_element_size && field(second, 30, 2) == 3 ? 16 : 4;
    index_stride = 8 << field(flags, 21, 2);
    adds_lane = bit(flags, 23);
    chooses_check = kind != BufferDescriptor::Gfx9;
    check = chooses_check ? Check(field(flags, 28, 2)) : kByOffset;
    if (kind == BufferDescriptor::Gfx1250) read_wide(wave.pair(reg), wave.pair(reg + 2));
  }

  // The base has 57 bits. The size has 45, and counts bytes even where there is a stride.
  void read_wide(u64 low, u64 high) {
    constexpr u32 kStrideScales[] = {1, 4, 8, 32};
    if (bit(high, 60) || high >> 62 != 0) {
      fail(Status::NotSupported, "a buffer that is swizzled or has a type, as this one says, is not emulated");
    }
    base = low & low_bits(57);
    records = low >> 57 | (high & low_bits(38)) << 7;
    stride = field(high, 44, 14) * kStrideScales[field(high, 58, 2)];
    swizzled = adds_lane = false;
    check = stride == 0 ? kByOffset : bit(high, 61) ? kByEndAndOffset : kByEnd;
  }

  // The first four are as RDNA's OOB_SELECT numbers them.
  enum Check { kByIndexAndOffset, kByIndex, kOnlyIfEmpty, kByOffset, kByEnd, kByEndAndOffset };

  u64 base, records;
  u32 stride, element_bytes, index_stride;
  bool swizzled, adds_lane, chooses_check;
  Check check;
};

class BufferAccess {
 public:
  BufferAccess(Wave& wave, const Instruction& instruction)
      : wave_(wave),
        instruction_(instruction),
        buffer_(wave, instruction.src[kBase].reg),
        scalar_offset_(u32(wave.read(instruction.src[kScalarOffset]))),
        indices_(instruction.indexed ? row_or_zeros(wave, instruction.src[kAddress]) : kZeros.data()) {
    const u32* offsets =
        instruction.has_offset ? row_or_zeros(wave, instruction.src[kAddress], instruction.indexed) : kZeros.data();
    for (u32 lane = 0, end = whole_lanes(wave); lane < end; ++lane)
      offsets_[lane] = offsets[lane] + u32(instruction.immediate);
    if (!buffer_.chooses_check) {
      if (instruction.indexed && buffer_.stride != 0) buffer_.check = Descriptor::kByIndex;
      if (buffer_.adds_lane && !instruction.indexed) buffer_.check = Descriptor::kOnlyIfEmpty;
    } else if (buffer_.check == Descriptor::kByOffset && buffer_.swizzled && buffer_.stride != 0) {
      buffer_.check = Descriptor::kByIndexAndOffset;
    }
  }

  void run() {
    const MemoryAccess& access = instruction_.meaning->access;
    if (buffer_.adds_lane && buffer_.base >= kScratchDescriptorBase) return run_in_scratch();
    // Each word of a wide load or store has a range check, and a swizzled address, of its own.
    const u64 inside = in_range(access.bytes);
    if (wave_.group->sanitizer && buffer_.check == Descriptor::kByOffset) check_signs(inside);
    const bool whole = access.bytes <= 4 || access.kind == MemoryAccess::Atomic ||
                       (!buffer_.swizzled && (inside == wave_.exec() || inside == in_range(4)));
    if (whole) return run_part(access.bytes, 0, inside);
    if (instruction_.indexed) indices_ = std::copy_n(indices_, wave_.lanes, saved_indices_) - wave_.lanes;
    for (u32 word = 0; word < access.bytes / 4u; ++word) run_part(4, word, in_range(4 * word + 4));
  }

  // An element is in range whole, or not at all.
  void run_typed() {
    if (buffer_.swizzled) fail(Status::NotSupported, "typed access to a swizzled buffer is not emulated");
    const TypedElement element(wave_, instruction_, wave_.s[instruction_.src[kBase].reg + 3u]);
    u32 rows[4 * kMaxLanes] = {};
    if (!instruction_.dst) element.from_registers(rows);
    run_part(element.bytes(), 0, in_range(element.bytes()), rows);
    if (instruction_.dst) element.to_registers(rows);
  }

 private:
  u32 index_of(u32 lane) const { return indices_[lane] + (buffer_.adds_lane ? lane : 0); }

  // Kernels leave a lane out by an offset near 2^31, or of all ones. One a little below zero is a mistake: LLVM merges
  // that access with its neighbours, which then count as out of range too.
  void check_signs(u64 inside) const {
    u32 signs = scalar_offset_;
    for (u32 lane = 0, end = whole_lanes(wave_); lane < end; ++lane) signs |= offsets_[lane];
    const auto is_below_zero = [](u32 offset) { return offset >= 3u << 30; };
    for (const u32 lane : Bits{is_below_zero(signs) && buffer_.records != 0 ? wave_.exec() : 0}) {
      const u32 offset = is_below_zero(scalar_offset_) ? scalar_offset_ : offsets_[lane];
      const bool all_ones = offset == ~0u && instruction_.meaning->access.bytes > 1;
      if (!is_below_zero(offset) || all_ones) continue;
      // A buffer may really have more than 3 GiB.
      const u64 address = buffer_.base + scalar_offset_ + offsets_[lane];
      if (bit(inside, lane) && wave_.group->dispatch.memory.find(address, 1, false)) continue;
      throw Fault(Status::IllegalAddress, "negative-offset", lane, text("a buffer is accessed at byte ", i32(offset)),
                  Json().add("offset", i32(offset)));
    }
  }

  // The active lanes whose first `bytes` are in the buffer.
  u64 in_range(u32 bytes) const {
    const u64 exec = wave_.exec();
    if (buffer_.check == Descriptor::kOnlyIfEmpty) return buffer_.records != 0 ? exec : 0;
    u64 inside = 0;
    if (buffer_.check == Descriptor::kByOffset) {
      if (u64{scalar_offset_} + bytes > buffer_.records) return 0;
      const u32 last = u32(std::min<u64>(buffer_.records - scalar_offset_ - bytes, ~0u));
      u32 beyond = 0;
      for (u32 lane = 0, end = whole_lanes(wave_); lane < end; ++lane) beyond |= offsets_[lane] > last;
      if (!beyond) return exec;
      for (const u32 lane : Bits{exec}) inside |= u64{offsets_[lane] <= last} << lane;
      return inside;
    }
    for (const u32 lane : Bits{exec}) {
      const u64 end = u64{offsets_[lane]} + bytes, index = index_of(lane);
      const bool fits =
          buffer_.check == Descriptor::kByIndex || buffer_.check == Descriptor::kByEnd || end <= buffer_.stride;
      const bool exists = buffer_.check >= Descriptor::kByEnd
                              ? index * buffer_.stride + scalar_offset_ + end <= buffer_.records
                              : index < buffer_.records;
      inside |= u64{fits && exists} << lane;
    }
    return inside;
  }

  void run_part(u32 bytes, u32 word, u64 inside, u32* rows = nullptr) {
    Transfer transfer(wave_, instruction_, bytes, word);
    transfer.rows = rows;
    const u64 base = buffer_.base + scalar_offset_;
    for (u32 lane = 0, end = whole_lanes(wave_); lane < end; ++lane)
      transfer.places[lane] = base + 4 * word + offsets_[lane];
    for (const u32 lane : Bits{buffer_.stride != 0 || buffer_.swizzled ? inside : 0}) {
      const u64 index = index_of(lane), offset = u64{offsets_[lane]} + 4 * word;
      const u32 size = buffer_.element_bytes, group = buffer_.swizzled ? buffer_.index_stride : 1;
      transfer.places[lane] =
          base + (index / group * buffer_.stride + offset / size * size) * group + index % group * size + offset % size;
    }
    transfer.in_global(inside);
    transfer.out_of_range(wave_.exec() & ~inside);
    transfer.perform();
  }

  // The scalar offset counts the bytes of the whole wave.
  void run_in_scratch() {
    Transfer transfer(wave_, instruction_, instruction_.meaning->access.bytes);
    const u32 start = (u32(buffer_.base) + scalar_offset_) / wave_.lanes;
    for (u32 lane = 0; lane < wave_.lanes; ++lane) transfer.places[lane] = start + offsets_[lane];
    transfer.in_scratch(wave_.exec());
    transfer.perform();
  }

  Wave& wave_;
  const Instruction& instruction_;
  Descriptor buffer_;
  const u32 scalar_offset_;
  const u32* indices_;
  u32 offsets_[kMaxLanes], saved_indices_[kMaxLanes];
};

// One lane stands for the wave. With none active, the compiler has let a load run whose result is not used.
void watch_scalars(const Wave& wave, const Instruction& instruction, u64 address, u32 bytes) {
  Sanitizer* sanitizer = wave.group->sanitizer.get();
  if (sanitizer == nullptr || wave.exec() == 0) return;
  const u32 lane = *Bits{wave.exec()};
  u64 places[kMaxLanes];
  places[lane] = address;
  Access access = sanitizer->access_of(wave, instruction, MemoryAccess::Load, false, places, u64{1} << lane, bytes);
  sanitizer->touch(access);
}

void load_scalars(Wave& wave, const Instruction& instruction, u64 address, u32 bytes) {
  const MemoryAccess& access = instruction.meaning->access;
  const AddressSpace& memory = wave.group->dispatch.memory;
  alignas(4) u8 data[64] = {};
  if (const Region* region = memory.find(address, bytes, false)) {
    std::memcpy(data, pointer_to(address), bytes);
    if (region->writable) watch_scalars(wave, instruction, address, bytes);
  } else if (bytes != 0) {
    // Compilers widen scalar loads, so only one that starts outside is a mistake.
    if (wave.group->sanitizer && !memory.find(address, 1, false))
      stray_access(wave, *Bits{wave.exec()} % 64, address, bytes, false);
    read_stray(wave, address, bytes, data);
  }
  wave.note_read(instruction, address);
  if (access.is_signed) store(data, u32(sign_extend(load<u32>(data), 8 * access.bytes)));
  std::memcpy(&wave.s[instruction.dst.reg], data, 4 * instruction.dst.count);
}

}  // namespace

void run_scalar_memory(Wave& wave, const Instruction& instruction) {
  const MemoryAccess& access = instruction.meaning->access;
  const u64 offset =
      wave.read(instruction.src[kScalarOffset]) * unit_of_offset(instruction) + u64(instruction.immediate);
  const u64 alignment = std::min<u64>(access.bytes, 4);
  u64 base = wave.read(instruction.src[kBase]);
  u32 bytes = access.bytes;
  if (instruction.src[kBase].count == 4) {
    const Descriptor buffer(wave, instruction.src[kBase].reg);
    const u64 size = u64{buffer.records} * std::max(buffer.stride, 1u);
    base = buffer.base;
    bytes = offset >= size ? 0 : u32(std::min<u64>(bytes, (size - offset) / alignment * alignment));
  }
  const u64 address = (base + offset) / alignment * alignment;
  const Touch touch{Memory::Global, &address, bytes != 0, bytes, access.kind};
  if (access.kind == MemoryAccess::Load) {
    report_access(wave, touch);
    return load_scalars(wave, instruction, address, bytes);
  }

  if (bytes == 0 || (access.kind == MemoryAccess::Atomic && bytes < access.bytes))
    return wave.write(instruction.dst, 0);
  if (!wave.group->dispatch.memory.find(address, bytes, true)) stray_access(wave, 0, address, bytes, true);
  report_access(wave, touch);
  const u32 reg = instruction.src[kData].reg;
  if (access.kind == MemoryAccess::Store) return void(std::memcpy(pointer_to(address), &wave.s[reg], bytes));
  const auto value = [&](u32 index) { return wave.pair(reg + index * bytes / 4) & low_bits(8 * bytes); };
  wave.write(instruction.dst,
             update_atomically(address, bytes, access.combine, value(0), value(access.operands - 1u), 0));
}

// The hardware drops any write beyond LDS. Triton counts on that around its copies, always with this one address.
u64 lanes_writing_lds(const Wave& wave, const Operand& address) {
  u64 lanes = wave.exec();
  for (const u32 lane : Bits{wave.chip->features.async_copies && address ? lanes : 0}) {
    if (wave.row(address.reg)[lane] == 0x7fffffff) lanes &= ~(u64{1} << lane);
  }
  return lanes;
}

void run_lds(Wave& wave, const Instruction& instruction) {
  const MemoryAccess& access = instruction.meaning->access;
  const u32* addresses = row_or_zeros(wave, instruction.src[kAddress]);
  const auto locate = [&](Transfer& transfer, u32 offset) {
    for (u32 lane = 0, end = whole_lanes(wave); lane < end; ++lane) transfer.places[lane] = addresses[lane] + offset;
    for (u32 lane = 0; access.by_lane && lane < wave.lanes; ++lane)
      transfer.places[lane] += field(wave.s[kM0], 0, 16) + 4 * lane;
    transfer.in_lds(access.kind == MemoryAccess::Store ? lanes_writing_lds(wave, instruction.src[kAddress])
                                                       : wave.exec());
  };
  Transfer first(wave, instruction, access.bytes);
  if (access.pair_stride == 0) {
    locate(first, u32(instruction.immediate));
    return first.perform();
  }
  Transfer second(wave, instruction, access.bytes, access.bytes / 4u);
  locate(first, field(u64(instruction.immediate), 0, 8) * access.pair_stride * access.bytes);
  locate(second, field(u64(instruction.immediate), 8, 8) * access.pair_stride * access.bytes);
  first.perform();
  second.perform(kSecondData);
}

// `ds_append` and `ds_consume` count the active lanes. The parameter is what each adds.
void run_lds_counter(Wave& wave, const Instruction& instruction) {
  const u32 offset = field(wave.s[kM0], 0, 16) + u32(instruction.immediate);
  if (offset + 4 > wave.group->dispatch.lds_bytes)
    fail(Status::IllegalAddress, "a counter at byte ", offset, " is outside LDS");
  const u32 old = load<u32>(wave.group->lds + offset);
  store(wave.group->lds + offset, old + instruction.meaning->parameter * u32(std::popcount(wave.exec())));
  for (const u32 lane : Bits{wave.exec()}) wave.row(instruction.dst.reg)[lane] = old;
}

void find_flat_addresses(const Wave& wave, const Instruction& instruction, u64* places) {
  const Operand& address = instruction.src[kAddress];
  const u64 base = wave.read(instruction.src[kBase]) + u64(instruction.immediate);
  const u32 *low = row_or_zeros(wave, address), *high = address.count == 2 ? wave.row(address.reg + 1) : kZeros.data();
  if (address.count == 1 && wave.chip->features.scaled_offsets) {
    const i64 unit = unit_of_offset(instruction);
    for (u32 lane = 0, end = whole_lanes(wave); lane < end; ++lane) places[lane] = base + u64(i32(low[lane]) * unit);
  } else {
    for (u32 lane = 0, end = whole_lanes(wave); lane < end; ++lane) places[lane] = base + join(low[lane], high[lane]);
  }
  for (u32 lane = 0; instruction.meaning->access.by_lane && lane < wave.lanes; ++lane) places[lane] += 4 * lane;
}

void run_flat(Wave& wave, const Instruction& instruction) {
  Transfer transfer(wave, instruction, instruction.meaning->access.bytes);
  u64* places = transfer.places;
  const u64 exec = wave.exec();
  find_flat_addresses(wave, instruction, places);

  u64 shared = 0, own = instruction.format == Format::Scratch ? exec : 0;
  for (const u32 lane : Bits{instruction.format == Format::Flat ? exec : 0}) {
    // Only gfx1250 adds the immediate offset before it looks for the aperture.
    const bool by_lane = wave.chip->features.scratch_by_lane;
    const u64 high = (places[lane] - (by_lane ? 0 : u64(instruction.immediate))) >> 32;
    shared |= u64{high == kSharedAperture} << lane;
    own |= u64{high == (by_lane ? (kFlatScratchBase | u64{lane} << kScratchLaneShift) >> 32 : kPrivateAperture)}
           << lane;
  }
  for (const u32 lane : Bits{shared | own}) places[lane] = u32(places[lane]);
  transfer.in_global(exec & ~(shared | own));
  transfer.in_lds(shared);
  transfer.in_scratch(own);
  transfer.perform();
}

void run_buffer(Wave& wave, const Instruction& instruction) { BufferAccess(wave, instruction).run(); }
void run_typed_buffer(Wave& wave, const Instruction& instruction) { BufferAccess(wave, instruction).run_typed(); }

}  // namespace emu
