#include "exec/occupancy.h"

#include <algorithm>

namespace emu {

Occupancy::Occupancy(const Kernel& kernel, u32 threads, u64 lds_bytes) {
  const Chip& chip = kernel.chip;
  const Resources& has = chip.resources;
  const bool is_wgp_mode = chip.features.workgroup_processors && bit(kernel.descriptor.resources1, 29);
  compute_units = is_wgp_mode ? 2 : 1;
  simds = compute_units * has.simds;
  group_waves = (threads + kernel.lanes - 1) / kernel.lanes;

  const u64 registers =
      round_up(std::max(u64{kernel.used_vgprs}, u64{1}) * kernel.lanes / chip.wave_size, has.register_granule);
  limits = {{"wave slots", has.wave_slots}, {"vector registers", u32(has.vector_registers / registers)}};
  if (has.scalar_registers != 0) {
    limits.push_back({"scalar registers", has.scalar_registers / std::max(kernel.used_sgprs, 1u)});
  }
  groups = std::ranges::min(limits, {}, &Limit::waves).waves * simds / group_waves;
  if (lds_bytes != 0) {
    const u32 fitting = u32(compute_units * chip.lds_bytes / lds_bytes);
    limits.push_back({"LDS", (fitting * group_waves + simds - 1) / simds});
    groups = std::min(groups, fitting);
  }
}

}  // namespace emu
