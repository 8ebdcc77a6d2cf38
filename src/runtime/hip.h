// The part of HIP's C API that the runtime uses, declared here so that building needs no ROCm.
#pragma once

#include <cstddef>
#include <cstdint>

namespace flydsl::hip {

constexpr int kSuccess = 0;
constexpr int kErrorInvalidValue = 1;
constexpr int kErrorNoDevice = 100;
constexpr int kErrorInvalidDevice = 101;
constexpr int kErrorInvalidHandle = 400;
constexpr int kErrorIllegalState = 401;
constexpr int kErrorContextIsDestroyed = 709;

// Beside the null stream, these two handles belong to whichever device is current.
constexpr uintptr_t kLegacyStream = 1, kPerThreadStream = 2;

// The legacy stream is the null stream by another name, which HIP 6.1 does not know.
inline void* stream(uintptr_t handle) { return handle == kLegacyStream ? nullptr : reinterpret_cast<void*>(handle); }
inline void* stream(void* handle) { return stream(reinterpret_cast<uintptr_t>(handle)); }

enum DeviceAttribute {
  kMaxGridDimX = 29,
  kMaxThreadsPerBlock = 56,
  kMultiprocessorCount = 63,
  kMaxSharedMemoryPerBlock = 74
};
enum CopyKind { kHostToDevice = 1, kDeviceToHost = 2 };
constexpr unsigned kStreamNonBlocking = 1;

// hipDeviceProp_tR0600 has 1472 bytes. The spare room costs nothing, and a longer struct could not overrun it.
struct alignas(8) DeviceProperties {
  char name[256];
  char unused[904];
  char gcn_arch_name[256];
  char rest[4096];
};
static_assert(offsetof(DeviceProperties, gcn_arch_name) == 1160);

// hipLaunchAttribute, for hipLaunchAttributeClusterDimension.
struct ClusterAttribute {
  int id = 4;
  alignas(8) unsigned sizes[16];
};

// HIP_LAUNCH_CONFIG.
struct LaunchConfig {
  unsigned grid[3], block[3], shared_bytes;
  void* stream;
  const ClusterAttribute* attributes;
  unsigned attribute_count;
};

// Rows are (result, name, parameters...).
#define FLYDSL_HIP_REQUIRED(ROW)                                                                                      \
  ROW(int, hipInit, unsigned)                                                                                         \
  ROW(int, hipGetLastError, void)                                                                                     \
  ROW(const char*, hipGetErrorName, int)                                                                              \
  ROW(const char*, hipGetErrorString, int)                                                                            \
  ROW(int, hipGetDeviceCount, int*)                                                                                   \
  ROW(int, hipGetDevice, int*)                                                                                        \
  ROW(int, hipSetDevice, int)                                                                                         \
  ROW(int, hipGetDevicePropertiesR0600, DeviceProperties*, int)                                                       \
  ROW(int, hipDeviceGetAttribute, int*, int, int)                                                                     \
  ROW(int, hipDeviceSynchronize, void)                                                                                \
  ROW(int, hipModuleLoadData, void**, const void*)                                                                    \
  ROW(int, hipModuleUnload, void*)                                                                                    \
  ROW(int, hipModuleGetFunction, void**, void*, const char*)                                                          \
  ROW(int, hipModuleLaunchKernel, void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, \
      void**, void**)                                                                                                 \
  ROW(int, hipStreamCreateWithFlags, void**, unsigned)                                                                \
  ROW(int, hipStreamDestroy, void*)                                                                                   \
  ROW(int, hipStreamSynchronize, void*)                                                                               \
  ROW(int, hipStreamWaitEvent, void*, void*, unsigned)                                                                \
  ROW(int, hipEventCreateWithFlags, void**, unsigned)                                                                 \
  ROW(int, hipEventDestroy, void*)                                                                                    \
  ROW(int, hipEventRecord, void*, void*)                                                                              \
  ROW(int, hipEventSynchronize, void*)                                                                                \
  ROW(int, hipEventElapsedTime, float*, void*, void*)                                                                 \
  ROW(int, hipMalloc, void**, size_t)                                                                                 \
  ROW(int, hipFree, void*)                                                                                            \
  ROW(int, hipMemcpy, void*, const void*, size_t, int)                                                                \
  ROW(int, hipMemsetAsync, void*, int, size_t, void*)

// Null where the library lacks them. Only our emulator has the `emu` functions.
#define FLYDSL_HIP_OPTIONAL(ROW)                                                         \
  ROW(int, hipStreamGetDevice, void*, int*)                                              \
  ROW(int, hipModuleOccupancyMaxActiveBlocksPerMultiprocessor, int*, void*, int, size_t) \
  ROW(int, hipDrvLaunchKernelEx, const LaunchConfig*, void*, void**, void**)             \
  ROW(int, emuAddDevice, const char*, int*)                                              \
  ROW(int, emuRegisterMemory, void*, size_t, int, const char*)                           \
  ROW(int, emuUnregisterMemory, void*, size_t)                                           \
  ROW(const char*, emuLastError, void)

struct Api {
#define FLYDSL_DECLARE(result, name, ...) result (*name)(__VA_ARGS__) = nullptr;
  FLYDSL_HIP_REQUIRED(FLYDSL_DECLARE)
  FLYDSL_HIP_OPTIONAL(FLYDSL_DECLARE)
#undef FLYDSL_DECLARE
};

}  // namespace flydsl::hip
