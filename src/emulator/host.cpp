#include "host.h"

#include <algorithm>
#include <atomic>
#include <mutex>

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>
#else
#include <signal.h>
#include <unistd.h>
#endif

#if defined(EMU_X86) && defined(__GNUC__)
#include <cpuid.h>
#elif defined(EMU_X86)
#include <intrin.h>
#endif

namespace emu {
namespace {

bool detect_wide_vectors() {
#ifdef EMU_X86
  const auto ask = [](int leaf) {
    std::array<int, 4> answer{};
#ifdef __GNUC__
    __cpuid_count(leaf, 0, answer[0], answer[1], answer[2], answer[3]);
#else
    __cpuidex(answer.data(), leaf, 0);
#endif
    return answer;
  };
  constexpr int kBasic = 1 << 12 | 1 << 23 | 1 << 27 | 1 << 28 | 1 << 29;  // FMA, POPCNT, OSXSAVE, AVX, F16C
  constexpr int kExtended = 1 << 3 | 1 << 5 | 1 << 8;                      // BMI, AVX2, BMI2
  if (ask(0)[0] < 7 || (ask(1)[2] & kBasic) != kBasic || (ask(7)[1] & kExtended) != kExtended) return false;
#ifdef __GNUC__
  u32 saved_state, upper;
  __asm__("xgetbv" : "=a"(saved_state), "=d"(upper) : "c"(0));
#else
  const u64 saved_state = _xgetbv(0);
#endif
  return (saved_state & 6) == 6;  // the system preserves the wide registers
#else
  return false;
#endif
}

std::atomic<u32> interrupts;
std::mutex watchers_mutex;
u32 watchers = 0;

#ifdef _WIN32

BOOL WINAPI on_interrupt(DWORD event) {
  if (event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT) ++interrupts;
  return FALSE;  // go on to the next handler
}

void watch(bool on) { SetConsoleCtrlHandler(on_interrupt, on); }

#else

struct sigaction program_action;

void on_interrupt(int number, siginfo_t* information, void* context) {
  if (program_action.sa_flags & SA_SIGINFO) {
    program_action.sa_sigaction(number, information, context);
  } else {
    program_action.sa_handler(number);
  }
  ++interrupts;
}

void watch(bool on) {
  struct sigaction present;
  sigaction(SIGINT, nullptr, &present);
  if (present.sa_sigaction == on_interrupt) {
    if (!on) sigaction(SIGINT, &program_action, nullptr);
  } else if (on && present.sa_handler != SIG_DFL && present.sa_handler != SIG_IGN) {
    program_action = present;
    present.sa_sigaction = on_interrupt;
    present.sa_flags |= SA_SIGINFO;
    sigaction(SIGINT, &present, nullptr);
  }
}

#endif

// This is asked while the library loads, where nothing may throw.
bool wants_portable() {
  try {
    return is_on("FLYDSL_EMULATOR_PORTABLE");
  } catch (const Error&) {
    return true;
  }
}

}  // namespace

bool has_wide_vectors() {
  static const bool answer = !wants_portable() && detect_wide_vectors();
  return answer;
}

bool copy_if_readable(void* to, const void* from, size_t bytes) {
#ifdef _WIN32
  const u8* begin = static_cast<const u8*>(from);
  for (const u8* at = begin; at < begin + bytes;) {
    MEMORY_BASIC_INFORMATION region;
    if (!VirtualQuery(at, &region, sizeof region) || region.State != MEM_COMMIT) return false;
    if (region.Protect & (PAGE_NOACCESS | PAGE_GUARD | PAGE_EXECUTE)) return false;
    at = static_cast<const u8*>(region.BaseAddress) + region.RegionSize;
  }
  std::copy_n(begin, bytes, static_cast<u8*>(to));
  return true;
#else
  // The kernel answers a bad address with an error. Every pipe holds at least a page.
  int ends[2];
  if (pipe(ends) != 0) fail(Status::OutOfMemory, "the process has no file descriptor to spare");
  size_t done = 0;
  while (done < bytes) {
    const ssize_t sent = write(ends[1], static_cast<const u8*>(from) + done, std::min<size_t>(bytes - done, 4096));
    if (sent <= 0 || read(ends[0], static_cast<u8*>(to) + done, size_t(sent)) != sent) break;
    done += size_t(sent);
  }
  close(ends[0]);
  close(ends[1]);
  return done == bytes;
#endif
}

InterruptWatch::InterruptWatch() : earlier_interrupts_(interrupts) {
  const std::lock_guard lock(watchers_mutex);
  if (watchers++ == 0) watch(true);
}

InterruptWatch::~InterruptWatch() {
  const std::lock_guard lock(watchers_mutex);
  if (--watchers == 0) watch(false);
}

bool InterruptWatch::interrupted() const { return interrupts != earlier_interrupts_; }

}  // namespace emu
