// Collects the meanings of the mnemonics. Wherever names are taken, several with spaces between are synonyms.
#pragma once

#include <deque>
#include <unordered_map>

#include "exec/wave.h"

namespace emu {

class Table {
 public:
  Meaning& add(std::string_view names, Handler run, Category category = Category::Vector);
  // Starts from a copy of what `original` means.
  Meaning& derive(std::string_view names, std::string_view original);
  // For an instruction whose effect an emulated kernel cannot observe, such as a cache flush or a scheduling hint.
  void without_effect(std::string_view names, Category category);
  const Meaning* find(std::string_view name) const;

 private:
  std::deque<Meaning> meanings_;
  std::unordered_map<std::string, const Meaning*> by_name_;
};

// In the order that they are called: the later ones derive from the earlier.
void define_integers(Table& table);
void define_bits(Table& table);
void define_floats(Table& table);
void define_comparisons(Table& table);
void define_conversions(Table& table);
void define_dot_products(Table& table);
void define_derived_forms(Table& table);
void define_moves(Table& table);
void define_matrices(Table& table);
void define_scalars(Table& table);
void define_control(Table& table);
void define_memory(Table& table);
void define_copies(Table& table);
void define_gfx1250_arithmetic(Table& table);

}  // namespace emu
