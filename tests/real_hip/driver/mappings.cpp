#include "mappings.h"

#include <cerrno>
#include <map>
#include <mutex>
#include <set>
#include <span>

namespace driver {
namespace {

struct Allocation {
  Region region;
  std::set<u32> gpus;
};

struct Mappings {
  std::mutex mutex;
  u64 last_handle = 0;
  std::map<u64, Allocation> allocations;
  // The host's own pages, which ROCr lends to every GPU for a copy. It never takes them back.
  std::set<std::pair<u64, u64>> lent;
};

template <typename Request>
int set_mapped(Request& request, bool mapped) {
  Mappings& all = lasting<Mappings>();
  const std::lock_guard lock(all.mutex);
  const auto found = all.allocations.find(request.handle);
  if (found == all.allocations.end()) return EINVAL;
  for (const u32 gpu : std::span(reinterpret_cast<const u32*>(request.device_ids_array_ptr), request.n_devices)) {
    mapped ? void(found->second.gpus.insert(gpu)) : void(found->second.gpus.erase(gpu));
  }
  request.n_success = request.n_devices;
  return 0;
}

}  // namespace

void allocate_memory(kfd_ioctl_alloc_memory_of_gpu_args& request) {
  if ((request.flags & KFD_IOC_ALLOC_MEM_FLAGS_USERPTR) && request.mmap_offset != request.va_addr) {
    give_up("host memory cannot have another address on a GPU");
  }
  Mappings& all = lasting<Mappings>();
  const std::lock_guard lock(all.mutex);
  const bool writable = request.flags & KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE;
  request.handle = ++all.last_handle;
  request.mmap_offset = request.handle << 12;
  all.allocations[request.handle].region = {request.va_addr, request.va_addr + request.size, writable, "", nullptr};
}

int free_memory(kfd_ioctl_free_memory_of_gpu_args& request) {
  Mappings& all = lasting<Mappings>();
  const std::lock_guard lock(all.mutex);
  return all.allocations.erase(request.handle) != 0 ? 0 : EINVAL;
}

int map_memory(kfd_ioctl_map_memory_to_gpu_args& request) { return set_mapped(request, true); }
int unmap_memory(kfd_ioctl_unmap_memory_from_gpu_args& request) { return set_mapped(request, false); }

int share_memory(kfd_ioctl_svm_args& request) {
  if (request.op != KFD_IOCTL_SVM_OP_SET_ATTR) return EOPNOTSUPP;  // no attribute is kept to ask for
  Mappings& all = lasting<Mappings>();
  const std::lock_guard lock(all.mutex);
  all.lent.emplace(request.start_addr, request.start_addr + request.size);
  return 0;
}

Region allocation(u64 handle) {
  Mappings& all = lasting<Mappings>();
  const std::lock_guard lock(all.mutex);
  return all.allocations.at(handle).region;
}

AddressSpace memory_of(const Gpu& gpu) {
  Mappings& all = lasting<Mappings>();
  const std::lock_guard lock(all.mutex);
  std::vector<Region> regions;
  for (const auto& [handle, each] : all.allocations) {
    if (each.gpus.contains(gpu.id)) regions.push_back(each.region);
  }
  for (const auto& [begin, end] : all.lent) regions.push_back({begin, end, true, "", nullptr});
  return AddressSpace(std::move(regions));
}

}  // namespace driver
