// The memory formats. The emulator's memory is always coherent, so only the sanitizer cares for cache policy bits.
#include "isa/decoder.h"

namespace emu {
namespace {

// Where the fields are. One that an encoding lacks is empty, and reads as 0.
struct ScalarLayout {
  Field offset, has_offset, has_register, scales;  // with no `has_offset`, the offset and the register are both there
};
constexpr ScalarLayout kScalarGfx9{{32, 21}, {17, 1}, {14, 1}, {}};
constexpr ScalarLayout kScalarGfx10{{32, 21}, {}, {}, {}};
constexpr ScalarLayout kScalarGfx12{{32, 24}, {}, {}, {56, 1}};

// The bits that widen an access's scope, and the one that says that it only streams.
struct CacheLayout {
  Field scope, wider_scope, streams;
};

struct FlatLayout {
  Field offset, address, data, base, dst, returns;
  CacheLayout cache;
  Field lds = {}, accumulates = {}, scales = {};
  Field scratch_has_address = {};
  u8 no_scratch_base = 0;  // without that field, scratch has an address only with this for its base
  bool signed_flat_offset = false;
};
// clang-format off
constexpr FlatLayout kFlatGfx9{
    .offset{0, 13}, .address{32, 8}, .data{40, 8}, .base{48, 7}, .dst{56, 8}, .returns{16, 1},
    .cache{{16, 1}, {25, 1}, {17, 1}}, .lds{13, 1}, .accumulates{55, 1}, .no_scratch_base = 0x7f};
// Loads into LDS have opcodes of their own, and their bit went to scratch addressing.
// clang-format off
constexpr FlatLayout kFlatGfx940{
    .offset{0, 13}, .address{32, 8}, .data{40, 8}, .base{48, 7}, .dst{56, 8}, .returns{16, 1},
    .cache{{16, 1}, {25, 1}, {17, 1}}, .accumulates{55, 1}, .scratch_has_address{13, 1}};
constexpr FlatLayout kFlatGfx10{
    .offset{0, 12}, .address{32, 8}, .data{40, 8}, .base{48, 7}, .dst{56, 8}, .returns{16, 1},
    .cache{{16, 1}, {}, {17, 1}}, .lds{13, 1}, .no_scratch_base = 0x7d};
constexpr FlatLayout kFlatGfx11{
    .offset{0, 13}, .address{32, 8}, .data{40, 8}, .base{48, 7}, .dst{56, 8}, .returns{14, 1},
    .cache{{14, 1}, {}, {15, 1}}, .scratch_has_address{55, 1}};
constexpr FlatLayout kFlatGfx12{
    .offset{72, 24}, .address{64, 8}, .data{55, 8}, .base{0, 7}, .dst{32, 8}, .returns{52, 1},
    .cache{{50, 2}, {}, {}}, .scales{48, 1}, .scratch_has_address{49, 1}, .signed_flat_offset = true};
// clang-format on

struct BufferLayout {
  Field offset, address, data, descriptor, scalar_offset, has_offset, indexed, returns, lds, tfe;
  CacheLayout cache;
  Field format = {}, half_components = {};
};
// clang-format off
constexpr BufferLayout kBufferGfx9{
    {0, 12}, {32, 8}, {40, 8}, {48, 5}, {56, 8}, {12, 1}, {13, 1}, {14, 1}, {16, 1}, {55, 1},
    {{14, 1}, {15, 1}, {17, 1}}};
constexpr BufferLayout kBufferGfx10{
    {0, 12}, {32, 8}, {40, 8}, {48, 5}, {56, 8}, {12, 1}, {13, 1}, {14, 1}, {16, 1}, {55, 1},
    {{14, 1}, {}, {54, 1}}};
constexpr BufferLayout kBufferGfx11{
    {0, 12}, {32, 8}, {40, 8}, {48, 5}, {56, 8}, {54, 1}, {55, 1}, {14, 1}, {}, {53, 1},
    {{14, 1}, {}, {12, 1}}};
constexpr BufferLayout kBufferGfx12{
    {72, 24}, {64, 8}, {32, 8}, {43, 5}, {0, 7}, {62, 1}, {63, 1}, {52, 1}, {}, {22, 1},
    {{50, 2}, {}, {}}};
// clang-format on

struct Layouts {
  ScalarLayout scalar;
  Field gds;
  FlatLayout flat;
  BufferLayout buffer;
};

constexpr Layouts layouts_of(const Features& features) {
  switch (features.memory_encoding) {
    case MemoryEncoding::Gfx9:
      return {kScalarGfx9, {16, 1}, kFlatGfx9, kBufferGfx9};
    case MemoryEncoding::Gfx940:
      return {kScalarGfx9, {16, 1}, kFlatGfx940, kBufferGfx9};
    case MemoryEncoding::Gfx10:
      return {kScalarGfx10, {17, 1}, kFlatGfx10, kBufferGfx10};
    case MemoryEncoding::Gfx11:
      return {kScalarGfx10, {17, 1}, kFlatGfx11, kBufferGfx11};
    case MemoryEncoding::Gfx12:
      return {kScalarGfx12, {17, 1}, kFlatGfx12, kBufferGfx12};
  }
  return {};
}

// A `tbuffer` instruction has a format for its elements, which displaces some fields.
BufferLayout buffer_layout(const Features& features, const Instruction& instruction) {
  BufferLayout layout = layouts_of(features).buffer;
  if (!instruction.name.starts_with("tbuffer")) return layout;
  layout.lds = {};
  layout.format = {u8(instruction.words == 3 ? 55 : 19), 7};
  if (layout.cache.wider_scope) layout.cache = {{14, 1}, {53, 1}, {54, 1}};
  if (features.memory_encoding == MemoryEncoding::Gfx10) layout.half_components = {53, 1};
  return layout;
}

u32 dwords(const MemoryAccess& access) { return (access.bytes + 3u) / 4; }

}  // namespace

// The data registers of a flat or buffer instruction.
void Decoder::data_operands(u32 data, u32 dst, bool returns) {
  const MemoryAccess& access = out_.meaning->access;
  const u32 count = dwords(access);
  const CacheLayout cache =
      out_.format == Format::Buffer ? buffer_layout(has_, out_).cache : layouts_of(has_).flat.cache;
  out_.coherent = (read(cache.scope) || read(cache.wider_scope)) && !read(cache.streams);
  refuse_if(out_.to_lds && access.kind != MemoryAccess::Load, "lds");
  if (access.kind != MemoryAccess::Load) out_.src[kData] = vector(data, Type::U32, count * access.operands);
  const bool writes = access.kind == MemoryAccess::Load ? !out_.to_lds : access.kind == MemoryAccess::Atomic && returns;
  if (writes) out_.dst = vector(dst, Type::U32, count);
}

void Decoder::decode_smem() {
  const MemoryAccess& access = out_.meaning->access;
  if (access.kind == MemoryAccess::None) {
    out_.dst = scalar(bits(6, 7), out_.meaning->result);
    return;
  }
  const u32 count = dwords(access);
  if (access.kind != MemoryAccess::Load) out_.src[kData] = scalar(bits(6, 7), Type::U32, count * access.operands);
  if (access.kind == MemoryAccess::Load || (access.kind == MemoryAccess::Atomic && bits(16, 1))) {
    out_.dst = scalar(bits(6, 7), Type::U32, count);
  }
  const ScalarLayout layout = layouts_of(has_).scalar;
  out_.scales_offset = read(layout.scales);
  refuse_if(out_.scales_offset && (!has_.scaled_offsets || out_.meaning->registers[1] == 4), "scale_offset");
  out_.src[kBase] = scalar(2 * bits(0, 6), Type::U64, out_.meaning->registers[1]);
  if (!layout.has_offset || read(layout.has_offset))
    out_.immediate = sign_extend(read(layout.offset), layout.offset.count);
  if (!layout.has_register || read(layout.has_register)) {
    out_.src[kScalarOffset] = scalar(bits(57, 7), Type::U32);
  } else if (!read(layout.has_offset)) {
    out_.src[kScalarOffset] = scalar(bits(32, 7), Type::U32);
  }
  if (!out_.src[kBase] || (access.kind != MemoryAccess::Load && !out_.src[kData])) refuse_if(true, "null");
}

void Decoder::decode_ds() {
  const Meaning& meaning = *out_.meaning;
  const MemoryAccess& access = meaning.access;
  refuse_if(read(layouts_of(has_).gds), "gds");
  const u32 file = has_.unified_registers && bits(25, 1) ? kAccumulators : 0;
  out_.immediate = bits(0, 16);
  if (access.kind == MemoryAccess::None) {
    out_.dst = vector(bits(56, 8) + file, meaning.result);
    out_.src[kAddress] = vector(bits(32, 8), meaning.sources[0]);
    out_.src[kData] = vector(bits(40, 8) + file, meaning.sources[1]);
    return;
  }
  const u32 count = dwords(access), addresses = access.pair_stride != 0 ? 2 : 1;
  if (!access.by_lane) out_.src[kAddress] = vector(bits(32, 8), Type::U32);
  if (access.kind == MemoryAccess::Load || access.returns) {
    out_.dst = vector(bits(56, 8) + file, Type::U32, count * addresses);
  }
  if (access.kind == MemoryAccess::Load) return;
  out_.src[kData] = vector(bits(40, 8) + file, Type::U32, count);
  if (addresses == 2 || access.operands == 2) out_.src[kSecondData] = vector(bits(48, 8) + file, Type::U32, count);
}

void Decoder::decode_flat() {
  const MemoryAccess& access = out_.meaning->access;
  if (access.kind == MemoryAccess::None) return;
  const FlatLayout layout = layouts_of(has_).flat;
  const bool is_flat = out_.format == Format::Flat, is_scratch = out_.format == Format::Scratch;
  out_.to_lds = access.to_lds || read(layout.lds);
  out_.immediate = is_flat && !layout.signed_flat_offset ? read(layout.offset)
                                                         : sign_extend(read(layout.offset), layout.offset.count);

  refuse_if(!has_.unified_registers && read(layout.accumulates), "acc");
  const u32 base = read(layout.base);
  const bool has_base = (!is_flat || has_.scaled_offsets) && base != 0x7f && !is_null(base);
  if (has_base) out_.src[kBase] = scalar(base, is_scratch ? Type::U32 : Type::U64);
  bool has_address = !access.by_lane;
  if (is_scratch) {
    has_address = layout.scratch_has_address ? read(layout.scratch_has_address) : base == layout.no_scratch_base;
  }
  if (has_address) out_.src[kAddress] = vector(read(layout.address), is_scratch || has_base ? Type::U32 : Type::U64);
  out_.scales_offset = read(layout.scales);
  refuse_if(out_.scales_offset && (!has_.scaled_offsets || out_.src[kAddress].count != 1), "scale_offset");
  if (access.is_copy()) return decode_copy_operands(read(layout.data), read(layout.dst));
  const u32 file = read(layout.accumulates) ? kAccumulators : 0;
  data_operands(read(layout.data) + file, read(layout.dst) + file, read(layout.returns));
}

void Decoder::decode_buffer() {
  if (out_.meaning->access.kind == MemoryAccess::None) return;
  const BufferLayout layout = buffer_layout(has_, out_);
  refuse_if(!has_.unified_registers && read(layout.tfe), "tfe");
  refuse_if(read(layout.half_components), "d16");
  out_.element_format = u8(read(layout.format));
  out_.to_lds = read(layout.lds);
  refuse_if(out_.to_lds && out_.meaning->has(kTyped), "lds");
  out_.has_offset = read(layout.has_offset);
  out_.indexed = read(layout.indexed);
  out_.immediate = read(layout.offset);
  if (const u32 count = out_.has_offset + out_.indexed)
    out_.src[kAddress] = vector(read(layout.address), Type::U32, count);
  out_.src[kBase] = scalar(4 * read(layout.descriptor), Type::U64, 4);
  refuse_if(!out_.src[kBase], "a null descriptor");
  refuse_if(read(layout.scalar_offset) == 255, "a literal offset");
  if (out_.refusal.empty()) out_.src[kScalarOffset] = source(read(layout.scalar_offset), Type::U32);
  const u32 data = read(layout.data) + (has_.unified_registers && bits(55, 1) ? kAccumulators : 0);
  data_operands(data, data, read(layout.returns));
}

}  // namespace emu
