// A Python function that matches its arguments against patterns, packs them and launches. flydsl/runtime/patterns.py
// writes the patterns.
//
// Python hands over the functions of its stable ABI when it first needs this. So the library links to no Python, and
// one build serves every version, and C programs too.
#include <array>
#include <cstddef>
#include <memory_resource>
#include <vector>

#include "flydsl_runtime.h"
#include "scalar.h"

namespace flydsl {
namespace {

struct Object;

#define FLYDSL_PYTHON(ROW)                                        \
  ROW(void, Py_IncRef, Object*)                                   \
  ROW(void, Py_DecRef, Object*)                                   \
  ROW(Object*, PyErr_Occurred, void)                              \
  ROW(Object*, PyErr_NoMemory, void)                              \
  ROW(int, PyErr_ExceptionMatches, Object*)                       \
  ROW(void, PyErr_Clear, void)                                    \
  ROW(void*, PyEval_SaveThread, void)                             \
  ROW(void, PyEval_RestoreThread, void*)                          \
  ROW(Object*, PyCFunction_NewEx, const void*, Object*, Object*)  \
  ROW(Object*, PyObject_Type, Object*)                            \
  ROW(Object*, PyObject_GetAttr, Object*, Object*)                \
  ROW(Object*, PyObject_GetItem, Object*, Object*)                \
  ROW(ptrdiff_t, PyObject_Size, Object*)                          \
  ROW(int, PyObject_RichCompareBool, Object*, Object*, int)       \
  ROW(Object*, PyObject_Call, Object*, Object*, Object*)          \
  ROW(Object*, PyObject_CallFunctionObjArgs, Object*, ...)        \
  ROW(Object*, PyObject_CallMethodObjArgs, Object*, Object*, ...) \
  ROW(Object*, PyLong_FromLongLong, long long)                    \
  ROW(long long, PyLong_AsLongLong, Object*)                      \
  ROW(double, PyFloat_AsDouble, Object*)                          \
  ROW(char*, PyBytes_AsString, Object*)                           \
  ROW(Object*, PyTuple_New, ptrdiff_t)                            \
  ROW(Object*, PyTuple_GetItem, Object*, ptrdiff_t)               \
  ROW(int, PyTuple_SetItem, Object*, ptrdiff_t, Object*)          \
  ROW(Object*, PyList_GetItem, Object*, ptrdiff_t)                \
  ROW(Object*, PyDict_New, void)                                  \
  ROW(int, PyDict_SetItem, Object*, Object*, Object*)

struct {
#define FLYDSL_DECLARE(result, name, ...) result (*name)(__VA_ARGS__);
  FLYDSL_PYTHON(FLYDSL_DECLARE)
#undef FLYDSL_DECLARE
} py;

constexpr int kPyEqual = 2;
constexpr int kFastCallWithKeywords = 0x80 | 0x2;

// The items of the function's own tuple.
enum State { kPatterns, kFallback, kRaise, kException, kNone };

// A step looks at one value: an argument, or the result of an earlier step. Those up to kApply give a new value.
enum class Kind : int32_t {
  kObject,     // the operand itself
  kAttribute,  // value.operand
  kMethod,     // value.operand()
  kItem,       // value[operand]
  kTupleItem,  // tuple.__getitem__(value, low)
  kApply,      // operand(value)
  kHasType,
  kIs,
  kEquals,
  kHasLength,  // of `low`
  kInteger,    // from low to high, and a multiple of `divisor`; goes to the slot, if there is one
  kFloat,      // goes to the slot, as the Type `low`
  kFits,       // a shape of at most `low` elements, which span at most `high` with the strides in the value `slot`
};

struct Step {
  Kind kind;
  int32_t value, slot;
  Object* operand;  // kept alive by the pattern
  int64_t low, high, divisor;
};

// The slots' first contents follow it, and then the steps.
struct Header {
  flydsl_executable* executable;
  flydsl_device* device;
  Object* keywords;  // null if there is none
  int64_t positional_count, keyword_count, slot_count, step_count;
};

// Earlier steps have seen that both are tuples of integers, of one length.
bool fits(Object* shape, Object* strides, uint64_t max_elements, uint64_t max_span) {
  const auto product = [](uint64_t a, uint64_t b) {
    return (a | b) >> 32 && b && a > UINT64_MAX / b ? UINT64_MAX : a * b;
  };
  uint64_t elements = 1, span = 1;
  for (ptrdiff_t axis = py.PyObject_Size(shape); axis-- > 0;) {
    const uint64_t size = py.PyLong_AsLongLong(py.PyTuple_GetItem(shape, axis));
    const uint64_t stride = std::abs(py.PyLong_AsLongLong(py.PyTuple_GetItem(strides, axis)));
    if (size == 0) return true;
    elements = product(elements, size);
    span += std::min(product(size - 1, stride), UINT64_MAX - span);
  }
  return elements <= max_elements && span <= max_span;
}

// The values of one attempt to match.
class Values {
 public:
  Values(Object* const* arguments, size_t count, size_t room, std::pmr::memory_resource* memory)
      : values_(memory), borrowed_(count) {
    values_.reserve(count + room);
    values_.assign(arguments, arguments + count);
  }
  Values(const Values&) = delete;
  Values& operator=(const Values&) = delete;
  ~Values() {
    for (size_t i = borrowed_; i < values_.size(); ++i) py.Py_DecRef(values_[i]);
  }

