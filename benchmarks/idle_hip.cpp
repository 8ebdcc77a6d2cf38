// The tests' HIP library that runs nothing, with the further functions that upstream's runtime links to.
#define hipModuleLoadData standInLoadData
#define hipModuleGetFunction standInGetFunction
#include "../tests/runtime/stand_in_hip.cpp"
#undef hipModuleLoadData
#undef hipModuleGetFunction

namespace {
void (*on_load)(const void* image) = nullptr;
void (*on_function)(const char* name) = nullptr;
}  // namespace

// Tells of each code object and kernel that is asked for, so that the emulator can be given the same.
EXPORT void standInObserveCode(decltype(on_load) load, decltype(on_function) function) {
  on_load = load;
  on_function = function;
}

EXPORT int hipModuleLoadData(void** module, const void* image) {
  if (on_load != nullptr) on_load(image);
  return standInLoadData(module, image);
}

EXPORT int hipModuleGetFunction(void** function, void* module, const char* name) {
  if (on_function != nullptr) on_function(name);
  return standInGetFunction(function, module, name);
}

EXPORT int hipStreamCreate(void** stream) { return new_handle(stream); }

// No benchmark calls these, so each says that it is not supported.
#define UNSUPPORTED(name) \
  EXPORT int name() { return 801; }
UNSUPPORTED(hipHostGetDevicePointer)
UNSUPPORTED(hipHostRegister)
UNSUPPORTED(hipHostUnregister)
UNSUPPORTED(hipMemcpyAsync)
UNSUPPORTED(hipMemset)
UNSUPPORTED(hipMemsetD16Async)
UNSUPPORTED(hipMemsetD32Async)
UNSUPPORTED(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor)
