#include "ops/indexing/ops.h"
#include "ops/reduction/ops.h"
#include "writer/rules/common.h"
#include "writer/rules/layers.h"

namespace lockstep::writer {
namespace {

using Combine = ScatterAttributes::Combine;

/// A size that no element reaches, where all are known to be counted up from 0, as those of an attention mask are.
std::optional<Expr> bound_of(const Call& call, Value index) {
  const Node* node = index.producer();
  if (node == nullptr || index.dtype() != DType::I64) return std::nullopt;
  if (node->is("iota")) return index.size(0);
  const Tensor operand = call.constant(node->input(1));
  const bool is_neutral =
      (node->is("add") || node->is("mul")) && operand && operand.integers() == Dims{node->is("mul")};
  const bool only_moves = node->is("reshape") || node->is("broadcast") || node->is("slice");
  return is_neutral || only_moves ? bound_of(call, node->input()) : std::nullopt;
}

Value write_wrap_index(const Call& call) {
  const Expr size = WrapIndexAttributes::of(call.node()).size;
  const Value index = to_dtype(call.input(), DType::I64);
  if (const std::optional<Expr> bound = bound_of(call, call.input()); bound && provably(le(*bound, size))) return index;
  const Value inside = logical_and(greater_equal(index, -size), less(index, size));
  return call.checked(where(less(index, 0), index + size, index), inside, "Check: an index is out of range");
}

/// ONNX's operators count a negative index from the end and check it themselves.
Value unwrapped(Value index, const Expr& size) {
  const Node* wrap = producer_of(index, "wrap_index");
  return wrap != nullptr && identical(WrapIndexAttributes::of(*wrap).size, size) ? to_dtype(wrap->input(), DType::I64)
                                                                                 : index;
}

Value gathered(const Call& call, std::string_view type, int64_t axis) {
  const Value x = call.input();
  return call.emit(type, {x, unwrapped(call.input(1), x.size(axis))}, {{"axis", normalize_axis(axis, x.rank())}});
}

Value write_take(const Call& call) {
  if (const Value rows = as_quantized_lookup(call)) return rows;
  const Value resized = as_resize(call);
  return resized ? resized : gathered(call, "Gather", TakeAttributes::of(call.node()).axis);
}

/// ScatterND would be shorter, but ONNX Runtime shares its updates out among threads, which then race.
Value write_put(const Call& call) {
  const Value x = call.input();
  const auto [axis, accumulate] = PutAttributes::of(call.node());
  const Value places = flattened(call.input(1));
  const Shape shape = resized(x, axis, places.size(0)).shape;
  return scatter(x, broadcast_to(laid_along(places, x, axis), shape), reshaped(call.input(2), shape),
                 {axis, accumulate ? Combine::Add : Combine::Replace});
}

Value write_scatter(const Call& call) {
  const Value x = call.input(0);
  const Value index = call.input(1);
  const Value updates = call.input(2);
  const auto [axis, combine] = ScatterAttributes::of(call.node());
  if (product(index.shape()).is(0)) return x;
  const OnnxAttribute along = {"axis", normalize_axis(axis, x.rank())};
  if (combine == Combine::Replace) return call.emit("ScatterElements", {x, index, updates}, {along});
  if (is_half(x.dtype()) || x.dtype() == DType::Bool) {
    return to_dtype(call.again({to_dtype(x, DType::F32), index, to_dtype(updates, DType::F32)}).front(), x.dtype());
  }
  const auto combined = [&](const char* reduction) {
    return call.emit("ScatterElements", {x, index, updates}, {along, {"reduction", reduction}});
  };
  if (combine == Combine::Add || combine == Combine::Mul) return combined(combine == Combine::Add ? "add" : "mul");
  require_opset(call, 18, "scatter by the minimum or the maximum");
  const Value extremes = combined(combine == Combine::Min ? "min" : "max");
  if (!is_floating(x.dtype())) return extremes;
  return scatter(where(is_nan(x), x, extremes), index, where(is_nan(updates), updates, 0), {axis, Combine::Add});
}

Value write_count_true(const Call& call) {
  return sum(to_dtype(call.input(), DType::I64), {.axes = axis_range(0, call.input().rank())});
}

Value write_nonzero(const Call& call) {
  const Value mask = call.input();
  if (product(mask.shape()).is(0)) return filled_like(call.output(), -1);
  const Expr found = call.graph().fresh_size("found");
  const Value positions = transposed(call.emit_as({DType::I64, {mask.rank(), found}}, "NonZero", {mask}));
  return padded(positions, 0, 0, call.output().size(0) - found, -1);
}

void add_indexing(RuleTable& table) {
  table.add("wrap_index", write_wrap_index);
  table.add("take", write_take);
  table.add("gather",
            [](const Call& call) { return gathered(call, "GatherElements", GatherAttributes::of(call.node()).axis); });
  table.add("put", write_put);
  table.add("scatter", write_scatter);
  table.add("count_true", write_count_true);
  table.add("nonzero", write_nonzero);
}

const RuleGroup kIndexing(add_indexing);

}  // namespace
}  // namespace lockstep::writer
