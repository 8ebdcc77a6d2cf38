#include "hip/state.h"

#include <algorithm>
#include <cstdio>
#include <utility>

namespace emu::hip {
namespace {

// What Linux reports under HSA_OVERRIDE_GFX_VERSION. Windows ignores the variable.
std::string overridden(std::string target_id) {
#ifndef _WIN32
  unsigned major, minor, stepping;
  if (std::sscanf(setting("HSA_OVERRIDE_GFX_VERSION").c_str(), "%2u.%2u.%2u", &major, &minor, &stepping) == 3) {
    return text("gfx", major, text(Hex{minor}).substr(2), text(Hex{stepping}).substr(2));
  }
#endif
  return target_id;
}

}  // namespace

State::State() {
  std::string list = setting("FLYDSL_EMULATOR_DEVICES");
  if (list.empty()) list = setting("FLYDSL_GPU_ARCH");
  if (list.empty()) list = "gfx942";
  const std::vector<std::string_view> all = split(list, ',');
  if (!std::ranges::all_of(all, [](std::string_view name) { return name.starts_with("gfx"); })) {
    why_no_device = text("the emulator's list of devices is `", list, "`, where names such as gfx942 are expected");
    return;
  }
  std::string visible = setting("HIP_VISIBLE_DEVICES");
  if (visible.empty()) visible = setting("CUDA_VISIBLE_DEVICES");
  if (visible.empty()) {
    for (const std::string_view name : all) add_device(overridden(std::string(name)));
  }
  // The list ends at the first entry that is not a device's number.
  for (const std::string_view number : split(visible, ',')) {
    size_t index = 0;
    while (index < all.size() && text(index) != number) ++index;
    if (index == all.size()) break;
    add_device(overridden(std::string(all[index])));
  }
}

int State::add_device(std::string_view target_id) {
  const Chip* chip = std::ranges::find(kChips, target_id.substr(0, target_id.find(':')), &Chip::arch);
  devices.push_back({std::string(target_id), chip != std::end(kChips) ? chip : nullptr, nullptr});
  const int ordinal = int(devices.size()) - 1;
  default_streams.push_back({ordinal, true, nullptr});
  return ordinal;
}

Device& State::device(int ordinal) {
  if (devices.empty()) fail(Status::NoDevice, why_no_device);
  if (ordinal < 0 || size_t(ordinal) >= devices.size()) {
    fail(Status::InvalidDevice, "there is no device ", ordinal, " among ", devices.size());
  }
  return devices[ordinal];
}

int State::current_ordinal() {
  device(thread_state().device);
  return thread_state().device;
}

// The handles 0, 1 and 2 are the current device's null, legacy and per-thread streams.
Stream& State::stream(const void* handle) {
  return address_of(handle) <= 2 ? default_streams[current_ordinal()] : *streams.at(handle);
}

void State::submit(const void* handle, Work work) {
  const Stream& chosen = stream(handle);
  if (chosen.capture) {
    if (chosen.capture->spoiled) fail(Status::StreamCaptureInvalidated, "an earlier error spoiled the capture");
    return chosen.capture->graph.nodes.push_back(std::move(work));
  }
  for (const auto& [unused, other] : streams.objects) {
    if (address_of(handle) > 1 || !other->capture || !other->blocking || other->device != chosen.device) continue;
    other->capture->spoiled = true;
    fail(Status::StreamCaptureImplicit, "the null stream would depend on a stream that is being captured");
  }
  Device& owner = device(chosen.device);
  if (owner.fault) std::rethrow_exception(owner.fault);
  try {
    work();
  } catch (const KernelError&) {
    owner.fault = std::current_exception();
  }
}

void State::synchronize(int ordinal) {
  if (const auto fault = std::exchange(device(ordinal).fault, nullptr)) std::rethrow_exception(fault);
}

void State::forbid_during_capture(const char* name, bool unless_relaxed) {
  for (const auto& [handle, other] : streams.objects) {
    if (!other->capture || (unless_relaxed && other->capture->relaxed)) continue;
    other->capture->spoiled = true;
    fail(Status::StreamCaptureUnsupported, name, " is not allowed while a stream is being captured");
  }
}

// Never destroyed: other threads may still be calling at exit.
State& state() {
  static State& instance = *new State;
  return instance;
}

ThreadState& thread_state() {
  thread_local ThreadState instance;
  return instance;
}

void* next_handle() {
  static u64 last = 0x1000;
  return pointer_to(last += 16);
}

int report_failure() {
  ThreadState& thread = thread_state();
  thread.finding.clear();
  try {
    throw;
  } catch (const Error& error) {
    thread.last_status = error.status;
    thread.message = error.message;
    if (const auto* in_kernel = dynamic_cast<const KernelError*>(&error)) thread.finding = in_kernel->finding;
  } catch (const std::bad_alloc&) {
    thread.last_status = Status::OutOfMemory;
    thread.message = "out of memory";
  } catch (const std::exception& error) {
    thread.last_status = Status::Unknown;
    thread.message = error.what();
  }
  return int(thread.last_status);
}

}  // namespace emu::hip
