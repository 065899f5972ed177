#pragma once

#include <unordered_map>

#include "ops/cuda/gpu.h"

namespace lockstep::cuda {

/// The CUDA kernel of each op.
class KernelTable {
 public:
  /// For a kernel that needs scratch memory or has choices to make. It may decline by giving no kernel.
  using Prepare = Kernel (*)(const KernelSetup&, Gpu&);
  /// For one that needs nothing prepared.
  using Run = void (*)(const KernelCall&, Gpu&);

  /// The table of all families.
  static const KernelTable& all();

  void add(const OpDef& op, Prepare prepare);
  void add(const OpDef& op, Run run);

  bool has(const OpDef& op) const { return entries_.contains(&op); }
  Kernel prepare(const KernelSetup& setup, Gpu& gpu) const;

 private:
  std::unordered_map<const OpDef*, std::function<Kernel(const KernelSetup&, Gpu&)>> entries_;
};

void add_attention_kernels(KernelTable& table);
void add_convolution_kernels(KernelTable& table);
void add_decoding_kernels(KernelTable& table);
void add_elementwise_kernels(KernelTable& table);
void add_fourier_kernels(KernelTable& table);
void add_indexing_kernels(KernelTable& table);
void add_movement_kernels(KernelTable& table);
void add_normalization_kernels(KernelTable& table);
void add_ordered_scan_kernels(KernelTable& table);
void add_pooling_kernels(KernelTable& table);
void add_product_kernels(KernelTable& table);
void add_prologue_kernels(KernelTable& table);
void add_quantization_kernels(KernelTable& table);
void add_reduction_kernels(KernelTable& table);
void add_resampling_kernels(KernelTable& table);
void add_scan_kernels(KernelTable& table);
void add_sorting_kernels(KernelTable& table);

}  // namespace lockstep::cuda
