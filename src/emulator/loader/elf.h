// Reads the ELF container of a code object. Every offset is checked, and damage throws InvalidImage.
#pragma once

#include <map>
#include <span>

#include "base.h"

namespace emu {

template <typename... Parts>
[[noreturn]] void damaged(const Parts&... parts) {
  fail(Status::InvalidImage, "the code object is damaged: ", parts...);
}

struct Elf {
  struct Segment {
    u64 address, size;
    std::span<const u8> contents;
    bool writable, executable;
  };
  struct Symbol {
    u64 address, size;
  };
  // Store the load address plus `target` at `address`.
  struct Relocation {
    u64 address, target;
  };

  // The spans point into `file`.
  explicit Elf(std::span<const u8> file);

  u32 flags = 0;
  u64 extent = 0;  // of the segments in memory
  std::vector<Segment> segments;
  std::map<std::string, Symbol, std::less<>> symbols;
  std::vector<Relocation> relocations;
  std::span<const u8> metadata;
};

// HIP passes an image without its length. Finds the ELF file for `arch`, which a bundle may hold beside others.
const u8* find_elf(const u8* image, std::string_view arch);
// Copies as much as the file's own headers claim. Unmapped memory is an error, not a crash.
std::vector<u8> copy_elf(const u8* file);

}  // namespace emu
