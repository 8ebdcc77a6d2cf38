#include "loader/elf.h"

#include <algorithm>

#include "host.h"

namespace emu {
namespace {

constexpr u64 kLargestImage = u64{1} << 28;

struct FileHeader {
  char magic[6];
  u8 version, system, abi, padding[7];
  u16 type, machine;
  u32 file_version;
  u64 entry, segments, sections;
  u32 flags;
  u16 size, segment_size, segment_count, section_size, section_count, section_names;
};
struct SegmentHeader {
  u32 type, flags;
  u64 offset, address, physical_address, file_size, size, alignment;
};
struct SectionHeader {
  u32 name, type;
  u64 flags, address, offset, size;
  u32 link, info;
  u64 alignment, entry_size;
};
struct SymbolEntry {
  u32 name;
  u8 info, other;
  u16 section;
  u64 address, size;
};
struct RelocationEntry {
  u64 address;
  u32 type, symbol;
  u64 addend;
};

enum : u32 { kSharedObject = 3, kAmdGpu = 224, kLoadSegment = 1, kMetadataNote = 32 };
enum SectionType : u32 { kRelocations = 4, kNotes = 7, kNoContents = 8, kDynamicSymbols = 11 };
enum RelocationType : u32 { kAbsolute64 = 3, kRelative64 = 13 };

std::span<const u8> part(std::span<const u8> whole, u64 offset, u64 size) {
  if (offset > whole.size() || size > whole.size() - offset) damaged("its headers point beyond its end");
  return whole.subspan(offset, size);
}

template <typename T>
T entry(std::span<const u8> table, u64 index) {
  return load<T>(part(table, index * sizeof(T), sizeof(T)).data());
}

std::vector<u8> fetch(const u8* image, u64 offset, u64 size) {
  if (offset > kLargestImage || size > kLargestImage) damaged("its headers point beyond its end");
  std::vector<u8> copy(size);
  if (!copy_if_readable(copy.data(), image + offset, size)) damaged("it ends before its headers say");
  return copy;
}

FileHeader checked_header(std::span<const u8> file) {
  const FileHeader header = entry<FileHeader>(file, 0);
  if (std::string_view(header.magic, 6) != "\177ELF\2\1" || header.machine != kAmdGpu) {
    fail(Status::InvalidImage, "the image is not an ELF file for an AMD GPU");
  }
  if (header.type != kSharedObject) fail(Status::InvalidImage, "the code object is not linked");
  if (header.segment_size != sizeof(SegmentHeader) || header.section_size != sizeof(SectionHeader)) {
    damaged("its tables have entries of the wrong size");
  }
  return header;
}

std::span<const u8> find_metadata(std::span<const u8> notes) {
  for (u64 at = 0; at < notes.size();) {
    const auto [name_size, size, type] = entry<Triple>(part(notes, at, sizeof(Triple)), 0);
    const u64 contents = at + sizeof(Triple) + round_up(name_size, 4);
    if (type == kMetadataNote) return part(notes, contents, size);
    at = contents + round_up(size, 4);
  }
  return {};
}

std::string string_at(std::span<const u8> strings, u64 offset) {
  const auto begin = part(strings, offset, 1).data();
  return {begin, std::find(begin, strings.data() + strings.size(), 0)};
}

}  // namespace

Elf::Elf(std::span<const u8> file) {
  const FileHeader header = checked_header(file);
  flags = header.flags;
  const auto segment_table = part(file, header.segments, header.segment_count * sizeof(SegmentHeader));
  for (u32 i = 0; i < header.segment_count; ++i) {
    const auto segment = entry<SegmentHeader>(segment_table, i);
    if (segment.type != kLoadSegment) continue;
    if (segment.address > kLargestImage || segment.size > kLargestImage || segment.file_size > segment.size) {
      damaged("a segment has an impossible size");
    }
    const auto contents = part(file, segment.offset, segment.file_size);
    segments.push_back({segment.address, segment.size, contents, bit(segment.flags, 1), bit(segment.flags, 0)});
    extent = std::max(extent, segment.address + segment.size);
  }

  const auto section_table = part(file, header.sections, header.section_count * sizeof(SectionHeader));
  const auto contents = [&](u32 index) {
    const auto section = entry<SectionHeader>(section_table, index);
    return section.type == kNoContents ? std::span<const u8>() : part(file, section.offset, section.size);
  };
  for (u32 i = 0; i < header.section_count; ++i) {
    const auto section = entry<SectionHeader>(section_table, i);
    const auto table = contents(i);
    if (section.type == kNotes && metadata.empty()) metadata = find_metadata(table);
    for (u64 k = 1; section.type == kDynamicSymbols && k < table.size() / sizeof(SymbolEntry); ++k) {
      const auto symbol = entry<SymbolEntry>(table, k);
      const std::string name = string_at(contents(section.link), symbol.name);
      if (symbol.section == 0) fail(Status::NoBinaryForGpu, "the code object needs `", name, "`, which it lacks");
      if (symbol.address <= extent && symbol.size <= extent - symbol.address) {
        symbols[name] = {symbol.address, symbol.size};
      }
    }
    for (u64 k = 0; section.type == kRelocations && k < table.size() / sizeof(RelocationEntry); ++k) {
      const auto relocation = entry<RelocationEntry>(table, k);
      if (relocation.type != kAbsolute64 && relocation.type != kRelative64) {
        fail(Status::NotSupported, "relocations of type ", relocation.type, " are not emulated");
      }
      if (extent < 8 || relocation.address > extent - 8) damaged("a relocation is outside its segments");
      const bool named = relocation.type == kAbsolute64;
      const u64 symbol = named ? entry<SymbolEntry>(contents(section.link), relocation.symbol).address : 0;
      relocations.push_back({relocation.address, symbol + relocation.addend});
    }
  }
  if (metadata.empty()) damaged("it has no metadata");
}

const u8* find_elf(const u8* image, std::string_view arch) {
  constexpr std::string_view kMagic = "__CLANG_OFFLOAD_BUNDLE__";
  const std::vector<u8> start = fetch(image, 0, kMagic.size() + 8);
  if (!std::equal(kMagic.begin(), kMagic.end(), start.begin())) return image;
  u64 at = start.size();
  for (u64 left = std::min<u64>(load<u64>(&start[kMagic.size()]), 1024); left > 0; --left) {
    const auto [offset, size, name_size] = entry<std::array<u64, 3>>(fetch(image, at, 24), 0);
    const std::vector<u8> bytes = fetch(image, at + 24, std::min<u64>(name_size, 1024));
    const std::string name(bytes.begin(), std::find(bytes.begin(), bytes.end(), ':'));
    if (name.ends_with(text("-", arch)) && size > 0 && offset < kLargestImage) return image + offset;
    at += 24 + bytes.size();
  }
  fail(Status::NoBinaryForGpu, "the bundle has no code object for ", arch);
}

std::vector<u8> copy_elf(const u8* file) {
  const FileHeader header = checked_header(fetch(file, 0, sizeof(FileHeader)));
  const std::vector<u8> sections = fetch(file, header.sections, header.section_count * sizeof(SectionHeader));
  u64 size = header.sections + sections.size();
  for (u32 i = 0; i < header.section_count; ++i) {
    const auto section = entry<SectionHeader>(sections, i);
    if (section.type != kNoContents) size = std::max(size, section.offset + section.size);
  }
  return fetch(file, 0, size);
}

}  // namespace emu
