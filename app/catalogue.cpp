#include "app/catalogue.h"

#include <array>

#include "converter/convert.h"
#include "ops/registry.h"

namespace lockstep {

Catalogue run_job(const CatalogueJob& job) {
  constexpr std::array kGradientNames = {"rule", "zero", "none"};
  const std::shared_ptr<Device> device = open_runtime(job.runtime).device;
  const bool is_plugin_device = device->name() != "cpu" && !device->name().starts_with("cuda");
  const auto is_wanted = [&](const std::string& name) { return name.find(job.filter) != name.npos; };

  Catalogue catalogue{.devices = {"cpu", "cuda"}};
  if (is_plugin_device) catalogue.devices.push_back(device->name());
  for (const OpDef* op : ops::all_ops()) {
    if (op->internal || !is_wanted(op->name)) continue;
    NativeOpEntry entry{op->name, op->family, op->doc, kGradientNames[static_cast<size_t>(op->gradient_kind)]};
    entry.dtypes = {op->cpu_dtypes.list(), op->cuda_dtypes.list()};
    if (is_plugin_device) entry.dtypes.push_back(device->dtypes(*op).list());
    catalogue.native_ops.push_back(std::move(entry));
  }
  for (const std::string& name : supported_operators()) {
    const size_t colons = name.find("::");
    if (colons == name.npos || !is_wanted(name)) continue;
    catalogue.source_operators[name.substr(0, colons)].push_back(name.substr(colons + 2));
  }
  return catalogue;
}

}  // namespace lockstep
