#include "mappings/aten/complex_math.h"
#include "mappings/aten/operands.h"
#include "mappings/aten/views.h"
#include "mappings/promotion.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/movement/ops.h"
#include "ops/reduction/ops.h"
#include "ops/scan/ops.h"

namespace lockstep::aten {
namespace {

/// The `dtype` argument, or else that of `self`, with integers and bool widened to i64.
DType accumulated_dtype(Call& call) {
  const DType own = call.result_type({"self"});
  return call.optional_dtype("dtype").value_or(is_floating(own) || is_complex(own) ? own : DType::I64);
}

Value zero_for_nan(Value x) { return either(has_nan(x), ops::zeros_like(x), x); }

Value sum_of(Call& call, Value x) {
  const Reduced reduced = Reduced::of(call, x);
  return x.dtype() == DType::Bool ? reduced.max(x) : reduced.sum(x);
}

Value sum(Call& call) { return sum_of(call, call.tensor_as("self", accumulated_dtype(call))); }

Value nansum(Call& call) {
  return sum_of(call, ops::to_dtype(zero_for_nan(call.tensor("self")), accumulated_dtype(call)));
}

Value mean(Call& call) {
  const Value self = call.tensor("self");
  const DType dtype = call.optional_dtype("dtype").value_or(self.dtype());
  const Value x = ops::to_dtype(self, dtype == self.dtype() ? dtype : compute_dtype(dtype));
  return ops::to_dtype(Reduced::of(call, x).mean(x), dtype);
}

Value nanmean(Call& call) {
  const Operands in(call, accumulated_dtype(call));
  const Value x = in["self"];
  const Reduced reduced = Reduced::of(call, x);
  const Value count = reduced.sum(ops::to_dtype(ops::logical_not(has_nan(x)), DType::I64));
  return in.rounded(over(reduced.sum(zero_for_nan(x)), ops::to_dtype(count, x.dtype())));
}

/// A running or whole product of complex numbers multiplies their radii and adds their angles.
Value polar_product(Value z, const std::function<Value(Value)>& multiply, const std::function<Value(Value)>& add) {
  const auto [re, im] = Complex::of(ops::to_dtype(z, DType::C128));
  return ops::to_dtype(Complex::polar(multiply(ops::hypot(re, im)), add(ops::atan2(im, re))).joined(), z.dtype());
}

Value prod(Call& call) {
  const Value x = call.tensor_as("self", accumulated_dtype(call));
  const Reduced reduced = Reduced::of(call, x);
  const auto multiply = [&](Value real) {
    return ops::prod(real, {.axes = reduced.axes, .keep_dims = reduced.keep_dims});
  };
  if (is_complex(x.dtype())) return polar_product(x, multiply, [&](Value angle) { return reduced.sum(angle); });
  return x.dtype() == DType::Bool ? reduced.min(x) : multiply(x);
}

SourceValue sum_to_size(Call& call) {
  const Value x = call.tensor("self");
  const Shape shape = call.sizes("size");
  const int64_t leading = x.rank() - std::ssize(shape);
  if (leading < 0) throw Error::bad_input("{} cannot be summed to the sizes {}", x, shape);
  Reduced reduced{axis_range(0, leading)};
  for (int64_t axis = leading; axis < x.rank(); ++axis) {
    const Expr& size = shape[axis - leading];
    if (ops::decide(call.graph(), eq(size, x.size(axis)), "sum_to_size keeps an axis of the same size", true)) continue;
    ops::check_that(call.graph(), eq(size, 1), format_text("{} cannot be summed to the sizes {}", x, shape));
    reduced.axes.push_back(axis);
  }
  if (reduced.axes.empty() && !shape.empty()) return call.argument("self");
  return ops::reshaped(reduced.sum(ops::to_dtype(x, accumulated_dtype(call))), shape);
}

Value extreme(Call& call, bool largest) {
  const Value x = call.tensor("self");
  const Reduced reduced = Reduced::of(call, x);
  ops::check_that(call.graph(), gt(reduced.count(x), 0), format_text("{} needs an element to reduce", call.op()));
  return largest ? reduced.max(x) : reduced.min(x);
}

Value amax(Call& call) { return extreme(call, true); }

Value amin(Call& call) { return extreme(call, false); }

Values aminmax(Call& call) { return {amin(call), amax(call)}; }

Value position_of_extreme(Value x, int64_t axis, bool largest) {
  return largest ? ops::arg_max(x, {.axis = axis, .keep_dims = true})
                 : ops::arg_min(x, {.axis = axis, .keep_dims = true});
}

Mapping arg_extreme(bool largest) {
  return [largest](Call& call) {
    const Value x = call.tensor("self");
    const bool keep_dims = call.optional_flag("keepdim").value_or(false);
    if (!call.has("dim"))
      return ops::reshaped(position_of_extreme(ops::reshaped(x, {product(x.shape())}), 0, largest),
                           Shape(keep_dims ? x.rank() : 0, 1));
    const Along along = Along::of(call, x);
    return along.reduced(position_of_extreme(along.x, along.axis, largest), keep_dims);
  };
}

/// `max` and `min`, each of which is three operators.
Mapping max_or_min(bool largest) {
  return [largest](Call& call) -> SourceValue {
    if (call.has("other")) return call.forward_to(largest ? "aten::maximum" : "aten::minimum");
    if (!call.has("dim")) return extreme(call, largest);
    const Along along = Along::of(call, call.tensor("self"));
    const bool keep_dims = call.optional_flag("keepdim").value_or(false);
    const Value index = position_of_extreme(along.x, along.axis, largest);
    return Values{along.reduced(ops::gather(along.x, index, {.axis = along.axis}), keep_dims),
                  along.reduced(index, keep_dims)};
  };
}

Mapping all_or_any(bool any) {
  return [any](Call& call) {
    const Value truths = call.tensor_as("self", DType::Bool);
    Reduced reduced = Reduced::of(call, truths);
    // Unlike other reductions, these take an empty list at its word.
    if (call.is_list("dim") && call.integers("dim").empty()) reduced.axes.clear();
    const Value result = any ? reduced.max(truths) : reduced.min(truths);
    return call.result_type({"self"}) == DType::U8 ? ops::to_dtype(result, DType::U8) : result;
  };
}

Value count_nonzero(Call& call) { return sum_of(call, ops::to_dtype(call.tensor_as("self", DType::Bool), DType::I64)); }

Value logsumexp(Call& call) {
  const Operands in = Operands::floating(call, {"self"});
  const Value x = in["self"];
  const Reduced reduced = Reduced::of(call, x);
  const Value largest = reduced.keeping_dims().max(ops::detach(x));
  const Value shift = ops::where(is_finite(largest), largest, 0);
  return in.rounded(reduced.finished(ops::log(reduced.keeping_dims().sum(ops::exp(x - shift))) + shift));
}

/// The exclusive or of all elements' 64 bits, as the parity of each bit's count.
Value hash_tensor(Call& call) {
  if (call.integer("mode") != 0) throw Error::bad_input("hash_tensor has no mode {}", call.integer("mode"));
  const Value x = call.tensor("self");
  const Value words = is_floating(x.dtype()) ? ops::bitcast(ops::to_dtype(x, DType::F64), {.dtype = DType::I64})
                                             : ops::to_dtype(x, DType::I64);
  const Value places = ops::indices(call.graph(), 64);
  const Value shifted = ops::shift_right(ops::unsqueezed(words, x.rank()), places);
  const Value parities = ops::bitwise_and(Reduced::of(call, x).sum(shifted), 1);
  return ops::bitcast(ops::sum(ops::shift_left(parities, places), {.axes = {-1}}), {.dtype = DType::U64});
}

Value cumsum(Call& call) {
  const Along along = Along::of(call, call.tensor_as("self", accumulated_dtype(call)));
  return along.restored(on_parts(along.x, [&](Value x) { return ops::cumsum(x, {.axis = along.axis}); }));
}

Value cumprod(Call& call) {
  const Along along = Along::of(call, call.tensor_as("self", accumulated_dtype(call)));
  const auto multiply = [&](Value x) { return ops::cumprod(x, {.axis = along.axis}); };
  const auto add = [&](Value x) { return ops::cumsum(x, {.axis = along.axis}); };
  return along.restored(is_complex(along.x.dtype()) ? polar_product(along.x, multiply, add) : multiply(along.x));
}

Value logcumsumexp(Call& call) {
  const Along along = Along::of(call, call.tensor("self"));
  return along.restored(ops::logcumsumexp(along.x, {.axis = along.axis}));
}

Values cummax(Call& call) {
  const Along along = Along::of(call, call.tensor("self"));
  const auto [values, indices] = ops::cummax(along.x, {.axis = along.axis});
  return {along.restored(values), along.restored(indices)};
}

Values cummin(Call& call) {
  const Along along = Along::of(call, call.tensor("self"));
  const auto [values, indices] = ops::cummin(along.x, {.axis = along.axis});
  return {along.restored(values), along.restored(indices)};
}

void add_reductions(MappingTable& table) {
  table.declare(Trait::Kink, {"aten::max", "aten::min", "aten::amax", "aten::amin", "aten::aminmax"});
  table.declare(Trait::Sum,
                {"aten::sum", "aten::mean", "aten::nansum", "aten::nanmean", "aten::prod", "aten::logsumexp"});

  table.add("aten::sum", sum);
  table.add("aten::nansum", nansum);
  table.add("aten::mean", mean);
  table.add("aten::nanmean", nanmean);
  table.add("aten::prod", prod);
  table.add("aten::sum_to_size", sum_to_size);
  table.add("aten::amax", amax);
  table.add("aten::amin", amin);
  table.add({"aten::aminmax", "aten::_aminmax"}, aminmax);
  table.add("aten::argmax", arg_extreme(true));
  table.add("aten::argmin", arg_extreme(false));
  table.add("aten::max", max_or_min(true));
  table.add("aten::min", max_or_min(false));
  table.add({"aten::any", "aten::_is_any_true"}, all_or_any(true));
  table.add({"aten::all", "aten::_is_all_true"}, all_or_any(false));
  table.add("aten::count_nonzero", count_nonzero);
  table.add({"aten::logsumexp", "aten::special_logsumexp"}, logsumexp);
  table.add("aten::hash_tensor", hash_tensor);
}

void add_scans(MappingTable& table) {
  table.declare(Trait::Kink, {"aten::cummax", "aten::cummin"});
  table.declare(Trait::Sum, {"aten::cumsum", "aten::cumprod", "aten::logcumsumexp", "aten::_logcumsumexp"});

  table.add("aten::cumsum", cumsum);
  table.add("aten::cumprod", cumprod);
  table.add({"aten::logcumsumexp", "aten::_logcumsumexp"}, logcumsumexp);
  table.add("aten::cummax", cummax);
  table.add("aten::cummin", cummin);
}

const MappingGroup kReductions(add_reductions);
const MappingGroup kScans(add_scans);

}  // namespace
}  // namespace lockstep::aten
