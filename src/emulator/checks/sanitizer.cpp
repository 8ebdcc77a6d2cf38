#include "checks/sanitizer.h"

#include <algorithm>

namespace emu {
namespace {

// In a cell, a byte of `writers` or `readers` is 0, a wave's index plus 1, or one of these.
constexpr u32 kSeveral = 0xff;     // readers; or writers that all wrote the same
constexpr u32 kAtomics = 0xfe;     // of several waves
constexpr u32 kAtomicFlag = 0x40;  // beside the number of a wave whose writes were all atomic
constexpr u32 kEachByte = 0x01010101;

u32 slot_of(const Operand& operand) { return operand.reg + (operand.kind == Operand::Scalar ? kVectorRegisters : 0); }
bool is_register(const Operand& operand) { return operand.kind == Operand::Scalar || operand.kind == Operand::Vector; }
u32 with_byte(u32 word, u32 index, u32 value) { return (word & ~(0xffu << 8 * index)) | value << 8 * index; }

}  // namespace

Sanitizer::Sanitizer(const Group& group)
    : group_(group), scoreboards_(group.waves.size()), cells_((group.dispatch.lds_bytes + 3) / 4) {}

void Sanitizer::start() {
  // Tickets go on counting, so the loads of the last workgroup have all finished.
  for (Scoreboard& board : scoreboards_) board.finished = board.issued;
  std::ranges::fill(cells_, Cell{});
  interval_ = 1;
}

void Sanitizer::check_arrived(const Wave& wave, const Operand& operand) const {
  const Scoreboard& board = scoreboards_[wave.index];
  const u32 halves = operand.bits == 32 ? 3 : operand.shift < 16 ? 1 : 2;
  for (u32 i = 0; i < operand.count; ++i) {
    const PendingLoad& load = board.registers[slot_of(operand) + i];
    if (i32(load.ticket - board.finished[size_t(load.queue)]) <= 0 || !(load.halves & halves)) continue;
    const char* file = operand.kind == Operand::Scalar ? "s" : operand.reg < kAccumulators ? "v" : "a";
    throw Fault(Status::LaunchFailure, "missing-wait", u32(std::countr_zero(wave.exec())) % 64,
                text("register ", file, operand.reg % kAccumulators + i, " is used before the wait for the `",
                     load.instruction->name, "` that loads it"),
                Json().add("other_code_address", load.instruction->address));
  }
}

void Sanitizer::before(const Wave& wave, const Instruction& instruction) {
  const Meaning& meaning = *instruction.meaning;
  for (const Instruction& part : instruction.parts.empty() ? std::span(&instruction, 1) : instruction.parts) {
    for (Operand source : part.src) {
      if (!is_register(source)) continue;
      if (meaning.access.kind == MemoryAccess::Store && meaning.access.bytes <= 2 &&
          source.reg == part.src[kData].reg && source.kind == Operand::Vector) {
        source.bits = 16;
        source.shift = meaning.access.half == MemoryAccess::High ? 16 : 0;
      }
      check_arrived(wave, source);
    }
  }
  if (meaning.category < Category::ScalarMemory) return;

  Scoreboard& board = scoreboards_[wave.index];
  const Queue queue = meaning.category == Category::ScalarMemory ? Queue::ScalarMemory
                      : meaning.category == Category::Lds        ? Queue::Lds
                                                                 : Queue::VectorMemory;
  if (instruction.format == Format::Flat) ++board.issued[size_t(Queue::Lds)];
  // From generation 10, what returns nothing has a counter of its own.
  const bool only_stores = meaning.access.kind != MemoryAccess::None && !instruction.dst && !instruction.to_lds;
  if (queue == Queue::VectorMemory && only_stores && wave.chip->generation > 9) return;
  const u32 ticket = ++board.issued[size_t(queue)];
  const u8 halves = meaning.access.half == MemoryAccess::Whole ? 3 : u8(meaning.access.half);
  for (u32 i = 0; is_register(instruction.dst) && i < instruction.dst.count; ++i) {
    board.registers[slot_of(instruction.dst) + i] = {ticket, queue, halves, &instruction};
  }
}

void Sanitizer::wait(const Wave& wave, Queue queue, u32 unfinished) {
  Scoreboard& board = scoreboards_[wave.index];
  const size_t index = size_t(queue);
  if (queue == Queue::ScalarMemory && unfinished != 0) return;
  if (board.issued[index] - board.finished[index] > unfinished)
    board.finished[index] = board.issued[index] - unfinished;
}

void Sanitizer::touch_lds(const Wave& wave, const Instruction& instruction, MemoryAccess::Kind kind, const u64* places,
                          u64 lanes, u32 bytes) {
  for (const u32 lane : Bits{lanes}) {
    const u32 begin = u32(places[lane] - address_of(group_.lds)), end = begin + bytes;
    const bool whole_words = (begin | bytes) % 4 == 0;
    for (u32 word = begin & ~3u; word < end; word += 4) {
      Cell& cell = cells_[word / 4];
      if (cell.interval != interval_) cell.interval = interval_, cell.writers = cell.readers = 0;
      if (whole_words && touch_quiet_word(wave, instruction, kind, word)) continue;
      const u32 first = std::max(word, begin), last = std::min(word + 4, end);
      touch({wave, instruction, kind, lane, first}, cell, u32(low_bits(8 * (last - first))) << 8 * (first - word));
    }
  }
}

// A short cut for nearly all accesses: to a word that nothing has written since the last barrier.
inline bool Sanitizer::touch_quiet_word(const Wave& wave, const Instruction& instruction, MemoryAccess::Kind kind,
                                        u32 offset) {
  Cell& cell = cells_[offset / 4];
  const u32 mine = (wave.index + 1) * kEachByte;
  if (cell.writers != 0 || kind == MemoryAccess::Atomic) return false;
  if (kind == MemoryAccess::Store) {
    if (cell.readers != 0) return false;
    cell.writers = mine;
    note_write(wave, instruction, offset, ~0u);
    return true;
  }
  if (cell.written != ~0u || cell.ticket != 0) return false;
  if (cell.readers == mine || cell.readers == kSeveral * kEachByte) return true;
  if (cell.readers != (cell.readers & 0xff) * kEachByte) return false;
  const bool is_other = cell.readers != 0;
  cell.reads[is_other] = {instruction.address, wave.index};
  cell.readers = is_other ? kSeveral * kEachByte : mine;
  return true;
}

inline void Sanitizer::note_write(const Wave& wave, const Instruction& instruction, u32 offset, u32 mask) {
  Cell& cell = cells_[offset / 4];
  cell.written |= mask;
  cell.value = load<u32>(group_.lds + (offset & ~3u));
  cell.write = {instruction.address, wave.index};
  cell.ticket = instruction.to_lds ? scoreboards_[wave.index].issued[size_t(Queue::VectorMemory)] : 0;
}

void Sanitizer::touch(const Touch& access, Cell& cell, u32 mask) {
  const u32 me = access.wave.index + 1;
  const Site here{access.instruction.address, access.wave.index};
  const bool writes = access.kind != MemoryAccess::Load, atomic = access.kind == MemoryAccess::Atomic;
  if (access.kind != MemoryAccess::Store) {
    if ((cell.written & mask) != mask) {
      throw Fault(Status::LaunchFailure, "uninitialized-lds", access.lane,
                  text("a read of byte ", access.offset, " of LDS, which nothing has written"),
                  Json().add("offset", access.offset));
    }
    if (cell.ticket != 0 &&
        i32(cell.ticket - scoreboards_[cell.write.wave].finished[size_t(Queue::VectorMemory)]) > 0) {
      throw Fault(Status::LaunchFailure, "missing-wait", access.lane,
                  text("byte ", access.offset, " of LDS is read before the wait for the load that fills it"),
                  Json().add("offset", access.offset).add("other_code_address", cell.write.address));
    }
    cell.ticket = 0;
  }

  const u32 value = writes ? load<u32>(group_.lds + (access.offset & ~3u)) : 0;
  const bool unread = cell.readers == 0;
  // Bytes with one history are judged together.
  const bool alike = mask == ~0u && cell.writers == (cell.writers & 0xff) * kEachByte &&
                     cell.readers == (cell.readers & 0xff) * kEachByte;
  for (u32 byte = 0; byte < (alike ? 1u : 4u); ++byte) {
    if (!bit(mask, 8 * byte)) continue;
    const u32 span = alike ? ~0u : 0xffu << 8 * byte;
    const auto set = [&](u32& word, u32 who) { word = alike ? who * kEachByte : with_byte(word, byte, who); };
    const u32 writer = field(cell.writers, 8 * byte, 8), reader = field(cell.readers, 8 * byte, 8);
    const bool by_others = writer != 0 && (writer & ~kAtomicFlag) != me;
    const bool by_atomics = writer != kSeveral && (writer & kAtomicFlag);
    if (!writes) {
      if (by_others && writer != kSeveral) race(access, "writes", cell.write);
      if (reader != 0 && reader != me) cell.reads[1] = here;
      set(cell.readers, reader == 0 || reader == me ? me : kSeveral);
    } else if (!atomic && by_others && !by_atomics && ((value ^ cell.value) & span) == 0) {
      set(cell.writers, kSeveral);
    } else {
      if (by_others && !(atomic && by_atomics)) race(access, "writes", cell.write);
      if (reader != 0 && reader != me) race(access, "reads", cell.reads[cell.reads[0].wave == here.wave]);
      set(cell.writers, by_others ? kAtomics : atomic && writer != me ? me | kAtomicFlag : me);
    }
  }

  if (writes) note_write(access.wave, access.instruction, access.offset, mask);
  if (!writes && unread) cell.reads[0] = here;
}

void Sanitizer::race(const Touch& access, const char* other_deed, Site other) const {
  throw Fault(Status::LaunchFailure, "lds-race", access.lane,
              text("a race on byte ", access.offset, " of LDS: wave ", access.wave.index,
                   access.kind == MemoryAccess::Load ? " reads" : " writes", " it and wave ", other.wave, " ",
                   other_deed, " it, with no barrier between them"),
              Json().add("offset", access.offset).add("other_code_address", other.address));
}

void Sanitizer::open_barrier() {
  for (const Wave& wave : group_.waves) {
    if (wave.state != Wave::Ended) continue;
    const Triple thread = group_.dispatch.thread_at(wave.index * wave.lanes);
    throw Fault(
        Status::LaunchFailure, "barrier", 0,
        text("wave ", wave.index, ", which starts at thread ", thread, ", ended without reaching this barrier"));
  }
  ++interval_;
}

}  // namespace emu
