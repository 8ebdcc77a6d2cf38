// Finds the mistakes of one workgroup that need a memory of what it did before. Each is thrown as a Fault.
#pragma once

#include "checks/copies.h"
#include "checks/marks.h"
#include "checks/operands.h"
#include "checks/races.h"
#include "exec/observer.h"

namespace emu {

class Sanitizer final : public Observer {
 public:
  explicit Sanitizer(const Group& group);

  void start() override;
  // Checks that the instruction's sources have arrived, and notes the loads that it starts.
  void issue(const Wave& wave, const Instruction& instruction) override;
  void wait(const Wave& wave, Queue queue, u32 unfinished) override;
  void open_barrier() override;

  // What an instruction's access counts as.
  Access access_of(const Wave& wave, const Instruction& instruction, MemoryAccess::Kind kind, bool in_lds,
                   const u64* places, u64 lanes, u32 bytes) const;
  // Call this after a read, and before a write. It carries out a plain write itself.
  void touch(Access& access);
  void after_atomic(const Access& access);
  void mark(const Wave& wave, Mark mark);

  // A barrier that counts orders what came before a signal and what follows a wait. `signal` returns its time.
  Time signal(const Wave& wave, i32 barrier);
  void pass(const Wave& wave, i32 barrier, Time signalled);
  // At a barrier in LDS. A wave waits there by reading it.
  void arrive(const Wave& wave, const Instruction& instruction, u32 lane, u32 offset);

 private:
  struct PendingLoad {
    Ticket ticket;
    u8 halves = 0;  // of the register
    const Instruction* instruction = nullptr;
  };
  struct Loads {
    Scoreboard board;
    std::array<PendingLoad, kRegisterSlots> registers{};
  };

  struct State {
    u64 launched = 0;                          // the lanes that have a thread
    bool in_atomic = false;                    // between the marks
    const Instruction* last_vector = nullptr;  // of those that compute
  };
  // The bytes of a line of LDS that have been written, and those among them that a load may still be filling.
  struct Contents {
    u64 written = 0, filling = 0;
  };
  // The load that writes a word of LDS directly.
  struct Fill {
    Ticket ticket;
    u32 wave = 0, code_address = 0;
  };

  void check_arrived(const Wave& wave, const Operand& operand, u32 halves) const;
  void check_sources(const Wave& wave, const Instruction& instruction) const;
  void check_whole_wave(const Wave& wave, const Instruction& instruction) const;
  void ask(const Wave& wave, Mark question);
  void touch_contents(const Access& access, const LinePart& part);
  void poll(const Access& access);
  Ticket ticket_of_copy(const Wave& wave, const Instruction& instruction) const;

  const Group& group_;
  std::vector<Loads> loads_;
  std::vector<State> states_;
  std::vector<Contents> contents_;
  std::vector<Fill> fills_;
  bool has_wrong_index_ = false;
  std::map<u64, Time> arrivals_;  // the latest, by the address of a barrier in LDS
  Copies copies_;
  Races races_;
};

}  // namespace emu
