// The C ABI of flydsl_runtime.h. No exception passes it.
#include <algorithm>
#include <new>

#include "driver.h"
#include "error.h"
#include "executable.h"
#include "flydsl_runtime.h"
#include "shared_library.h"

namespace {

using flydsl::Device;
using flydsl::Driver;
using flydsl::Executable;
namespace hip = flydsl::hip;

// A plain array, because MinGW cannot be trusted to destroy a DLL's thread-local objects.
thread_local char last_error[8192];

flydsl_status remember(flydsl_status status, std::string_view message) {
  last_error[message.copy(last_error, sizeof last_error - 1)] = '\0';
  return status;
}

template <typename Body>
flydsl_status guarded(Body body) {
  try {
    body();
    return FLYDSL_OK;
  } catch (const flydsl::Error& error) {
    return remember(error.status, error.what());
  } catch (const std::bad_alloc&) {
    return remember(FLYDSL_OUT_OF_HOST_MEMORY, "the runtime ran out of host memory");
  } catch (const std::exception& error) {
    return remember(FLYDSL_DEVICE_ERROR, error.what());
  }
}

Driver& unwrap(flydsl_driver* driver) { return *reinterpret_cast<Driver*>(driver); }
Device& unwrap(flydsl_device* device) { return *reinterpret_cast<Device*>(device); }
Executable& unwrap(flydsl_executable* executable) { return *reinterpret_cast<Executable*>(executable); }

// Calls one HIP function with the device current. `advice` tells what to add to an error, by its code.
template <typename Advice, typename Function, typename... Arguments>
flydsl_status advised_call(flydsl_device* handle, const char* doing, Advice advice, Function hip::Api::* function,
                           Arguments... arguments) {
  return guarded([&] {
    const Device& device = unwrap(handle);
    const flydsl::CurrentDevice current(device);
    const int code = (device.driver.api().*function)(arguments...);
    if (code != hip::kSuccess) device.driver.report(code, flydsl::text(doing, " on ", device.title()), advice(code));
  });
}

template <typename Function, typename... Arguments>
flydsl_status call(flydsl_device* handle, const char* doing, Function hip::Api::* function, Arguments... arguments) {
  return advised_call(handle, doing, [](int) { return ""; }, function, arguments...);
}

// The stream is asked about first, because HIP 7 crashes if an event is recorded on one that has been destroyed.
template <typename Function, typename... Arguments>
flydsl_status call_on_stream(flydsl_device* handle, void* stream, const char* doing, Function hip::Api::* function,
                             Arguments... arguments) {
  if (const flydsl_status status = guarded([&] { unwrap(handle).driver.stream_device(stream); })) return status;
  const auto advice = [stream](int code) { return flydsl::stream_advice(code, stream); };
  return advised_call(handle, doing, advice, function, arguments...);
}

const char* about_timed_events(int code) {
  return code == hip::kErrorInvalidHandle ? ". Both must have been recorded, and on that device." : "";
}

// hipMemcpy alone would not wait for non-blocking streams, and may return before an upload has arrived.
flydsl_status copy(flydsl_device* device, void* to, const void* from, size_t bytes, int kind) {
  flydsl_status status = flydsl_device_synchronize(device);
  if (status != FLYDSL_OK || bytes == 0) return status;
  status = call(device, "copying", &hip::Api::hipMemcpy, to, from, bytes, kind);
  return status == FLYDSL_OK ? flydsl_stream_synchronize(device, nullptr) : status;
}

}  // namespace

int flydsl_abi_version(void) { return FLYDSL_ABI_VERSION; }

const char* flydsl_last_error(void) { return last_error; }

flydsl_status flydsl_loaded_libraries(void (*visit)(const char* path, void* context), void* context) {
  return guarded([&] {
    for (const std::string& path : flydsl::loaded_libraries()) visit(path.c_str(), context);
  });
}

