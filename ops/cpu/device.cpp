#include "ops/device.h"

#include <cstring>

#include "core/system/machine.h"
#include "ops/cpu/kernels.h"

namespace lockstep {
namespace cpu {
namespace {

const KernelTable& tuned_kernels() {
  static const KernelTable table = [] {
    KernelTable all;
    for (const auto add :
         {add_attention_kernels, add_convolution_kernels, add_decoding_kernels, add_elementwise_kernels,
          add_indexing_kernels, add_movement_kernels, add_normalization_kernels, add_pooling_kernels,
          add_product_kernels, add_prologue_kernels, add_quantization_kernels, add_recurrent_kernels,
          add_reduction_kernels, add_resampling_kernels, add_scan_kernels}) {
      add(all);
    }
    return all;
  }();
  return table;
}

bool has_empty_tensor(const Node& node) {
  const auto is_empty = [](Value value) { return value && element_count(value.dims()) == 0; };
  return std::ranges::any_of(node.inputs(), is_empty) || std::ranges::any_of(node.outputs(), is_empty);
}

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(int threads) : threads_(threads) {}

  std::string name() const override { return "cpu"; }
  std::string description() const override {
    return format_text("CPU, {}, {}", count_of(threads_.count(), "thread"),
                       vectors_ != nullptr ? vectors_->instruction_set : "no vector kernels");
  }
  bool is_host() const override { return true; }
  DTypeSet dtypes(const OpDef& op) const override { return op.cpu_dtypes; }
  bool prefers_channels_last(DType dtype) const override {
    return vectors_ != nullptr && (dtype == DType::F32 || is_half(dtype));
  }

  Kernel prepare(const KernelSetup& setup) override {
    const Node& node = setup.node;
    if (!has_empty_tensor(node)) {
      std::vector<bool> used = setup.used_outputs;
      used.resize(node.outputs().size(), true);
      Kernel tuned = tuned_kernels().prepare({node, used, setup.weights, memory_, *this, threads_, vectors_});
      if (tuned) return tuned;
    }
    return plain_->prepare(setup);
  }

  std::shared_ptr<void> allocate(int64_t bytes) override { return allocate_host(bytes); }
  void upload(const void* host, void* device, int64_t bytes) override { copy(host, device, bytes); }
  void download(const void* device, void* host, int64_t bytes) override { copy(device, host, bytes); }
  void copy(const void* source, void* target, int64_t bytes) override { std::memcpy(target, source, bytes); }

 private:
  Threads threads_;
  const VectorKernels* vectors_ = vector_kernels();
  WeightMemory memory_;
  std::shared_ptr<Device> plain_ = make_plain_device();
};

}  // namespace

void KernelTable::add(const OpDef& op, std::initializer_list<KernelFactory> factories) {
  for (const KernelFactory factory : factories) entries_.emplace_back(&op, factory);
}

Kernel KernelTable::prepare(const Request& request) const {
  for (const auto& [op, factory] : entries_) {
    if (op != &request.node.op()) continue;
    if (Kernel kernel = factory(request)) return kernel;
  }
  return {};
}

}  // namespace cpu

std::shared_ptr<Device> make_cpu_device(const DeviceOptions& options) {
  // Threads beyond this many for each core only take memory.
  constexpr int kThreadsPerCore = 8;
  const int cores = usable_cores();
  return std::make_shared<cpu::CpuDevice>(options.threads > 0 ? std::min(options.threads, kThreadsPerCore * cores)
                                                              : cores);
}

}  // namespace lockstep
