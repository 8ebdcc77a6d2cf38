#include "ops/copies.h"

#include "checks/sanitizer.h"
#include "ops/table.h"
#include "ops/transfer.h"

namespace emu {
namespace {

u8* in_lds(const Wave& wave, u32 lane, u64 offset, u32 bytes, bool writing) {
  const u32 size = wave.group->dispatch.lds_bytes;
  if (offset + bytes <= size) return wave.group->lds + offset;
  throw Fault(Status::IllegalAddress, "lds-out-of-bounds", lane,
              text(writing ? "a write" : "a read", " of ", bytes, " bytes at byte ", offset, " of LDS, which has ",
                   size, " bytes"),
              Json().add("offset", i64(offset)).add("bytes", bytes));
}

// Shows one side of a run to the observers. `data` is what will be written there, or null for a read.
void watch(const Wave& wave, const Instruction& instruction, u32 lane, Memory memory, u64 place, u32 bytes,
           const u8* data) {
  if (wave.group->observers.empty()) return;
  const MemoryAccess::Kind kind = data ? MemoryAccess::Store : MemoryAccess::Load;
  u64 places[kMaxLanes];
  places[lane] = place;
  report_access(wave, {memory, places, u64{1} << lane, bytes, kind});
  Sanitizer* sanitizer = wave.group->sanitizer.get();
  if (sanitizer == nullptr) return;
  if (memory == Memory::Lds) places[lane] += address_of(wave.group->lds);
  Access access = sanitizer->access_of(wave, instruction, kind, memory == Memory::Lds, places, u64{1} << lane, bytes);
  if (access.kind == Access::Write) access.data = pointer_to(address_of(data) - u64{lane} * bytes);
  sanitizer->touch(access);
}

void fill_lds(Wave& wave, const Instruction& instruction, u32 lane, u64 offset, u32 bytes, const u8* data) {
  u8* to = in_lds(wave, lane, offset, bytes, true);
  watch(wave, instruction, lane, Memory::Lds, offset, bytes, data);
  std::memcpy(to, data, bytes);
}

// The immediate offset counts for both addresses.
void run_async_copy(Wave& wave, const Instruction& instruction) {
  const MemoryAccess& access = instruction.meaning->access;
  u64 places[kMaxLanes];
  find_flat_addresses(wave, instruction, places);
  const bool loads = access.kind == MemoryAccess::Load;
  for (const u32 lane : Bits{loads ? lanes_writing_lds(wave, instruction.src[kData]) : wave.exec()}) {
    const u32 offset = wave.read(instruction.src[kData], lane) + u32(instruction.immediate);
    copy_run(wave, instruction, lane, places[lane], offset, access.bytes);
  }
}

// M0 holds the mask. Outside a cluster these are ordinary loads.
template <Handler kLoad>
void run_shared_load(Wave& wave, const Instruction& instruction) {
  if (wave.group->cluster != nullptr && wave.exec() != 0) check_sharers(wave, field(wave.s[kM0], 0, 16));
  kLoad(wave, instruction);
}

void run_arrival(Wave& wave, const Instruction& instruction) {
  for (const u32 lane : Bits{wave.exec()}) {
    const u32 offset = wave.read(instruction.src[kAddress], lane) + u32(instruction.immediate);
    const u32 count = instruction.src[kData] ? wave.read(instruction.src[kData], lane) : 1;
    const u64 old = arrive_in_lds(wave, instruction, lane, offset, count);
    for (u32 i = 0; i < instruction.dst.count; ++i) wave.row(instruction.dst.reg + i)[lane] = u32(old >> 32 * i);
  }
}

}  // namespace

void copy_run(Wave& wave, const Instruction& instruction, u32 lane, u64 address, u64 offset, u32 bytes) {
  const bool stores = instruction.meaning->access.kind == MemoryAccess::Store;
  const bool exists = wave.group->dispatch.memory.find(address, bytes, stores);
  if (!exists && (stores || wave.group->sanitizer)) stray_access(wave, lane, address, bytes, stores);
  const u8* near = in_lds(wave, lane, offset, bytes, !stores);
  if (stores) {
    watch(wave, instruction, lane, Memory::Lds, offset, bytes, nullptr);
    watch(wave, instruction, lane, Memory::Global, address, bytes, near);
    return void(std::memcpy(pointer_to(address), near, bytes));
  }
  watch(wave, instruction, lane, Memory::Global, address, bytes, nullptr);
  std::vector<u8> stray(exists ? 0 : bytes);
  if (!exists) read_stray(wave, address, bytes, stray.data());
  fill_lds(wave, instruction, lane, offset, bytes, exists ? pointer_to(address) : stray.data());
}

void check_sharers(const Wave& wave, u32 mask) {
  const Group& group = *wave.group;
  if (mask == 0 || !group.sanitizer) return;
  const u32 size = group.dispatch.cluster_size(), last = u32(std::bit_width(mask)) - 1;
  if (last < size && bit(mask, group.rank)) return;
  const std::string flaw = last < size ? text("leaves out this block, which is number ", group.rank, " of its cluster")
                           : size == 1 ? text("names block ", last, ", but the launch has no clusters")
                                       : text("names block ", last, " of a cluster of ", size);
  throw Fault(Status::LaunchFailure, "cluster-mask", 0, text("the mask ", Hex{mask}, " of a shared load ", flaw));
}

void zero_run(Wave& wave, const Instruction& instruction, u64 offset, u32 bytes) {
  in_lds(wave, 0, offset, bytes, true);
  fill_lds(wave, instruction, 0, offset, bytes, std::vector<u8>(bytes).data());
}

// The lower word counts down. When its lower 29 bits run out, the phase above them has taken the borrow, and they
// start again from the upper word.
u64 arrive_in_lds(Wave& wave, const Instruction& instruction, u32 lane, u32 offset, u32 count) {
  constexpr u32 kPendingBits = 29;
  if (offset % 8 != 0) {
    throw Fault(Status::IllegalAddress, "fault", lane, text("a barrier at byte ", offset, " of LDS is not aligned"));
  }
  u8* cell = in_lds(wave, lane, offset, 8, true);
  const u64 old = load<u64>(cell);
  const u32 next = u32(old) - count;
  store<u32>(cell, bit(next, kPendingBits - 1) ? next >> kPendingBits << kPendingBits | field(old, 32, 16) : next);
  if (wave.group->sanitizer) wave.group->sanitizer->arrive(wave, instruction, lane, offset);
  return old;
}

// A block that shares a load with others of its cluster must ask for it too, so here each one simply makes its own.
void define_copies(Table& t) {
  for (const u8 bytes : {u8{1}, u8{4}, u8{8}, u8{16}}) {
    const std::string width = text("_b", 8 * bytes);
    t.add("global_load_async_to_lds" + width, run_async_copy, Category::VectorMemory).access = {
        .kind = MemoryAccess::Load, .bytes = bytes, .counter = MemoryAccess::Async};
    t.derive("cluster_load_async_to_lds" + width, "global_load_async_to_lds" + width).run =
        run_shared_load<run_async_copy>;
    t.add("global_store_async_from_lds" + width, run_async_copy, Category::VectorMemory).access = {
        .kind = MemoryAccess::Store, .bytes = bytes, .counter = MemoryAccess::Async};
    if (bytes == 1) continue;
    t.derive("cluster_load" + width, "global_load" + width).run = run_shared_load<run_flat>;
    t.derive("global_load_monitor" + width, "global_load" + width);
    t.derive("flat_load_monitor" + width, "flat_load" + width);
  }
  t.add("tensor_load_to_lds", run_data_mover, Category::VectorMemory).access = {.kind = MemoryAccess::Load,
                                                                                .counter = MemoryAccess::Tensor};
  t.add("tensor_store_from_lds", run_data_mover, Category::VectorMemory).access = {.kind = MemoryAccess::Store,
                                                                                   .counter = MemoryAccess::Tensor};
  t.add("ds_atomic_barrier_arrive_rtn_b64", run_arrival, Category::Lds).typed(Type::U64, Type::U32, Type::U64);
  t.add("ds_atomic_async_barrier_arrive_b64", run_arrival, Category::Lds).typed(Type::None, Type::U32).access.counter =
      MemoryAccess::Async;
  t.add(
       "global_prefetch_b8 flat_prefetch_b8", [](Wave&, const Instruction&) {}, Category::VectorMemory)
      .access.counter = MemoryAccess::Uncounted;

  struct Transposing {
    u8 bits, bytes, run;
  };
  for (const auto [bits, bytes, run] : {Transposing{16, 16, 8}, {8, 8, 4}, {6, 12, 4}, {4, 8, 8}}) {
    const std::string name = text("_load_tr", bits, "_b", 8 * bytes);
    const MemoryAccess access{
        .kind = MemoryAccess::Load, .bytes = bytes, .transposed_bits = bits, .transposed_run = run};
    t.derive("ds" + name, "ds_load_b64").access = access;
    t.derive("global" + name, "global_load_b64").access = access;
  }
}

}  // namespace emu
