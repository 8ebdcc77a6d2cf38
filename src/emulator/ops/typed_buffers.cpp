#include "ops/typed_buffers.h"

#include <algorithm>
#include <cmath>

#include "ops/floats.h"

namespace emu {
namespace {

using Number = TypedElement::Number;

// The first descriptors number these from 1, and the kind of number apart. Later ones count through the pairs that
// exist: each mask has a bit for each `Number`. Components of 10 and 11 bits have no `bits` here.
struct DataFormat {
  u8 components, bits, gfx10_numbers, gfx11_numbers;
};
constexpr u8 kFixed = 0x3f, kAny = 0xbf, kWhole = 0xb0;
constexpr DataFormat kDataFormats[] = {
    {1, 8, kFixed, kFixed},  {1, 16, kAny, kAny},     {2, 8, kFixed, kFixed},  {1, 32, kWhole, kWhole},
    {2, 16, kAny, kAny},     {3, 0, kAny, 0x80},      {3, 0, kAny, 0x80},      {4, 0, kFixed, 0x33},
    {4, 0, kFixed, kFixed},  {4, 8, kFixed, kFixed},  {2, 32, kWhole, kWhole}, {4, 16, kAny, kAny},
    {3, 32, kWhole, kWhole}, {4, 32, kWhole, kWhole},
};

// `code` is as an instruction has it.
std::pair<DataFormat, Number> find_format(BufferDescriptor kind, u32 code) {
  u32 data = 0, pair = 0;
  for (const DataFormat& format : kDataFormats) {
    ++data;
    for (const u32 number : Bits{kind == BufferDescriptor::Gfx11 ? format.gfx11_numbers : format.gfx10_numbers}) {
      const u32 own = kind == BufferDescriptor::Gfx9 ? data | number << 4 : ++pair;
      if (own == code && format.bits != 0) return {format, Number(number)};
    }
  }
  fail(Status::NotSupported, "buffer format ", code, " is invalid, or has components of 10 or 11 bits");
}

u32 format_in(BufferDescriptor kind, u32 flags) {
  if (kind == BufferDescriptor::Gfx9) return field(flags, 15, 4) | field(flags, 12, 3) << 4;
  return field(flags, 12, kind == BufferDescriptor::Gfx10 ? 7 : 6);
}

// Three bits for each register: 0 and 1 are those numbers, and from 4 on they are the components.
constexpr u32 kFirstComponent = 4, kInOrder = 07654;

}  // namespace

TypedElement::TypedElement(Wave& wave, const Instruction& instruction, u32 flags)
    : wave_(wave),
      instruction_(instruction),
      registers_(std::bit_cast<TypedRegisters>(instruction.meaning->parameter)),
      selectors_(registers_.has_own_format ? kInOrder : field(flags, 0, 12)) {
  const BufferDescriptor kind = wave.chip->features.buffer_descriptor;
  const auto [format, number] =
      find_format(kind, registers_.has_own_format ? instruction.element_format : format_in(kind, flags));
  components_ = format.components, bits_ = format.bits, number_ = number;
}

u32 TypedElement::widen(u32 code) const {
  const i64 whole = is_signed() ? sign_extend(code, bits_) : i64{code};
  if (is_integer()) return u32(whole);
  if (number_ == kFloat && bits_ == registers_.bits) return code;
  double value = number_ != kFloat ? double(whole) : bits_ == 16 ? half_to_float(code) : as_float(code);
  if (number_ == kUnorm || number_ == kSnorm) value = std::max(value / double(low_bits(bits_ - is_signed())), -1.0);
  return registers_.bits == 16 ? kHalf.encode(value, bits_ == 32 ? Rounding::TowardZero : Rounding::Nearest)
                               : bits_of(float(value));
}

u32 TypedElement::narrow(u32 given) const {
  if (number_ == kFloat && bits_ == registers_.bits) return given;
  const double real = registers_.bits == 16 ? half_to_float(given) : as_float(given);
  if (number_ == kFloat) return bits_ == 16 ? kHalf.encode(real, Rounding::TowardZero) : bits_of(float(real));
  if (number_ == kUscaled || number_ == kSscaled) fail(Status::NotSupported, "a scaled buffer format cannot be stored");
  const double most = double(low_bits(bits_ - is_signed()));
  const double least = !is_signed() ? 0 : is_integer() ? -most - 1 : -most;
  const double value = !is_integer()  ? (std::isnan(real) ? 0 : std::nearbyint(real * most))
                       : !is_signed() ? double(given)
                                      : double(sign_extend(given, registers_.bits));
  return field(u64(i64(std::clamp(value, least, most))), 0, bits_);
}

void TypedElement::from_registers(u32* rows) const {
  if (registers_.components < components_ || field(selectors_ ^ kInOrder, 0, 3 * components_) != 0)
    fail(Status::NotSupported, "a typed store is emulated only if it gives all components, in their order");
  std::fill_n(rows, 4 * wave_.lanes, 0);
  for (u32 i = 0; i < components_; ++i) {
    const u32 from = registers_.first_bit + i * registers_.bits, to = i * bits_;
    const u32* given = wave_.row(instruction_.src[kData].reg + from / 32);
    for (const u32 lane : Bits{wave_.exec()})
      rows[to / 32 * wave_.lanes + lane] |= narrow(field(given[lane], from % 32, registers_.bits)) << to % 32;
  }
}

void TypedElement::to_registers(const u32* rows) const {
  const u32 one = is_integer() ? 1 : registers_.bits == 16 ? kHalf.encode(1) : bits_of(1);
  for (u32 i = 0; i < registers_.components; ++i) {
    const u32 selector = field(selectors_, 3 * i, 3), component = selector - kFirstComponent;
    const u32 from = component * bits_, to = registers_.first_bit + i * registers_.bits;
    const u32 absent = selector == 1 || component == 3 ? one : 0, mask = u32(low_bits(registers_.bits) << to % 32);
    u32* row = wave_.row(instruction_.dst.reg + to / 32);
    for (const u32 lane : Bits{wave_.exec()}) {
      const u32 value =
          component < components_ ? widen(field(rows[from / 32 * wave_.lanes + lane], from % 32, bits_)) : absent;
      row[lane] = (row[lane] & ~mask) | (value << to % 32 & mask);
    }
  }
}

}  // namespace emu
