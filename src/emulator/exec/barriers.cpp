#include "exec/barriers.h"

#include "checks/sanitizer.h"

namespace emu {
namespace {

Barrier& barrier_of(Group& group, i32 barrier) {
  if (barrier == kClusterBarrier) return group.cluster->barrier;
  const u32 count = group.dispatch.kernel.named_barriers;
  if (barrier < 1 || u32(barrier) > count) {
    fail(Status::LaunchFailure, "there is no barrier ", barrier, ": the kernel has asked for ", count, " named ones");
  }
  return group.named_barriers[size_t(barrier - 1)];
}

// Outside a cluster its barrier does nothing, like the named barrier 0.
bool is_absent(const Wave& wave, i32 barrier) {
  return barrier == 0 || (barrier == kClusterBarrier && wave.group->cluster == nullptr);
}

u32& passes_of(Wave& wave, i32 barrier) {
  return barrier == kClusterBarrier ? wave.barriers.cluster_passes : wave.barriers.named_passes;
}

void pass(Wave& wave, i32 barrier) {
  --passes_of(wave, barrier);
  wave.state = Wave::Running;
  Sanitizer* sanitizer = wave.group->sanitizer.get();
  if (sanitizer) sanitizer->pass(wave, barrier, barrier_of(*wave.group, barrier).published);
}

void open_for(Group& group, i32 barrier) {
  for (Wave& wave : group.waves) {
    if (barrier != kClusterBarrier && wave.barriers.joined != barrier) continue;
    ++passes_of(wave, barrier);
    if (wave.state == Wave::Blocked && wave.barriers.awaited == barrier) pass(wave, barrier);
  }
}

void open_if_complete(Group& group, i32 barrier) {
  Barrier& counts = barrier_of(group, barrier);
  if (counts.signals == 0 || counts.signals < counts.members) return;
  counts.signals = 0;
  if (barrier != kClusterBarrier) return open_for(group, barrier);
  for (const std::unique_ptr<Group>& member : group.cluster->groups) open_for(*member, barrier);
}

}  // namespace

bool signal_barrier(Wave& wave, i32 barrier, u32 members) {
  if (is_absent(wave, barrier)) return false;
  Barrier& counts = barrier_of(*wave.group, barrier);
  if (members != 0) counts.members = members;
  if (Sanitizer* sanitizer = wave.group->sanitizer.get()) counts.published = sanitizer->signal(wave, barrier);
  const bool is_first = counts.signals++ == 0;
  open_if_complete(*wave.group, barrier);
  return is_first;
}

void wait_at_barrier(Wave& wave, i32 barrier) {
  if (barrier >= 0) barrier = wave.barriers.joined;
  if (is_absent(wave, barrier)) return;
  barrier_of(*wave.group, barrier);
  if (passes_of(wave, barrier) != 0) return pass(wave, barrier);
  wave.state = Wave::Blocked;
  wave.barriers.awaited = barrier;
}

void initialize_barrier(Wave& wave, i32 barrier, u32 members) {
  if (barrier > 0) barrier_of(*wave.group, barrier) = {.members = members};
}

void join_barrier(Wave& wave, i32 barrier) {
  if (barrier < 0) return;
  if (barrier > 0) barrier_of(*wave.group, barrier);
  wave.barriers.joined = barrier;
  wave.barriers.named_passes = 0;
}

bool leave_barrier(Wave& wave) {
  const i32 barrier = wave.barriers.joined;
  if (barrier == 0) return false;
  join_barrier(wave, 0);
  Barrier& counts = barrier_of(*wave.group, barrier);
  counts.members -= counts.members != 0;
  open_if_complete(*wave.group, barrier);
  return counts.members == 0;
}

void leave_cluster(Group& group) {
  if (group.cluster == nullptr || group.has_left_cluster) return;
  group.has_left_cluster = true;
  --group.cluster->barrier.members;
  open_if_complete(group, kClusterBarrier);
}

}  // namespace emu
