#include "ops/table.h"

namespace emu {

Meaning& Table::add(std::string_view names, Handler run, Category category) {
  Meaning& meaning = meanings_.emplace_back();
  meaning.run = run;
  meaning.category = category;
  for (const std::string_view name : split(names)) {
    if (!by_name_.emplace(name, &meaning).second) fail(Status::Unknown, "`", name, "` has two meanings");
  }
  return meaning;
}

Meaning& Table::derive(std::string_view names, std::string_view original) {
  const Meaning* found = find(original);
  if (found == nullptr) fail(Status::Unknown, "`", original, "` has no meaning to derive from");
  return add(names, nullptr) = *found;
}

void Table::without_effect(std::string_view names, Category category) {
  add(names, [](Wave&, const Instruction&) {}, category).with(kNoImmediate);
}

const Meaning* Table::find(std::string_view name) const {
  const auto found = by_name_.find(std::string(name));
  return found != by_name_.end() ? found->second : nullptr;
}

const Meaning* find_meaning(std::string_view mnemonic) {
  static const Table& table = []() -> Table& {
    Table& made = *new Table;
    for (const auto define : {define_integers, define_bits, define_floats, define_comparisons, define_conversions,
                              define_dot_products, define_derived_forms, define_moves, define_matrices, define_scalars,
                              define_control, define_memory, define_copies, define_gfx1250_arithmetic}) {
      define(made);
    }
    return made;
  }();
  return table.find(mnemonic);
}

}  // namespace emu
