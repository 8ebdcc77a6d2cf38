// What the emulator needs from the processor and the operating system.
#pragma once

#include "base.h"

// `EMU_WIDE` compiles a function, and all that it calls, for AVX2. Call it only if `has_wide_vectors()`.
#if defined(__x86_64__) || defined(_M_X64)
#define EMU_X86 1
#endif
#if defined(EMU_X86) && defined(__GNUC__)
#define EMU_WIDE __attribute__((target("avx2,fma,f16c,popcnt,bmi,bmi2"), flatten))
#else
#define EMU_WIDE
#endif

// The next loop's iterations are independent, even if its rows are the same.
#if defined(__clang__)
#define EMU_INDEPENDENT
#elif defined(__GNUC__)
#define EMU_INDEPENDENT _Pragma("GCC ivdep")
#else
#define EMU_INDEPENDENT __pragma(loop(ivdep))
#endif

namespace emu {

// False on an older processor, and under FLYDSL_EMULATOR_PORTABLE=1.
bool has_wide_vectors();

// Copies from an address that may not be mapped.
bool copy_if_readable(void* to, const void* from, size_t bytes);

// Notices Ctrl-C for a scope. The program's own handler still runs.
class InterruptWatch {
 public:
  InterruptWatch();
  ~InterruptWatch();
  InterruptWatch(const InterruptWatch&) = delete;
  InterruptWatch& operator=(const InterruptWatch&) = delete;

  bool interrupted() const;

 private:
  u32 earlier_interrupts_;
};

}  // namespace emu
