// Finds a block's use of memory that an asynchronous copy, or the tensor data mover, may still be writing or reading.
//
// The emulator makes each copy at once. A wave knows that its own has finished when it has waited for it. It learns of
// another wave's at a barrier that the other signalled after such a wait, or that the copy itself arrives at.
#pragma once

#include <map>
#include <unordered_map>

#include "checks/access.h"
#include "exec/scoreboard.h"

namespace emu {

class Copies {
 public:
  explicit Copies(const Group& group) : group_(group) {}

  void start();
  // `wave` knows that its copies up to this one have finished.
  void finish(const Wave& wave, Ticket last);
  // A `place` is a barrier's number, or its address in LDS. `also` is a copy of the wave that arrives there.
  void tell(const Wave& wave, i64 place, Ticket also = {});
  void hear(const Wave& wave, i64 place);
  // `ticket` is set if the access is itself a copy.
  void touch(const Access& access, const LinePart& part, Ticket ticket) {
    if (ticket || !lines_.empty()) check(access, part, ticket);
  }

 private:
  static constexpr u32 kQueues = 3;  // from `Queue::Async` on
  // The number of the last finished copy, by wave and queue.
  using Knowledge = std::array<u32, 32 * kQueues>;

  struct Pending {
    u64 mask;
    u32 source, number;  // `source` is an index of `Knowledge`
    bool fills;
    const Instruction* instruction;
  };

  static u32 source_of(const Wave& wave, Queue queue) {
    return wave.index % 32 * kQueues + u32(queue) - u32(Queue::Async);
  }
  // Null for global memory that no copy has touched.
  std::vector<Pending>* line_of(const Access& access, u64 start, bool is_copy);
  void check(const Access& access, const LinePart& part, Ticket ticket);

  const Group& group_;
  std::vector<Knowledge> known_;  // by wave
  std::map<i64, Knowledge> told_;
  std::vector<std::vector<Pending>> lines_;                     // of LDS; empty until the first copy
  std::unordered_map<u64, std::vector<Pending>> global_lines_;  // by their start
};

}  // namespace emu
