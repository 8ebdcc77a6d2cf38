#include "shared_library.h"

#include "error.h"

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
// psapi.h needs windows.h first.
#include <psapi.h>

#include <algorithm>
#include <string_view>
#else
#include <dlfcn.h>
#include <link.h>
#endif

namespace flydsl {
namespace {

[[noreturn]] void refuse_relative(const std::string& path) {
  fail(FLYDSL_BAD_ARGUMENT, "the path of a library must be absolute, not '", path, "'");
}

}  // namespace

#ifdef _WIN32

namespace {

constexpr DWORD kLongestPath = 32768;
constexpr std::wstring_view kLongPrefix = L"\\\\?\\";

std::wstring widen(const std::string& utf8) {
  std::wstring wide(utf8.size(), L'\0');
  const int size = static_cast<int>(utf8.size());
  wide.resize(static_cast<size_t>(MultiByteToWideChar(CP_UTF8, 0, utf8.data(), size, wide.data(), size)));
  return wide;
}

std::string narrow(std::wstring_view wide) {
  std::string utf8(wide.size() * 3, '\0');
  const int size = WideCharToMultiByte(CP_UTF8, 0, wide.data(), static_cast<int>(wide.size()), utf8.data(),
                                       static_cast<int>(utf8.size()), nullptr, nullptr);
  utf8.resize(static_cast<size_t>(size));
  return utf8;
}

bool starts_with_drive(std::wstring_view path) { return path.size() > 2 && path.substr(1, 2) == L":\\"; }

std::string module_path(HMODULE module) {
  std::wstring path(kLongestPath, L'\0');
  path.resize(GetModuleFileNameW(module, path.data(), kLongestPath));
  if (path.starts_with(kLongPrefix) && starts_with_drive(path.substr(kLongPrefix.size()))) {
    path.erase(0, kLongPrefix.size());
  }
  return narrow(path);
}

std::string describe_error(DWORD code) {
  wchar_t buffer[512];
  std::wstring_view message(buffer, FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, nullptr,
                                                   code, 0, buffer, static_cast<DWORD>(std::size(buffer)), nullptr));
  message = message.substr(0, message.find_last_not_of(L" .\r\n") + 1);
  return text(narrow(message), " (Windows error ", code,
              code == ERROR_MOD_NOT_FOUND ? "; a DLL that it needs may be missing)" : ")");
}

}  // namespace

void* load_library(const std::string& path) {
  std::wstring wide = widen(path);
  std::replace(wide.begin(), wide.end(), L'/', L'\\');
  if (!starts_with_drive(wide) && !wide.starts_with(L"\\\\")) refuse_relative(path);
  if (wide.size() >= MAX_PATH && starts_with_drive(wide)) wide.insert(0, kLongPrefix);

  DWORD mode = 0;
  SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode);  // a damaged file must not open a dialog
  HMODULE module =
      LoadLibraryExW(wide.c_str(), nullptr, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  const DWORD error = GetLastError();
  SetThreadErrorMode(mode, nullptr);
  if (module == nullptr) fail(FLYDSL_DEVICE_ERROR, "cannot load ", path, ": ", describe_error(error));
  return module;
}

void* find_symbol(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}

std::string library_holding(const void* address) {
  HMODULE module = nullptr;
  const DWORD flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
  return GetModuleHandleExW(flags, static_cast<LPCWSTR>(address), &module) ? module_path(module) : std::string();
}

std::vector<std::string> loaded_libraries() {
  std::vector<HMODULE> modules;
  DWORD needed = 256 * sizeof(HMODULE);
  while (needed > modules.size() * sizeof(HMODULE)) {
    modules.resize(needed / sizeof(HMODULE));
    if (!EnumProcessModules(GetCurrentProcess(), modules.data(), needed, &needed)) {
      fail(FLYDSL_DEVICE_ERROR, "cannot list the loaded DLLs: ", describe_error(GetLastError()));
    }
  }
  modules.resize(needed / sizeof(HMODULE));
  std::vector<std::string> paths;
  for (HMODULE module : modules) paths.push_back(module_path(module));
  return paths;
}

#else

void* load_library(const std::string& path) {
  // An empty name would open the program itself.
  if (path.empty()) refuse_relative(path);
  if (void* loaded = dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD)) return loaded;
  if (!path.starts_with('/')) refuse_relative(path);
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail(FLYDSL_DEVICE_ERROR, "cannot load ", path, ": ", dlerror());
  return library;
}

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

std::string library_holding(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 ? info.dli_fname : "";
}

std::vector<std::string> loaded_libraries() {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* found) {
        if (info->dlpi_name != nullptr && info->dlpi_name[0] != '\0') {
          static_cast<std::vector<std::string>*>(found)->emplace_back(info->dlpi_name);
        }
        return 0;
      },
      &paths);
  return paths;
}

#endif

}  // namespace flydsl
