#include "checks/sanitizer.h"

#include <algorithm>

#include "exec/hostcall.h"
#include "exec/scheduler.h"

namespace emu {
namespace {

// To `Copies`, the barriers in LDS come after those that have numbers.
i64 place_in_lds(u64 offset) { return i64(offset) + kNamedBarriers + 1; }

}  // namespace

Sanitizer::Sanitizer(const Group& group)
    : group_(group),
      loads_(group.waves.size()),
      states_(group.waves.size()),
      contents_((group.dispatch.lds_bytes + kLineBytes - 1) / kLineBytes),
      copies_(group),
      races_(group) {}

void Sanitizer::start() {
  // Tickets go on counting, so the loads of the last workgroup have all finished.
  for (Loads& loads : loads_) loads.board.finish_all();
  for (const Wave& wave : group_.waves) states_[wave.index] = {.launched = wave.exec()};
  std::ranges::fill(contents_, Contents{});
  arrivals_.clear();
  copies_.start();
  races_.start();
}

inline void Sanitizer::check_arrived(const Wave& wave, const Operand& operand, u32 halves) const {
  const Loads& loads = loads_[wave.index];
  for (u32 i = 0; i < operand.count; ++i) {
    const PendingLoad& load = loads.registers[slot_of(operand) + i];
    if (loads.board.has_finished(load.ticket) || !(load.halves & halves)) continue;
    const u32 first = operand.reg >= kAccumulators && !wave.chip->features.register_banks ? kAccumulators : 0;
    const char* file = operand.kind == Operand::Scalar ? "s" : first == 0 ? "v" : "a";
    throw Fault(Status::LaunchFailure, "missing-wait", u32(std::countr_zero(wave.exec())) % 64,
                text("register ", file, operand.reg - first + i, " is used before the wait for the `",
                     load.instruction->name, "` that loads it"),
                Json().add("other_code_address", load.instruction->address));
  }
}

void Sanitizer::check_sources(const Wave& wave, const Instruction& instruction) const {
  const MemoryAccess& access = instruction.meaning->access;
  const bool stores_half = access.kind == MemoryAccess::Store && access.bytes <= 2 && !access.is_copy();
  for (const Instruction& part : parts_of(instruction)) {
    for (const Operand& source : part.src) {
      if (!is_register(source)) continue;
      const bool is_half = stores_half && source.reg == part.src[kData].reg && source.kind == Operand::Vector;
      const bool is_high = is_half ? access.half == MemoryAccess::High : source.shift >= 16;
      check_arrived(wave, source, !is_half && source.bits == 32 ? 3 : is_high ? 2 : 1);
    }
  }
}

void Sanitizer::issue(const Wave& wave, const Instruction& instruction) {
  const Meaning& meaning = *instruction.meaning;
  Loads& loads = loads_[wave.index];
  if (!loads.board.is_idle()) check_sources(wave, instruction);
  if (meaning.category == Category::Matrix) check_whole_wave(wave, instruction);
  if (meaning.category == Category::Vector) states_[wave.index].last_vector = &instruction;
  const Ticket ticket = loads.board.issue(*wave.chip, instruction);
  if (!ticket) return;
  const u8 halves = meaning.access.half == MemoryAccess::Whole ? 3 : u8(meaning.access.half);
  for (u32 i = 0; is_register(instruction.dst) && i < instruction.dst.count; ++i) {
    loads.registers[slot_of(instruction.dst) + i] = {ticket, halves, &instruction};
  }
}

void Sanitizer::wait(const Wave& wave, Queue queue, u32 unfinished) {
  Scoreboard& board = loads_[wave.index].board;
  board.wait(queue, unfinished);
  if (queue == Queue::Async || queue == Queue::Tensor) copies_.finish(wave, board.last_finished(queue));
  if (queue == Queue::Async) copies_.finish(wave, board.last_finished(Queue::AsyncStore));
}

Ticket Sanitizer::ticket_of_copy(const Wave& wave, const Instruction& instruction) const {
  const MemoryAccess& access = instruction.meaning->access;
  return access.is_copy() ? loads_[wave.index].board.last_issued(queue_of_copy(access)) : Ticket{};
}

Time Sanitizer::signal(const Wave& wave, i32 barrier) {
  copies_.tell(wave, barrier);
  return barrier == kWorkgroupBarrier ? 0 : races_.release(wave);
}

void Sanitizer::pass(const Wave& wave, i32 barrier, Time signalled) {
  copies_.hear(wave, barrier);
  races_.learn(wave, signalled);
}

void Sanitizer::arrive(const Wave& wave, const Instruction& instruction, u32 lane, u32 offset) {
  if (field(~contents_[offset / kLineBytes].written, offset % kLineBytes, 8) != 0) {
    throw Fault(Status::LaunchFailure, "uninitialized-lds", lane,
                text("an arrival at the barrier in byte ", offset, " of LDS, which nothing has written"),
                Json().add("offset", offset));
  }
  copies_.tell(wave, place_in_lds(offset), ticket_of_copy(wave, instruction));
  arrivals_[offset] = races_.release(wave);
}

void Sanitizer::poll(const Access& access) {
  const u64 offset = (access.places[*Bits{access.lanes}] - access.origin()) / 8 * 8;
  const auto arrival = arrivals_.find(offset);
  if (arrival == arrivals_.end()) return;
  copies_.hear(access.wave, place_in_lds(offset));
  races_.learn(access.wave, arrival->second);
}

void Sanitizer::check_whole_wave(const Wave& wave, const Instruction& instruction) const {
  const u64 absent = states_[wave.index].launched & ~wave.exec();
  if (absent == 0 || wave.exec() == 0) return;
  throw Fault(Status::LaunchFailure, "divergent-collective", *Bits{wave.exec()},
              text("`", instruction.name, "` needs the whole wave, but lane ", *Bits{absent}, " has not come here"));
}

void Sanitizer::mark(const Wave& wave, Mark mark) {
  states_[wave.index].in_atomic = mark == Mark::Atomic;
  if (is_question(mark)) ask(wave, mark);
  if (mark == Mark::Barrier && group_.waves.size() == 1) races_.open_barrier();
}

void Sanitizer::ask(const Wave& wave, Mark question) {
  const State& state = states_[wave.index];
  if (state.last_vector == nullptr || (question == Mark::Index && has_wrong_index_)) return;
  const std::optional<Fault> fault = answer(question, wave, *state.last_vector, state.launched);
  if (!fault) return;
  if (question != Mark::Index) throw *fault;
  // The kernel goes on, since an access may yet leave its array altogether, which says more.
  group_.dispatch.history->postpone(std::make_exception_ptr(locate(*fault, wave, state.last_vector)));
  has_wrong_index_ = true;
}

Access Sanitizer::access_of(const Wave& wave, const Instruction& instruction, MemoryAccess::Kind kind, bool in_lds,
                            const u64* places, u64 lanes, u32 bytes) const {
  const bool declared = states_[wave.index].in_atomic;
  const bool atomic = declared || (instruction.coherent && !in_lds);
  const Access::Kind deed = kind == MemoryAccess::Load               ? (atomic ? Access::AtomicRead : Access::Read)
                            : kind == MemoryAccess::Store && !atomic ? Access::Write
                                                                     : Access::AtomicWrite;
  // The host has a part in the protocol of this buffer.
  const Hostcall* hostcall = group_.dispatch.hostcall;
  if (hostcall && lanes != 0 && hostcall->region().holds(places[*Bits{lanes}], bytes)) lanes = 0;
  return {wave, instruction, deed, in_lds, places, lanes, bytes, nullptr, declared};
}

void Sanitizer::touch(Access& access) {
  if (access.lanes == 0) return;
  races_.begin(access);
  if (access.in_lds && !arrivals_.empty()) poll(access);
  const Ticket copy = ticket_of_copy(access.wave, access.instruction);
  for_each_part(access, [&](const LinePart& part) {
    copies_.touch(access, part, copy);
    if (access.in_lds) touch_contents(access, part);
    races_.touch(access, part);
  });
}

void Sanitizer::after_atomic(const Access& access) {
  if (access.in_lds || !access.instruction.dst) return;
  for_each_part(access, [&](const LinePart& part) { races_.acquire(access, part); });
}

inline void Sanitizer::touch_contents(const Access& access, const LinePart& part) {
  Contents& contents = contents_[part.start / kLineBytes];
  const Instruction& instruction = access.instruction;
  if (instruction.to_lds) {
    fills_.resize(contents_.size() * kLineBytes / 4);
    const Ticket ticket = loads_[access.wave.index].board.last_issued(Queue::VectorMemory);
    for (const u32 byte : Bits{part.mask & 0x1111111111111111}) {
      fills_[(part.start + byte) / 4] = {ticket, access.wave.index, instruction.address};
    }
    contents.written |= part.mask, contents.filling |= part.mask;
    return;
  }
  const MemoryAccess& meant = instruction.meaning->access;
  if (meant.kind != (meant.is_copy() ? MemoryAccess::Load : MemoryAccess::Store)) {
    if (const u64 fresh = part.mask & ~contents.written; fresh != 0) {
      const auto [lane, offset] = access.first_among(part, fresh);
      throw Fault(Status::LaunchFailure, "uninitialized-lds", lane,
                  text("a read of byte ", offset, " of LDS, which nothing has written"),
                  Json().add("offset", i64(offset)));
    }
    for (u64 left = part.mask & contents.filling; left != 0; left &= ~low_bits((*Bits{left} | 3) + 1)) {
      const Fill& fill = fills_[(part.start + *Bits{left}) / 4];
      if (loads_[fill.wave].board.has_finished(fill.ticket)) continue;
      const auto [lane, offset] = access.first_among(part, u64{1} << *Bits{left});
      throw Fault(Status::LaunchFailure, "missing-wait", lane,
                  text("byte ", offset, " of LDS is read before the wait for the load that fills it"),
                  Json().add("offset", i64(offset)).add("other_code_address", fill.code_address));
    }
  }
  contents.written |= part.mask, contents.filling &= ~part.mask;
}

void Sanitizer::open_barrier() {
  for (const Wave& wave : group_.waves) {
    if (wave.state != Wave::Ended) continue;
    const Triple thread = group_.dispatch.thread_at(wave.index * wave.lanes);
    throw Fault(
        Status::LaunchFailure, "barrier", 0,
        text("wave ", wave.index, ", which starts at thread ", thread, ", ended without reaching this barrier"));
  }
  for (const Wave& wave : group_.waves) copies_.hear(wave, kWorkgroupBarrier);
  races_.open_barrier();
}

}  // namespace emu
