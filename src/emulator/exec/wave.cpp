// Gives a workgroup the registers and memory that it starts with.
#include "exec/wave.h"

#include <algorithm>

#include "checks/sanitizer.h"

namespace emu {
namespace {

Triple coordinates(u64 number, const Triple& sizes) {
  return {u32(number % sizes[0]), u32(number / sizes[0] % sizes[1]), u32(number / sizes[0] / sizes[1])};
}

Triple divided(const Triple& a, const Triple& b) { return {a[0] / b[0], a[1] / b[1], a[2] / b[2]}; }

// Four bits each: the workgroup's place in its cluster, the last place along each axis, and the last rank.
u32 describe_cluster(const Group& group) {
  const Triple& sizes = group.dispatch.cluster;
  u32 fields = (group.dispatch.cluster_size() - 1) << 24;
  for (u32 axis = 0; axis < 3; ++axis) fields |= (group.id[axis] % sizes[axis] | (sizes[axis] - 1) << 12) << 4 * axis;
  return fields;
}

void set_scalar_registers(Wave& wave, const Group& group) {
  const Dispatch& dispatch = group.dispatch;
  const KernelDescriptor& descriptor = dispatch.kernel.descriptor;
  const Features& has = wave.chip->features;
  u32 next = 0;
  const auto give = [&](u64 value, u32 count) {
    for (u32 i = 0; i < count && next < kVcc; ++i) wave.s[next++] = u32(value >> 32 * i);
  };
  if (bit(descriptor.properties, 0)) {
    give(kScratchDescriptorBase | u64{1} << 63, 2);  // swizzled
    give(join(~0u, 1 << 23), 2);                     // with the lane's number as the index
  }
  if (bit(descriptor.properties, 1)) give(dispatch.packet, 2);
  if (bit(descriptor.properties, 2)) give(0, 2);  // the queue
  if (bit(descriptor.properties, 3)) give(dispatch.arguments, 2);
  if (bit(descriptor.properties, 4)) give(0, 2);  // the dispatch's number
  if (bit(descriptor.properties, 5)) give(0, 2);  // the base of flat scratch
  if (bit(descriptor.properties, 6)) give(dispatch.kernel.scratch_bytes, 1);
  for (u32 i = 0; i < field(descriptor.preload, 0, 7); ++i) {
    const u32 offset = 4 * (field(descriptor.preload, 7, 9) + i);
    give(offset < dispatch.kernel.argument_bytes ? load<u32>(pointer_to(dispatch.arguments + offset)) : kPoison, 1);
  }

  next = field(descriptor.resources2, 1, has.always_preloads ? 6 : 5);
  if (has.architected_group_ids) {
    const Triple id = divided(group.id, dispatch.cluster);
    wave.s[kTtmp + 9] = id[0];
    wave.s[kTtmp + 7] = id[1] | id[2] << 16;
    if (has.clusters) wave.s[kTtmp + 6] = describe_cluster(group);
    wave.s[kTtmp + 8] = wave.index << 25;
  }
  for (u32 axis = 0; axis < 3; ++axis) {
    if (bit(descriptor.resources2, 7 + axis)) give(group.id[axis], 1);
  }
  if (bit(descriptor.resources2, 10)) {
    give(u32(wave.index == 0) << 31 | wave.index << has.wave_index_shift | group.waves.size(), 1);
  }
  if (bit(descriptor.resources2, 0) && !has.architected_scratch) give(0, 1);  // the wave's scratch offset
}

void set_thread_ids(Wave& wave, const Dispatch& dispatch) {
  const u32 first = wave.index * wave.lanes;
  const u32 count = std::min(wave.lanes, dispatch.threads() - first);
  const u32 axes = std::min(field(dispatch.kernel.descriptor.resources2, 11, 2) + 1, 3u);
  const bool packed = wave.chip->features.packed_thread_ids;
  Triple id = dispatch.thread_at(first);
  for (u32 lane = 0; lane < count; ++lane) {
    if (packed) {
      wave.row(0)[lane] = id[0] | (axes > 1 ? id[1] << 10 : 0) | (axes > 2 ? id[2] << 20 : 0);
    } else {
      for (u32 axis = 0; axis < axes; ++axis) wave.row(axis)[lane] = id[axis];
    }
    for (u32 axis = 0; axis < 3 && ++id[axis] == dispatch.block[axis]; ++axis) id[axis] = 0;
  }
  wave.s[kExec + 1] = 0;
  wave.set_exec(low_bits(count));
}

}  // namespace

u64 Wave::read_unusual(const Operand& operand) const {
  switch (operand.kind) {
    case Operand::Scc:
      return scc;
    case Operand::VccIsZero:
      return vcc() == 0;
    case Operand::ExecIsZero:
      return exec() == 0;
    default:
      fail(Status::NotSupported, "a vector register stands where a scalar is needed");
  }
}

Group::Group(const Dispatch& launch, Observer* observer) : dispatch(launch) {
  const Kernel& kernel = dispatch.kernel;
  waves.resize((dispatch.threads() + kernel.lanes - 1) / kernel.lanes);
  const size_t rows = kernel.accumulators != 0 ? kAccumulators + kernel.accumulators : kernel.vector_registers;
  const size_t register_bytes = 4 * rows * kernel.lanes;
  const size_t wave_bytes = register_bytes + size_t{kernel.scratch_bytes} * kernel.lanes;
  storage = allocate(waves.size() * wave_bytes + dispatch.lds_bytes);
  lds = storage.get() + waves.size() * wave_bytes;
  for (u32 index = 0; index < waves.size(); ++index) {
    Wave& wave = waves[index];
    wave.registers = reinterpret_cast<u32*>(storage.get() + index * wave_bytes);
    wave.scratch = storage.get() + index * wave_bytes + register_bytes;
    wave.lanes = kernel.lanes;
    wave.all_lanes = low_bits(kernel.lanes);
    wave.group = this;
    wave.chip = &kernel.chip;
    wave.index = index;
  }
  if (dispatch.history) sanitizer = std::make_unique<Sanitizer>(*this);
  if (sanitizer) observers.push_back(sanitizer.get());
  if (observer) observers.push_back(observer);
}

Group::~Group() = default;

void Group::start(u64 number) {
  const Kernel& kernel = dispatch.kernel;
  rank = u32(number % dispatch.cluster_size());
  id = coordinates(number / dispatch.cluster_size(), divided(dispatch.grid, dispatch.cluster));
  const Triple place = coordinates(rank, dispatch.cluster);
  for (u32 axis = 0; axis < 3; ++axis) id[axis] = id[axis] * dispatch.cluster[axis] + place[axis];
  barrier_signals = 0;
  named_barriers = {};
  has_left_cluster = false;
  poison(lds, dispatch.lds_bytes);
  const u32 resources = kernel.descriptor.resources1;
  for (Wave& wave : waves) {
    poison(wave.row(0), 4 * kernel.vector_registers * kernel.lanes);
    if (kernel.accumulators != 0) poison(wave.row(kAccumulators), 4 * kernel.accumulators * kernel.lanes);
    poison(wave.scratch, size_t{kernel.scratch_bytes} * kernel.lanes);
    wave.s.fill(kPoison);
    wave.pc = kernel.entry;
    wave.state = Wave::Running;
    wave.scc = false;
    wave.indexed_operands = wave.banks = 0;
    wave.barriers = {};
    wave.repeated_reads = 0;
    wave.mode = field(resources, 12, 8) | field(resources, 21, 1) << 8 | field(resources, 23, 1) << 9 |
                field(resources, 26, 1) << Wave::kSaturates;
    set_scalar_registers(wave, *this);
    set_thread_ids(wave, dispatch);
  }
  for (Observer* observer : observers) observer->start();
}

}  // namespace emu
