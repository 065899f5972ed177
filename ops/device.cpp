#include "ops/device.h"

#include <cstring>

namespace lockstep {
namespace {

class PlainDevice final : public Device {
 public:
  std::string name() const override { return "plain"; }
  std::string description() const override { return "the CPU's plain kernels"; }
  bool is_host() const override { return true; }
  DTypeSet dtypes(const OpDef& op) const override { return op.cpu_dtypes; }

  Kernel prepare(const KernelSetup& setup) override {
    const auto kernel = setup.node.op().plain_kernel;
    return kernel == nullptr ? Kernel() : Kernel{.run = kernel, .name = "plain"};
  }

  std::shared_ptr<void> allocate(int64_t bytes) override { return allocate_host(bytes); }
  void upload(const void* host, void* device, int64_t bytes) override { copy(host, device, bytes); }
  void download(const void* device, void* host, int64_t bytes) override { copy(device, host, bytes); }
  void copy(const void* source, void* target, int64_t bytes) override { std::memcpy(target, source, bytes); }
};

}  // namespace

Tensor Device::make_tensor(DType dtype, Dims dims) {
  const std::shared_ptr<void> memory = allocate(std::max<int64_t>(element_count(dims) * size_of(dtype), 1));
  return {dtype, std::move(dims), memory.get(), memory};
}

Tensor Device::to_device(const Tensor& host) {
  if (is_host() || !host) return host;
  Tensor on_device = make_tensor(host.dtype(), host.dims());
  if (host.count() > 0) upload(host.data(), on_device.data(), host.byte_size());
  return on_device;
}

Tensor Device::to_host(const Tensor& on_device) {
  if (is_host() || !on_device) return on_device;
  Tensor host(on_device.dtype(), on_device.dims());
  if (host.count() > 0) download(on_device.data(), host.data(), host.byte_size());
  return host;
}

std::shared_ptr<Device> make_plain_device() { return std::make_shared<PlainDevice>(); }

}  // namespace lockstep