  // If it returns false, a Python exception may be pending.
  bool take(const Step& step, uint64_t* slots) {
    Object* value = step.kind == Kind::kObject ? nullptr : values_[step.value];
    switch (step.kind) {
      case Kind::kObject:
        return borrow(step.operand);
      case Kind::kAttribute:
        return own(py.PyObject_GetAttr(value, step.operand));
      case Kind::kMethod:
        return own(py.PyObject_CallMethodObjArgs(value, step.operand, nullptr));
      case Kind::kItem:
        return own(py.PyObject_GetItem(value, step.operand));
      case Kind::kTupleItem:
        return borrow(py.PyTuple_GetItem(value, step.low));
      case Kind::kApply:
        return own(py.PyObject_CallFunctionObjArgs(step.operand, value, nullptr));
      case Kind::kHasType: {
        Object* type = py.PyObject_Type(value);
        py.Py_DecRef(type);
        return type == step.operand;
      }
      case Kind::kIs:
        return value == step.operand;
      case Kind::kEquals:
        return py.PyObject_RichCompareBool(value, step.operand, kPyEqual) == 1;
      case Kind::kHasLength:
        return py.PyObject_Size(value) == step.low;
      case Kind::kInteger: {
        const int64_t number = py.PyLong_AsLongLong(value);
        if (step.slot >= 0) slots[step.slot] = static_cast<uint64_t>(number);
        return (number != -1 || !py.PyErr_Occurred()) && step.low <= number && number <= step.high &&
               (step.divisor == 1 || number % step.divisor == 0);
      }
      case Kind::kFloat: {
        const double number = py.PyFloat_AsDouble(value);
        slots[step.slot] = from_double(number, static_cast<Type>(step.low));
        return number != -1 || !py.PyErr_Occurred();
      }
      case Kind::kFits:
        return fits(value, values_[step.slot], step.low, step.high);
    }
    return false;
  }

 private:
  bool own(Object* value) {
    if (value != nullptr) values_.push_back(value);
    return value != nullptr;
  }

  bool borrow(Object* value) {
    py.Py_IncRef(value);
    return own(value);
  }

