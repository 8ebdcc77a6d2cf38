/* The FlyDSL runtime: runs compiled launchers through a HIP library that is loaded at run time.
 *
 * Every function may be called from any thread, and leaves the thread's current HIP device as it found it.
 * Pointers must not be null unless a comment allows it. Text is UTF-8. docs/contributing/runtime.md is the manual.
 */
#ifndef FLYDSL_RUNTIME_H
#define FLYDSL_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#if !defined(_WIN32)
#define FLYDSL_API __attribute__((visibility("default")))
#elif defined(FLYDSL_RUNTIME_BUILD)
#define FLYDSL_API __declspec(dllexport)
#else
#define FLYDSL_API __declspec(dllimport)
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Raised whenever a declaration in this file changes incompatibly. */
#define FLYDSL_ABI_VERSION 1

typedef enum flydsl_status {
  FLYDSL_OK = 0,
  FLYDSL_BAD_ARGUMENT = 1, /* includes a damaged host program or code object */
  FLYDSL_BAD_LAUNCH = 2,   /* the launcher failed on the host; nothing was launched */
  FLYDSL_DEVICE_ERROR = 3, /* a HIP library could not be used or reported an error, or a kernel faulted */
  FLYDSL_OUT_OF_HOST_MEMORY = 4
} flydsl_status;

FLYDSL_API int flydsl_abi_version(void);

/* The text of this thread's latest failure, valid until its next one. */
FLYDSL_API const char* flydsl_last_error(void);

/* Drivers and devices. Both live until the process ends. */

typedef struct flydsl_driver flydsl_driver;
typedef struct flydsl_device flydsl_device;

typedef struct flydsl_driver_info {
  const char* path; /* the file that the system really loaded */
  int32_t version;  /* major * 10000000 + minor * 100000 + patch; 0 if the library will not tell without a GPU */
} flydsl_driver_info;

typedef struct flydsl_device_info {
  const char* name;
  const char* target_id; /* such as "gfx942:sramecc+:xnack-" */
  uint32_t max_threads;  /* in one block */
  uint32_t max_grid[3];
  uint32_t max_lds_bytes;
  uint32_t multiprocessors;
} flydsl_device_info;

/* Calls `visit` with the path of each shared library in this process, earliest first. */
FLYDSL_API flydsl_status flydsl_loaded_libraries(void (*visit)(const char* path, void* context), void* context);

/* Loads a HIP library, checks its version and resolves its symbols. The path must be absolute, or that of a loaded
 * library. Opening a library again gives the same driver. */
FLYDSL_API flydsl_status flydsl_driver_open(const char* path, flydsl_driver** driver, flydsl_driver_info* info);

/* Initialises HIP. A machine without a GPU gives 0, not a failure. */
FLYDSL_API flydsl_status flydsl_driver_device_count(flydsl_driver* driver, int* count);
FLYDSL_API flydsl_status flydsl_driver_current_device(flydsl_driver* driver, int* ordinal);

/* The stream must be valid. Gives the current device if the library lacks hipStreamGetDevice. */
FLYDSL_API flydsl_status flydsl_driver_stream_device(flydsl_driver* driver, void* stream, int* ordinal);

FLYDSL_API flydsl_status flydsl_device_open(flydsl_driver* driver, int ordinal, flydsl_device** device);

/* Gives the emulator's device of an architecture for flydsl_emulate, adding it on first use. */
FLYDSL_API flydsl_status flydsl_device_open_emulated(flydsl_driver* emulator, const char* arch, flydsl_device** device);

FLYDSL_API void flydsl_device_get_info(const flydsl_device* device, flydsl_device_info* info);
FLYDSL_API flydsl_status flydsl_device_synchronize(flydsl_device* device);

/* Memory. Copying waits for all work on the device first. Copying and zeroing are complete on return. */

FLYDSL_API flydsl_status flydsl_memory_allocate(flydsl_device* device, size_t bytes, void** address);
FLYDSL_API flydsl_status flydsl_memory_free(flydsl_device* device, void* address);
FLYDSL_API flydsl_status flydsl_memory_upload(flydsl_device* device, void* to, const void* from, size_t bytes);
FLYDSL_API flydsl_status flydsl_memory_download(flydsl_device* device, void* to, const void* from, size_t bytes);
FLYDSL_API flydsl_status flydsl_memory_zero(flydsl_device* device, void* address, size_t bytes);

/* Streams and events, as HIP's own handles. A null stream is the device's default stream. */

