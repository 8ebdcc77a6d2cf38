// The one exception of the runtime. api.cpp turns it into a status and a message.
#pragma once

#include <stdexcept>
#include <string>
#include <type_traits>

#include "flydsl_runtime.h"

namespace flydsl {

struct Error : std::runtime_error {
  Error(flydsl_status code, const std::string& message) : std::runtime_error(message), status(code) {}
  flydsl_status status;
};

// Joins text and numbers.
template <typename... Parts>
std::string text(const Parts&... parts) {
  std::string result;
  const auto append = [&result]<typename Part>(const Part& part) {
    if constexpr (std::is_arithmetic_v<Part>) {
      result += std::to_string(part);
    } else {
      result += part;
    }
  };
  (append(parts), ...);
  return result;
}

template <typename... Parts>
[[noreturn]] void fail(flydsl_status status, const Parts&... parts) {
  throw Error(status, text(parts...));
}

}  // namespace flydsl
