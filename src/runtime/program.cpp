#include "program.h"

#include <cstring>
#include <iterator>

#include "error.h"

namespace flydsl {
namespace {

constexpr std::string_view kMagic = "FLYH";
constexpr uint32_t kVersion = 2;  // the first had no `Cluster`

constexpr Form kForms[] = {
#define FLYDSL_FORM(name, form) Form::form,
    FLYDSL_OPCODES(FLYDSL_FORM)
#undef FLYDSL_FORM
};

static_assert(std::endian::native == std::endian::little, "the format and kernel arguments are little-endian");

void require(bool condition, const char* problem) {
  if (!condition) fail(FLYDSL_BAD_ARGUMENT, "the host program is damaged: ", problem);
}

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  bool done() const { return rest_.empty(); }

  std::string_view take(size_t size) {
    require(size <= rest_.size(), "it ends too early");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  template <typename T>
  T read() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  uint32_t index(size_t bound, const char* problem) {
    const auto value = read<uint32_t>();
    require(value < bound, problem);
    return value;
  }

  // Grows as it reads, so a false count cannot claim more memory than the input justifies.
  template <typename ReadItem>
  auto list(ReadItem read_item) {
    std::vector<decltype(read_item())> items;
    for (auto count = read<uint32_t>(); count > 0; --count) items.push_back(read_item());
    return items;
  }

 private:
  std::string_view rest_;
};

uint32_t read_register(Reader& reader, const Program& program) {
  return reader.index(program.registers.size(), "a register is out of range");
}

LaunchSite read_site(Reader& reader, const Program& program) {
  const auto argument = [&] {
    const Argument result{reader.read<Type>(), reader.list([&] { return read_register(reader, program); })};
    require(is_integer(result.type) && !result.lanes.empty(), "a kernel argument has no bits");
    require(result.lanes.size() == 1 || 64 % width_of(result.type) == 0, "a vector's lanes have an odd width");
    return result;
  };
  const auto integer = [&] {
    const Operand result{reader.read<Type>(), read_register(reader, program)};
    require(is_integer(result.type), "a launch size or stream is not an integer");
    return result;
  };
  LaunchSite site;
  site.kernel = program.strings[reader.index(program.strings.size(), "a kernel's name is out of range")];
  for (Operand& size : site.grid) size = integer();
  for (Operand& size : site.block) size = integer();
  site.shared_bytes = integer();
  site.stream = integer();
  site.arguments = reader.list(argument);
  return site;
}

Instruction read_instruction(Reader& reader, const Program& program) {
  Instruction instruction{};
  instruction.opcode = reader.read<Opcode>();
  require(static_cast<size_t>(instruction.opcode) < std::size(kForms), "an opcode is unknown");
  instruction.type = reader.read<Type>();
  instruction.detail = reader.read<uint8_t>();
  instruction.result = read_register(reader, program);
  instruction.a = read_register(reader, program);
  instruction.b = read_register(reader, program);
  instruction.c = reader.read<uint32_t>();
  return instruction;
}

bool fits_its_form(const Instruction& instruction, const Program& program) {
  const Type type = instruction.type;
  const Type result{instruction.detail};
  switch (kForms[static_cast<size_t>(instruction.opcode)]) {
    case Form::kInteger:
    case Form::kIntegerCompare:
      return is_integer(type);
    case Form::kChecked:
      return is_integer(type) && instruction.c < program.strings.size();
    case Form::kFloat:
    case Form::kFloatCompare:
      return is_float(type);
    case Form::kFloatFunction:
      return is_float(type) && instruction.detail < std::size(kFloatFunctions);
    case Form::kFloatTernary:
      return is_float(type) && instruction.c < program.registers.size();
    case Form::kIntegerToFloat:
      return is_integer(type) && is_float(result);
    case Form::kFloatToInteger:
      return is_float(type) && is_integer(result);
    case Form::kFloatToFloat:
      return is_float(type) && is_float(result);
    case Form::kSelect:
      return instruction.c < program.registers.size();
    case Form::kJump:
      return instruction.c <= program.instructions.size();
    case Form::kLaunch:
      return instruction.c < program.sites.size();
  }
  return false;
}

}  // namespace

Program Program::parse(std::string_view bytes) {
  Reader reader(bytes);
  require(reader.take(kMagic.size()) == kMagic, "it does not start with FLYH");
  if (const auto version = reader.read<uint32_t>(); version < 1 || version > kVersion) {
    fail(FLYDSL_BAD_ARGUMENT, "the host program has format version ", version,
         ", but this runtime reads versions 1 to ", kVersion, ". Compile the launcher again with this release.");
  }
  Program program;
  program.argument_count = reader.read<uint32_t>();
  program.registers = reader.list([&] { return reader.read<uint64_t>(); });
  require(program.argument_count <= program.registers.size(), "it has more arguments than registers");
  program.strings = reader.list([&] { return std::string(reader.take(reader.read<uint32_t>())); });
  program.sites = reader.list([&] { return read_site(reader, program); });
  program.instructions = reader.list([&] { return read_instruction(reader, program); });
  require(reader.done(), "bytes follow its end");
  for (const Instruction& instruction : program.instructions) {
    require(fits_its_form(instruction, program), "an instruction has a wrong type or index");
  }
  return program;
}

}  // namespace flydsl
