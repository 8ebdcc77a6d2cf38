// Vector comparisons. The parameter is the set of outcomes that count: less 1, equal 2, greater 4, unordered 8.
#include "ops/lanes.h"

namespace emu {
namespace {

constexpr std::string_view kFloatRelations = "f lt eq le gt lg ge o u nge nlg ngt nle neq nlt t";
constexpr std::string_view kIntegerRelations = "f lt eq le gt ne ge t";

template <typename T>
LaneKernel comparison() {
  return kernel_of([](T a, T b, Context context) {
    return (context.immediate & (a < b ? 1 : a == b ? 2 : a > b ? 4 : 8)) != 0;
  });
}

// The classes are: signalling and quiet NaN, then from negative infinity to positive infinity.
template <typename Word, u32 kBits, u32 kMantissaBits>
LaneKernel classification() {
  return kernel_of([](Word value, u32 classes) {
    constexpr Word kNormal = Word{1} << kMantissaBits, kSign = Word{1} << (kBits - 1), kInfinity = kSign - kNormal;
    const Word size = value & (kSign - 1);
    const u32 rank = u32(size != 0) + (size >= kNormal) + (size >= kInfinity);
    const u32 index = size > kInfinity ? (size & kNormal / 2) != 0 : value & kSign ? 5 - rank : 6 + rank;
    return (classes >> index & 1) != 0;
  });
}

void define_pair(Table& table, const std::string& name, LaneKernel kernel, Type first, Type second, u32 parameter,
                 u32 traits = 0) {
  Meaning& meaning = table.add("v_cmp_" + name, run_lanes).typed(Type::None, first, second).given(parameter);
  meaning.with(kSetsFlag | kTakesPattern | traits).kernel = kernel;
  table.derive("v_cmpx_" + name, "v_cmp_" + name).with(kSetsExec);
}

}  // namespace

void define_comparisons(Table& table) {
  using enum Type;
  const struct {
    const char* suffix;
    Type type;
    LaneKernel kernel;
  } kinds[] = {
      {"_f16", F16, comparison<float>()}, {"_f32", F32, comparison<float>()}, {"_f64", F64, comparison<double>()},
      {"_i16", I16, comparison<i32>()},   {"_i32", I32, comparison<i32>()},   {"_i64", I64, comparison<i64>()},
      {"_u16", U16, comparison<u32>()},   {"_u32", U32, comparison<u32>()},   {"_u64", U64, comparison<u64>()},
  };
  for (const auto& [suffix, type, kernel] : kinds) {
    u32 outcomes = 0;
    for (const std::string_view relation : split(is_float(type) ? kFloatRelations : kIntegerRelations)) {
      define_pair(table, text(relation, suffix), kernel, type, type, outcomes++);
    }
    if (is_float(type)) define_pair(table, text("tru", suffix), kernel, type, type, 15);
  }
  define_pair(table, "class_f16", classification<u32, 16, 10>(), F16, U16, 0, kRawBits);
  define_pair(table, "class_f32", classification<u32, 32, 23>(), F32, U32, 0, kRawBits);
  define_pair(table, "class_f64", classification<u64, 64, 52>(), F64, U32, 0, kRawBits);
}

}  // namespace emu
