#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "core/graph/op_def.h"
#include "mappings/table.h"
#include "runtime/execution/devices.h"

// What a plug-in implements. It defines `lockstep_plugin`, which is declared at the end.
namespace lockstep {

class Engine;
struct EngineRequest;

/// Changes whenever a header that a plug-in can include changes its binary layout or its meaning.
inline constexpr int32_t kPluginInterface = 2;

/// Takes what a plug-in adds.
class PluginHost {
 public:
  PluginHost() = default;
  PluginHost(const PluginHost&) = delete;
  PluginHost& operator=(const PluginHost&) = delete;
  virtual ~PluginHost() = default;

  /// `cases` is the op's table for the self-test: a JSON list of rows, as in a cases.yaml. The result is what
  /// `Graph::add` takes, and lasts as long as the process.
  virtual const OpDef& add_op(OpDef op, std::string_view cases) = 0;
  /// `name` is the source operator's: "samples::tanh" for TorchScript, "com.example::Tanh" for ONNX.
  virtual void add_mapping(std::string_view name, Mapping mapping) = 0;
  virtual void add_device(const std::string& name, DeviceFactory factory) = 0;
  /// For `verify --engine`. Both types are in parity/engines/registry.h.
  virtual void add_engine(const std::string& name,
                          std::function<std::unique_ptr<Engine>(const EngineRequest&)> factory) = 0;
};

/// Its layout never changes, so that any version of Lockstep can read it and refuse in words.
struct Plugin {
  int32_t interface_version = kPluginInterface;
  /// What a `.lks` file calls it.
  const char* name = nullptr;
  void (*install)(PluginHost& host) = nullptr;
};

}  // namespace lockstep

extern "C" __attribute__((visibility("default"))) lockstep::Plugin lockstep_plugin();
