#include "ops/device.h"

namespace lockstep {

std::shared_ptr<Device> make_cpu_device(const DeviceOptions& /*options*/) { return make_plain_device(); }

}  // namespace lockstep
