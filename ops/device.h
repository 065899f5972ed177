#pragma once

#include <functional>
#include <memory>
#include <string>

#include "ops/kernel.h"

namespace lockstep {

struct DeviceOptions {
  /// The N of "cuda:N".
  int index = 0;
  /// 0 for all cores.
  int threads = 0;
  /// Let float32 products round their operands to TF32 where the hardware has it.
  bool allow_tf32 = false;
};

/// Somewhere to run kernels. A node that it has no kernel for runs on the CPU, between copies.
class Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  /// As `--device` spells it.
  virtual std::string name() const = 0;
  /// The hardware and whatever else bears on its numbers, for reports.
  virtual std::string description() const = 0;
  /// Whether its memory is the host's, so that nothing needs copying.
  virtual bool is_host() const = 0;

  /// The dtypes that it declares for an op. The self-test holds it to them.
  virtual DTypeSet dtypes(const OpDef& op) const = 0;
  /// No kernel where it has none for this node.
  virtual Kernel prepare(const KernelSetup& setup) = 0;
  /// Whether the planner should give its convolutions in this dtype their channels last.
  virtual bool prefers_channels_last(DType /*dtype*/) const { return false; }

  /// Addresses within an allocation must allow byte offsets, since a plan's tensors share one arena.
  virtual std::shared_ptr<void> allocate(int64_t bytes) = 0;
  /// The host's memory is free to change when this returns.
  virtual void upload(const void* host, void* device, int64_t bytes) = 0;
  /// Waits for the kernels before it, and throws what they found wrong, such as an index out of range.
  virtual void download(const void* device, void* host, int64_t bytes) = 0;
  virtual void copy(const void* source, void* target, int64_t bytes) = 0;
  /// Waits for all work, and throws what it found wrong.
  virtual void synchronize() {}

  /// Runs `work`, inside which all the calls above are made: the place to set a thread count or a context.
  virtual void enter(const std::function<void()>& work) { work(); }

  /// Something that does what `launch` does, perhaps faster, without running it now. `launch` only runs
  /// this device's kernels, always on the same addresses.
  virtual std::function<void()> record(std::function<void()> launch) { return launch; }

  /// An uninitialised tensor in this device's memory.
  Tensor make_tensor(DType dtype, Dims dims);
  /// Both give the tensor itself where the device is the host.
  Tensor to_device(const Tensor& host);
  Tensor to_host(const Tensor& on_device);
};

/// The CPU with the plain kernels alone: slow, and the yardstick for every other kernel.
std::shared_ptr<Device> make_plain_device();

/// The CPU with its tuned kernels, and the plain ones for the rest.
std::shared_ptr<Device> make_cpu_device(const DeviceOptions& options);

/// What the CUDA module exports as `lockstep_make_cuda_device`.
using MakeDevice = void(const DeviceOptions& options, std::shared_ptr<Device>& device);

}  // namespace lockstep
