#include "isa/opcodes.h"

#include <algorithm>
#include <map>
#include <mutex>

namespace emu {
namespace {

struct GeneratedRow {
  u32 table;
  Format format;
  u32 words, mask, match, opcode_shift, opcode_bits;
  const char* mnemonics;
};

constexpr GeneratedRow kRows[] = {
#include "isa/opcodes_gfx10.inc"
#include "isa/opcodes_gfx11.inc"
#include "isa/opcodes_gfx12.inc"
#include "isa/opcodes_gfx9.inc"
};

// A few names are emulated on only some of the chips that have them.
const Meaning* meaning_on(const Chip& chip, std::string_view name) {
  const bool is_named_barrier = name == "s_barrier_init" || name == "s_barrier_join" || name == "s_barrier_leave";
  if (is_named_barrier && !chip.features.named_barriers) return nullptr;
  const Meaning* meaning = find_meaning(name);
  // gfx1250's sparse products have their operands in other places.
  return meaning && meaning->has(kSparse) && chip.matrix_unit == MatrixUnit::WmmaGfx1250 ? nullptr : meaning;
}

Encoding expand(const GeneratedRow& row, const Chip& chip) {
  Encoding encoding{row.format, row.words, row.mask, row.match, row.opcode_shift, row.opcode_bits, {}};
  encoding.opcodes.resize(size_t{1} << row.opcode_bits);
  size_t next = 0;
  for (const std::string_view word : split(row.mnemonics)) {
    if (word[0] == '@') {
      next = std::stoul(std::string(word.substr(1)));
      continue;
    }
    Opcode& opcode = encoding.opcodes.at(next++);
    const std::vector<std::string_view> parts = split(word, '/');
    if (parts.size() == 1 || std::find(parts.begin(), parts.end(), chip.family) != parts.end()) {
      opcode.name = parts[0];
      opcode.meaning = meaning_on(chip, opcode.name);
    } else {
      opcode.foreign_name = parts[0];
    }
  }
  return encoding;
}

}  // namespace

const Chip& find_chip(std::string_view target_id) {
  const std::string_view arch = target_id.substr(0, target_id.find(':'));
  std::string known;
  for (const Chip& chip : kChips) {
    if (chip.emulated && chip.arch == arch) return chip;
    if (chip.emulated) known += text(known.empty() ? "" : ", ", chip.arch);
  }
  fail(Status::NotSupported, "the emulator cannot run `", arch, "`. Use one of: ", known, ".");
}

const std::vector<Encoding>& encodings(const Chip& chip) {
  static std::mutex mutex;
  static auto& families = *new std::map<std::string_view, std::vector<Encoding>>;
  const std::lock_guard lock(mutex);
  std::vector<Encoding>& found = families[chip.family];
  if (found.empty()) {
    for (const GeneratedRow& row : kRows) {
      if (row.table == chip.opcode_table) found.push_back(expand(row, chip));
    }
  }
  return found;
}

}  // namespace emu
