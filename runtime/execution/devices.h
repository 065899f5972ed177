#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "ops/device.h"

namespace lockstep {

/// "cpu", "cuda", "cuda:N" or a plug-in's name. Throws bad input with the reason where there is no such device.
std::shared_ptr<Device> open_device(std::string_view name, DeviceOptions options = {});

using DeviceFactory = std::function<std::shared_ptr<Device>(const DeviceOptions&)>;

/// Adds a plug-in's device. Throws bad input where the name is taken.
void register_device(const std::string& name, DeviceFactory factory);

}  // namespace lockstep
