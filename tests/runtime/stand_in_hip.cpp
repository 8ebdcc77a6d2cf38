// A HIP library that runs nothing, for the tests of discovery and of the call path. tests/support/stand_in.py copies
// it and writes each copy's settings into the file.
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#ifdef _WIN32
#define EXPORT extern "C" __declspec(dllexport)
#else
#define EXPORT extern "C" __attribute__((visibility("default")))
#endif

namespace {

// After the colon: the version, what hipInit returns (-1 ends the process), and each device's target id.
volatile char settings[256] = "stand-in settings:70100000 0 gfx942";

const std::vector<std::string>& words() {
  static const auto parsed = [] {
    std::vector<std::string> result(1);
    for (size_t i = sizeof "stand-in settings"; settings[i] != '\0'; ++i) {
      if (settings[i] == ' ') {
        result.emplace_back();
      } else {
        result.back() += settings[i];
      }
    }
    return result;
  }();
  return parsed;
}

int device_count() { return static_cast<int>(words().size()) - 2; }

thread_local int current_device = 0;
std::atomic<int> blocking_calls{0};
void (*observer)(int device, const unsigned* sizes, void* stream, void** arguments) = nullptr;

int blocking() {
  ++blocking_calls;
  return 0;
}

int new_handle(void** handle) {
  static std::atomic<size_t> next{0x1000};
  *handle = reinterpret_cast<void*>(next += 16);
  return 0;
}

}  // namespace

EXPORT void standInObserve(decltype(observer) function) { observer = function; }
// How often something was called that would spoil the capture of a graph.
EXPORT int standInBlockingCalls() { return blocking_calls; }

EXPORT int hipRuntimeGetVersion(int* version) {
  *version = std::atoi(words()[0].c_str());
  return 0;
}

EXPORT int hipInit(unsigned) {
  const int code = std::atoi(words()[1].c_str());
  if (code < 0) std::_Exit(77);
  return code == 0 && device_count() == 0 ? 100 : code;
}

EXPORT int hipGetLastError() { return 0; }
EXPORT const char* hipGetErrorName(int) { return "hipErrorOfTheStandIn"; }
EXPORT const char* hipGetErrorString(int) { return "as the test asked"; }

EXPORT int hipGetDeviceCount(int* count) {
  *count = device_count();
  return 0;
}

EXPORT int hipGetDevice(int* device) {
  *device = current_device;
  return 0;
}

EXPORT int hipSetDevice(int device) {
  if (device < 0 || device >= device_count()) return 101;
  current_device = device;
  return 0;
}

EXPORT int hipGetDevicePropertiesR0600(char* properties, int device) {
  if (device < 0 || device >= device_count()) return 101;
  std::memset(properties, 0, 1472);
  std::strcpy(properties, "Stand-in");
  std::strcpy(properties + 1160, words()[2 + device].c_str());
  return 0;
}

EXPORT int hipDeviceGetAttribute(int* value, int attribute, int) {
  constexpr int kMaxGridX = 29, kMaxThreads = 56, kMultiprocessors = 63;
  *value = attribute == kMaxGridX ? 0x7fffffff : attribute == kMaxThreads ? 1024 : 65536;
  if (attribute == kMultiprocessors) *value = 8;
  return 0;
}

EXPORT int hipModuleLoadData(void** module, const void*) { return new_handle(module); }
EXPORT int hipModuleUnload(void*) { return blocking(); }
EXPORT int hipModuleGetFunction(void** function, void*, const char*) { return new_handle(function); }

EXPORT int hipModuleLaunchKernel(void*, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                                 unsigned block_y, unsigned block_z, unsigned lds, void* stream, void** arguments,
                                 void**) {
  const unsigned sizes[] = {grid_x, grid_y, grid_z, block_x, block_y, block_z, lds};
  if (observer != nullptr) observer(current_device, sizes, stream, arguments);
  return 0;
}

EXPORT int hipDeviceSynchronize() { return blocking(); }
EXPORT int hipStreamCreateWithFlags(void** stream, unsigned) { return new_handle(stream); }
EXPORT int hipStreamDestroy(void*) { return 0; }
EXPORT int hipStreamSynchronize(void*) { return blocking(); }
EXPORT int hipStreamWaitEvent(void*, void*, unsigned) { return 0; }
EXPORT int hipEventCreateWithFlags(void** event, unsigned) { return new_handle(event); }
EXPORT int hipEventDestroy(void*) { return 0; }
EXPORT int hipEventRecord(void*, void*) { return 0; }
EXPORT int hipEventSynchronize(void*) { return blocking(); }
EXPORT int hipEventElapsedTime(float*, void*, void*) { return 801; }

EXPORT int hipMalloc(void** address, size_t bytes) {
  *address = std::malloc(bytes);
  return *address == nullptr ? 2 : blocking();
}

EXPORT int hipFree(void* address) {
  std::free(address);
  return blocking();
}

EXPORT int hipMemcpy(void* to, const void* from, size_t bytes, int) {
  std::memcpy(to, from, bytes);
  return blocking();
}

EXPORT int hipMemsetAsync(void* to, int value, size_t bytes, void*) {
  std::memset(to, value, bytes);
  return 0;
}
