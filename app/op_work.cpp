#include "app/op_work.h"

#include <algorithm>

#include "ops/product/ops.h"

namespace lockstep {
namespace {

/// 0 where a size is left to the run.
int64_t elements(Value value) { return value && is_constant(value.shape()) ? element_count(value.dims()) : 0; }

int64_t length(Value value, int64_t axis) { return value.size(axis).is_constant() ? value.size(axis).integer() : 0; }

/// The weights of one entry along the first axis.
int64_t per_filter(Value weight) { return elements(weight) / std::max<int64_t>(length(weight, 0), 1); }

int64_t terms_of(const Node& node) {
  const int64_t results = node.outputs().empty() ? 0 : elements(node.output());
  if (node.is("conv") || node.is("fused_conv")) return results * per_filter(node.input(1));
  if (node.is("conv_transpose")) return elements(node.input()) * per_filter(node.input(1));
  if (node.is("conv_weight_gradient")) return elements(node.input(1)) * per_filter(node.output());
  if (node.is("fused_linear")) return results * length(node.input(), -1);
  if (node.is("matmul")) return results * length(node.input(), ops::MatmulAttributes::of(node).transpose_a ? -2 : -1);
  if (node.is("integer_conv") || node.is("fused_integer_conv")) return results * per_filter(node.input(1));
  if (node.is("integer_matmul") || node.is("fused_integer_matmul") || node.is("dequantized_linear"))
    return results * length(node.input(), -1);
  if (node.is("prologue_conv")) return results * per_filter(node.input(3));
  if (node.is("fused_recurrent")) return elements(node.input()) * length(node.input(2), 1);
  if (node.is("attention")) return (elements(node.input()) + results) * length(node.input(1), 2);
  if (node.is("fused_attention")) return 2 * results * length(node.input(1), 1);
  return 0;
}

}  // namespace

int64_t flops_of(const Node& node) { return 2 * terms_of(node); }

int64_t bytes_of(const Node& node) {
  int64_t bytes = 0;
  for (const Values* values : {&node.inputs(), &node.outputs()}) {
    for (const Value value : *values) bytes += value ? elements(value) * size_of(value.dtype()) : 0;
  }
  return bytes;
}

}  // namespace lockstep
