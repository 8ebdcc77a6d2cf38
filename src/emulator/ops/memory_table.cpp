// The memory instructions. A name is a kind of memory and an operation, in the spelling of each chip.
#include "ops/arithmetic.h"
#include "ops/table.h"
#include "ops/transfer.h"
#include "ops/typed_buffers.h"

namespace emu {
namespace {

using Access = MemoryAccess;

// The spellings of one width: for LDS and for other memory up to gfx10, then for LDS and others from gfx11.
struct Width {
  const char *old_lds, *old_other, *lds, *other;
  u8 bytes;
  bool is_signed = false;
  Access::Half half = Access::Whole;
};

constexpr Width kWordWidths[] = {
    {"b32", "dword", "b32", "b32", 4},       {"b64", "dwordx2", "b64", "b64", 8},
    {"b96", "dwordx3", "b96", "b96", 12},    {"b128", "dwordx4", "b128", "b128", 16},
    {"b256", "dwordx8", "b256", "b256", 32}, {"b512", "dwordx16", "b512", "b512", 64},
};
constexpr Width kSmallLoads[] = {
    {"u8", "ubyte", "u8", "u8", 1},
    {"i8", "sbyte", "i8", "i8", 1, true},
    {"u16", "ushort", "u16", "u16", 2},
    {"i16", "sshort", "i16", "i16", 2, true},
    {"u8_d16", "ubyte_d16", "u8_d16", "d16_u8", 1, false, Access::Low},
    {"i8_d16", "sbyte_d16", "i8_d16", "d16_i8", 1, true, Access::Low},
    {"u16_d16", "short_d16", "u16_d16", "d16_b16", 2, false, Access::Low},
    {"u8_d16_hi", "ubyte_d16_hi", "u8_d16_hi", "d16_hi_u8", 1, false, Access::High},
    {"i8_d16_hi", "sbyte_d16_hi", "i8_d16_hi", "d16_hi_i8", 1, true, Access::High},
    {"u16_d16_hi", "short_d16_hi", "u16_d16_hi", "d16_hi_b16", 2, false, Access::High},
};
constexpr Width kSmallStores[] = {
    {"b8", "byte", "b8", "b8", 1},
    {"b16", "short", "b16", "b16", 2},
    {"b8_d16_hi", "byte_d16_hi", "b8_d16_hi", "d16_hi_b8", 1, false, Access::High},
    {"b16_d16_hi", "short_d16_hi", "b16_d16_hi", "d16_hi_b16", 2, false, Access::High},
};

struct Space {
  const char* prefix;
  Handler run;
  Category category;
  u8 base_registers = 0;
};
constexpr Space kLds{"ds_", run_lds, Category::Lds};
constexpr Space kGlobal{"global_", run_flat, Category::VectorMemory};
constexpr Space kSpaces[] = {
    kGlobal,
    {"flat_", run_flat, Category::VectorMemory},
    {"scratch_", run_flat, Category::VectorMemory},
    {"buffer_", run_buffer, Category::VectorMemory},
    {"s_", run_scalar_memory, Category::ScalarMemory, 2},
    {"s_buffer_", run_scalar_memory, Category::ScalarMemory, 4},
};

Access& define(Table& table, const Space& space, std::string_view operations, const Access& access) {
  std::string names;
  for (const std::string_view operation : split(operations)) names += text(" ", space.prefix, operation);
  Meaning& meaning = table.add(names, space.run, space.category);
  meaning.registers[1] = space.base_registers;
  return meaning.access = access;
}

void define_width(Table& table, const Width& width, Access::Kind kind) {
  const Access access{.kind = kind, .bytes = width.bytes, .is_signed = width.is_signed, .half = width.half};
  const char *verb = kind == Access::Load ? "load_" : "store_", *old_verb = kind == Access::Load ? "read" : "write";
  for (const Space& space : kSpaces) {
    if (width.bytes > Transfer::kMaxBytes && space.category != Category::ScalarMemory) continue;
    define(table, space, text(verb, width.old_other, " ", verb, width.other), access);
    if (kind == Access::Load && space.run == run_flat)
      define(table, space, text("load_lds_", width.old_other), access).to_lds = true;
  }
  if (width.bytes > Transfer::kMaxBytes) return;
  define(table, kLds, text(old_verb, "_", width.old_lds, " ", verb, width.lds), access);
  if (width.bytes != 4 && width.bytes != 8) return;
  define(table, kLds, text(old_verb, "2_", width.lds, " ", verb, "2addr_", width.lds), access).pair_stride = 1;
  define(table, kLds, text(old_verb, "2st64_", width.lds, " ", verb, "2addr_stride64_", width.lds), access)
      .pair_stride = 64;
  if (width.bytes != 4) return;
  define(table, kLds, text(old_verb, "_addtid_b32 ", verb, "addtid_b32"), access).by_lane = true;
  define(table, kGlobal, text(verb, "dword_addtid ", verb, "addtid_b32"), access).by_lane = true;
}

void define_typed(Table& table, Access::Kind kind, bool has_own_format) {
  const std::string stem = text(has_own_format ? " t" : " ", "buffer_", kind == Access::Load ? "load_" : "store_");
  const auto add = [&](const std::string& names, u8 components, u8 bits, u8 first_bit) {
    Meaning& meaning = table.add(names, run_typed_buffer, Category::VectorMemory).with(kTyped);
    meaning.given(std::bit_cast<u32>(TypedRegisters{components, bits, first_bit, has_own_format}));
    meaning.access = {.kind = kind, .bytes = u8(components * bits / 8)};
  };
  for (u8 count = 1; count <= 4; ++count) {
    const std::string_view letters("xyzw", count);
    add(text(stem, "format_", letters), count, 32, 0);
    add(text(stem, "format_d16_", letters, stem, "d16_format_", letters), count, 16, 0);
  }
  add(text(stem, "format_d16_hi_x", stem, "d16_hi_format_x"), 1, 16, 16);
}

// Synonyms are separated by spaces. An LDS name that ends in `_u32` also has a form that ends in `_rtn_u32`.
struct Atomic {
  std::string lds, other;
  AtomicKernel combine;
  u8 operands = 1;
};

void define_atomic(Table& table, const Atomic& atomic, u8 bytes) {
  const Access access{.kind = Access::Atomic, .bytes = bytes, .operands = atomic.operands, .combine = atomic.combine};
  for (const std::string_view name : split(atomic.lds)) {
    const size_t type = name.rfind('_');
    define(table, kLds, name, access);
    define(table, kLds, text(name.substr(0, type), "_rtn", name.substr(type)), access).returns = true;
  }
  for (const std::string_view name : split(atomic.other)) {
    for (const Space& space : kSpaces) define(table, space, text("atomic_", name), access);
  }
}

template <typename T, typename Float>
void define_atomics(Table& table) {
  using Signed = std::make_signed_t<T>;
  static constexpr auto number = [](u64 bits) { return std::bit_cast<Float>(T(bits)); };
  static constexpr auto raw = [](Float value) -> u64 { return std::bit_cast<T>(value); };
  // In these patterns `#` is the number of bits, and `~` is `_x2` if that is 64.
  const Atomic atomics[] = {
      {"add_u#", "add~ add_u#", [](u64 old, u64 a, u64) { return old + a; }},
      {"sub_u#", "sub~ sub_u#", [](u64 old, u64 a, u64) { return old - a; }},
      {"rsub_u#", "", [](u64 old, u64 a, u64) { return a - old; }},
      {"inc_u#", "inc~ inc_u#", [](u64 old, u64 a, u64) { return old >= a ? 0 : old + 1; }},
      {"dec_u#", "dec~ dec_u#", [](u64 old, u64 a, u64) { return old == 0 || old > a ? a : old - 1; }},
      {"cond_sub_u#", "cond_sub_u#", [](u64 old, u64 a, u64) { return old >= a ? old - a : old; }},
      {"sub_clamp_u#", "csub~ csub_u# sub_clamp_u#", [](u64 old, u64 a, u64) { return old >= a ? old - a : 0; }},
      {"wrap_b#", "", [](u64 old, u64 a, u64 b) { return old >= a ? old - a : old + b; }, 2},
      {"min_i#", "smin~ min_i#", [](u64 old, u64 a, u64) { return Signed(a) < Signed(old) ? a : old; }},
      {"max_i#", "smax~ max_i#", [](u64 old, u64 a, u64) { return Signed(a) > Signed(old) ? a : old; }},
      {"min_u#", "umin~ min_u#", [](u64 old, u64 a, u64) { return std::min(old, a); }},
      {"max_u#", "umax~ max_u#", [](u64 old, u64 a, u64) { return std::max(old, a); }},
      {"and_b#", "and~ and_b#", [](u64 old, u64 a, u64) { return old & a; }},
      {"or_b#", "or~ or_b#", [](u64 old, u64 a, u64) { return old | a; }},
      {"xor_b#", "xor~ xor_b#", [](u64 old, u64 a, u64) { return old ^ a; }},
      {"mskor_b#", "", [](u64 old, u64 mask, u64 a) { return (old & ~mask) | a; }, 2},
      {"wrxchg_b# storexchg_b#", "swap~ swap_b#", [](u64, u64 a, u64) { return a; }},
      {"cmpstore_b#", "cmpswap~ cmpswap_b#", [](u64 old, u64 a, u64 expected) { return old == expected ? a : old; }, 2},
      {"cmpst_b#", "", [](u64 old, u64 expected, u64 a) { return old == expected ? a : old; }, 2},
      {"cmpstore_f#", "fcmpswap~ cmpswap_f#", [](u64 old, u64 a, u64 b) { return number(old) == number(b) ? a : old; },
       2},
      {"cmpst_f#", "", [](u64 old, u64 b, u64 a) { return number(old) == number(b) ? a : old; }, 2},
      {"add_f#", "add_f#", [](u64 old, u64 a, u64) { return raw(number(old) + number(a)); }},
      {"min_f# min_num_f#", "fmin~ min_f# min_num_f#",
       [](u64 old, u64 a, u64) { return raw(min_number(number(old), number(a))); }},
      {"max_f# max_num_f#", "fmax~ max_f# max_num_f#",
       [](u64 old, u64 a, u64) { return raw(max_number(number(old), number(a))); }},
  };
  const auto spell = [](std::string_view pattern) {
    std::string names;
    for (const char letter : pattern) {
      names += letter == '#'    ? text(8 * sizeof(T))
               : letter != '~'  ? std::string(1, letter)
               : sizeof(T) == 8 ? "_x2"
                                : "";
    }
    return names;
  };
  for (const Atomic& atomic : atomics)
    define_atomic(table, {spell(atomic.lds), spell(atomic.other), atomic.combine, atomic.operands}, sizeof(T));
  const Access exchange = table.find(spell("ds_wrxchg_rtn_b#"))->access;
  define(table, kLds, spell("wrxchg2_rtn_b# storexchg_2addr_rtn_b#"), exchange).pair_stride = 1;
  define(table, kLds, spell("wrxchg2st64_rtn_b# storexchg_2addr_stride64_rtn_b#"), exchange).pair_stride = 64;
}

template <const SmallFloat& kFormat>
u64 add_pairs(u64 old, u64 data, u64) {
  const auto sum = [&](u32 first) {
    return kFormat.encode(double{kFormat.decode(u32(old >> first))} + kFormat.decode(u32(data >> first)));
  };
  return sum(0) | sum(16) << 16;
}

}  // namespace

void define_memory(Table& table) {
  for (const Width& width : kWordWidths)
    define_width(table, width, Access::Load), define_width(table, width, Access::Store);
  for (const Width& width : kSmallLoads) define_width(table, width, Access::Load);
  for (const Width& width : kSmallStores) define_width(table, width, Access::Store);
  for (const u8 bits : {u8{4}, u8{8}, u8{16}}) {
    define(table, kLds, text("read_b64_tr_b", bits), {.kind = Access::Load, .bytes = 8, .transposed_bits = bits});
  }
  define(table, kGlobal, "load_tr_b128", {.kind = Access::Load, .bytes = 16, .transposed_bits = 16});
  define(table, kGlobal, "load_tr_b64", {.kind = Access::Load, .bytes = 8, .transposed_bits = 8});
  define(table, kLds, "read_b96_tr_b6", {.kind = Access::Load, .bytes = 12, .transposed_bits = 6});

  for (const bool has_own_format : {false, true})
    define_typed(table, Access::Load, has_own_format), define_typed(table, Access::Store, has_own_format);

  define_atomics<u32, float>(table);
  define_atomics<u64, double>(table);
  define_atomic(table, {"pk_add_f16", "pk_add_f16", add_pairs<kHalf>}, 4);
  define_atomic(table, {"pk_add_bf16", "pk_add_bf16", add_pairs<kBrain>}, 4);
  table.add("ds_append", run_lds_counter, Category::Lds).typed(Type::U32).given(1);
  table.derive("ds_consume", "ds_append").given(~0u);

  // The emulator's memory is always coherent.
  table.without_effect("ds_nop", Category::Lds);
  table.without_effect(
      "buffer_gl0_inv buffer_gl1_inv buffer_wbl2 buffer_inv buffer_invl2 buffer_wbinvl1 buffer_wbinvl1_vol "
      "global_inv global_wb global_wbinv",
      Category::VectorMemory);
  table.without_effect(
      "s_gl1_inv s_dcache_inv s_dcache_wb s_dcache_inv_vol s_dcache_wb_vol s_dcache_discard s_dcache_discard_x2 "
      "s_atc_probe s_atc_probe_buffer s_prefetch_inst s_prefetch_inst_pc_rel s_prefetch_data "
      "s_prefetch_data_pc_rel s_buffer_prefetch_data",
      Category::ScalarMemory);
}

}  // namespace emu
