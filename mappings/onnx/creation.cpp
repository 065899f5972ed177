#include "mappings/elements.h"
#include "mappings/onnx/arguments.h"
#include "mappings/onnx/element_types.h"
#include "ops/elementwise/ops.h"

namespace lockstep::onnx {
namespace {

/// The reader makes constants itself, and leaves to this mapping only those of a type that Lockstep lacks.
Value foreign_constant(Call& call) {
  throw Error::unsupported("Lockstep has no tensors of ONNX's element type {}",
                           element_type_name(call.integer("element_type")));
}

Value constant_of_shape(Call& call) {
  require_fixed_rank(call, "input");
  const Value fill = call.has("value") ? as_scalar(call.tensor("value")) : ops::scalar(call.graph(), 0, DType::F32);
  return ops::broadcast_to(fill, call.sizes("input"));
}

bool always_is(Value number, int64_t value) {
  const auto known = known_elements(number);
  return known && provably(eq(known->front(), value));
}

Expr range_length(Value start, Value limit, Value delta) {
  constexpr const char* kNoStep = "Range cannot take a delta of 0";
  const bool is_real = is_floating(start.dtype());
  const auto distance = known_elements(always_is(start, 0) ? limit : limit - start);
  const auto step = known_elements(delta);
  if (step) ops::check_that(start.graph(), ne(step->front(), 0), kNoStep);
  if (distance && step) {
    return max_of(is_real ? to_int(apply(RealFunction::Ceil, true_div(distance->front(), step->front())))
                          : ceil_div(distance->front(), step->front()),
                  0);
  }
  if (!step) ops::check_all(ops::not_equal(delta, 0), kNoStep);
  const Value count = is_real ? ops::ceil(ops::to_dtype(limit - start, DType::F64) / ops::to_dtype(delta, DType::F64))
                              : -ops::floor_divide(start - limit, delta);
  return ops::read_size(ops::maximum(ops::to_dtype(count, DType::I64), 0), "count");
}

Value range(Call& call) {
  call.waive("stash_type");
  const DType dtype = input(call).dtype();
  const auto operand = [&](size_t position) {
    const Value x = as_scalar(input(call, position));
    return is_floating(dtype) ? widened(x) : ops::to_dtype(x, DType::I64);
  };
  const Value start = operand(0);
  const Value delta = operand(2);
  Value y = ops::to_dtype(ops::indices(call.graph(), range_length(start, operand(1), delta)), start.dtype());
  if (!always_is(delta, 1)) y = y * delta;
  return ops::to_dtype(always_is(start, 0) ? y : y + start, dtype);
}

/// How far each element of the last two axes lies above the main diagonal.
Value diagonal_numbers(Value x) {
  return ops::indices(x.graph(), x.size(-1)) - ops::unsqueezed(ops::indices(x.graph(), x.size(-2)), 1);
}

Value eye_like(Call& call) {
  const Value x = input(call);
  require_rank(call, x, 2, 2);
  return ops::to_dtype(ops::equal(diagonal_numbers(x), call.integer("k")), dtype_or(call, "dtype", x.dtype()));
}

Value trilu(Call& call) {
  const Value x = input(call);
  require_rank(call, x, 2, kAnyRank);
  const Value k = call.has("k") ? as_scalar(call.tensor("k")) : ops::scalar(call.graph(), 0, DType::I64);
  return ops::where((call.flag("upper") ? ops::greater_equal : ops::less_equal)(diagonal_numbers(x), k), x, 0);
}

/// An index outside [-depth, depth) lights nothing.
Value one_hot(Call& call) {
  const Value index = ops::to_dtype(input(call), DType::I64);
  const Value values = ops::reshaped(call.tensor("values"), {2});
  const Expr depth = sizes_of(ops::to_dtype(as_scalar(call.tensor("depth")), DType::I64)).front();
  const int64_t axis = normalize_axis(call.integer("axis"), index.rank() + 1);
  const Value place = ops::unsqueezed(ops::where(ops::less(index, 0), index + depth, index), axis);
  const Value lit = ops::equal(place, along_axis(ops::indices(call.graph(), depth), axis, place.rank()));
  return ops::where(lit, ops::selected(values, 0, 1), ops::selected(values, 0, 0));
}

void add_creation(MappingTable& table) {
  table.add("onnx::Constant", foreign_constant);
  table.add("onnx::ConstantOfShape", constant_of_shape);
  table.add("onnx::Range", range);
  table.add("onnx::EyeLike", eye_like);
  table.add("onnx::Trilu", trilu);
  table.add("onnx::OneHot", one_hot);
}

const MappingGroup kCreation(add_creation);

}  // namespace
}  // namespace lockstep::onnx
