#include "driver.h"

#include <algorithm>
#include <utility>

#ifndef _WIN32
#include <pthread.h>
#endif

#include "error.h"
#include "shared_library.h"

namespace flydsl {
namespace {

constexpr int kMajor = 10'000'000;
constexpr int kMinor = 100'000;
// The first release that knows every hidden kernel argument of code object version 5.
constexpr int kOldestVersion = 6 * kMajor + 1 * kMinor;
// HIP refuses a launch above this in y and z, whatever the device reports.
constexpr uint32_t kMaxGridYZ = 65536;

std::string release(int version) { return text(version / kMajor, ".", version % kMajor / kMinor); }

template <typename Function>
bool resolve(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(find_symbol(library, name));
  return function != nullptr;
}

template <size_t N>
std::string terminated(const char (&field)[N]) {
  return std::string(field, std::find(field, field + N, '\0'));
}

const char* or_empty(const char* message) { return message != nullptr ? message : ""; }

// A forked child has neither HIP's threads nor its mappings, so HIP would crash or hang there.
bool was_forked_from_hip = false;

void watch_for_forks() {
#ifndef _WIN32
  [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, [] { was_forked_from_hip = true; });
#endif
}

}  // namespace

std::string_view stream_advice(int code, const void* stream) {
  if (stream == nullptr) return "";
  if (code == hip::kErrorInvalidDevice || code == hip::kErrorInvalidHandle) {
    return ". The stream must belong to that device.";
  }
  if (code == hip::kErrorInvalidValue || code == hip::kErrorContextIsDestroyed) {
    return ". The stream may have been destroyed, or come from another copy of HIP.";
  }
  return "";
}

Driver& Driver::open(const std::string& path) {
  struct Registry {
    std::mutex mutex;
    std::map<void*, std::unique_ptr<Driver>> drivers;
  };
  // Never destroyed: at exit HIP may already be gone, and other threads may still be launching.
  static Registry& registry = *new Registry;

  void* library = load_library(path);
  const std::lock_guard lock(registry.mutex);
  std::unique_ptr<Driver>& driver = registry.drivers[library];
  if (!driver) driver.reset(new Driver(library, path));
  return *driver;
}

Driver::Driver(void* library, const std::string& requested_path) {
  int (*get_version)(int*) = nullptr;
  if (!resolve(library, "hipRuntimeGetVersion", get_version)) {
    fail(FLYDSL_DEVICE_ERROR, requested_path, " is not a HIP library: it has no hipRuntimeGetVersion");
  }
  path_ = library_holding(reinterpret_cast<const void*>(get_version));
  if (get_version(&version_) != hip::kSuccess) {
    version_ = 0;
  } else if (version_ < kOldestVersion) {
    fail(FLYDSL_DEVICE_ERROR, path_, " is HIP ", release(version_), ", but HIP ", release(kOldestVersion),
         " or later is needed. Update the AMD driver, the HIP SDK or ROCm.");
  }

  std::string missing;
#define FLYDSL_REQUIRE(result, name, ...) \
  if (!resolve(library, #name, api_.name)) missing += missing.empty() ? #name : ", " #name;
#define FLYDSL_TRY(result, name, ...) resolve(library, #name, api_.name);
  FLYDSL_HIP_REQUIRED(FLYDSL_REQUIRE)
  FLYDSL_HIP_OPTIONAL(FLYDSL_TRY)
#undef FLYDSL_REQUIRE
#undef FLYDSL_TRY
  if (!missing.empty()) fail(FLYDSL_DEVICE_ERROR, path_, " lacks functions of HIP: ", missing);
}

void Driver::report(int code, std::string_view doing, std::string_view advice) const {
  std::string detail = api_.emuLastError != nullptr ? or_empty(api_.emuLastError()) : "";
  if (detail.empty()) detail = or_empty(api_.hipGetErrorString(code));
  const std::string name = or_empty(api_.hipGetErrorName(code));
  api_.hipGetLastError();  // or the next library to ask, such as torch, would take this error for its own
  fail(FLYDSL_DEVICE_ERROR, doing, " failed with ", name, " (", code, "): ", detail, advice);
}

int Driver::device_count() {
  const std::lock_guard lock(devices_mutex_);
  int count = 0;
  int code = api_.hipInit(0);
  if (code == hip::kSuccess) code = api_.hipGetDeviceCount(&count);
  if (code == hip::kErrorNoDevice) {
    api_.hipGetLastError();
    return 0;
  }
  check(code, "starting HIP");
  if (!is_emulator()) watch_for_forks();
  return count - static_cast<int>(emulated_devices_.size());
}

int Driver::current_device() const {
  int ordinal = 0;
  check(api_.hipGetDevice(&ordinal), "asking for the current device");
  return ordinal;
}

int Driver::stream_device(void* stream) const {
  const bool is_special = reinterpret_cast<uintptr_t>(stream) <= hip::kPerThreadStream;  // HIP may crash on these
  if (is_special || api_.hipStreamGetDevice == nullptr) return current_device();
  int ordinal = 0;
  const int code = api_.hipStreamGetDevice(stream, &ordinal);
  if (code != hip::kSuccess) report(code, "asking for the stream's device", stream_advice(code, stream));
  return ordinal;
}

Device& Driver::device(int ordinal) {
  const std::lock_guard lock(devices_mutex_);
  if (!devices_.contains(ordinal)) devices_.emplace(ordinal, std::make_unique<Device>(*this, ordinal, false));
  return *devices_.at(ordinal);
}

void Driver::require_emulator() const {
  if (!api_.emuAddDevice || !api_.emuRegisterMemory || !api_.emuUnregisterMemory) {
    fail(FLYDSL_BAD_ARGUMENT, path_, " is not the emulator");
  }
}

void Driver::share(const flydsl_host_range& range) const {
  require_emulator();
  if (range.bytes == 0) return;
  const int code = api_.emuRegisterMemory(range.base, range.bytes, range.writable, range.name);
  if (code != hip::kSuccess) report(code, text("giving `", range.name, "` to the emulator"));
}

void Driver::unshare(const flydsl_host_range& range) const {
  if (range.bytes != 0 && api_.emuUnregisterMemory) api_.emuUnregisterMemory(range.base, range.bytes);
}

Device& Driver::emulated_device(const std::string& arch) {
  require_emulator();
  const std::lock_guard lock(devices_mutex_);
  if (!emulated_devices_.contains(arch)) {
    int ordinal = 0;
    check(api_.emuAddDevice(arch.c_str(), &ordinal), text("emulating ", arch));
    emulated_devices_.emplace(arch, std::make_unique<Device>(*this, ordinal, true));
  }
  return *emulated_devices_.at(arch);
}

Device::Device(Driver& owner, int index, bool is_emulated) : driver(owner), ordinal(index), emulated(is_emulated) {
  const std::string doing = text("reading the properties of device ", ordinal);
  hip::DeviceProperties properties{};
  driver.check(driver.api().hipGetDevicePropertiesR0600(&properties, ordinal), doing);
  name = terminated(properties.name);
  target_id = terminated(properties.gcn_arch_name);
  arch = target_id.substr(0, target_id.find(':'));

  const auto attribute = [&](int which) {
    int value = 0;
    driver.check(driver.api().hipDeviceGetAttribute(&value, which, ordinal), doing);
    return static_cast<uint32_t>(value);
  };
  max_threads = attribute(hip::kMaxThreadsPerBlock);
  max_lds_bytes = attribute(hip::kMaxSharedMemoryPerBlock);
  multiprocessors = attribute(hip::kMultiprocessorCount);
  max_grid = {attribute(hip::kMaxGridDimX), std::min(attribute(hip::kMaxGridDimX + 1), kMaxGridYZ),
              std::min(attribute(hip::kMaxGridDimX + 2), kMaxGridYZ)};
}

std::string Device::title() const {
  return emulated ? text("the emulated ", arch) : text("device ", ordinal, " (", name, ", ", arch, ")");
}

std::shared_ptr<const Module> Device::load(const std::string& image) {
  if (emulated) return std::make_shared<const Module>(*this, image);
  const std::lock_guard lock(modules_mutex_);
  if (const auto found = modules_.find(image); found != modules_.end()) return found->second;
  auto module = std::make_shared<const Module>(*this, image);
  modules_.emplace(module->image(), module);
  return module;
}

Module::Module(const Device& device, std::string image) : device_(device), image_(std::move(image)) {
  const CurrentDevice current(device_);
  device_.driver.check(device_.driver.api().hipModuleLoadData(&handle_, image_.data()),
                       text("loading a code object on ", device_.title()));
}

Module::~Module() { device_.driver.api().hipModuleUnload(handle_); }

void* Module::function(const std::string& name) const {
  const CurrentDevice current(device_);  // under any other device, HIP aborts
  void* found = nullptr;
  device_.driver.check(device_.driver.api().hipModuleGetFunction(&found, handle_, name.c_str()),
                       text("finding kernel `", name, "` on ", device_.title()));
  return found;
}

CurrentDevice::CurrentDevice(const Device& device) : device_(device), previous_(device.driver.current_device()) {
  if (was_forked_from_hip && !device.driver.is_emulator()) {
    fail(FLYDSL_DEVICE_ERROR, "this process was forked after HIP had started, so it cannot use ", device.title(),
         ". Fork before the first use of a GPU, or start the process with multiprocessing's \"spawn\".");
  }
  if (previous_ != device_.ordinal) {
    device_.driver.check(device_.driver.api().hipSetDevice(device_.ordinal), "selecting the device");
  }
}

CurrentDevice::~CurrentDevice() {
  if (previous_ != device_.ordinal) device_.driver.api().hipSetDevice(previous_);
}

}  // namespace flydsl
