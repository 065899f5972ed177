#include "app/plugins.h"

#include <mutex>
#include <set>

#include "app/selftest/cases.h"
#include "core/system/shared_library.h"
#include "mappings/plugin.h"
#include "ops/registry.h"
#include "parity/engines/registry.h"

namespace lockstep {
namespace {

class Installer final : public PluginHost {
 public:
  explicit Installer(std::string plugin) : plugin_(std::move(plugin)) {}

  const OpDef& add_op(OpDef op, std::string_view cases) override {
    op.plugin = plugin_;
    op.family = "plug-in";
    const OpDef& added = ops::register_op(std::move(op));
    add_cases(added.name, cases);
    return added;
  }

  void add_mapping(std::string_view name, Mapping mapping) override { mapping_table().add(name, std::move(mapping)); }
  void add_device(const std::string& name, DeviceFactory factory) override {
    register_device(name, std::move(factory));
  }
  void add_engine(const std::string& name, EngineFactory factory) override {
    lockstep::add_engine(name, std::move(factory));
  }

 private:
  std::string plugin_;
};

Plugin describe(const std::string& path) {
  const SharedLibrary library = SharedLibrary::open(path);
  try {
    return library.function<Plugin()>("lockstep_plugin")();
  } catch (Error& error) {
    error.add_line("It is not a Lockstep plug-in. A library of PyTorch operators goes with --torch-library.");
    throw;
  }
}

}  // namespace

void load_plugin(const std::string& path) {
  const Plugin plugin = describe(path);
  if (plugin.interface_version != kPluginInterface) {
    throw Error::bad_input(
        "the plug-in {} was built for version {} of the plug-in interface, but this Lockstep has version {}",
        printable(path), plugin.interface_version, kPluginInterface)
        .add_line("Build it again against this Lockstep's headers.");
  }
  if (plugin.name == nullptr || plugin.install == nullptr) {
    throw Error::bad_input("the plug-in {} gives no name or no install function", printable(path));
  }
  static std::mutex mutex;
  static std::set<void (*)(PluginHost&)> installed;
  const std::lock_guard lock(mutex);
  if (installed.contains(plugin.install)) return;
  Installer installer(plugin.name);
  plugin.install(installer);
  installed.insert(plugin.install);
}

}  // namespace lockstep
