// Which memory each GPU may touch. ROCr chooses the addresses and maps them, and a GPU's address is the host's.
#pragma once

#include <linux/kfd_ioctl.h>

#include "exec/memory.h"
#include "machine.h"

namespace driver {

void allocate_memory(kfd_ioctl_alloc_memory_of_gpu_args& request);
int free_memory(kfd_ioctl_free_memory_of_gpu_args& request);
int map_memory(kfd_ioctl_map_memory_to_gpu_args& request);
int unmap_memory(kfd_ioctl_unmap_memory_from_gpu_args& request);
int share_memory(kfd_ioctl_svm_args& request);

Region allocation(u64 handle);
AddressSpace memory_of(const Gpu& gpu);

}  // namespace driver
