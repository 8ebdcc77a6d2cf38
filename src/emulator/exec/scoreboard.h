// The hardware's counters of one wave's unfinished memory instructions.
#pragma once

#include "isa/chip.h"
#include "isa/meaning.h"

namespace emu {

// All but scalar loads finish in order. `Async` and `AsyncStore` share a counter, but may overtake each other.
enum class Queue : u8 { VectorMemory, Lds, ScalarMemory, Async, AsyncStore, Tensor, kCount };

// An instruction's place in its queue, from 1.
struct Ticket {
  u32 number = 0;
  Queue queue = Queue::VectorMemory;

  explicit operator bool() const { return number != 0; }
};

inline Queue queue_of_copy(const MemoryAccess& access) {
  if (access.counter != MemoryAccess::Async) return Queue::Tensor;
  return access.kind == MemoryAccess::Store ? Queue::AsyncStore : Queue::Async;
}

class Scoreboard {
 public:
  // There is no ticket for what no wait for a load counts.
  Ticket issue(const Chip& chip, const Instruction& instruction) {
    const Meaning& meaning = *instruction.meaning;
    if (meaning.category < Category::ScalarMemory || meaning.access.counter == MemoryAccess::Uncounted) return {};
    const Queue queue = meaning.access.is_copy()                     ? queue_of_copy(meaning.access)
                        : meaning.category == Category::ScalarMemory ? Queue::ScalarMemory
                        : meaning.category == Category::Lds          ? Queue::Lds
                                                                     : Queue::VectorMemory;
    if (instruction.format == Format::Flat) ++issued_[size_t(Queue::Lds)];
    const bool only_stores = meaning.access.kind != MemoryAccess::None && !instruction.dst && !instruction.to_lds;
    if (queue == Queue::VectorMemory && only_stores && chip.features.store_counter) return {};
    return {++issued_[size_t(queue)], queue};
  }

  void wait(Queue queue, u32 unfinished) {
    const size_t index = size_t(queue);
    if (queue == Queue::ScalarMemory && unfinished != 0) return;
    if (queue == Queue::Async) wait(Queue::AsyncStore, unfinished);
    if (issued_[index] - finished_[index] > unfinished) finished_[index] = issued_[index] - unfinished;
  }
  void finish_all() { finished_ = issued_; }

  Ticket last_issued(Queue queue) const { return {issued_[size_t(queue)], queue}; }
  Ticket last_finished(Queue queue) const { return {finished_[size_t(queue)], queue}; }
  bool has_finished(Ticket ticket) const { return i32(ticket.number - finished_[size_t(ticket.queue)]) <= 0; }
  bool is_idle() const { return issued_ == finished_; }

 private:
  std::array<u32, size_t(Queue::kCount)> issued_{}, finished_{};
};

}  // namespace emu
