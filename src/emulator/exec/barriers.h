// The barriers that count their signals: a workgroup's named ones, and the one that a cluster shares.
#pragma once

#include "base.h"

namespace emu {

struct Group;
struct Wave;

// The numbers that instructions give them. The named ones are 1 to `kNamedBarriers`, and 0 is none.
constexpr i32 kWorkgroupBarrier = -1, kClusterBarrier = -3, kNamedBarriers = 16;

struct Barrier {
  u32 members = 0, signals = 0;
  u64 published = 0;  // for the sanitizer: the time of the latest signal
};

// A wave's side of them.
struct BarrierState {
  i32 joined = 0, awaited = 0;
  u32 named_passes = 0, cluster_passes = 0;  // how often each has opened, and the wave not yet waited for that
};

// `members` is 0 to keep their number. Returns whether this was the first signal since the barrier opened.
bool signal_barrier(Wave& wave, i32 barrier, u32 members);
// Blocks the wave, unless the barrier has opened for it. Any named barrier stands for the one that it has joined.
void wait_at_barrier(Wave& wave, i32 barrier);
void initialize_barrier(Wave& wave, i32 barrier, u32 members);
void join_barrier(Wave& wave, i32 barrier);
// Returns whether this wave was the last member.
bool leave_barrier(Wave& wave);
// The others do not wait for a workgroup that has ended.
void leave_cluster(Group& group);

}  // namespace emu
