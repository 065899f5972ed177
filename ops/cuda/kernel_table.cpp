#include "ops/cuda/kernel_table.h"

namespace lockstep::cuda {

const KernelTable& KernelTable::all() {
  static const KernelTable table = [] {
    KernelTable filled;
    for (const auto add : {add_attention_kernels, add_convolution_kernels, add_decoding_kernels,
                           add_elementwise_kernels, add_fourier_kernels, add_indexing_kernels, add_movement_kernels,
                           add_normalization_kernels, add_ordered_scan_kernels, add_pooling_kernels,
                           add_product_kernels, add_prologue_kernels, add_quantization_kernels, add_reduction_kernels,
                           add_resampling_kernels, add_scan_kernels, add_sorting_kernels}) {
      add(filled);
    }
    return filled;
  }();
  return table;
}

void KernelTable::add(const OpDef& op, Prepare prepare) { entries_.emplace(&op, prepare); }

void KernelTable::add(const OpDef& op, Run run) {
  entries_.emplace(&op, [run](const KernelSetup&, Gpu& gpu) {
    return Kernel{.run = [run, &gpu](const KernelCall& call) { run(call, gpu); }};
  });
}

Kernel KernelTable::prepare(const KernelSetup& setup, Gpu& gpu) const {
  const auto entry = entries_.find(&setup.node.op());
  if (entry == entries_.end()) return {};
  Kernel kernel = entry->second(setup, gpu);
  if (kernel.name.empty()) kernel.name = "cuda";
  return kernel;
}

}  // namespace lockstep::cuda
