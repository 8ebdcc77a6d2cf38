// The state of a running kernel: its launch, its workgroups and their waves.
#pragma once

#include "exec/barriers.h"
#include "exec/memory.h"
#include "isa/meaning.h"
#include "loader/code_object.h"

namespace emu {

class GlobalHistory;
class Hostcall;
class Observer;
class Sanitizer;
struct Cluster;
struct Group;

constexpr u32 kMaxLanes = 64;
// Where the buffer descriptor for scratch memory points, on the chips that use one. No host pointer is that high.
constexpr u64 kScratchDescriptorBase = u64{0xffff} << 32;

// What the workgroups of a launch share.
struct Dispatch {
  const Kernel& kernel;
  Triple grid, block;
  u32 lds_bytes;  // static and dynamic
  u64 arguments, packet;
  AddressSpace memory;
  Hostcall* hostcall;
  GlobalHistory* history;         // null unless sanitizing
  Triple cluster{1, 1, 1};        // in workgroups
  void (*interrupt)() = nullptr;  // for a host that serves the hostcalls itself

  u32 cluster_size() const { return cluster[0] * cluster[1] * cluster[2]; }
  u32 threads() const { return block[0] * block[1] * block[2]; }
  u64 groups() const { return u64{grid[0]} * grid[1] * grid[2]; }
  Triple thread_at(u32 index) const {
    return {index % block[0], index / block[0] % block[1], index / block[0] / block[1]};
  }
};

// A kernel's mistake. The scheduler adds where it happened.
struct Fault : Error {
  Fault(Status code, std::string_view what_kind, u32 in_lane, std::string what, Json more = {})
      : Error(code, std::move(what)), kind(what_kind), lane(in_lane), details(std::move(more)) {}
  std::string_view kind;
  u32 lane;
  Json details;
};

struct Wave {
  enum State : u8 { Running, Polling, AtBarrier, Blocked, Ended };  // `Blocked` is at a barrier that counts
  // Fields of the MODE register.
  static constexpr u32 kRoundSingle = 0, kRoundOther = 2, kDenormalSingle = 4, kDenormalOther = 6, kSaturates = 23;

  u32* row(u32 reg) const { return registers + reg * lanes; }
  u64 pair(u32 reg) const { return join(s[reg], s[reg + 1]); }
  u64 exec() const { return pair(kExec) & all_lanes; }
  u64 vcc() const { return pair(kVcc) & all_lanes; }
  void set_exec(u64 mask) {
    s[kExec] = u32(mask);
    if (lanes == 64) s[kExec + 1] = u32(mask >> 32);
  }

  // An operand that is the same in all lanes. One that is absent reads as 0.
  u64 read(const Operand& operand) const {
    if (operand.kind == Operand::Scalar) return operand.count == 1 ? s[operand.reg] : pair(operand.reg);
    if (operand.kind == Operand::Constant || operand.kind == Operand::None) return operand.value;
    return read_unusual(operand);
  }
  u64 read_unusual(const Operand& operand) const;
  u32 read(const Operand& operand, u32 lane) const {
    return operand.kind == Operand::Vector ? row(operand.reg)[lane] : u32(read(operand));
  }
  void write(const Operand& operand, u64 value) {
    if (operand.kind == Operand::Scc) scc = value & 1;
    if (operand.kind != Operand::Scalar) return;
    s[operand.reg] = u32(value);
    if (operand.count > 1) s[operand.reg + 1] = u32(value >> 32);
  }

  // A wave that reads the same few addresses again and again is waiting for another, and gives way.
  void note_read(const Instruction& instruction, u64 address) {
    u64& last = last_reads[instruction.address / 4 % last_reads.size()];
    repeated_reads = last == address ? repeated_reads + 1 : 0;
    last = address;
    if (repeated_reads >= 32) state = Polling, repeated_reads = 0;
  }

  u32* registers = nullptr;
  u32 lanes = 0;
  u32 pc = 0;  // the address, in the code object, of the next instruction
  u64 all_lanes = 0;
  State state = Ended;
  bool scc = false;
  u8 indexed_operands = 0;  // the sources and the destination that M0 displaces, one bit for each
  u8 banks = 0;             // as `s_set_vgpr_msb` gives them
  u32 mode = 0;
  std::array<u32, kScalarRegisters + 1> s{};

  Group* group = nullptr;
  const Chip* chip = nullptr;
  u32 index = 0;          // in the workgroup
  u8* scratch = nullptr;  // each lane's bytes in turn
  const Region* last_region = nullptr;
  std::array<u64, 13> last_reads{};
  u32 repeated_reads = 0;
  BarrierState barriers;
};

struct Group {
  // `observer` may be null.
  Group(const Dispatch& launch, Observer* observer);
  ~Group();
  // Makes this the workgroup with that number, as the hardware starts it. Those of a cluster are neighbours.
  void start(u64 number);

  const Dispatch& dispatch;
  std::unique_ptr<Sanitizer> sanitizer;  // null unless sanitizing. It also takes part in each access
  std::vector<Observer*> observers;      // the sanitizer among them
  std::shared_ptr<u8> storage;
  u8* lds;
  std::vector<Wave> waves;
  Triple id{};
  u32 barrier_signals = 0;
  std::array<Barrier, kNamedBarriers> named_barriers{};
  Cluster* cluster = nullptr;  // null if the launch has none
  u32 rank = 0;                // in the cluster
  bool has_left_cluster = false;
};

// The workgroups that run together: one, unless the launch has clusters.
struct Cluster {
  std::vector<std::unique_ptr<Group>> groups;
  Barrier barrier;
};

}  // namespace emu
