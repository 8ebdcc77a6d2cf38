// Runs a host program, which only lists launches: nothing here touches a device.
#pragma once

#include <cstddef>
#include <memory_resource>
#include <span>

#include "program.h"

namespace flydsl {

inline constexpr std::array<int64_t, 3> kNoCluster{1, 1, 1};

struct Launch {
  uint32_t site;
  std::array<int64_t, 3> grid, block;
  int64_t shared_bytes;
  uint64_t stream;
  size_t first_argument;  // in Plan::arguments
  std::array<int64_t, 3> cluster;
};

// The launches of one call. An ordinary call fits in the object itself, and allocates nothing.
class Plan {
 public:
  Plan(const Program& program, std::span<const uint64_t> slots);

  std::pmr::memory_resource* memory() { return &memory_; }
  std::span<const Launch> launches() const { return launches_; }
  uint64_t* arguments(const Launch& launch) { return arguments_.data() + launch.first_argument; }

 private:
  void add_launch(const Program& program, uint32_t site_index, std::span<const uint64_t> registers);

  std::byte storage_[8192];
  std::pmr::monotonic_buffer_resource memory_{storage_, sizeof storage_};
  std::pmr::vector<Launch> launches_{&memory_};
  std::pmr::vector<uint64_t> arguments_{&memory_};
  std::array<int64_t, 3> next_cluster_ = kNoCluster;
};

}  // namespace flydsl
