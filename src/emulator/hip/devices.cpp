// HIP's functions for starting, for devices and for errors.
#include <algorithm>
#include <utility>

#include "hip/state.h"

using namespace emu;
using namespace emu::hip;

namespace {

constexpr int kVersion = 70'100'000;

// A property, with its number as an attribute and its offsets in the two layouts of hipDeviceProp_t. 0 is "absent".
struct Property {
  int attribute;
  u32 offset, old_offset;
  i64 value;
  bool is_size = false;
};

std::vector<Property> properties_of(const Device& device) {
  const std::string_view arch = std::string_view(device.target_id).substr(0, device.target_id.find(':'));
  const int major = std::atoi(std::string(arch.substr(3, std::max<size_t>(arch.size(), 5) - 5)).c_str());
  return {
      {84, 288, 256, i64{16} << 30, true},                        // memory
      {74, 296, 264, device.lds_bytes(), true},                   // LDS for a block
      {10002, 0, 0, device.lds_bytes()},                          // LDS for a multiprocessor
      {71, 304, 272, 65536},                                      // registers for a block
      {87, 308, 276, device.chip ? device.chip->wave_size : 64},  // wave size
      {56, 320, 280, 1024},                                       // threads in a block
      {26, 324, 284, 1024},
      {27, 328, 288, 1024},
      {28, 332, 292, 1024},  // in each dimension
      {29, 336, 296, 0x7fffffff},
      {30, 340, 300, 65536},
      {31, 344, 304, 65536},  // blocks in each dimension
      {23, 360, 328, major},
      {61, 364, 332, arch[arch.size() - 2] - '0'},  // version
      {63, 388, 336, 16},                           // multiprocessors
      {57, 0, 0, kThreadsPerMultiprocessor},        // threads on one
      {16, 396, 652, 0},                            // integrated
      {10, 0, 0, 0},                                // cooperative launch
      {5, 0, 0, 0},
      {19, 0, 0, 0},
      {59, 0, 0, 0},
      {60, 0, 0, 0},  // clock, L2 cache, memory bus and clock: there are none
  };
}

std::string name_of(const Device& device) { return text("Emulated ", split(device.target_id, ':')[0]); }

int get_properties(u8* to, int ordinal, bool old_layout) {
  return call([&](State& s) {
    const Device& device = s.device(ordinal);
    std::memset(&required(to), 0, old_layout ? 792 : 1472);
    name_of(device).copy(reinterpret_cast<char*>(to), 255);
    device.target_id.copy(reinterpret_cast<char*>(to) + (old_layout ? 396 : 1160), 255);
    for (const Property& property : properties_of(device)) {
      const u32 offset = old_layout ? property.old_offset : property.offset;
      if (offset != 0) std::memcpy(to + offset, &property.value, property.is_size ? 8 : 4);
    }
  });
}

}  // namespace

EMU_API int hipInit(unsigned flags) {
  return call([&](State& s) {
    if (flags != 0) fail(Status::InvalidValue, "the flags of hipInit must be 0");
    s.current_ordinal();
  });
}

EMU_API int hipRuntimeGetVersion(int* version) {
  return call([&](State&) { required(version) = kVersion; });
}

EMU_API int hipDriverGetVersion(int* version) { return hipRuntimeGetVersion(version); }

EMU_API int hipGetDeviceCount(int* count) {
  return call([&](State& s) {
    required(count) = int(s.devices.size());
    s.current_ordinal();
  });
}

EMU_API int hipGetDevice(int* ordinal) {
  return call([&](State& s) { required(ordinal) = s.current_ordinal(); });
}

EMU_API int hipSetDevice(int ordinal) {
  return call([&](State& s) {
    s.device(ordinal);
    thread_state().device = ordinal;
  });
}

EMU_API int hipDeviceGet(int* device, int ordinal) {
  return call([&](State& s) {
    s.device(ordinal);
    required(device) = ordinal;
  });
}

EMU_API int hipDeviceSynchronize() {
  return call([&](State& s) {
    s.forbid_during_capture("hipDeviceSynchronize", false);
    s.synchronize(s.current_ordinal());
  });
}

EMU_API int hipGetDevicePropertiesR0600(u8* to, int ordinal) { return get_properties(to, ordinal, false); }
EMU_API int hipGetDevicePropertiesR0000(u8* to, int ordinal) { return get_properties(to, ordinal, true); }
EMU_API int hipGetDeviceProperties(u8* to, int ordinal) { return get_properties(to, ordinal, true); }

EMU_API int hipDeviceGetAttribute(int* value, int attribute, int ordinal) {
  return call([&](State& s) {
    const std::vector<Property> all = properties_of(s.device(ordinal));
    const auto found = std::ranges::find(all, attribute, &Property::attribute);
    if (found == all.end()) fail(Status::InvalidValue, "device attribute ", attribute, " is not emulated");
    required(value) = int(std::min<i64>(found->value, 0x7fffffff));
  });
}

EMU_API int hipPeekAtLastError() { return int(thread_state().last_status); }
EMU_API int hipGetLastError() { return int(std::exchange(thread_state().last_status, Status::Success)); }

EMU_API const char* hipGetErrorName(int code) {
#define EMU_ROW(name, value, description) \
  if (code == value) return "hipError" #name;
  EMU_STATUSES(EMU_ROW)
#undef EMU_ROW
  return code == 0 ? "hipSuccess" : "hipErrorUnknown";
}

EMU_API const char* hipGetErrorString(int code) {
#define EMU_ROW(name, value, description) \
  if (code == value) return description;
  EMU_STATUSES(EMU_ROW)
#undef EMU_ROW
  return code == 0 ? "no error" : "unknown error";
}
