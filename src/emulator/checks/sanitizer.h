// Finds the mistakes of one workgroup that need a memory of what it did before. Each is thrown as a Fault.
#pragma once

#include "exec/wave.h"

namespace emu {

// The hardware's counters of unfinished memory instructions. All but scalar loads finish in order.
enum class Queue : u8 { VectorMemory, Lds, ScalarMemory, kCount };

class Sanitizer {
 public:
  explicit Sanitizer(const Group& group);

  void start();
  // Checks that the instruction's sources have arrived, and notes the loads that it starts.
  void before(const Wave& wave, const Instruction& instruction);
  void wait(const Wave& wave, Queue queue, u32 unfinished);
  // Call this after the access, with each lane's host address.
  void touch_lds(const Wave& wave, const Instruction& instruction, MemoryAccess::Kind kind, const u64* places,
                 u64 lanes, u32 bytes);
  void open_barrier();

 private:
  struct PendingLoad {
    u32 ticket = 0;  // its place in its queue, from 1
    Queue queue = Queue::VectorMemory;
    u8 halves = 0;  // of the register
    const Instruction* instruction = nullptr;
  };
  struct Scoreboard {
    std::array<u32, size_t(Queue::kCount)> issued{}, finished{};
    std::array<PendingLoad, kVectorRegisters + kScalarRegisters> registers{};
  };

  struct Site {
    u32 address = 0, wave = 0;
  };
  // The history of four bytes of LDS. `writers`, `readers` and `written` have a byte for each of them.
  struct Cell {
    u32 interval = 0;  // between barriers; `writers` and `readers` are about this one
    u32 writers = 0, readers = 0;
    u32 written = 0;
    u32 value = 0;
    u32 ticket = 0;  // of the load that writes it directly
    Site write;
    std::array<Site, 2> reads;  // of the first wave to read, and of another
  };
  struct Touch {
    const Wave& wave;
    const Instruction& instruction;
    MemoryAccess::Kind kind;
    u32 lane, offset;
  };

  void check_arrived(const Wave& wave, const Operand& operand) const;
  bool touch_quiet_word(const Wave& wave, const Instruction& instruction, MemoryAccess::Kind kind, u32 offset);
  void note_write(const Wave& wave, const Instruction& instruction, u32 offset, u32 mask);
  void touch(const Touch& access, Cell& cell, u32 mask);
  [[noreturn]] void race(const Touch& access, const char* other_deed, Site other) const;

  const Group& group_;
  std::vector<Scoreboard> scoreboards_;
  std::vector<Cell> cells_;
  u32 interval_ = 0;
};

}  // namespace emu
