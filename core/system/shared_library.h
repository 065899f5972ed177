#pragma once

#include <string>
#include <string_view>

namespace lockstep {

/// A library loaded at run time. It stays loaded for the life of the process, because what it registers
/// outlives any one caller.
class SharedLibrary {
 public:
  /// A user's library. Throws bad input with the loader's reason.
  static SharedLibrary open(const std::string& path);

  /// One of Lockstep's own modules ("torch", "onnx", "onnxruntime", "cuda"), which lie beside its
  /// libraries. Throws bad input where this build left it out or what it needs is absent.
  static SharedLibrary module(std::string_view name);
  static bool has_module(std::string_view name);

  /// An `extern "C"` function. Throws bad input where the library lacks it.
  template <typename Function>
  Function& function(const char* name) const {
    return *reinterpret_cast<Function*>(address_of(name));
  }

 private:
  SharedLibrary(void* handle, std::string path) : handle_(handle), path_(std::move(path)) {}
  void* address_of(const char* name) const;

  void* handle_;
  std::string path_;
};

}  // namespace lockstep
