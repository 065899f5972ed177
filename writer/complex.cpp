#include "writer/complex.h"

#include <algorithm>

#include "core/graph/rewriter.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/movement/ops.h"
#include "ops/structure/ops.h"
#include "runtime/planning/liveness.h"

namespace lockstep::writer {
namespace {

template <typename List, typename Item>
List followed_by(List list, const Item& item) {
  list.push_back(item);
  return list;
}

bool touches_complex(const Node& node) {
  const auto is_complex_value = [](Value value) { return value && is_complex(value.dtype()); };
  return std::ranges::any_of(node.inputs(), is_complex_value) || std::ranges::any_of(node.outputs(), is_complex_value);
}

Value with_zero_imaginary_part(Value x, DType dtype) {
  return ops::padded(ops::unsqueezed(ops::to_dtype(x, real_dtype(dtype)), -1), -1, 0, 1);
}

Value cast_parts(Value x, DType from, DType to) {
  if (!is_complex(from)) return with_zero_imaginary_part(x, to);
  if (is_complex(to)) return ops::to_dtype(x, real_dtype(to));
  const Value real = ops::to_dtype(ops::selected(x, -1, 0), to);
  return to == DType::Bool ? ops::logical_or(real, ops::to_dtype(ops::selected(x, -1, 1), to)) : real;
}

/// The fill has two parts, and `pad` takes one number.
Value pad_parts(Value x, Value fill, const ops::PadAttributes& attributes) {
  const auto part = [&](int64_t i) { return ops::pad(ops::selected(x, -1, i), ops::selected(fill, 0, i), attributes); };
  return ops::stacked({part(0), part(1)}, -1);
}

class PartSplitter final : public Rewriter {
 public:
  PartSplitter(const Graph& source, Graph& target) : Rewriter(source, target), live_(source) {}

 private:
  TensorType rewrite_type(const TensorType& type) override {
    return is_complex(type.dtype) ? TensorType{real_dtype(type.dtype), followed_by(type.shape, 2)} : type;
  }

  Value rewrite_constant(Value source) override {
    const Tensor& tensor = source.constant();
    const TensorType type = rewrite_type(source.type());
    return target().constant({type.dtype, to_dims(type.shape), tensor.data(), tensor.owner()}, source.name());
  }

  void rewrite(const Node& node) override {
    if (!live_.contains(&node)) return;
    if (!node.bodies().empty() || !touches_complex(node)) return Rewriter::rewrite(node);
    map(node.output(), on_parts(node, mapped(node.inputs()), rewrite_type(node.output().type())));
  }

  Value on_parts(const Node& node, const Values& in, const TensorType& result) {
    if (node.is("literal")) {
      auto attributes = ops::LiteralAttributes::of(node);
      attributes.dtype = result.dtype;
      return with_zero_imaginary_part(ops::literal(target(), attributes), result.dtype);
    }
    const Value x = in.at(0);
    const auto from_front = [&](int64_t axis) { return normalize_axis(axis, node.input().rank()); };
    if (node.is("reshape") || node.is("detach") || node.is("redirect") || node.is("custom_backward"))
      return ops::reshaped(x, result.shape);
    if (node.is("broadcast")) return ops::broadcast_to(x, result.shape);
    if (node.is("cast")) return cast_parts(x, node.input().dtype(), node.output().dtype());
    if (node.is("bitcast") && x.dtype() == result.dtype) return ops::reshaped(x, result.shape);
    if (node.is("pad")) return pad_parts(x, in[1], ops::PadAttributes::of(node));
    if (node.is("concat")) return ops::concat(in, {from_front(ops::ConcatAttributes::of(node).axis)});
    if (node.is("take")) return ops::take(x, in[1], {from_front(ops::TakeAttributes::of(node).axis)});
    if (node.is("permute")) return ops::permute(x, {followed_by(ops::PermuteAttributes::of(node).order, x.rank() - 1)});
    if (node.is("slice")) {
      const auto [starts, steps, shape] = ops::SliceAttributes::of(node);
      return ops::slice(x, {followed_by(starts, 0), followed_by(steps, 1), result.shape});
    }
    if (node.is("splice")) {
      const auto [starts, steps] = ops::SpliceAttributes::of(node);
      return ops::splice(x, in[1], {followed_by(starts, 0), followed_by(steps, 1)});
    }
    if (node.is("put")) {
      const auto [axis, accumulate] = ops::PutAttributes::of(node);
      return ops::put(x, in[1], in[2], {from_front(axis), accumulate});
    }
    if (node.is("gather")) {
      const Value index = ops::broadcast_to(ops::unsqueezed(in[1], -1), result.shape);
      return ops::gather(x, index, {from_front(ops::GatherAttributes::of(node).axis)});
    }
    throw Error::unsupported("{} of {} cannot be written as ONNX", node.op().name, node.input());
  }

  LiveNodes live_;
};

}  // namespace

std::unique_ptr<Graph> with_real_parts(const Graph& graph) {
  auto target = std::make_unique<Graph>();
  PartSplitter(graph, *target).run();
  return target;
}

}  // namespace lockstep::writer