flydsl_status flydsl_driver_open(const char* path, flydsl_driver** driver, flydsl_driver_info* info) {
  return guarded([&] {
    Driver& opened = Driver::open(path);
    *driver = reinterpret_cast<flydsl_driver*>(&opened);
    *info = {opened.path().c_str(), opened.version()};
  });
}

flydsl_status flydsl_driver_device_count(flydsl_driver* driver, int* count) {
  return guarded([&] { *count = unwrap(driver).device_count(); });
}

flydsl_status flydsl_driver_current_device(flydsl_driver* driver, int* ordinal) {
  return guarded([&] { *ordinal = unwrap(driver).current_device(); });
}

flydsl_status flydsl_driver_stream_device(flydsl_driver* driver, void* stream, int* ordinal) {
  return guarded([&] { *ordinal = unwrap(driver).stream_device(stream); });
}

flydsl_status flydsl_device_open(flydsl_driver* driver, int ordinal, flydsl_device** device) {
  return guarded([&] { *device = reinterpret_cast<flydsl_device*>(&unwrap(driver).device(ordinal)); });
}

flydsl_status flydsl_device_open_emulated(flydsl_driver* emulator, const char* arch, flydsl_device** device) {
  return guarded([&] { *device = reinterpret_cast<flydsl_device*>(&unwrap(emulator).emulated_device(arch)); });
}

void flydsl_device_get_info(const flydsl_device* handle, flydsl_device_info* info) {
  const auto& device = *reinterpret_cast<const Device*>(handle);
  *info = {device.name.c_str(),  device.target_id.c_str(), device.max_threads, {},
           device.max_lds_bytes, device.multiprocessors};
  std::ranges::copy(device.max_grid, info->max_grid);
}

flydsl_status flydsl_device_synchronize(flydsl_device* device) {
  return call(device, "waiting for the work", &hip::Api::hipDeviceSynchronize);
}

flydsl_status flydsl_memory_allocate(flydsl_device* device, size_t bytes, void** address) {
  const flydsl_status status = call(device, "allocating memory", &hip::Api::hipMalloc, address, bytes);
  if (status == FLYDSL_OK) return status;
  return guarded([&] { flydsl::fail(status, last_error, " (", bytes, " bytes were asked for)"); });
}

flydsl_status flydsl_memory_free(flydsl_device* device, void* address) {
  return call(device, "freeing memory", &hip::Api::hipFree, address);
}

flydsl_status flydsl_memory_upload(flydsl_device* device, void* to, const void* from, size_t bytes) {
  return copy(device, to, from, bytes, hip::kHostToDevice);
}

flydsl_status flydsl_memory_download(flydsl_device* device, void* to, const void* from, size_t bytes) {
  return copy(device, to, from, bytes, hip::kDeviceToHost);
}

flydsl_status flydsl_memory_zero(flydsl_device* device, void* address, size_t bytes) {
  if (bytes == 0) return FLYDSL_OK;
  const flydsl_status status = call(device, "zeroing memory", &hip::Api::hipMemsetAsync, address, 0, bytes, nullptr);
  return status == FLYDSL_OK ? flydsl_stream_synchronize(device, nullptr) : status;
}

flydsl_status flydsl_stream_create(flydsl_device* device, void** stream) {
  return call(device, "creating a stream", &hip::Api::hipStreamCreateWithFlags, stream, hip::kStreamNonBlocking);
}

flydsl_status flydsl_stream_destroy(flydsl_device* device, void* stream) {
  return call(device, "destroying a stream", &hip::Api::hipStreamDestroy, stream);
}

flydsl_status flydsl_stream_synchronize(flydsl_device* device, void* stream) {
  return call_on_stream(device, stream, "waiting for a stream", &hip::Api::hipStreamSynchronize, hip::stream(stream));
}

flydsl_status flydsl_stream_wait(flydsl_device* device, void* stream, void* event) {
  return call_on_stream(device, stream, "ordering a stream after an event", &hip::Api::hipStreamWaitEvent,
                        hip::stream(stream), event, 0u);
}

flydsl_status flydsl_event_create(flydsl_device* device, void** event) {
  return call(device, "creating an event", &hip::Api::hipEventCreateWithFlags, event, 0u);
}

