// Finds accesses to LDS and to global memory that conflict, and that nothing puts in order.
//
// A wave's instructions are in order. A barrier orders those of its block. An atomic write publishes what came before
// it, and a wave that reads it by an atomic then knows of all that was published, by any wave, up to its time. That
// is more than the wave truly knows, so a race can be missed but is never made up; and it needs no vector clock.
#pragma once

#include <unordered_set>

#include "checks/history.h"

namespace emu {

class Races {
 public:
  explicit Races(const Group& group);
  Races(const Races&) = delete;
  ~Races();

  void start();
  void open_barrier();

  // Call this first for each access. It finds the lanes of a write that meet, and has an atomic write publish.
  void begin(Access& access);
  // Checks and records. It also stores the data of a `Write`, so that no thread sees the record without the data.
  void touch(const Access& access, const LinePart& part) {
    Line& line = line_of(access, part.start);
    const bool adds_nothing =
        access.kind == Access::Read && ((part.mask & ~line.shared.load(std::memory_order_relaxed)) == 0 ||
                                        line.settled.load(std::memory_order_relaxed) == Access::Read);
    if (!adds_nothing) touch(access, part, line);
  }
  // Call this after an atomic write that returns a value, since another thread's may have come in between.
  void acquire(const Access& access, const LinePart& part);
  // Publishes all that the wave has done, as an atomic write would, and returns the time of that.
  Time release(const Wave& wave);
  // The wave knows of all that was published up to this time.
  void learn(const Wave& wave, Time time);

 private:
  struct Clock {
    Time now = 0;          // of the wave's last barrier or release
    Time horizon = 0;      // it knows of what was published up to this time
    Record known{};        // the last that it was found to know of
    bool has_news = true;  // a release now would publish more than its last did
  };
  struct OpenBook {
    u64 number = ~u64{0};
    GlobalHistory::Book* book = nullptr;
  };

  Line& line_of(const Access& access, u64 offset) {
    if (access.in_lds) return lds_[offset / kLineBytes];
    const u64 number = offset / GlobalHistory::kBookBytes;
    OpenBook& open = books_[number % books_.size()];
    if (open.number != number) open = {number, &history_.book_at(offset)};
    return open.book->line_at(offset);
  }
  void touch(const Access& access, const LinePart& part, Line& line);
  void read(const Access& access, const LinePart& part, Line& line);
  void write(const Access& access, const LinePart& part, Line& line);
  void read_atomically(const Access& access, const LinePart& part, Line& line);
  void write_atomically(const Access& access, const LinePart& part, Line& line);
  void settle(Line& line) const;
  void prefetch(const Access& access);
  void find_crowded_lanes(Access& access) const;
  void check_update(const Access& access, const LinePart& part, u64 mask, const Record& read);

  Time release_time(const Wave& wave) const { return clocks_[wave.index].now - 1; }
  Record record_of(const Access& access, Access::Kind kind, u64 mask) const;
  bool is_earlier_in_block(const Record& record, const Wave& wave) const {
    return record.block == block_ && (record.wave == wave.index || record.time < barrier_);
  }
  bool is_earlier(const Record& record, const Wave& wave);

  const Group& group_;
  GlobalHistory& history_;
  std::vector<Clock> clocks_;  // by wave
  std::vector<Line> lds_;      // since the last barrier
  std::vector<Line*> touched_lds_;
  std::array<OpenBook, 32> books_;
  std::unordered_set<u64> examined_;  // the addresses of a load and a store that are no update
  u32 block_ = 0;
  Time barrier_ = 0;
  std::pmr::memory_resource& memory_;
};

}  // namespace emu
