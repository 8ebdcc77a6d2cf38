#include "base.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#ifdef _WIN32
extern "C" __declspec(dllimport) unsigned long __stdcall GetEnvironmentVariableA(const char*, char*, unsigned long);
#endif

namespace emu {

Piece::Piece(std::string_view part) : value(part) {}
Piece::Piece(const char* part) : value(part) {}
Piece::Piece(const std::string& part) : value(part) {}
Piece::Piece(u64 number, bool is_signed) : value(is_signed ? std::to_string(i64(number)) : std::to_string(number)) {}
Piece::Piece(const Triple& triple) : value(text("(", triple[0], ", ", triple[1], ", ", triple[2], ")")) {}
Piece::~Piece() = default;

Piece::Piece(Hex number) {
  char digits[24];
  std::snprintf(digits, sizeof digits, "0x%llx", static_cast<unsigned long long>(number.value));
  value = digits;
}

std::string concatenate(std::initializer_list<Piece> pieces) {
  std::string whole;
  for (const Piece& piece : pieces) whole += piece.value;
  return whole;
}

void poison(void* begin, size_t bytes) {
  u8* to = static_cast<u8*>(begin);
  const size_t whole = bytes / 4;
  for (size_t i = 0; i < whole; ++i) store(to + 4 * i, kPoison);
  if (bytes % 4 != 0) std::memcpy(to + 4 * whole, &kPoison, bytes % 4);
}

Json& Json::add(std::string_view key, std::string_view value) {
  std::string quoted = "\"";
  for (const char letter : value) {
    if (letter == '"' || letter == '\\') quoted += '\\';
    quoted += u8(letter) < ' ' ? ' ' : letter;
  }
  return raw(key, quoted + '"');
}

Json& Json::add(std::string_view key, const Triple& value) {
  return raw(key, text("[", value[0], ",", value[1], ",", value[2], "]"));
}

Json& Json::raw(std::string_view key, std::string_view json) {
  members_ += text(members_.empty() ? "\"" : ",\"", key, "\":", json);
  return *this;
}

std::vector<std::string_view> split(std::string_view list, char separator) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; start < list.size();) {
    const size_t end = std::min(list.find(separator, start), list.size());
    if (end > start) parts.push_back(list.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

std::string setting(const char* name) {
#ifdef _WIN32
  // A statically linked C runtime has its own copy of the environment, which misses what Python sets later.
  char value[1024];
  const unsigned long length = GetEnvironmentVariableA(name, value, sizeof value);
  value[length < sizeof value ? length : 0] = '\0';
#else
  const char* value = std::getenv(name);
  if (value == nullptr) return "";
#endif
  std::string result;
  for (const char letter : std::string_view(value)) {
    if (std::string_view(" \t\r\n\"'").find(letter) != std::string_view::npos) continue;
    result += letter >= 'A' && letter <= 'Z' ? char(letter - 'A' + 'a') : letter;
  }
  return result;
}

bool is_on(const char* name) {
  const std::string value = setting(name);
  if (value == "1" || value == "true" || value == "yes" || value == "on") return true;
  if (value.empty() || value == "0" || value == "false" || value == "no" || value == "off") return false;
  fail(Status::InvalidValue, name, " must be 1 or 0, not `", value, "`");
}

}  // namespace emu
