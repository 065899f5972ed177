#include "core/system/shared_library.h"

#include <dlfcn.h>
#include <unistd.h>

#include "core/error.h"
#include "core/files/source_guard.h"

namespace lockstep {
namespace {

std::string module_path(std::string_view name) {
  static constexpr char kAnchor = 0;
  Dl_info library{};
  dladdr(&kAnchor, &library);
  const std::string_view own_path = library.dli_fname != nullptr ? library.dli_fname : "";
  return format_text("{}liblockstep_{}.so", own_path.substr(0, own_path.rfind('/') + 1), name);
}

}  // namespace

SharedLibrary SharedLibrary::open(const std::string& path) {
  // Without a slash the loader would search the system's folders, and pass over the file that the user means.
  const std::string explicit_path = path.find('/') == std::string::npos ? "./" + path : path;
  void* handle = dlopen(explicit_path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr)
    throw Error::bad_input("cannot load the library {}: {}", printable(path), printable(dlerror()));
  SourceGuard::note_read(path);
  return {handle, path};
}

bool SharedLibrary::has_module(std::string_view name) { return access(module_path(name).c_str(), F_OK) == 0; }

SharedLibrary SharedLibrary::module(std::string_view name) {
  const std::string path = module_path(name);
  if (!has_module(name)) {
    throw Error::bad_input("this needs Lockstep's '{}' module, which is not available: the build left out {}", name,
                           path);
  }
  // Binding lazily spares the start of a large framework the symbols that it never calls.
  void* handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (handle == nullptr) throw Error::bad_input("Lockstep's '{}' module is not available: {}", name, dlerror());
  return {handle, path};
}

void* SharedLibrary::address_of(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) throw Error::bad_input("the library {} has no function {}", printable(path_), name);
  return address;
}

}  // namespace lockstep
