#include "checks/races.h"

#include <utility>

#include "checks/idioms.h"

namespace emu {
namespace {

[[noreturn]] void report(const Access& access, Access::Spot spot, const std::string& story, Json details) {
  const std::string place = access.name_byte(spot.offset, details);
  throw Fault(Status::LaunchFailure, access.in_lds ? "lds-race" : "global-race", spot.lane,
              text("a race on ", place, ": ", story), std::move(details));
}

[[noreturn]] void report(const Access& access, Access::Spot spot, const Record& other, bool in_same_block) {
  const Triple& grid = access.wave.group->dispatch.grid;
  const Triple block{other.block % grid[0], other.block / grid[0] % grid[1], other.block / grid[0] / grid[1]};
  const auto deed = [](u64 kind) {
    return kind == Access::Read ? " reads it" : kind == Access::AtomicWrite ? " writes it by an atomic" : " writes it";
  };
  report(access, spot,
         text("wave ", access.wave.index, deed(access.kind), " and wave ", u64{other.wave},
              in_same_block ? "" : text(" of block ", block), deed(other.kind),
              in_same_block ? ", with no barrier between them" : ", and nothing orders the two blocks"),
         Json().add("other_code_address", other.code_address));
}

void store_part(const LinePart& part, u8* memory) {
  for (u64 left = part.mask; left != 0;) {
    const u32 first = u32(std::countr_zero(left)), count = u32(std::countr_one(left >> first));
    std::memcpy(memory + first, part.data + first, count);
    left &= ~low_bits(first + count);
  }
}

}  // namespace

Races::Races(const Group& group)
    : group_(group),
      history_(*group.dispatch.history),
      clocks_(group.waves.size()),
      lds_((group.dispatch.lds_bytes + kLineBytes - 1) / kLineBytes),
      memory_(history_.borrow_memory()) {}

Races::~Races() { history_.give_back(memory_); }

void Races::start() {
  const Triple &id = group_.id, &grid = group_.dispatch.grid;
  block_ = id[0] + grid[0] * (id[1] + grid[1] * id[2]);
  std::ranges::fill(clocks_, Clock{});
  open_barrier();
}

void Races::open_barrier() {
  barrier_ = history_.tick();
  const Time horizon = std::ranges::max(clocks_, {}, &Clock::horizon).horizon;
  for (Clock& clock : clocks_) clock.now = barrier_, clock.horizon = horizon, clock.has_news = true;
  for (Line* line : touched_lds_) line->clear();
  touched_lds_.clear();
}

void Races::begin(Access& access) {
  if (!history_.finds_races) return;
  if (!access.in_lds) prefetch(access);
  if (access.kind == Access::Write) find_crowded_lanes(access);
  if (access.kind == Access::AtomicWrite) {
    release(access.wave);
  } else if (access.kind != Access::AtomicRead) {
    clocks_[access.wave.index].has_news = true;
  }
}

Time Races::release(const Wave& wave) {
  Clock& clock = clocks_[wave.index];
  const bool has_news = std::exchange(clock.has_news, false);
  clock.now = (has_news ? history_.release(block_, wave.index, barrier_) : history_.tick()) + 1;
  return release_time(wave);
}

// Where each lane has a line of its own, the waits for them can overlap.
void Races::prefetch(const Access& access) {
  const u64 others = access.lanes & (access.lanes - 1);
  if (others == 0 || access.places[*Bits{others}] - access.places[*Bits{access.lanes}] < kLineBytes) return;
  for (const u32 lane : Bits{access.lanes}) __builtin_prefetch(&line_of(access, access.places[lane]));
  for (const u32 lane : Bits{access.kind == Access::Write ? access.lanes : 0}) {
    __builtin_prefetch(pointer_to(access.places[lane]));
    line_of(access, access.places[lane]).prefetch_records();
  }
}

void Races::find_crowded_lanes(Access& access) const {
  const u64* places = access.places;
  std::array<std::pair<u64, u32>, kMaxLanes> order;
  u32 count = 0;
  bool ascends = true;
  for (const u32 lane : Bits{access.lanes}) {
    ascends &= count == 0 || order[count - 1].first + access.bytes <= places[lane];
    order[count++] = {places[lane], lane};
  }
  if (ascends) return;
  std::sort(order.begin(), order.begin() + count);
  for (u32 i = 1; i < count; ++i) {
    const u32 low = order[i - 1].second, high = order[i].second;
    const u64 gap = places[high] - places[low];
    if (gap >= access.bytes) continue;
    access.crowded |= u64{1} << low | u64{1} << high;
    if (std::memcmp(access.data + low * access.bytes + gap, access.data + high * access.bytes, access.bytes - gap) == 0)
      continue;
    report(access, {high, places[high] - access.origin()},
           text("lanes ", low, " and ", high, " of wave ", access.wave.index, " write different values to it at once"),
           Json());
  }
}

Record Races::record_of(const Access& access, Access::Kind kind, u64 mask) const {
  // An atomic write has the time of its own release, which is just before all that follows it.
  const Time time = kind == Access::AtomicWrite ? release_time(access.wave) : clocks_[access.wave.index].now;
  return {mask, time & low_bits(48), u8(access.wave.index), kind, block_, access.instruction.address};
}

bool Races::is_earlier(const Record& record, const Wave& wave) {
  if (is_earlier_in_block(record, wave)) return true;
  Clock& clock = clocks_[wave.index];
  if (clock.horizon < record.time) return false;
  if (record.kind == Access::AtomicWrite) return true;
  if (record.block == clock.known.block && record.wave == clock.known.wave && record.time <= clock.known.time) {
    return true;
  }
  if (!history_.is_published(record, clock.horizon)) return false;
  clock.known = record;
  return true;
}

void Races::learn(const Wave& wave, Time time) {
  clocks_[wave.index].horizon = std::max(clocks_[wave.index].horizon, time);
}

void Races::touch(const Access& access, const LinePart& part, Line& line) {
  const bool is_atomic = access.kind == Access::AtomicRead || access.kind == Access::AtomicWrite;
  if (access.kind == Access::AtomicRead) learn(access.wave, line.published);
  if (access.kind == Access::AtomicWrite) {
    const Time own = release_time(access.wave), last = line.publish(own);
    if (access.instruction.dst && last != own) learn(access.wave, last);
  }
  if (is_atomic && line.settled.load(std::memory_order_relaxed) == Access::AtomicWrite) return;

  if (!history_.finds_races) {
    if (access.kind == Access::Write) store_part(part, pointer_to(access.origin() + part.start));
    return;
  }
  std::unique_lock lock(line, std::defer_lock);
  if (!access.in_lds) lock.lock();
  if (access.kind == Access::AtomicRead) return read_atomically(access, part, line);
  if (access.in_lds && line.records().empty()) touched_lds_.push_back(&line);
  line.settled.store(Access::None, std::memory_order_relaxed);
  if (access.kind != Access::Read) {
    line.shared.store(line.shared.load(std::memory_order_relaxed) & ~part.mask, std::memory_order_relaxed);
  }
  if (access.kind == Access::Write) return write(access, part, line);
  is_atomic ? write_atomically(access, part, line) : read(access, part, line);
  if (!access.in_lds) settle(line);
}

// A mistake in a kernel is made by many of its blocks, so a few of them are witnesses enough.
void Races::settle(Line& line) const {
  constexpr u32 kWitnesses = 3;  // records of other blocks
  const std::span<const Record> records = line.records();
  if (records.size() <= kWitnesses) return;
  u32 others = 0;
  for (const Record& record : records) {
    if (record.kind != records[0].kind) return;
    others += record.block != block_;
  }
  const auto kind = Access::Kind(records[0].kind);
  if (others >= kWitnesses && kind != Access::Write) line.settled.store(kind, std::memory_order_relaxed);
}

// The first and the latest reader of a byte are kept. A write that follows one of them races with the other.
void Races::read(const Access& access, const LinePart& part, Line& line) {
  u64 once = 0, afar = 0, written = 0;
  for (Record& old : line.records()) {
    const u64 common = old.mask & part.mask;
    if (common == 0) continue;
    if (old.kind == Access::Read) {
      old.mask &= ~(is_earlier_in_block(old, access.wave) ? common : common & once);
      once |= old.mask;
      // Within a block, a barrier may yet put both readers before a write. The lines of LDS are cleared at one.
      if (access.in_lds || old.block != block_) afar |= old.mask & part.mask;
      continue;
    }
    written |= common;
    if (old.kind == Access::Repeat || is_earlier(old, access.wave)) continue;
    if (is_guess(group_.dispatch.kernel, access.instruction.address)) return;
    report(access, access.first_among(part, common), old, old.block == block_);
  }
  line.add(record_of(access, Access::Read, part.mask), memory_);
  line.shared.store(line.shared.load(std::memory_order_relaxed) | (afar & ~written), std::memory_order_relaxed);
}

// Several lanes write one new value to a byte. If they made it from the old one, all updates but one are lost.
void Races::check_update(const Access& access, const LinePart& part, u64 mask, const Record& read) {
  const Wave& wave = access.wave;
  if (read.kind != Access::Read || read.block != block_ || read.wave != wave.index || read.time < barrier_) return;
  if (!examined_.insert(join(read.code_address, access.instruction.address)).second) return;
  if (!is_update(group_.dispatch.kernel, read.code_address, access.instruction)) return;
  report(access, access.first_among(part, mask),
         text("several lanes of wave ", wave.index, " read it and then write it, so only one counts"),
         Json().add("other_code_address", read.code_address));
}

void Races::write(const Access& access, const LinePart& part, Line& line) {
  const Wave& wave = access.wave;
  u8* memory = pointer_to(access.origin() + part.start);
  u64 repeated = 0;
  for (const Record& old : line.records()) {
    const bool is_write = old.kind == Access::Write || old.kind == Access::Repeat;
    if (is_write && (old.mask & part.mask) != 0 && !is_earlier(old, wave)) repeated |= old.mask & part.mask;
  }
  const u64 changed = (repeated | part.crowded) != 0 ? changed_bytes(part, memory) : part.mask;
  repeated &= ~changed;

  u64 once = 0, twice = 0;
  std::vector<Record> demoted;
  for (Record& old : line.records()) {
    const u64 common = old.mask & part.mask;
    if (common == 0) continue;
    if (is_earlier(old, wave)) {
      if (const u64 lost = common & part.crowded & changed; lost != 0) check_update(access, part, lost, old);
      old.mask &= ~common;
    } else if (const u64 clash = common & ~repeated; clash != 0) {
      report(access, access.first_among(part, clash), old, old.block == block_);
    } else if (old.kind == Access::Write) {  // each of the writers may read it back
      demoted.push_back({common, old.time, old.wave, Access::Repeat, old.block, old.code_address});
      old.mask &= ~common;
    } else if (old.kind == Access::Repeat) {
      twice |= once & common, once |= common;
    }
  }
  for (const Record& record : demoted) line.add(record, memory_);
  if (repeated != 0) line.add(record_of(access, Access::Repeat, repeated & ~twice), memory_);
  line.add(record_of(access, Access::Write, part.mask & ~repeated), memory_);
  store_part(part, memory);
}

// On most chips an atomic store has the machine code of a plain one. So whatever an atomic read finds is a flag.
void Races::read_atomically(const Access& access, const LinePart& part, Line& line) {
  for (const Record& old : line.records()) {
    const bool is_write = old.kind == Access::Write || old.kind == Access::Repeat;
    if (is_write && (old.mask & part.mask) != 0 && !is_earlier(old, access.wave)) {
      learn(access.wave, history_.release_up_to(old));
    }
  }
}

// The first and the latest atomic write of a byte are kept.
void Races::write_atomically(const Access& access, const LinePart& part, Line& line) {
  const Record mine = record_of(access, Access::AtomicWrite, part.mask);
  // Code that declares nothing may have opened this lock by a store that looks plain.
  if (!access.declared && is_compare_and_swap(access.instruction)) read_atomically(access, part, line);
  u64 once = 0;
  for (Record& old : line.records()) {
    const u64 common = old.mask & part.mask;
    if (common == 0) continue;
    if (old.kind == Access::AtomicWrite) {
      if (old.time >= mine.time) continue;
      old.mask &= ~(is_earlier_in_block(old, access.wave) ? common : common & once);
      once |= old.mask;
    } else if (!is_earlier(old, access.wave) &&
               !(old.kind == Access::Read && is_guess(group_.dispatch.kernel, old.code_address))) {
      report(access, access.first_among(part, common), old, old.block == block_);
    }
  }
  line.add(mine, memory_);
}

void Races::acquire(const Access& access, const LinePart& part) {
  const Time last = line_of(access, part.start).published;
  if (last != release_time(access.wave)) learn(access.wave, last);
}

}  // namespace emu
