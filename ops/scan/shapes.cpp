#include "ops/scan/rules.h"
#include "ops/shape_rule.h"

namespace lockstep::ops {
namespace {

Shape scanned_shape(Value x, int64_t axis, bool flatten) {
  if (flatten) return {product(x.shape())};
  normalize_axis(axis, x.rank());
  return x.shape();
}

TensorTypes values_and_indices(Value x, int64_t axis) {
  return {x.type(), {DType::I64, scanned_shape(x, axis, false)}};
}

}  // namespace

TensorTypes cumsum_shape(const Node& node, const CumsumAttributes& attributes) {
  return {{node.input().dtype(), scanned_shape(node.input(), attributes.axis, attributes.flatten)}};
}

TensorTypes cumprod_shape(const Node& node, const CumprodAttributes& attributes) {
  return {{node.input().dtype(), scanned_shape(node.input(), attributes.axis, attributes.flatten)}};
}

TensorTypes logcumsumexp_shape(const Node& node, const LogcumsumexpAttributes& attributes) {
  const DType dtype = attributes.dtype.value_or(node.input().dtype());
  require(node, !attributes.dtype || is_floating(dtype), "gives a floating dtype, not {}", dtype);
  return {{dtype, scanned_shape(node.input(), attributes.axis, attributes.flatten)}};
}

TensorTypes linear_scan_shape(const Node& node, const LinearScanAttributes& attributes) {
  const Value term = node.input(1);
  require_same_dtype(node, node.inputs());
  require_shape(node, node.input(0), term.shape());
  return {{term.dtype(), scanned_shape(term, attributes.axis, false)}};
}

TensorTypes cummax_shape(const Node& node, const CummaxAttributes& attributes) {
  return values_and_indices(node.input(), attributes.axis);
}

TensorTypes cummin_shape(const Node& node, const CumminAttributes& attributes) {
  return values_and_indices(node.input(), attributes.axis);
}

}  // namespace lockstep::ops
