#include "runtime/execution/devices.h"

#include <charconv>
#include <map>
#include <mutex>

#include "core/system/shared_library.h"

namespace lockstep {
namespace {

std::shared_ptr<Device> make_cuda_device(const DeviceOptions& options) {
  std::shared_ptr<Device> device;
  SharedLibrary::module("cuda").function<MakeDevice>("lockstep_make_cuda_device")(options, device);
  return device;
}

struct Registry {
  std::mutex mutex;
  std::map<std::string, DeviceFactory, std::less<>> factories = {{"cpu", make_cpu_device}, {"cuda", make_cuda_device}};
};

Registry& registry() {
  static Registry instance;
  return instance;
}

DeviceFactory factory_of(std::string_view kind) {
  const std::lock_guard lock(registry().mutex);
  if (const auto found = registry().factories.find(kind); found != registry().factories.end()) return found->second;
  std::vector<std::string> names;
  for (const auto& [name, factory] : registry().factories) names.push_back(name);
  throw Error::bad_input("there is no such device as '{}'; the devices are {}", printable(kind), join(names, ", "))
      .add_line("A plug-in's device needs its library: --plugin LIB.");
}

}  // namespace

std::shared_ptr<Device> open_device(std::string_view name, DeviceOptions options) {
  const size_t colon = name.find(':');
  const std::string_view kind = name.substr(0, colon);
  if (colon != std::string_view::npos) {
    const char* end = name.data() + name.size();
    const auto [stop, problem] = std::from_chars(name.data() + colon + 1, end, options.index);
    if (problem != std::errc() || stop != end || options.index < 0 || (kind == "cpu" && options.index > 0)) {
      throw Error::bad_input("there is no such device as '{}'; a device looks like cpu, cuda or cuda:1",
                             printable(name));
    }
  }
  return factory_of(kind)(options);
}

void register_device(const std::string& name, DeviceFactory factory) {
  const std::lock_guard lock(registry().mutex);
  if (!registry().factories.emplace(name, std::move(factory)).second) {
    throw Error::bad_input("there is already a device named {}", name);
  }
}

}  // namespace lockstep
