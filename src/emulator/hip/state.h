// What the HIP functions share: the devices and what lives on them.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>

#include "exec/launch.h"
#include "timing/card.h"

#ifdef _WIN32
#define EMU_API extern "C" __declspec(dllexport)
#else
#define EMU_API extern "C" __attribute__((visibility("default")))
#endif

namespace emu::hip {

constexpr u32 kThreadsPerMultiprocessor = 2048;

// Work runs when it is submitted. As on a GPU, its fault is reported by the next call that waits for the device.
using Work = std::function<void()>;

struct Device {
  std::string target_id;
  const Chip* chip;  // null if it is not in the table
  std::exception_ptr fault;

  u32 lds_bytes() const { return chip ? chip->lds_bytes : 65536; }
};

struct Allocation {
  enum Kind { Host = 1, OnDevice = 2, Managed = 3, Registered };
  Region region;
  Kind kind;
  int device;
};

struct Module {
  Module(const u8* source, const Device& owner, int ordinal);

  const int device;
  const CodeObject code;
};

struct Function {
  std::shared_ptr<Module> module;
  const Kernel* kernel;
};

struct Graph {
  std::vector<Work> nodes;
};

struct Capture {
  Graph graph;
  bool relaxed = false, spoiled = false;
  const void* origin = nullptr;  // the stream that began it
};

struct Stream {
  int device;
  bool blocking = true;
  std::shared_ptr<Capture> capture;
};

struct Event {
  int device;
  bool timed;
  std::optional<std::chrono::steady_clock::time_point> time;
  std::weak_ptr<Capture> capture;
};

// Handles are numbers that are never used twice, so a stale one is always recognised.
template <typename T>
class Handles {
 public:
  Handles(const char* noun, Status unknown) : noun_(noun), unknown_(unknown) {}

  void* add(std::shared_ptr<T> object);
  const std::shared_ptr<T>& at(const void* handle) const {
    const auto found = objects.find(handle);
    if (found == objects.end()) fail(unknown_, "there is no ", noun_, " ", Hex{address_of(handle)});
    return found->second;
  }
  void remove(const void* handle) { at(handle), objects.erase(handle); }

  std::map<const void*, std::shared_ptr<T>> objects;

 private:
  const char* noun_;
  Status unknown_;
};

void* next_handle();

template <typename T>
void* Handles<T>::add(std::shared_ptr<T> object) {
  void* handle = next_handle();
  objects.emplace(handle, std::move(object));
  return handle;
}

struct State {
  State();

  int add_device(std::string_view target_id);
  Device& device(int ordinal);
  int current_ordinal();
  Stream& stream(const void* handle);

  // Runs the work, or adds it to the graph that the stream is capturing.
  void submit(const void* stream, Work work);
  // Reports the device's fault, once.
  void synchronize(int ordinal);
  // For a call that no capture allows. With `unless_relaxed`, one in the relaxed mode does.
  void forbid_during_capture(const char* call, bool unless_relaxed);

  std::mutex mutex;  // held in every call, except while a kernel runs
  std::deque<Device> devices;
  std::string why_no_device = "no device is visible";
  std::deque<Stream> default_streams;
  std::multimap<u64, Allocation> allocations;
  Handles<Module> modules{"module", Status::InvalidHandle};
  Handles<Function> functions{"function", Status::InvalidHandle};
  Handles<Stream> streams{"stream", Status::ContextIsDestroyed};
  Handles<Event> events{"event", Status::InvalidHandle};
  Handles<Graph> graphs{"graph", Status::InvalidValue};
  bool profiling = false;
  std::vector<std::string> profiles;
};

State& state();

struct ThreadState {
  int device = 0;
  Status last_status = Status::Success;
  std::string message, finding, answer;
  // While there is a card, this thread's launches are estimated for it. They then run only if `finishes`.
  std::optional<timing::Card> card;
  bool finishes = true;
  std::string estimates;  // a line of JSON for each
};
ThreadState& thread_state();

// Records the exception that is being handled, and returns its code.
int report_failure();

// The frame of every HIP function.
template <typename Body>
int call(const Body& body) noexcept {
  try {
    const std::lock_guard lock(state().mutex);
    body(state());
    return 0;
  } catch (...) {
    return report_failure();
  }
}

template <typename T>
T& required(T* pointer) {
  if (pointer == nullptr) fail(Status::InvalidValue, "a pointer that is needed is null");
  return *pointer;
}

}  // namespace emu::hip