flydsl_status flydsl_event_destroy(flydsl_device* device, void* event) {
  return call(device, "destroying an event", &hip::Api::hipEventDestroy, event);
}

flydsl_status flydsl_event_record(flydsl_device* device, void* event, void* stream) {
  return call_on_stream(device, stream, "recording an event", &hip::Api::hipEventRecord, event, hip::stream(stream));
}

flydsl_status flydsl_event_synchronize(flydsl_device* device, void* event) {
  return call(device, "waiting for an event", &hip::Api::hipEventSynchronize, event);
}

flydsl_status flydsl_event_elapsed(flydsl_device* device, void* start, void* end, float* milliseconds) {
  return advised_call(device, "timing two events", about_timed_events, &hip::Api::hipEventElapsedTime, milliseconds,
                      start, end);
}

flydsl_status flydsl_emulator_share(flydsl_driver* emulator, const flydsl_host_range* range) {
  return guarded([&] { unwrap(emulator).share(*range); });
}

void flydsl_emulator_unshare(flydsl_driver* emulator, const flydsl_host_range* range) {
  unwrap(emulator).unshare(*range);
}

flydsl_status flydsl_executable_create(const char* arch, const void* code_object, size_t code_object_bytes,
                                       const flydsl_kernel* kernels, size_t kernel_count, const void* host_program,
                                       size_t host_program_bytes, flydsl_executable** executable) {
  return guarded([&] {
    *executable = reinterpret_cast<flydsl_executable*>(
        new Executable(arch, {static_cast<const char*>(code_object), code_object_bytes}, {kernels, kernel_count},
                       {static_cast<const char*>(host_program), host_program_bytes}));
  });
}

void flydsl_executable_destroy(flydsl_executable* executable) { delete &unwrap(executable); }

flydsl_status flydsl_executable_load(flydsl_executable* executable, flydsl_device* device) {
  return guarded([&] { unwrap(executable).load(unwrap(device)); });
}

flydsl_status flydsl_executable_visit_module(flydsl_executable* executable, flydsl_device* device,
                                             void (*visit)(void* module, void* context), void* context) {
  return guarded([&] { unwrap(executable).visit_module(unwrap(device), visit, context); });
}

flydsl_status flydsl_executable_plan(flydsl_executable* executable, const uint64_t* slots, size_t slot_count,
                                     void (*visit)(const flydsl_launch* launch, void* context), void* context) {
  return guarded([&] {
    const flydsl::Program& program = unwrap(executable).program();
    flydsl::Plan plan(program, {slots, slot_count});
    for (const flydsl::Launch& launch : plan.launches()) {
      const flydsl::LaunchSite& site = program.sites[launch.site];
      flydsl_launch shown{site.kernel.c_str(), {}, {}, launch.shared_bytes, launch.stream, plan.arguments(launch), 0};
      std::ranges::copy(launch.grid, shown.grid);
      std::ranges::copy(launch.block, shown.block);
      for (const flydsl::Argument& argument : site.arguments) shown.argument_words += argument.words();
      visit(&shown, context);
    }
  });
}

flydsl_status flydsl_executable_occupancy(flydsl_executable* executable, flydsl_device* device, const uint64_t* slots,
                                          size_t slot_count, int* blocks) {
  return guarded([&] { *blocks = unwrap(executable).occupancy(unwrap(device), {slots, slot_count}); });
}

flydsl_status flydsl_run(flydsl_executable* executable, flydsl_device* device, const uint64_t* slots,
                         size_t slot_count) {
  return guarded([&] { unwrap(executable).run(unwrap(device), {slots, slot_count}); });
}

flydsl_status flydsl_emulate(flydsl_executable* executable, flydsl_device* device, const uint64_t* slots,
                             size_t slot_count, const flydsl_host_range* ranges, size_t range_count) {
  return guarded([&] { unwrap(executable).emulate(unwrap(device), {slots, slot_count}, {ranges, range_count}); });
}
