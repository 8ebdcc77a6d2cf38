// A loaded HIP library, its devices, and the modules on them.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "flydsl_runtime.h"
#include "hip.h"

namespace flydsl {

class Device;

class Driver {
 public:
  // There is one driver for each loaded library, and it is never destroyed.
  static Driver& open(const std::string& path);

  const hip::Api& api() const { return api_; }
  const std::string& path() const { return path_; }
  int version() const { return version_; }
  bool is_emulator() const { return api_.emuAddDevice != nullptr; }

  // Leaves out the devices that emulated_device added.
  int device_count();
  int current_device() const;
  int stream_device(void* stream) const;
  Device& device(int ordinal);
  Device& emulated_device(const std::string& arch);
  void share(const flydsl_host_range& range) const;
  void unshare(const flydsl_host_range& range) const;

  void check(int code, std::string_view doing) const {
    if (code != hip::kSuccess) report(code, doing);
  }
  [[noreturn]] void report(int code, std::string_view doing, std::string_view advice = {}) const;

  // Held throughout an emulated call, so that its memory and its faults are its own.
  std::mutex& emulation_mutex() { return emulation_mutex_; }

 private:
  Driver(void* library, const std::string& requested_path);
  void require_emulator() const;

  hip::Api api_;
  std::string path_;
  int version_ = 0;
  std::mutex devices_mutex_;
  std::map<int, std::unique_ptr<Device>> devices_;
  std::map<std::string, std::unique_ptr<Device>> emulated_devices_;
  std::mutex emulation_mutex_;
};

// A code object on one device. HIP reads the image for as long as the module is loaded.
class Module {
 public:
  Module(const Device& device, std::string image);
  ~Module();
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  std::string_view image() const { return image_; }
  void* handle() const { return handle_; }
  void* function(const std::string& name) const;

 private:
  const Device& device_;
  const std::string image_;
  void* handle_ = nullptr;
};

class Device {
 public:
  Device(Driver& owner, int index, bool is_emulated);

  // "device 1 (AMD Radeon RX 9070, gfx1201)"
  std::string title() const;

  std::shared_ptr<const Module> load(const std::string& image);

  Driver& driver;
  const int ordinal;
  const bool emulated;
  std::string name;
  std::string target_id;
  std::string arch;
  uint32_t max_threads = 0;
  std::array<uint32_t, 3> max_grid{};
  uint32_t max_lds_bytes = 0;
  uint32_t multiprocessors = 0;

 private:
  // A GPU's modules are kept for good: a queued launch or a captured graph may outlive its executable, and finding
  // out would mean waiting for the device. Equal images share a module, so only new code adds to them.
  std::mutex modules_mutex_;
  std::map<std::string_view, std::shared_ptr<const Module>> modules_;
};

// What to add to an error of a call whose other arguments are known to be right. HIP 6 and 7 differ in the codes.
std::string_view stream_advice(int code, const void* stream);

// Makes a device the thread's current one for a scope. All work on a device needs one.
class CurrentDevice {
 public:
  explicit CurrentDevice(const Device& device);
  ~CurrentDevice();
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;

 private:
  const Device& device_;
  const int previous_;
};

}  // namespace flydsl