  std::pmr::vector<Object*> values_;
  const size_t borrowed_;
};

// Gives FLYDSL_BAD_LAUNCH, which means that nothing was launched, if the call does not match.
flydsl_status attempt(const Header& pattern, Object* const* arguments, ptrdiff_t count, Object* keywords) {
  if (count != pattern.positional_count || (keywords == nullptr) != (pattern.keywords == nullptr) ||
      (keywords != nullptr && py.PyObject_RichCompareBool(keywords, pattern.keywords, kPyEqual) != 1)) {
    return FLYDSL_BAD_LAUNCH;
  }
  std::array<std::byte, 4096> storage;
  std::pmr::monotonic_buffer_resource memory(storage.data(), storage.size());
  const auto* first_slots = reinterpret_cast<const uint64_t*>(&pattern + 1);
  const auto* steps = reinterpret_cast<const Step*>(first_slots + pattern.slot_count);
  std::pmr::vector<uint64_t> slots(first_slots, first_slots + pattern.slot_count, &memory);
  Values values(arguments, count + pattern.keyword_count, pattern.step_count, &memory);
  for (int64_t i = 0; i < pattern.step_count; ++i) {
    if (!values.take(steps[i], slots.data())) return FLYDSL_BAD_LAUNCH;
  }
  void* thread = py.PyEval_SaveThread();  // HIP blocks when its queue is full
  const flydsl_status status = flydsl_run(pattern.executable, pattern.device, slots.data(), slots.size());
  py.PyEval_RestoreThread(thread);
  return status;
}

// PyObject_Vectorcall, which the stable ABI has only from Python 3.12.
Object* forward(Object* function, Object* const* arguments, ptrdiff_t count, Object* keywords) {
  Object* positional = py.PyTuple_New(count);
  Object* named = positional != nullptr ? py.PyDict_New() : nullptr;
  bool ready = named != nullptr;
  for (ptrdiff_t i = 0; ready && i < count; ++i) {
    py.Py_IncRef(arguments[i]);
    py.PyTuple_SetItem(positional, i, arguments[i]);
  }
  for (ptrdiff_t i = 0; ready && keywords != nullptr && i < py.PyObject_Size(keywords); ++i) {
    ready = py.PyDict_SetItem(named, py.PyTuple_GetItem(keywords, i), arguments[count + i]) == 0;
  }
  Object* result = ready ? py.PyObject_Call(function, positional, named) : nullptr;
  py.Py_DecRef(positional);
  py.Py_DecRef(named);
  return result;
}

Object* finish(Object* state, flydsl_status status) {
  if (status == FLYDSL_OK) {
    Object* none = py.PyTuple_GetItem(state, kNone);
    py.Py_IncRef(none);
    return none;
  }
  Object* number = py.PyLong_FromLongLong(status);
  Object* result = number != nullptr ? forward(py.PyTuple_GetItem(state, kRaise), &number, 1, nullptr) : nullptr;
  py.Py_DecRef(number);
  return result;
}

Object* dispatch(Object* state, Object* const* arguments, ptrdiff_t count, Object* keywords) {
  Object* patterns = py.PyTuple_GetItem(state, kPatterns);
  for (ptrdiff_t i = 0; i < py.PyObject_Size(patterns); ++i) {
    Object* pattern = py.PyList_GetItem(patterns, i);
    py.Py_IncRef(pattern);  // another thread may drop it meanwhile
    flydsl_status status = FLYDSL_BAD_LAUNCH;
    try {
      const char* bytes = py.PyBytes_AsString(py.PyTuple_GetItem(pattern, 0));
      status = attempt(*reinterpret_cast<const Header*>(bytes), arguments, count, keywords);
    } catch (const std::bad_alloc&) {
      py.PyErr_NoMemory();
    }
    py.Py_DecRef(pattern);
    if (status != FLYDSL_BAD_LAUNCH) return finish(state, status);
    if (py.PyErr_Occurred()) {
      if (!py.PyErr_ExceptionMatches(py.PyTuple_GetItem(state, kException))) return nullptr;  // such as Ctrl-C
      py.PyErr_Clear();
    }
  }
  return forward(py.PyTuple_GetItem(state, kFallback), arguments, count, keywords);
}

constexpr struct {
  const char* name;
  decltype(&dispatch) function;
  int flags;
  const char* documentation;
} kDefinition{"launcher", dispatch, kFastCallWithKeywords, nullptr};

}  // namespace
}  // namespace flydsl

// These two are for the Python package alone, and so not in flydsl_runtime.h. The caller holds the GIL.

extern "C" FLYDSL_API void flydsl_python_connect(void* (*find)(const char* name)) {
#define FLYDSL_FIND(result, name, ...) flydsl::py.name = reinterpret_cast<decltype(flydsl::py.name)>(find(#name));
  FLYDSL_PYTHON(FLYDSL_FIND)
#undef FLYDSL_FIND
}

extern "C" FLYDSL_API void* flydsl_python_dispatcher(void* state) {
  return flydsl::py.PyCFunction_NewEx(&flydsl::kDefinition, static_cast<flydsl::Object*>(state), nullptr);
}
