// The tests' HIP library that runs nothing, with the further functions that upstream's runtime links to.
#include "../tests/runtime/stand_in_hip.cpp"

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
