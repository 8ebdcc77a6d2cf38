#include "ops/transfer.h"

#include <algorithm>
#include <atomic>

#include "checks/sanitizer.h"
#include "host.h"

#ifdef EMU_X86
#include <emmintrin.h>
#endif

namespace emu {
namespace {

const char* deed(MemoryAccess::Kind kind) { return kind == MemoryAccess::Load ? "a read" : "a write"; }

template <typename T>
u64 update(u64 address, AtomicKernel combine, u64 data, u64 second) {
  std::atomic_ref<T> place(*reinterpret_cast<T*>(pointer_to(address)));
  T old = place.load();
  while (!place.compare_exchange_weak(old, T(combine(old, data, second)))) {
  }
  return old;
}

// Moves `kWords` words for each lane between its place and consecutive rows.
template <u32 kWords, bool kLoads>
void move_words(u32* rows, u32 stride, const u64* places, u64 lanes) {
#ifdef EMU_X86
  if (kWords == 4 && lanes == low_bits(stride)) {
    for (u32 lane = 0; lane < stride; lane += 4) {
      const auto memory = [&](u32 i) { return reinterpret_cast<float*>(pointer_to(places[lane + i])); };
      const auto registers = [&](u32 i) { return reinterpret_cast<float*>(rows + i * stride + lane); };
      __m128 four[4];
      for (u32 i = 0; i < 4; ++i) four[i] = _mm_loadu_ps(kLoads ? memory(i) : registers(i));
      _MM_TRANSPOSE4_PS(four[0], four[1], four[2], four[3]);
      for (u32 i = 0; i < 4; ++i) _mm_storeu_ps(kLoads ? registers(i) : memory(i), four[i]);
    }
    return;
  }
  if (kWords == 2 && kLoads && lanes == low_bits(stride)) {
    for (u32 lane = 0; lane < stride; lane += 4) {
      const auto pair = [&](u32 i) {
        return _mm_castsi128_ps(
            _mm_set_epi64x(load<i64>(pointer_to(places[lane + i + 1])), load<i64>(pointer_to(places[lane + i]))));
      };
      const __m128 first = pair(0), second = pair(2);
      _mm_storeu_ps(reinterpret_cast<float*>(rows + lane), _mm_shuffle_ps(first, second, _MM_SHUFFLE(2, 0, 2, 0)));
      _mm_storeu_ps(reinterpret_cast<float*>(rows + stride + lane),
                    _mm_shuffle_ps(first, second, _MM_SHUFFLE(3, 1, 3, 1)));
    }
    return;
  }
#endif
  for (const u32 lane : Bits{lanes}) {
    u8* place = pointer_to(places[lane]);
    for (u32 i = 0; i < kWords; ++i) {
      kLoads ? void(rows[i * stride + lane] = load<u32>(place + 4 * i)) : store(place + 4 * i, rows[i * stride + lane]);
    }
  }
}

template <bool kLoads>
constexpr std::array kWordMovers{move_words<1, kLoads>, move_words<2, kLoads>, move_words<3, kLoads>,
                                 move_words<4, kLoads>};

// Whether each of `lanes` has a place from `begin` to `last`.
bool all_within(const u64* places, u64 lanes, u32 wave_lanes, u64 begin, u64 last) {
  u64 wrapped = 0;
  const auto check = [&](u32 lane) { wrapped |= (places[lane] - begin) | (last - places[lane]); };
  if (lanes == low_bits(wave_lanes)) {
    for (u32 lane = 0; lane < wave_lanes / 32 * 32; ++lane) check(lane);
  } else {
    for (const u32 lane : Bits{lanes}) check(lane);
  }
  return !bit(wrapped, 63);
}

}  // namespace

void stray_access(const Wave& wave, u32 lane, u64 address, u32 bytes, bool writing) {
  const AddressSpace& memory = wave.group->dispatch.memory;
  const Region* read_only = memory.find(address, bytes, false);
  const Region* region = read_only ? read_only : memory.nearest(address);
  std::string problem = text(writing ? "a write" : "a read", " of ", bytes, " bytes at ");
  Json details;
  if (region == nullptr || region->name.empty()) {
    problem += text(Hex{address}, read_only ? ", which is read-only" : ", where there is no allocation");
  } else {
    const i64 offset = i64(address - region->begin);
    problem += text("byte ", offset, " of `", region->name, "`, which ");
    problem += read_only ? "is read-only" : text("has ", region->end - region->begin, " bytes");
    details.add("allocation", region->name).add("offset", offset);
  }
  throw Fault(Status::IllegalAddress, read_only ? "read-only" : "global-out-of-bounds", lane, problem,
              details.add("address", i64(address)).add("bytes", bytes));
}

void read_stray(const Wave& wave, u64 address, u32 bytes, u8* to) {
  for (u32 i = 0; i < bytes; ++i) {
    const bool exists = wave.group->dispatch.memory.find(address + i, 1, false);
    to[i] = exists ? *pointer_to(address + i) : u8(kPoison >> 8 * ((address + i) % 4));
  }
}

u64 update_atomically(u64 address, u32 bytes, AtomicKernel combine, u64 data, u64 second, u32 lane) {
  if (address % bytes != 0) {
    throw Fault(Status::IllegalAddress, "fault", lane,
                text("an atomic of ", bytes, " bytes is not aligned to its size"));
  }
  return (bytes == 4 ? update<u32> : update<u64>)(address, combine, data, second);
}

void Transfer::in_global(u64 lanes) {
  if (lanes == 0) return;
  lanes_ |= global_lanes_ = lanes;
  check_global(lanes);
  report_access(wave_, {Memory::Global, places, lanes, bytes_, access_.kind});
}

void Transfer::check_global(u64 lanes) {
  const bool writing = access_.kind != MemoryAccess::Load;
  const u64 first = places[*Bits{lanes}];
  if (access_.kind != MemoryAccess::Store) wave_.note_read(instruction_, first);

  const AddressSpace& memory = wave_.group->dispatch.memory;
  const Region* region = wave_.last_region;
  const auto serves = [&](u64 address) {
    return region && region->holds(address, bytes_) && (region->writable || !writing);
  };
  if (!serves(first)) wave_.last_region = region = memory.find(first, bytes_, writing);
  if (region && all_within(places, lanes, wave_.lanes, region->begin, region->end - bytes_)) return;
  for (const u32 lane : Bits{lanes}) {
    if (serves(places[lane]) || (region = memory.find(places[lane], bytes_, writing))) continue;
    if (writing || wave_.group->sanitizer) stray_access(wave_, lane, places[lane], bytes_, writing);
    read_stray(wave_, places[lane], bytes_, spare_[lane]);
    places[lane] = address_of(spare_[lane]);
  }
}

void Transfer::in_private_memory(u64 lanes, u64 base, u32 lane_stride, u32 size, const char* name) {
  lanes_ |= lanes;
  if (lanes == wave_.all_lanes && lane_stride == 0 && all_within(places, lanes, wave_.lanes, 0, u64{size} - bytes_)) {
    for (u32 lane = 0, end = wave_.lanes / 32 * 32; lane < end; ++lane) places[lane] += base;
    return;
  }
  for (const u32 lane : Bits{lanes}) {
    const u64 offset = places[lane];
    places[lane] += base + lane * lane_stride;
    if (offset + bytes_ <= size) continue;
    const bool is_lds = base == address_of(wave_.group->lds);
    if (access_.kind != MemoryAccess::Load || wave_.group->sanitizer) {
      throw Fault(Status::IllegalAddress, is_lds ? "lds-out-of-bounds" : "scratch-out-of-bounds", lane,
                  text(deed(access_.kind), " of ", bytes_, " bytes at byte ", i32(offset), " of ", name, ", which has ",
                       size, " bytes"),
                  Json().add("offset", i32(offset)).add("bytes", bytes_));
    }
    poison(spare_[lane], kMaxBytes);
    if (offset < size) std::memcpy(spare_[lane], pointer_to(places[lane]), size - offset);
    places[lane] = address_of(spare_[lane]);
  }
}

void Transfer::in_lds(u64 lanes) {
  if (lanes == 0) return;
  lds_lanes_ = lanes;
  report_access(wave_, {Memory::Lds, places, lanes, bytes_, access_.kind});
  in_private_memory(lanes, address_of(wave_.group->lds), 0, wave_.group->dispatch.lds_bytes, "LDS");
}

void Transfer::in_scratch(u64 lanes) {
  if (lanes == 0) return;
  report_access(wave_, {Memory::Scratch, places, lanes, bytes_, access_.kind});
  const u32 size = wave_.group->dispatch.kernel.scratch_bytes;
  in_private_memory(lanes, address_of(wave_.scratch), size, size, "the thread's scratch memory");
}

void Transfer::out_of_range(u64 lanes) {
  if (access_.kind == MemoryAccess::Store) return;
  lanes_ |= lanes;
  for (const u32 lane : Bits{lanes}) {
    std::memset(spare_[lane], 0, kMaxBytes);
    places[lane] = address_of(spare_[lane]);
  }
}

void Transfer::perform(MemorySlot data) {
  Sanitizer* sanitizer = wave_.group->sanitizer.get();
  sanitizer ? move_watched(*sanitizer, instruction_.src[data]) : move(instruction_.src[data]);
}

void Transfer::move(const Operand& data) {
  if (access_.kind == MemoryAccess::Store) {
    store_registers(data, places);
  } else if (access_.kind == MemoryAccess::Atomic) {
    combine(data);
  } else {
    instruction_.to_lds ? copy_to_lds() : access_.transposed_bits ? transpose() : load_registers();
  }
}

void Transfer::move_watched(Sanitizer& sanitizer, const Operand& data) {
  std::array accesses{sanitizer.access_of(wave_, instruction_, access_.kind, false, places, global_lanes_, bytes_),
                      sanitizer.access_of(wave_, instruction_, access_.kind, true, places, lds_lanes_, bytes_)};
  alignas(32) u8 staged[kMaxLanes * kMaxBytes];
  if (access_.kind == MemoryAccess::Store) {
    alignas(32) u64 slots[kMaxLanes];
    for (u32 lane = 0; lane < kMaxLanes; ++lane) slots[lane] = address_of(staged + lane * bytes_);
    store_registers(data, slots);
  }
  if (access_.kind == MemoryAccess::Load) move(data);
  for (Access& access : accesses) {
    if (access.kind == Access::Write) access.data = staged, lanes_ &= ~access.lanes;
    sanitizer.touch(access);
  }
  if (access_.kind != MemoryAccess::Load) move(data);
  if (access_.kind == MemoryAccess::Atomic) sanitizer.after_atomic(accesses[0]);
}

u32 Transfer::small_value(u32 lane) const {
  const u8* place = pointer_to(places[lane]);
  const u32 value = bytes_ == 1 ? *place : load<u16>(place);
  return access_.is_signed ? u32(sign_extend(value, 8 * bytes_)) : value;
}

void Transfer::load_registers() {
  u32* row = rows ? rows : wave_.row(instruction_.dst.reg + first_);
  if (bytes_ >= 4) return kWordMovers<true>[bytes_ / 4 - 1](row, wave_.lanes, places, lanes_);
  const u32 shift = access_.half == MemoryAccess::High ? 16 : 0;
  const u32 written = access_.half == MemoryAccess::Whole ? ~0u : 0xffffu << shift;
  for (const u32 lane : Bits{lanes_}) row[lane] = (row[lane] & ~written) | (small_value(lane) << shift & written);
}

void Transfer::store_registers(const Operand& data, const u64* to) {
  u32* row = rows ? rows : wave_.row(data.reg + (instruction_.format == Format::Ds ? 0 : first_));
  if (bytes_ >= 4) return kWordMovers<false>[bytes_ / 4 - 1](row, wave_.lanes, to, lanes_);
  for (const u32 lane : Bits{lanes_}) {
    const u32 value = row[lane] >> (access_.half == MemoryAccess::High ? 16 : 0);
    bytes_ == 1 ? store(pointer_to(to[lane]), u8(value)) : store(pointer_to(to[lane]), u16(value));
  }
}

void Transfer::combine(const Operand& data) {
  const u32 words = bytes_ / 4;
  const u32 second = access_.operands == 1               ? data.reg
                     : instruction_.format == Format::Ds ? instruction_.src[kSecondData].reg
                                                         : data.reg + words;
  for (const u32 lane : Bits{lanes_}) {
    const auto value = [&](u32 reg) { return join(wave_.row(reg)[lane], words == 2 ? wave_.row(reg + 1)[lane] : 0); };
    const u64 old = update_atomically(places[lane], bytes_, access_.combine, value(data.reg), value(second), lane);
    for (u32 i = 0; instruction_.dst && i < words; ++i)
      wave_.row(instruction_.dst.reg + first_ + i)[lane] = u32(old >> 32 * i);
  }
}

// Each lane has a slot in LDS, of one word or of four, after the address in M0.
void Transfer::copy_to_lds() {
  Group& group = *wave_.group;
  const u32 slot = access_.bytes > 4 ? 16 : 4, bytes = std::max(bytes_, 4u), size = group.dispatch.lds_bytes;
  const u32 start = field(wave_.s[kM0], 0, 18) + u32(instruction_.immediate) + 4 * first_;
  u64 offsets[kMaxLanes], slots[kMaxLanes];
  u8 staged[kMaxLanes * kMaxBytes];  // the sanitizer does the writing
  for (const u32 lane : Bits{lanes_}) {
    const u64 offset = offsets[lane] = start + lane * slot;
    if (offset + bytes > size) {
      throw Fault(Status::IllegalAddress, "lds-out-of-bounds", lane,
                  text("a write of ", bytes, " bytes at byte ", offset, " of LDS, which has ", size, " bytes"),
                  Json().add("offset", i64(offset)).add("bytes", bytes));
    }
    slots[lane] = address_of(group.lds + offset);
    u8* to = group.sanitizer ? staged + lane * bytes : group.lds + offset;
    bytes_ < 4 ? store(to, small_value(lane)) : void(std::memmove(to, pointer_to(places[lane]), bytes));
  }
  report_access(wave_, {Memory::Lds, offsets, lanes_, bytes, MemoryAccess::Store});
  if (group.sanitizer) {
    Access write{wave_, instruction_, Access::Write, true, slots, lanes_, bytes, staged};
    group.sanitizer->touch(write);
  }
}

// The elements that a run of lanes has read, in order, are the rows of a matrix. Each lane receives a column.
void Transfer::transpose() {
  const bool from_lds = instruction_.format == Format::Ds;
  if (lanes_ != wave_.all_lanes || (!from_lds && wave_.lanes != 32)) {
    fail(Status::NotSupported, "a transposing load is emulated only with all lanes active, and on RDNA with 32");
  }
  const u32 bits = access_.transposed_bits, count = 8 * bytes_ / bits, run = from_lds ? 16 : 8;
  // For bytes from global memory, two runs take turns at the addresses of four lanes.
  const auto giver = [&](u32 lane) {
    return from_lds || bits != 8 ? lane : (lane & ~12u) | (lane & 4) << 1 | (lane & 8) >> 1;
  };
  // The lane whose address gives a lane its i-th element, and which of the elements there that is.
  const auto origin = [&](u32 lane, u32 i) -> std::pair<u32, u32> {
    if (const u32 turn = access_.transposed_run) {  // two squares of lanes take turns at so many addresses
      return {lane - lane % (2 * count) + (lane / count % 2 + i / turn * 2) * turn + i % turn, lane % count};
    }
    const u32 index = i * run + lane % run;
    return {giver(lane - lane % run + index / count), index % count};
  };
  for (u32 lane = 0; lane < wave_.lanes; ++lane) {
    std::array<u32, 5> words{};
    for (u32 i = 0; i < count; ++i) {
      const auto [source, index] = origin(lane, i);
      const u32 at = index * bits;
      const u8* place = pointer_to(places[source]) + at / 8;
      const u64 element = field(at % 8 + bits > 8 ? load<u16>(place) : *place, at % 8, bits);
      store(&words[i * bits / 32], load<u64>(&words[i * bits / 32]) | element << i * bits % 32);
    }
    for (u32 i = 0; i < bytes_ / 4; ++i) wave_.row(instruction_.dst.reg + i)[lane] = words[i];
  }
}

}  // namespace emu
