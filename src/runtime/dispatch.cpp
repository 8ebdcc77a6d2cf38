// A Python function that matches its arguments against patterns, packs them and launches. flydsl/runtime/patterns.py
// writes the patterns, and cases.py the cases of those that have no executable of their own.
//
// Python hands over the functions of its stable ABI when it first needs this. So the library links to no Python, and
// one build serves every version, and C programs too.
#include <algorithm>
#include <array>
#include <cstddef>
#include <memory_resource>
#include <optional>
#include <span>
#include <vector>

#include "cases.h"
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
  kNumber,     // the slot's contents
  kTuple,      // of `low` values, whose numbers the operand holds as bytes
  kCall,       // operand(*value)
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
  flydsl_executable* executable;  // null if the pattern has cases
  flydsl_device* device;
  Object* keywords;  // null if there is none
  int64_t positional_count, keyword_count, slot_count, step_count;
};

// The first contents of its own slots, which follow the pattern's, come after it. Then come the instructions, the
// steps and the launches.
struct Case {
  int64_t slot_count, instruction_count, step_count, launch_count, result;
};

// A `Sum` for each of the launcher's slots follows it.
struct Launch {
  flydsl_executable* executable;
  int64_t slot_count;
};

struct Sum {
  int32_t left, right;
};

// What a call that matches comes to. The result is a new reference, or null for None.
struct Outcome {
  flydsl_status status;
  Object* result = nullptr;
};

// Takes arrays from bytes in which they follow each other.
class Reader {
 public:
  explicit Reader(Object* bytes) : next_(py.PyBytes_AsString(bytes)) {}

  template <typename T>
  std::span<const T> take(size_t count) {
    const auto* first = reinterpret_cast<const T*>(next_);
    next_ += count * sizeof(T);
    return {first, count};
  }

 private:
  const char* next_;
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
  bool take(std::span<const Step> steps, uint64_t* slots) {
    for (const Step& step : steps) {
      if (!take(step, slots)) return false;
    }
    return true;
  }

  Object* new_reference(size_t number) const {
    py.Py_IncRef(values_[number]);
    return values_[number];
  }

 private:
  bool take(const Step& step, uint64_t* slots) {
    Object* value = step.value < 0 ? nullptr : values_[step.value];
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
      case Kind::kNumber:
        return own(py.PyLong_FromLongLong(static_cast<int64_t>(slots[step.slot])));
      case Kind::kTuple:
        return own(tuple(Reader(step.operand).take<int32_t>(step.low)));
      case Kind::kCall:
        return own(py.PyObject_Call(step.operand, value, nullptr));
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

  Object* tuple(std::span<const int32_t> numbers) const {
    Object* made = py.PyTuple_New(numbers.size());
    for (size_t i = 0; made != nullptr && i < numbers.size(); ++i) {
      py.PyTuple_SetItem(made, i, new_reference(numbers[i]));
    }
    return made;
  }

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

// Holds a reference, since another thread may drop a pattern or a case while it is in use.
class Held {
 public:
  explicit Held(Object* object) : object_(object) { py.Py_IncRef(object_); }
  Held(const Held&) = delete;
  Held& operator=(const Held&) = delete;
  ~Held() { py.Py_DecRef(object_); }

  Object* operator[](ptrdiff_t index) const { return py.PyTuple_GetItem(object_, index); }

 private:
  Object* object_;
};

using Slots = std::pmr::vector<uint64_t>;

flydsl_status run(flydsl_executable* executable, flydsl_device* device, const Slots& slots) {
  void* thread = py.PyEval_SaveThread();  // HIP blocks when its queue is full
  const flydsl_status status = flydsl_run(executable, device, slots.data(), slots.size());
  py.PyEval_RestoreThread(thread);
  return status;
}

// FLYDSL_BAD_LAUNCH means that the launcher did nothing. So after the first, the call can still go the long way.
std::optional<Outcome> run_case(const Case& chosen, Reader& reader, flydsl_device* device, Values& values,
                                Slots& slots) {
  if (!values.take(reader.take<Step>(chosen.step_count), slots.data())) return std::nullopt;
  Slots arguments(slots.get_allocator());
  for (int64_t i = 0; i < chosen.launch_count; ++i) {
    const Launch& launch = reader.take<Launch>(1)[0];
    arguments.resize(launch.slot_count);
    uint64_t* argument = arguments.data();
    for (const Sum& sum : reader.take<Sum>(launch.slot_count)) *argument++ = slots[sum.left] + slots[sum.right];
    const flydsl_status status = run(launch.executable, device, arguments);
    if (status == FLYDSL_BAD_LAUNCH && i == 0) return std::nullopt;
    if (status != FLYDSL_OK) return Outcome{status};
  }
  return Outcome{FLYDSL_OK, values.new_reference(chosen.result)};
}

std::optional<Outcome> try_cases(Object* cases, flydsl_device* device, Values& values, Slots& slots) {
  const size_t inputs = slots.size();
  for (ptrdiff_t i = 0; i < py.PyObject_Size(cases); ++i) {
    const Held held(py.PyList_GetItem(cases, i));
    Reader reader(held[0]);
    const Case& each = reader.take<Case>(1)[0];
    const auto own = reader.take<uint64_t>(each.slot_count);
    slots.resize(inputs + own.size());
    std::copy(own.begin(), own.end(), slots.begin() + inputs);
    if (compute(reader.take<Instruction>(each.instruction_count), reinterpret_cast<int64_t*>(slots.data()))) {
      return run_case(each, reader, device, values, slots);
    }
  }
  return std::nullopt;
}

// Gives nothing, and has launched nothing, if the call does not match.
std::optional<Outcome> attempt(const Held& held, Object* const* arguments, ptrdiff_t count, Object* keywords) {
  Reader reader(held[0]);
  const Header& pattern = reader.take<Header>(1)[0];
  if (count != pattern.positional_count || (keywords == nullptr) != (pattern.keywords == nullptr) ||
      (keywords != nullptr && py.PyObject_RichCompareBool(keywords, pattern.keywords, kPyEqual) != 1)) {
    return std::nullopt;
  }
  std::array<std::byte, 16384> storage;
  std::pmr::monotonic_buffer_resource memory(storage.data(), storage.size());
  const auto first_slots = reader.take<uint64_t>(pattern.slot_count);
  Slots slots(first_slots.begin(), first_slots.end(), &memory);
  Values values(arguments, count + pattern.keyword_count, pattern.step_count, &memory);
  if (!values.take(reader.take<Step>(pattern.step_count), slots.data())) return std::nullopt;
  if (pattern.executable == nullptr) return try_cases(held[2], pattern.device, values, slots);
  const flydsl_status status = run(pattern.executable, pattern.device, slots);
  return status == FLYDSL_BAD_LAUNCH ? std::nullopt : std::optional(Outcome{status});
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
    try {
      if (const auto outcome = attempt(Held(py.PyList_GetItem(patterns, i)), arguments, count, keywords)) {
        return outcome->result != nullptr ? outcome->result : finish(state, outcome->status);
      }
    } catch (const std::bad_alloc&) {
      return py.PyErr_NoMemory();
    }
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
