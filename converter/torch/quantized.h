#pragma once

#include <ATen/core/ivalue.h>

#include <memory>
#include <optional>
#include <string>

#include "converter/program.h"

namespace torch::jit {
struct Graph;
struct Node;
}  // namespace torch::jit

// PyTorch's quantized tensors and packed weights, as the plain objects that mappings/quantized/ reads.
namespace lockstep::libtorch {

/// A plain object or tuple with all that `value` holds. Nothing where it is neither a quantized tensor nor packed
/// weights.
std::optional<c10::IValue> unpacked(const c10::IValue& value);

/// The way back, for an object of any class.
c10::IValue repacked(const c10::IValue& object);

/// An integer tensor on the memory of a quantized one. Any other tensor is itself.
at::Tensor codes_in(const at::Tensor& tensor);

/// A quantized recurrent operator in terms of `quantized::linear_dynamic`, with the same arguments and results. It
/// rounds its state in each step, and a near tie can only be told from a fault where each step shows. Null for any
/// other.
std::shared_ptr<torch::jit::Graph> spelled_recurrence(const torch::jit::Node& node);

/// Whether it has an operator that PyTorch has only in float32.
bool is_quantized(const SourceBlock& block);

}  // namespace lockstep::libtorch
