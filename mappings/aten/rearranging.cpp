#include "mappings/aten/complex_math.h"
#include "mappings/aten/operands.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/linalg/matrices.h"
#include "ops/movement/ops.h"
#include "ops/reduction/ops.h"
#include "ops/scan/ops.h"
#include "ops/sorting/ops.h"

// Operators that copy a tensor's elements to other places.
namespace lockstep::aten {
namespace {

Value flip(Call& call) {
  Value x = call.tensor("self");
  for (const int64_t axis : normalize_axes(call.integers("dims"), std::max<int64_t>(x.rank(), 1))) {
    if (x.rank() > 0) x = ops::flipped(x, axis);
  }
  return x;
}

Value rot90(Call& call) {
  const Value x = call.tensor("self");
  const std::vector<int64_t> axes = normalize_axes(call.integers("dims"), x.rank());
  if (axes.size() != 2) throw Error::bad_input("rot90 turns in the plane of two axes, but got {}", axes);
  const int64_t turns = mod(call.integer("k"), 4).integer();
  if (turns % 2 == 1) return ops::transposed(ops::flipped(x, axes[turns == 1 ? 1 : 0]), axes[0], axes[1]);
  return turns == 0 ? x : ops::flipped(ops::flipped(x, axes[0]), axes[1]);
}

Value rolled(Value x, int64_t axis, const Expr& shift) {
  const Expr size = x.size(axis);
  const Expr moved = mod(shift, max_of(size, 1));
  if (moved.is(0)) return x;
  return ops::concatenated({ops::narrowed(x, axis, size - moved, moved), ops::narrowed(x, axis, 0, size - moved)},
                           axis);
}

Value roll(Call& call) {
  Value x = call.tensor("self");
  const std::vector<Expr> shifts = call.numbers("shifts");
  const std::vector<int64_t> axes = call.integers("dims");
  if (shifts.size() != std::max<size_t>(axes.size(), 1))
    throw Error::bad_input("roll got the shifts {} for the axes {}", shifts, axes);
  if (axes.empty() || x.rank() == 0) return ops::reshaped(rolled(ops::flattened(x), 0, shifts[0]), x.shape());
  for (size_t i = 0; i < axes.size(); ++i) x = rolled(x, axes[i], shifts[i]);
  return x;
}

Value tiled(Value x, const Shape& counts) {
  Shape own(counts.size() - x.rank(), 1);
  own.insert(own.end(), x.shape().begin(), x.shape().end());
  Shape single;
  Shape repeated;
  Shape merged;
  for (size_t axis = 0; axis < counts.size(); ++axis) {
    if (!counts[axis].is(1)) {
      single.emplace_back(1);
      repeated.push_back(counts[axis]);
    }
    single.push_back(own[axis]);
    repeated.push_back(own[axis]);
    merged.push_back(counts[axis] * own[axis]);
  }
  return ops::reshaped(ops::broadcast_to(ops::reshaped(x, single), repeated), merged);
}

Value repeat(Call& call) {
  const Value x = call.tensor("self");
  const Shape counts = call.sizes("repeats");
  if (std::ssize(counts) < x.rank())
    throw Error::bad_input("repeat needs a count for each axis of {}, but got {}", x, counts);
  return tiled(x, counts);
}

Value tile(Call& call) {
  const Value x = call.tensor("self");
  Shape counts = call.sizes("dims");
  counts.insert(counts.begin(), std::max<int64_t>(x.rank() - std::ssize(counts), 0), 1);
  return tiled(x, counts);
}

/// Each position of `counts` as many times as its count, as i64.
Value repeated_positions(Call& call, Value counts) {
  counts = ops::to_dtype(counts, DType::I64);
  ops::check_all(ops::greater_equal(counts, 0), "repeat_interleave got a negative count");
  const Value sum = ops::sum(counts, {.axes = {0}});
  const std::optional<Expr> stated = call.optional_number("output_size");
  if (stated)
    ops::check_all(ops::equal(sum, *stated), "the counts of repeat_interleave do not add up to its output_size");
  const Expr total = stated ? *stated : ops::read_size(sum, "repeats");
  return ops::searchsorted(ops::cumsum(counts), ops::indices(call.graph(), total), {.right = true});
}

Value repeat_interleave(Call& call) {
  if (!call.declares("self")) {
    const Value counts = call.tensor("repeats");
    return ops::to_dtype(repeated_positions(call, counts), counts.dtype());
  }
  const Value x = call.has("dim") ? call.tensor("self") : ops::flattened(call.tensor("self"));
  const int64_t axis = call.has("dim") ? call.axis("dim", x.rank()) : 0;
  if (call.is_tensor("repeats") && !product(call.tensor("repeats").shape()).is(1)) {
    return ops::take(x, repeated_positions(call, ops::broadcast_to(call.tensor("repeats"), {x.size(axis)})),
                     {.axis = axis});
  }
  const Expr count = call.sizes("repeats").front();
  if (const std::optional<Expr> stated = call.optional_number("output_size")) {
    ops::check_that(call.graph(), eq(*stated, count * x.size(axis)), "repeat_interleave does not give its output_size");
  }
  Shape shape = x.shape();
  shape.insert(shape.begin() + axis + 1, count);
  return ops::flattened(ops::broadcast_to(ops::unsqueezed(x, axis + 1), shape), axis, axis + 1);
}

Value constant_pad_nd(Call& call) {
  const Value x = call.tensor("self");
  const std::vector<Expr> widths = call.numbers("pad");
  if (widths.size() % 2 != 0 || std::ssize(widths) > 2 * x.rank())
    throw Error::bad_input("cannot pad {} by {}", x, widths);
  ops::PadAttributes attributes{.before = Shape(x.rank(), 0), .after = Shape(x.rank(), 0)};
  for (size_t pair = 0; pair < widths.size() / 2; ++pair) {
    attributes.before[x.rank() - 1 - pair] = widths[2 * pair];
    attributes.after[x.rank() - 1 - pair] = widths[2 * pair + 1];
  }
  const Value fill = call.has("value") ? call.tensor_as("value", x.dtype()) : ops::scalar_like(x, 0);
  return ops::pad(x, ops::reshaped(fill, {}), attributes);
}

Value in_triangle(Value numbers, const Expr& diagonal, bool upper) {
  return upper ? ops::greater_equal(numbers, diagonal) : ops::less_equal(numbers, diagonal);
}

Value triangle(Call& call, bool upper) {
  const Value x = call.tensor("self");
  const Value numbers = ops::diagonal_numbers(call.graph(), x.size(-2), x.size(-1));
  return either(in_triangle(numbers, call.optional_number("diagonal").value_or(0), upper), x, ops::scalar_like(x, 0));
}

Value triangle_indices(Call& call, bool upper) {
  const Value numbers = ops::diagonal_numbers(call.graph(), call.number("row"), call.number("col"));
  const Value positions = ops::nonzero_positions(in_triangle(numbers, call.number("offset"), upper));
  return ops::to_dtype(ops::transposed(positions), call.optional_dtype("dtype").value_or(DType::I64));
}

Value diag_embed(Call& call) {
  const Value matrices = ops::on_diagonal(call.tensor("self"), call.number("offset"));
  const int64_t rank = matrices.rank();
  const std::vector<int64_t> axes = normalize_axes({call.integer("dim1"), call.integer("dim2")}, rank);
  std::vector<int64_t> order;
  for (int64_t axis = 0, next = 0; axis < rank; ++axis) {
    order.push_back(axis == axes[0] ? rank - 2 : axis == axes[1] ? rank - 1 : next++);
  }
  return ops::permuted(matrices, order);
}

Value diag(Call& call) {
  const Value x = call.tensor("self");
  const Expr offset = call.number("diagonal");
  if (x.rank() == 1) return ops::on_diagonal(x, offset);
  if (x.rank() != 2) throw Error::bad_input("diag takes a vector or a matrix, but got {}", x);
  return call.invoke("aten::diagonal", {{"self", x}, {"offset", offset}, {"dim1", 0}, {"dim2", 1}}).value();
}

Value fill_diagonal(Call& call) {
  const Value x = call.tensor("self");
  if (x.rank() < 2) throw Error::bad_input("fill_diagonal_ takes a tensor of rank 2 or more, but got {}", x);
  const auto positions = [&](int64_t axis) {
    return lying_along(ops::indices(call.graph(), x.size(axis)), axis, x.rank());
  };
  // In a tall matrix the diagonal starts again after one row left out.
  const Value rows = call.flag("wrap") && x.rank() == 2 ? ops::remainder(positions(0), x.size(1) + 1) : positions(0);
  Value on_diagonal = ops::equal(rows, positions(1));
  for (int64_t axis = 2; axis < x.rank(); ++axis)
    on_diagonal = ops::logical_and(on_diagonal, ops::equal(rows, positions(axis)));
  return either(on_diagonal, call.tensor_as("fill_value", x.dtype()), x);
}

void add_rearranging(MappingTable& table) {
  table.add("aten::flip", flip);
  table.add("aten::flipud", [](Call& call) { return ops::flipped(call.tensor("self"), 0); });
  table.add("aten::fliplr", [](Call& call) { return ops::flipped(call.tensor("self"), 1); });
  table.add("aten::rot90", rot90);
  table.add("aten::roll", roll);
  table.add("aten::repeat", repeat);
  table.add("aten::tile", tile);
  table.add("aten::repeat_interleave", repeat_interleave);
  table.add("aten::constant_pad_nd", constant_pad_nd);
  table.add("aten::tril", [](Call& call) { return triangle(call, false); });
  table.add("aten::triu", [](Call& call) { return triangle(call, true); });
  table.add("aten::tril_indices", [](Call& call) { return triangle_indices(call, false); });
  table.add("aten::triu_indices", [](Call& call) { return triangle_indices(call, true); });
  table.add("aten::diag", diag);
  table.add("aten::diag_embed", diag_embed);
  table.add("aten::diagflat",
            [](Call& call) { return ops::on_diagonal(ops::flattened(call.tensor("self")), call.number("offset")); });
  table.add("aten::fill_diagonal_", fill_diagonal);
}

const MappingGroup kRearranging(add_rearranging);

}  // namespace
}  // namespace lockstep::aten
