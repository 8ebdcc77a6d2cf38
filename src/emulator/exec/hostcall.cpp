#include "exec/hostcall.h"

#include <algorithm>
#include <atomic>
#include <cstdio>

namespace emu {
namespace {

// A wave holds a packet only until its doorbell is answered, which is at once.
constexpr u32 kPackets = 1024;
constexpr u32 kPrintfService = 2;

struct Header {
  u64 next, lanes;
  u32 service, control;
};

// The kernel can overwrite any of this, so the host never follows a pointer in it.
struct Buffer {
  u64 headers_at, payloads_at, doorbell_at, free_stack, ready_stack, index_mask, mailbox, unused;
  struct {
    u64 kind, value, mailbox_at, rest[5];
  } doorbell;
  Header headers[kPackets];
  u64 payloads[kPackets][64][8];
};

template <typename T>
std::string formatted(const std::string& specification, T value) {
  const int length = std::snprintf(nullptr, 0, specification.c_str(), value);
  std::string result(size_t(std::max(length, 0)), '\0');
  std::snprintf(result.data(), result.size() + 1, specification.c_str(), value);
  return result;
}

class Formatter {
 public:
  explicit Formatter(std::span<const u64> message) : rest_(message) {}

  std::string run() {
    const std::string format = string();
    std::string out;
    for (size_t at = 0; at < format.size();) {
      const size_t percent = format.find('%', at);
      const size_t end =
          percent == format.npos ? percent : format.find_first_not_of("-+ #.*0123456789hlzjt", percent + 1);
      if (end == format.npos) return out + format.substr(at);
      out += format.substr(at, percent - at);
      out += convert(std::string_view(format).substr(percent, end - percent), format[end]);
      at = end + 1;
    }
    return out;
  }

 private:
  u64 word() {
    if (rest_.empty()) fail(Status::LaunchFailure, "printf has fewer arguments than its format needs");
    const u64 first = rest_[0];
    rest_ = rest_.subspan(1);
    return first;
  }

  std::string string() {
    const char* begin = reinterpret_cast<const char*>(rest_.data());
    const std::string result(begin, std::find(begin, begin + rest_.size_bytes(), '\0'));
    for (size_t i = 0; i <= result.size() / 8; ++i) word();
    return result;
  }

  // HIP hands each field to the host's printf, so a `long` is the host's: 32 bits on Windows.
  std::string convert(std::string_view prefix, char conversion) {
    std::string specification;
    u32 bits = 32, digits = 0;
    for (const char letter : prefix) {
      digits = letter >= '0' && letter <= '9' ? digits + 1 : 0;
      if (digits > 4) fail(Status::LaunchFailure, "the printf field `", prefix, conversion, "` is too wide");
      if (letter == '*') {
        specification += text(i32(word()) % 10000);
      } else if (letter >= 'a') {
        const bool is_long = letter == 'l' && !prefix.ends_with("ll");
        bits = letter == 'h' ? std::max(bits / 2, 8u) : is_long ? u32(8 * sizeof(long)) : 64;
      } else {
        specification += letter;
      }
    }
    const auto among = [&](std::string_view letters) { return letters.find(conversion) != letters.npos; };
    if (conversion == '%') return "%";
    if (conversion == 's') return formatted(specification + 's', string().c_str());
    if (conversion == 'c') return formatted(specification + 'c', int(word()));
    if (conversion == 'p') return text(Hex{word()});
    if (among("aAeEfFgG")) return formatted(specification + conversion, std::bit_cast<double>(word()));
    if (among("di")) return formatted(specification + "lld", static_cast<long long>(sign_extend(word(), bits)));
    if (among("ouxX")) return formatted(specification + "ll" + conversion, 0ull + (word() & low_bits(bits)));
    fail(Status::NotSupported, "the printf conversion `%", std::string(1, conversion), "` is not emulated");
  }

  std::span<const u64> rest_;
};

}  // namespace

std::string format_message(std::span<const u64> message) { return Formatter(message).run(); }

Hostcall::Hostcall() {
  const std::shared_ptr<u8> memory = allocate(sizeof(Buffer));
  region_ = {address_of(memory.get()), address_of(memory.get()) + sizeof(Buffer), true, "", memory};
  std::memset(memory.get(), 0, offsetof(Buffer, payloads));
  Buffer& buffer = *reinterpret_cast<Buffer*>(memory.get());
  buffer.headers_at = address_of(buffer.headers);
  buffer.payloads_at = address_of(buffer.payloads);
  buffer.doorbell_at = address_of(&buffer.doorbell);
  buffer.doorbell.kind = 1;
  buffer.doorbell.mailbox_at = address_of(&buffer.mailbox);  // with a mailbox, the wave also sends an interrupt
  buffer.index_mask = kPackets - 1;
  for (u32 i = 1; i < kPackets; ++i) buffer.headers[i].next = i - 1;
  buffer.free_stack = kPackets - 1;
}

void Hostcall::serve() {
  const std::lock_guard lock(mutex_);
  Buffer& buffer = *reinterpret_cast<Buffer*>(region_.owner.get());
  u64 packet = std::atomic_ref(buffer.ready_stack).exchange(0);
  for (u32 served = 0; packet != 0 && served < kPackets; ++served) {
    Header& header = buffer.headers[packet % kPackets];
    if (header.service != kPrintfService) {
      fail(Status::NotSupported, "hostcall service ", header.service, " is not emulated: only printf is");
    }
    for (const u32 lane : Bits{header.lanes}) receive(buffer.payloads[packet % kPackets][lane]);
    packet = header.next;
    std::atomic_ref(header.control).fetch_and(~1u);
  }
}

std::string Hostcall::complaint() {
  const std::lock_guard lock(mutex_);
  return complaint_;
}

// The first slot describes the rest: it begins or ends a message, and has a length and the message's number.
void Hostcall::receive(std::span<u64, 8> slots) {
  const u64 descriptor = slots[0], number = bit(descriptor, 0) ? next_message_++ : descriptor >> 8;
  std::vector<u64>& message = messages_[number];
  message.insert(message.end(), slots.begin() + 1, slots.begin() + 1 + field(descriptor, 5, 3));
  slots[0] = number << 8;
  if (!bit(descriptor, 1) || message.empty()) return;
  const std::string line = format_message(std::span(message).subspan(1));
  std::FILE* stream = bit(message[0], 0) ? stderr : stdout;
  if (stream == stderr && complaint_.empty()) complaint_ = line;
  std::fwrite(line.data(), 1, line.size(), stream);
  std::fflush(stream);
  slots[0] = line.size();
  messages_.erase(number);
}

}  // namespace emu
