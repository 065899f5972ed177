#include "parity/engines/registry.h"

#include <map>
#include <utility>

#include "core/system/shared_library.h"
#include "parity/engines/native/native_engine.h"
#include "parity/engines/remote/python_engine.h"

namespace lockstep {
namespace {

/// An engine whose library may be absent, and which is loaded on first use.
EngineFactory from_module(std::string module) {
  return [module = std::move(module)](const EngineRequest& request) {
    std::unique_ptr<Engine> engine;
    SharedLibrary::module(module).function<OpenEngine>("lockstep_open_engine")(request, engine);
    return engine;
  };
}

using Factories = std::map<std::string, EngineFactory>;

const Factories& built_in() {
  static const Factories kBuiltIn = {
      {kNativeEngine, [](const EngineRequest& request) { return std::make_unique<parity::NativeEngine>(request); }},
      {"libtorch", from_module("torch")},
      {"onnxruntime", from_module("onnxruntime")},
  };
  return kBuiltIn;
}

Factories& factories() {
  static Factories factories = built_in();
  return factories;
}

}  // namespace

void add_engine(const std::string& name, EngineFactory factory) { factories()[name] = std::move(factory); }

bool is_built_in_engine(const std::string& name) { return built_in().contains(name); }

std::unique_ptr<Engine> open_engine(const std::string& name, const EngineRequest& request) {
  if (const auto found = factories().find(name); found != factories().end()) return found->second(request);
  std::vector<std::string> names;
  for (const auto& [known, factory] : factories()) names.push_back(known);
  return open_python_engine(name, request, names);
}

}  // namespace lockstep
