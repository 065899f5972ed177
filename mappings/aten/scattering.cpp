#include "mappings/aten/complex_math.h"
#include "mappings/aten/operands.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/movement/ops.h"
#include "ops/scan/ops.h"
#include "ops/sorting/ops.h"

// Reading and writing along one axis, at the positions that a tensor gives.
namespace lockstep::aten {
namespace {

using Combine = ops::ScatterAttributes::Combine;

Value at_least_vector(Value x) { return x.rank() == 0 ? ops::flattened(x) : x; }

Value index_of(Call& call) { return at_least_vector(call.tensor_as("index", DType::I64)); }

/// The leading corner of `x`.
Value corner(Value x, const Shape& shape) {
  if (identical(x.shape(), shape)) return x;
  return ops::slice(x, {.starts = Shape(x.rank(), 0), .steps = Shape(x.rank(), 1), .shape = shape});
}

Shape resized(Shape shape, int64_t axis, const Expr& size) {
  shape.at(axis) = size;
  return shape;
}

/// PyTorch lets an index be shorter than `self` along the other axes.
Value part_under(const Along& self, Value index) {
  if (index.rank() != self.x.rank()) throw Error::bad_input("the index {} must have the rank of {}", index, self.x);
  return corner(self.x, resized(index.shape(), self.axis, self.length()));
}

bool is_empty(Value x) { return product(x.shape()).is(0); }

Value gather(Call& call) {
  const Along self = Along::of(call, call.tensor("self"));
  const Value index = index_of(call);
  call.waive("sparse_grad");
  const Shape shape = call.tensor("index").shape();
  if (is_empty(index)) return ops::filled(call.graph(), shape, 0, self.x.dtype());
  return ops::reshaped(ops::gather(part_under(self, index), index, {.axis = self.axis}), shape);
}

Value take_along_dim(Call& call) {
  const Value x = call.has("dim") ? call.tensor("self") : ops::flattened(call.tensor("self"));
  const Value index = call.has("dim") ? call.tensor("indices") : ops::flattened(call.tensor("indices"));
  const int64_t axis = call.has("dim") ? call.axis("dim", x.rank()) : 0;
  if (index.rank() != x.rank()) throw Error::bad_input("the index {} must have the rank of {}", index, x);
  Shape shape;
  for (int64_t i = 0; i < x.rank(); ++i)
    shape.push_back(i == axis ? x.size(i) : broadcast_size(x.size(i), index.size(i)));
  const Value places = ops::wrap_index(index, {.size = x.size(axis)});
  return ops::gather(ops::broadcast_to(x, shape), ops::broadcast_to(places, resized(shape, axis, index.size(axis))),
                     {.axis = axis});
}

/// How updates meet what is there.
struct Reduction {
  Combine combine = Combine::Replace;
  bool mean = false;
  bool include_self = true;

  static Reduction named(const std::string& name, bool include_self = true) {
    if (name == "sum" || name == "add" || name == "mean") return {Combine::Add, name == "mean", include_self};
    if (name == "prod" || name == "multiply") return {Combine::Mul, false, include_self};
    if (name == "amin" || name == "min") return {Combine::Min, false, include_self};
    if (name == "amax" || name == "max") return {Combine::Max, false, include_self};
    throw Error::bad_input("there is no reduction named '{}'", printable(name));
  }

  Expr neutral(DType dtype) const {
    if (combine == Combine::Add || combine == Combine::Mul) return combine == Combine::Add ? 0 : 1;
    if (is_floating(dtype)) return combine == Combine::Min ? kInfinity : -kInfinity;
    return combine == Combine::Min ? integer_limits(dtype).largest : integer_limits(dtype).lowest;
  }

