// The integer arithmetic of a case, which flydsl/runtime/tape.py writes.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>

namespace flydsl {

enum class Op : int32_t { kCheck, kAdd, kSubtract, kMultiply, kDivide, kRemainder, kDistance };

// No register that is computed with reaches 2^62, so only a product can overflow.
struct Instruction {
  Op op;
  int32_t result, left, right;
  int64_t low, high;  // the case holds only if the result is within these
};

// Whether every result is within its bounds. Division rounds down, as Python's does.
inline bool compute(std::span<const Instruction> instructions, int64_t* registers) {
  for (const Instruction& each : instructions) {
    const int64_t a = registers[each.left], b = registers[each.right];
    int64_t result = a;
    switch (each.op) {
      case Op::kCheck:
        break;
      case Op::kAdd:
        result = a + b;
        break;
      case Op::kSubtract:
        result = a - b;
        break;
      case Op::kMultiply:
        if (std::abs(static_cast<double>(a) * static_cast<double>(b)) > 0x1p62) return false;
        result = a * b;
        break;
      case Op::kDivide:
      case Op::kRemainder: {
        if (b == 0) return false;
        const int64_t quotient = a / b - (a % b != 0 && (a < 0) != (b < 0));
        result = each.op == Op::kDivide ? quotient : a - quotient * b;
        break;
      }
      case Op::kDistance:
        result = a < b ? b - a : a - b;
        break;
    }
    if (result < each.low || result > each.high) return false;
    registers[each.result] = result;
  }
  return true;
}

}  // namespace flydsl
