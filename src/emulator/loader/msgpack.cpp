#include "loader/msgpack.h"

namespace emu {
namespace {

class Reader {
 public:
  explicit Reader(std::span<const u8> bytes) : rest_(bytes) {}

  Packed value(u32 depth) {
    if (depth > 16) damaged();
    const u32 tag = u32(number(1));
    Packed result;
    u64 items = 0;
    if (tag < 0x80 || tag >= 0xe0) {
      result.number = u64(i8(tag));
    } else if (tag < 0xa0) {
      items = (tag & 15) * (tag < 0x90 ? 2 : 1);
    } else if (tag < 0xc0) {
      result.string = string(tag & 31);
    } else if (tag == 0xc0 || tag == 0xc2 || tag == 0xc3) {
      result.number = tag == 0xc3;
    } else if (tag >= 0xc4 && tag <= 0xc6) {
      result.string = string(number(1u << (tag - 0xc4)));
    } else if (tag >= 0xca && tag <= 0xd3) {
      result.number = number(1u << (tag & 3));
    } else if (tag >= 0xd9 && tag <= 0xdb) {
      result.string = string(number(1u << (tag - 0xd9)));
    } else if (tag >= 0xdc) {
      items = number(2u << (tag & 1)) * (tag >= 0xde ? 2 : 1);
    } else {
      damaged();
    }
    for (u64 i = 0; i < items; ++i) result.items.push_back(value(depth + 1));
    return result;
  }

 private:
  [[noreturn]] static void damaged() { fail(Status::InvalidImage, "the code object's metadata is damaged"); }

  std::string_view string(u64 length) {
    if (length > rest_.size()) damaged();
    const std::string_view taken(reinterpret_cast<const char*>(rest_.data()), length);
    rest_ = rest_.subspan(length);
    return taken;
  }

  u64 number(u32 length) {
    u64 result = 0;
    for (const char byte : string(length)) result = result << 8 | u8(byte);
    return result;
  }

  std::span<const u8> rest_;
};

}  // namespace

Packed Packed::parse(std::span<const u8> bytes) { return Reader(bytes).value(0); }

const Packed& Packed::operator[](std::string_view key) const {
  static const Packed kMissing;
  for (size_t i = 0; i + 1 < items.size(); i += 2) {
    if (items[i].string == key) return items[i + 1];
  }
  return kMissing;
}

}  // namespace emu
