// Integer types, bit fields and errors.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <exception>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace emu {

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i8 = int8_t;
using i16 = int16_t;
using i32 = int32_t;
using i64 = int64_t;
using Triple = std::array<u32, 3>;

static_assert(std::endian::native == std::endian::little, "device memory is read in place");

constexpr u64 low_bits(u32 count) { return count >= 64 ? ~u64{0} : (u64{1} << count) - 1; }
constexpr u32 field(u64 word, u32 first, u32 count) { return u32(word >> first & low_bits(count)); }
constexpr bool bit(u64 word, u32 index) { return word >> index & 1; }
constexpr i64 sign_extend(u64 value, u32 bits) { return i64(value << (64 - bits)) >> (64 - bits); }
constexpr u64 join(u32 low, u32 high) { return u64{high} << 32 | low; }
constexpr u64 round_up(u64 value, u64 step) { return (value + step - 1) / step * step; }

template <typename T>
T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <typename T>
void store(void* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

// What fresh registers and memory hold, and what a stray read returns: a NaN in every format that has an all-ones one.
constexpr u32 kPoison = 0x7fff7fff;
void poison(void* begin, size_t bytes);

// The indices of a mask's set bits: `for (u32 lane : Bits{exec})`.
struct Bits {
  u64 mask;
  Bits begin() const { return *this; }
  Bits end() const { return {0}; }
  u32 operator*() const { return u32(std::countr_zero(mask)); }
  void operator++() { mask &= mask - 1; }
  bool operator==(const Bits&) const = default;
};

// HIP's error codes. Rows are (name, value, description).
#define EMU_STATUSES(ROW)                                                                    \
  ROW(InvalidValue, 1, "invalid argument")                                                   \
  ROW(OutOfMemory, 2, "out of memory")                                                       \
  ROW(InvalidConfiguration, 9, "invalid launch configuration")                               \
  ROW(InvalidMemcpyDirection, 21, "invalid direction of copy")                               \
  ROW(NoDevice, 100, "no device is visible")                                                 \
  ROW(InvalidDevice, 101, "invalid device ordinal")                                          \
  ROW(InvalidImage, 200, "invalid code object")                                              \
  ROW(NoBinaryForGpu, 209, "the code object is not for this device")                         \
  ROW(InvalidHandle, 400, "invalid handle")                                                  \
  ROW(IllegalState, 401, "not allowed in the present state")                                 \
  ROW(NotFound, 500, "no symbol has that name")                                              \
  ROW(IllegalAddress, 700, "a kernel accessed an illegal address")                           \
  ROW(LaunchOutOfResources, 701, "the launch needs more resources than the device has")      \
  ROW(LaunchTimeOut, 702, "the kernel was stopped before its end")                           \
  ROW(ContextIsDestroyed, 709, "the stream does not exist")                                  \
  ROW(LaunchFailure, 719, "the launch failed")                                               \
  ROW(NotSupported, 801, "not supported")                                                    \
  ROW(StreamCaptureUnsupported, 900, "not allowed while a stream is being captured")         \
  ROW(StreamCaptureInvalidated, 901, "an earlier error spoiled the capture")                 \
  ROW(StreamCaptureImplicit, 906, "the null stream would depend on a stream being captured") \
  ROW(Unknown, 999, "unknown error")

enum class Status {
  Success = 0,
#define EMU_ROW(name, value, description) name = value,
  EMU_STATUSES(EMU_ROW)
#undef EMU_ROW
};

struct Error : std::exception {
  Error(Status code, std::string what) : status(code), message(std::move(what)) {}
  const char* what() const noexcept override { return message.c_str(); }
  Status status;
  std::string message;
};

struct Hex {
  u64 value;
};

// One part of a message. Its constructors are out of line, which keeps the many places that can fail small.
struct Piece {
  Piece(std::string_view part);
  Piece(const char* part);
  Piece(const std::string& part);
  Piece(Hex number);
  Piece(const Triple& triple);
  template <typename T>
    requires std::is_integral_v<T>
  Piece(T number) : Piece(u64(number), std::is_signed_v<T>) {}
  Piece(u64 number, bool is_signed);
  ~Piece();
  std::string value;
};

std::string concatenate(std::initializer_list<Piece> pieces);

template <typename... Parts>
std::string text(const Parts&... parts) {
  return concatenate({Piece(parts)...});
}

template <typename... Parts>
[[noreturn]] void fail(Status status, const Parts&... parts) {
  throw Error(status, text(parts...));
}

// Builds a JSON object, one member at a time.
class Json {
 public:
  Json& add(std::string_view key, std::string_view value);
  Json& add(std::string_view key, i64 value) { return raw(key, text(value)); }
  Json& add(std::string_view key, const Triple& value);
  Json& raw(std::string_view key, std::string_view json);
  std::string finish() const { return text("{", members_, "}"); }

 private:
  std::string members_;
};

// The parts of `list` that are not empty.
std::vector<std::string_view> split(std::string_view list, char separator = ' ');

// The value of an environment variable, in lower case and without spaces or quotes, or "" if it is not set.
// Each name has a row in python/flydsl/utils/env.py.
std::string setting(const char* name);
bool is_on(const char* name);  // fails if the value is neither on nor off

}  // namespace emu
