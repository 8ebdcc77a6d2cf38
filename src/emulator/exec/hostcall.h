// The host's side of the device library's hostcall protocol, which carries `printf`.
#pragma once

#include <map>
#include <mutex>
#include <span>

#include "exec/memory.h"

namespace emu {

class Hostcall {
 public:
  Hostcall();

  const Region& region() const { return region_; }
  // Answers every packet that is ready. A wave calls this by ringing the doorbell.
  void serve();
  // The first message that went to `stderr`, where a failed assertion says why it is about to trap.
  std::string complaint();

 private:
  void receive(std::span<u64, 8> slots);

  Region region_;
  std::mutex mutex_;
  std::map<u64, std::vector<u64>> messages_;  // those that have begun and not ended
  u64 next_message_ = 0;
  std::string complaint_;
};

// Formats a `printf` message: the format string and then the arguments, each padded to 8 bytes.
std::string format_message(std::span<const u64> message);

}  // namespace emu
