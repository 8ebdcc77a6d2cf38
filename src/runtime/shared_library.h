// The system's loader. Paths are UTF-8 on Windows.
#pragma once

#include <string>
#include <vector>

namespace flydsl {

// Never searches the working directory or PATH, and never unloads.
void* load_library(const std::string& path);

// Null if the library has no such symbol.
void* find_symbol(void* library, const char* name);

// The path of the loaded file that holds `address`.
std::string library_holding(const void* address);

// Earliest first.
std::vector<std::string> loaded_libraries();

}  // namespace flydsl
