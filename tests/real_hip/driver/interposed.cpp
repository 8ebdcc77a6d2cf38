// The functions of the C library and of libdrm through which ROCr reaches the kernel. LD_PRELOAD puts these first.
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <libdrm/amdgpu.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdio>

#include "machine.h"
#include "requests.h"

#define INTERPOSED extern "C" __attribute__((visibility("default")))
#define ORIGINAL(function) reinterpret_cast<decltype(&function)>(dlsym(RTLD_NEXT, #function))

using namespace driver;

namespace {

constexpr std::string_view kTopologies[] = {"/sys/devices/virtual/kfd/kfd/topology", "/sys/class/kfd/kfd/topology"};

std::atomic<bool> any_device_was_opened;

// Each device is an empty, ordinary file in the machine's folder.
std::string redirected(const char* given) {
  const std::string_view path = given;
  if (machine_folder() == nullptr) return given;
  if (path == "/dev/kfd" || path.starts_with("/dev/dri/renderD")) {
    any_device_was_opened = true;
    return text(machine_folder(), path.substr(path.rfind('/')));
  }
  for (const std::string_view topology : kTopologies) {
    if (path.starts_with(topology)) return text(machine_folder(), "/topology", path.substr(topology.size()));
  }
  return given;
}

// The file tells, and not a list of descriptors, which a child that shares our memory would spoil as it closes them.
bool is_open_on(int descriptor, std::string_view device) {
  struct stat opened, named;
  return fstat(descriptor, &opened) == 0 && stat(text(machine_folder(), "/", device).c_str(), &named) == 0 &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

bool is_driver(int descriptor) { return any_device_was_opened && descriptor >= 0 && is_open_on(descriptor, "kfd"); }

const Gpu* gpu_behind(int descriptor) {
  if (!any_device_was_opened || descriptor < 0) return nullptr;
  for (const Gpu& gpu : machine().gpus) {
    if (is_open_on(descriptor, text("renderD", gpu.render_minor))) return &gpu;
  }
  return nullptr;
}

}  // namespace

INTERPOSED int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = va_arg(rest, mode_t);
  va_end(rest);
  return openat(AT_FDCWD, redirected(path).c_str(), flags, mode);
}
INTERPOSED int open64(const char* path, int flags, ...) __attribute__((alias("open"), nonnull(1)));

INTERPOSED FILE* fopen(const char* path, const char* mode) {
  static const auto original = ORIGINAL(fopen);
  return original(redirected(path).c_str(), mode);
}
INTERPOSED FILE* fopen64(const char* path, const char* mode) { return fopen(path, mode); }

INTERPOSED DIR* opendir(const char* path) {
  static const auto original = ORIGINAL(opendir);
  return original(redirected(path).c_str());
}

// A GPU's memory, its doorbells and its registers are all plain memory, which the emulator must be able to write.
INTERPOSED void* mmap(void* address, size_t bytes, int protection, int flags, int descriptor, off_t offset) noexcept {
  if (is_driver(descriptor) || gpu_behind(descriptor)) {
    protection = PROT_READ | PROT_WRITE;
    flags = (flags & MAP_FIXED) | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    descriptor = -1, offset = 0;
  }
  return reinterpret_cast<void*>(
      syscall(SYS_mmap, address, bytes, long{protection}, long{flags}, long{descriptor}, offset));
}
INTERPOSED void* mmap64(void* address, size_t bytes, int protection, int flags, int descriptor,
                        off64_t offset) noexcept {
  return mmap(address, bytes, protection, flags, descriptor, offset);
}

INTERPOSED int ioctl(int descriptor, unsigned long request, ...) noexcept {
  va_list rest;
  va_start(rest, request);
  void* arguments = va_arg(rest, void*);
  va_end(rest);
  if (!is_driver(descriptor)) return int(syscall(SYS_ioctl, descriptor, request, arguments));
  const int error = answer(request, arguments);
  if (error != 0) errno = error;
  return error != 0 ? -1 : 0;
}

struct amdgpu_device {
  int descriptor;
  const Gpu* gpu;
};

INTERPOSED int drmOpenRender(int minor) { return open(text("/dev/dri/renderD", minor).c_str(), O_RDWR | O_CLOEXEC); }
INTERPOSED int drmClose(int descriptor) { return close(descriptor); }

INTERPOSED int amdgpu_device_initialize(int descriptor, u32* major, u32* minor, amdgpu_device_handle* device) {
  const Gpu* gpu = gpu_behind(descriptor);
  if (gpu == nullptr) return -EBADF;
  *major = 3, *minor = 57;
  *device = new amdgpu_device{fcntl(descriptor, F_DUPFD_CLOEXEC, 0), gpu};
  return 0;
}

INTERPOSED int amdgpu_device_deinitialize(amdgpu_device_handle device) {
  close(device->descriptor);
  delete device;
  return 0;
}

INTERPOSED int amdgpu_device_get_fd(amdgpu_device_handle device) { return device->descriptor; }
INTERPOSED const char* amdgpu_get_marketing_name(amdgpu_device_handle device) { return device->gpu->name.c_str(); }

INTERPOSED int amdgpu_query_gpu_info(amdgpu_device_handle device, amdgpu_gpu_info* info) {
  *info = {};
  info->family_id = device->gpu->drm_family;
  info->gpu_counter_freq = 100'000;  // kHz
  return 0;
}