FLYDSL_API flydsl_status flydsl_stream_create(flydsl_device* device, void** stream);
FLYDSL_API flydsl_status flydsl_stream_destroy(flydsl_device* device, void* stream);
FLYDSL_API flydsl_status flydsl_stream_synchronize(flydsl_device* device, void* stream);
FLYDSL_API flydsl_status flydsl_stream_wait(flydsl_device* device, void* stream, void* event);

FLYDSL_API flydsl_status flydsl_event_create(flydsl_device* device, void** event);
FLYDSL_API flydsl_status flydsl_event_destroy(flydsl_device* device, void* event);
FLYDSL_API flydsl_status flydsl_event_record(flydsl_device* device, void* event, void* stream);
FLYDSL_API flydsl_status flydsl_event_synchronize(flydsl_device* device, void* event);
FLYDSL_API flydsl_status flydsl_event_elapsed(flydsl_device* device, void* start, void* end, float* milliseconds);

/* Executables: a code object, and the host program that launches its kernels. */

typedef struct flydsl_executable flydsl_executable;

/* What the code object's metadata says about one kernel. */
typedef struct flydsl_kernel {
  const char* name;
  const uint32_t* argument_bytes; /* the size of each explicit argument; may be null if there is none */
  uint32_t argument_count;
  uint32_t static_lds_bytes;
  uint32_t max_threads;
  uint32_t required_block[3]; /* zeros if any block will do */
} flydsl_kernel;

/* Host memory that emulated kernels may touch. Faults are reported under `name`. */
typedef struct flydsl_host_range {
  void* base;
  size_t bytes;
  const char* name;
  int writable;
} flydsl_host_range;

/* Lets every emulated kernel touch a range until it is unshared. Ranges may overlap, and may be empty. */
FLYDSL_API flydsl_status flydsl_emulator_share(flydsl_driver* emulator, const flydsl_host_range* range);
FLYDSL_API void flydsl_emulator_unshare(flydsl_driver* emulator, const flydsl_host_range* range);

/* One launch that a host program asks for. The sizes have not been checked against any device. */
typedef struct flydsl_launch {
  const char* kernel;
  int64_t grid[3];
  int64_t block[3];
  int64_t shared_bytes;
  uint64_t stream;
  const uint64_t* arguments; /* each padded with zeros to whole words */
  size_t argument_words;
} flydsl_launch;

/* Validates the host program against the kernels, and copies everything that it is given. The code object and
 * `kernels` may be empty, and then null, if the program launches nothing. */
FLYDSL_API flydsl_status flydsl_executable_create(const char* arch, const void* code_object, size_t code_object_bytes,
                                                  const flydsl_kernel* kernels, size_t kernel_count,
                                                  const void* host_program, size_t host_program_bytes,
                                                  flydsl_executable** executable);

/* Modules on a GPU stay loaded, since a queued launch or a captured graph may still need them. */
FLYDSL_API void flydsl_executable_destroy(flydsl_executable* executable);

/* Loads the code object now and not at the first run on this device. */
FLYDSL_API flydsl_status flydsl_executable_load(flydsl_executable* executable, flydsl_device* device);

/* Loads the code object, and calls `visit` with its hipModule_t while the device is current. If the launcher has no
 * kernel, there is no module and no call. */
FLYDSL_API flydsl_status flydsl_executable_visit_module(flydsl_executable* executable, flydsl_device* device,
                                                        void (*visit)(void* module, void* context), void* context);

/* Runs the host program with no device, and calls `visit` with each launch in order. */
FLYDSL_API flydsl_status flydsl_executable_plan(flydsl_executable* executable, const uint64_t* slots, size_t slot_count,
                                                void (*visit)(const flydsl_launch* launch, void* context),
                                                void* context);

/* The blocks that a multiprocessor can hold at once, for the launch that allows the fewest. Launches nothing. */
FLYDSL_API flydsl_status flydsl_executable_occupancy(flydsl_executable* executable, flydsl_device* device,
                                                     const uint64_t* slots, size_t slot_count, int* blocks);

/* Runs the host program with one slot for each argument, checks every launch that it asks for, and only then queues
 * them. Allocates no device memory and waits for nothing. `slots` may be null if there is none. */
FLYDSL_API flydsl_status flydsl_run(flydsl_executable* executable, flydsl_device* device, const uint64_t* slots,
                                    size_t slot_count);

/* The same on a device from flydsl_device_open_emulated. Kernels may touch `ranges` (which may be null if there is
 * none), run in order whatever their streams, and have finished on return. */
FLYDSL_API flydsl_status flydsl_emulate(flydsl_executable* executable, flydsl_device* device, const uint64_t* slots,
                                        size_t slot_count, const flydsl_host_range* ranges, size_t range_count);

#ifdef __cplusplus
}
#endif

#endif