  Value apply(Value x, int64_t axis, Value index, Value updates) const {
    const auto scatter = [&](Value into, Value parts, Combine how) {
      return ops::scatter(into, index, parts, {.axis = axis, .combine = how});
    };
    const Value start = include_self ? x : scatter(x, ops::filled_like(updates, neutral(x.dtype())), Combine::Replace);
    const Value result = scatter(start, updates, combine);
    if (!include_self && is_floating(x.dtype()) && (combine == Combine::Min || combine == Combine::Max)) {
      // In PyTorch, an element that was left out still takes its share of the gradient at a tie, and then drops it.
      const Value is_replaced_tie = ops::logical_and(ops::equal(x, result), ops::not_equal(x, start));
      return scatter(ops::where(is_replaced_tie, ops::detach(x), start), updates, combine);
    }
    if (!mean) return result;
    const Value counts = scatter(ops::filled(x.graph(), x.shape(), include_self ? 1 : 0, DType::I64),
                                 ops::filled_like(index, 1), Combine::Add);
    const Value divisor = ops::to_dtype(ops::maximum(counts, 1), x.dtype());
    return is_floating(x.dtype()) ? result / divisor : ops::floor_divide(result, divisor);
  }
};

Value scattered(Call& call, const Reduction& reduction) {
  const Along self = Along::of(call, call.tensor("self"));
  const Value index = index_of(call);
  const DType dtype = self.x.dtype();
  const Value source = at_least_vector(call.tensor_as(call.declares("src") ? "src" : "value", dtype));
  if (is_empty(index)) return call.tensor("self");
  const Value updates = call.declares("src") ? corner(source, index.shape()) : ops::broadcast_to(source, index.shape());
  const Value part = part_under(self, index);
  const Value result = reduction.apply(part, self.axis, index, updates);
  if (part == self.x) return self.restored(result);
  return self.restored(ops::splice(self.x, result, {.starts = Shape(part.rank(), 0), .steps = Shape(part.rank(), 1)}));
}

Value scatter(Call& call) {
  return scattered(call, call.has("reduce") ? Reduction::named(call.text("reduce")) : Reduction());
}

Value scatter_reduce(Call& call) {
  return scattered(call, Reduction::named(call.text("reduce"), call.flag("include_self")));
}

Value index_select(Call& call) {
  const Along self = Along::of(call, call.tensor("self"));
  return self.restored(ops::take(self.x, index_of(call), {.axis = self.axis}));
}

Value index_add(Call& call) {
  const Along self = Along::of(call, call.tensor("self"));
  Value source = at_least_vector(call.tensor("source"));
  if (!is_one(call, "alpha")) {
    const Value alpha = call.tensor_as("alpha", source.dtype());
    source = source.dtype() == DType::Bool ? ops::logical_and(source, alpha) : times(source, alpha);
  }
  return self.restored(ops::put(self.x, index_of(call), source, {.axis = self.axis, .accumulate = true}));
}

Value index_copy(Call& call) {
  const Along self = Along::of(call, call.tensor("self"));
  return self.restored(ops::put(self.x, index_of(call), at_least_vector(call.tensor("source")), {.axis = self.axis}));
}

/// Goes through a mask, so that a position named twice counts once in the value's gradient.
Value index_fill(Call& call) {
  const Along self = Along::of(call, call.tensor("self"));
  const Value places = ops::wrap_index(index_of(call), {.size = self.length()});
  const Value chosen = ops::put(ops::filled(call.graph(), {self.length()}, false, DType::Bool), places,
                                ops::filled(call.graph(), places.shape(), true, DType::Bool));
  return self.restored(
      either(lying_along(chosen, self.axis, self.x.rank()), call.tensor_as("value", self.x.dtype()), self.x));
}

Value index_reduce(Call& call) {
  const Along self = Along::of(call, call.tensor("self"));
  const Value source = at_least_vector(call.tensor("source"));
  const Value index = ops::broadcast_to(lying_along(index_of(call), self.axis, source.rank()), source.shape());
  return self.restored(
      Reduction::named(call.text("reduce"), call.flag("include_self")).apply(self.x, self.axis, index, source));
}

/// The segment of each position along the last axis of `edges`, counted from 1; positions before the first
/// segment get 0, and those after the last one more than it.
Value segment_numbers(Value edges, const Expr& length) {
  const Value positions =
      ops::broadcast_to(ops::indices(edges.graph(), length), resized(edges.shape(), edges.rank() - 1, length));
  return ops::searchsorted(edges, positions, {.right = true});
}

Value segment_reduce(Call& call) {
  const Value data = call.tensor("data");
  const int64_t axis = call.axis("axis", data.rank());
  call.waive("unsafe");
  const Value edges = call.has("lengths") ? ops::padded(ops::cumsum(call.tensor_as("lengths", DType::I64)), -1, 1, 0)
                                          : call.tensor_as("offsets", DType::I64);
  if (edges.rank() != axis + 1) throw Error::bad_input("segments along axis {} cannot be given by {}", axis, edges);
  const auto widened = [&](Value x) {
    Shape shape = x.shape();
    shape.resize(data.rank(), 1);
    return ops::reshaped(x, shape);
  };
  const Expr count = edges.size(axis) - 1;
  const Value lengths = widened(ops::narrowed(edges, axis, 1, count) - ops::narrowed(edges, axis, 0, count));
  ops::check_all(ops::greater_equal(lengths, 0), "a segment has a negative length");

  const Reduction reduction = Reduction::named(call.text("reduce"));
  const Expr initial = call.optional_number("initial").value_or(reduction.neutral(data.dtype()));
  const Value start = ops::filled(call.graph(), resized(data.shape(), axis, count + 2), initial, data.dtype());
  const Value index = ops::broadcast_to(widened(segment_numbers(edges, data.size(axis))), data.shape());
  const Value result =
      ops::narrowed(ops::scatter(start, index, data, {.axis = axis, .combine = reduction.combine}), axis, 1, count);
  if (!reduction.mean) return result;
  return result / ops::to_dtype(call.has("initial") ? ops::maximum(lengths, 1) : lengths, data.dtype());
}

void add_scattering(MappingTable& table) {
  table.add("aten::gather", gather);
  table.add("aten::take_along_dim", take_along_dim);
  table.add("aten::scatter", scatter);
  table.add("aten::scatter_add", [](Call& call) { return scattered(call, Reduction::named("sum")); });
  table.add("aten::scatter_reduce", scatter_reduce);
  table.add("aten::index_select", index_select);
  table.add("aten::index_add", index_add);
  table.add("aten::index_copy", index_copy);
  table.add("aten::index_fill", index_fill);
  table.add("aten::index_reduce", index_reduce);
  table.add("aten::segment_reduce", segment_reduce);
}

const MappingGroup kScattering(add_scattering);

}  // namespace
}  // namespace lockstep::aten
