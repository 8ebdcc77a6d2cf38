// Reads MessagePack, the format of a code object's metadata.
#pragma once

#include <span>

#include "base.h"

namespace emu {

struct Packed {
  u64 number = 0;
  std::string_view string;
  std::vector<Packed> items;  // a map's keys and values alternate

  // The strings point into `bytes`.
  static Packed parse(std::span<const u8> bytes);
  // A missing key gives an empty value.
  const Packed& operator[](std::string_view key) const;
};

}  // namespace emu
