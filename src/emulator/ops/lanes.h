// Turns a function that says what one lane computes into a vector instruction.
//
// The function's parameter and result types give the operands' types. Operands of 16 bits are widened before it runs
// and narrowed afterwards, so one function serves both widths. ops/frame.cpp does that, and all other modifiers.
#pragma once

#include <utility>

#include "host.h"
#include "ops/table.h"

namespace emu {

// A result, and this lane's bit of the mask that the instruction also writes.
template <typename T>
struct Flagged {
  T value;
  bool flag;
};

void run_lanes(Wave& wave, const Instruction& instruction);
void run_parts(Wave& wave, const Instruction& instruction);

namespace lanes {

template <typename T>
constexpr Type kType = std::is_same_v<T, u32>      ? Type::U32
                       : std::is_same_v<T, i32>    ? Type::I32
                       : std::is_same_v<T, float>  ? Type::F32
                       : std::is_same_v<T, u64>    ? Type::U64
                       : std::is_same_v<T, i64>    ? Type::I64
                       : std::is_same_v<T, double> ? Type::F64
                       : std::is_same_v<T, bool>   ? Type::Bit
                                                   : Type::None;
template <typename T>
constexpr Type kType<Flagged<T>> = kType<T>;

template <typename T>
inline T get(const LaneRows& rows, size_t source, size_t lane) {
  if constexpr (std::is_same_v<T, Context>) {
    return rows.context;
  } else if constexpr (std::is_same_v<T, bool>) {
    return rows.in[source][0][lane] != 0;
  } else if constexpr (sizeof(T) == 4) {
    return std::bit_cast<T>(rows.in[source][0][lane]);
  } else {
    return std::bit_cast<T>(join(rows.in[source][0][lane], rows.in[source][1][lane]));
  }
}

template <typename T>
inline void put(const LaneRows& rows, size_t lane, T value) {
  if constexpr (std::is_same_v<T, bool>) {
    rows.flags[lane] = value ? ~0u : 0;
  } else if constexpr (!std::is_arithmetic_v<T>) {
    put(rows, lane, value.value);
    put(rows, lane, value.flag);
  } else if constexpr (sizeof(T) == 4) {
    rows.out[0][lane] = std::bit_cast<u32>(value);
  } else {
    rows.out[0][lane] = u32(std::bit_cast<u64>(value));
    rows.out[1][lane] = u32(std::bit_cast<u64>(value) >> 32);
  }
}

struct Signature {
  LaneKernel portable, wide;
  Type result;
  std::array<Type, 5> sources;
  bool flagged;

  LaneKernel kernel() const { return has_wide_vectors() ? wide : portable; }
};

template <typename Function, typename Call = decltype(&Function::operator())>
struct Loop;

template <typename Function, typename Result, typename... Sources>
struct Loop<Function, Result (Function::*)(Sources...) const> {
  template <size_t... kIndex>
  static void run(const LaneRows rows, std::index_sequence<kIndex...>) {
    const size_t count = rows.lanes / 32 * 32;
    EMU_INDEPENDENT
    for (size_t lane = 0; lane < count; ++lane) put(rows, lane, Function()(get<Sources>(rows, kIndex, lane)...));
  }
  static void portable(const LaneRows& rows) { run(rows, std::index_sequence_for<Sources...>()); }
  EMU_WIDE static void wide(const LaneRows& rows) { run(rows, std::index_sequence_for<Sources...>()); }

  static constexpr bool kCompares = std::is_same_v<Result, bool>;
  static constexpr Signature kSignature{portable,
                                        wide,
                                        kCompares ? Type::None : kType<Result>,
                                        {kType<Sources>...},
                                        kCompares || !std::is_arithmetic_v<Result>};
};

Meaning& define(Table& table, std::string_view names, std::string_view half_names, const Signature& signature);

}  // namespace lanes

template <typename Function>
LaneKernel kernel_of(Function) {
  return lanes::Loop<Function>::kSignature.kernel();
}

// `half_names` get the same function with all operands of 16 bits. Returns the meaning of `names`, if there are any.
template <typename Function>
Meaning& define(Table& table, std::string_view names, std::string_view half_names, Function) {
  return lanes::define(table, names, half_names, lanes::Loop<Function>::kSignature);
}

template <typename Function>
Meaning& define(Table& table, std::string_view names, Function function) {
  return define(table, names, "", function);
}

// Writes the lanes of `mask`.
void merge_row(u32* to, const u32* from, u64 mask, u32 lanes);

}  // namespace emu
