#pragma once

#include <functional>
#include <vector>

#include "ops/cpu/memory.h"
#include "ops/cpu/threads.h"
#include "ops/cpu/vector_kernels.h"
#include "ops/device.h"

// How the families give the CPU device their tuned kernels.
namespace lockstep::cpu {

/// A node to be made ready, none of whose tensors is empty, and what there is to run it with.
struct Request {
  const Node& node;
  const std::vector<bool>& used_outputs;
  WeightCache& weights;
  WeightMemory& memory;
  Device& device;
  Threads threads;
  /// Null where the build or the user has left them out.
  const VectorKernels* vectors;

  DType dtype() const { return kernel_dtype(node); }
  /// Whether the vector kernels can serve the node.
  bool is_vector_float() const { return vectors != nullptr && dtype() == DType::F32; }
};

/// Gives no kernel where it does not apply.
using KernelFactory = Kernel (*)(const Request& request);

/// An op's factories are tried in the order that they were added. The plain kernel comes last.
class KernelTable {
 public:
  void add(const OpDef& op, std::initializer_list<KernelFactory> factories);
  Kernel prepare(const Request& request) const;

 private:
  std::vector<std::pair<const OpDef*, KernelFactory>> entries_;
};

void add_attention_kernels(KernelTable& table);
void add_convolution_kernels(KernelTable& table);
void add_decoding_kernels(KernelTable& table);
void add_elementwise_kernels(KernelTable& table);
void add_indexing_kernels(KernelTable& table);
void add_movement_kernels(KernelTable& table);
void add_normalization_kernels(KernelTable& table);
void add_pooling_kernels(KernelTable& table);
void add_product_kernels(KernelTable& table);
void add_prologue_kernels(KernelTable& table);
void add_quantization_kernels(KernelTable& table);
void add_recurrent_kernels(KernelTable& table);
void add_reduction_kernels(KernelTable& table);
void add_resampling_kernels(KernelTable& table);
void add_scan_kernels(KernelTable& table);

/// A kernel made of other ops' kernels. `build` spells the node's outputs in terms of stand-ins for its inputs.
/// What depends on constants alone is computed once, and the other intermediates live in scratch memory.
Kernel compose(const Request& request, const std::function<Values(const Values& inputs)>& build);

/// Runs a node of float16 or bfloat16 in float32, and so rounds once.
Kernel in_float32(const Request& request);

/// Runs a fused op as the ops that it stands for.
Kernel unfused(const Request& request);

/// The elements of an optional operand, or null.
inline const float* floats_of(const Tensor& tensor) { return tensor ? tensor.data<float>() : nullptr; }

}  // namespace lockstep::cpu
