#include <algorithm>

#include "mappings/aten/operands.h"
#include "mappings/aten/views.h"
#include "mappings/promotion.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"

// Operators that make one tensor of a list.
namespace lockstep::aten {
namespace {

Values promoted_list(Call& call) {
  Values parts = call.tensors("tensors");
  if (parts.empty()) throw Error::bad_input("{} needs at least one tensor", call.op());
  DType dtype = parts.front().dtype();
  for (const Value part : parts) dtype = promote_types(dtype, part.dtype());
  for (Value& part : parts) part = ops::to_dtype(part, dtype);
  return parts;
}

/// PyTorch lets a tensor of shape [0] join tensors of any rank.
Value joined(Values parts, int64_t axis) {
  const auto by_rank = [](Value a, Value b) { return a.rank() < b.rank(); };
  const Value widest = *std::max_element(parts.begin(), parts.end(), by_rank);
  if (widest.rank() == 0) throw Error::bad_input("tensors of rank 0, such as {}, cannot be concatenated", widest);
  std::erase_if(parts, [&](Value part) {
    if (part.rank() != 1 || widest.rank() == 1) return part.rank() == 1 && part.size(0).is(0);
    return ops::decide(part.graph(), eq(part.size(0), 0), "cat skips an empty tensor of another rank", true);
  });
  return parts.empty() ? widest : ops::concatenated(parts, normalize_axis(axis, widest.rank()));
}

/// The tensors with new axes in front, up to `rank`.
Values at_least(Values parts, int64_t rank) {
  for (Value& part : parts) {
    while (part.rank() < rank) part = ops::unsqueezed(part, 0);
  }
  return parts;
}

Value hstack(Call& call) {
  const Values parts = at_least(promoted_list(call), 1);
  return joined(parts, parts.front().rank() == 1 ? 0 : 1);
}

Value dstack(Call& call) {
  Values parts = at_least(promoted_list(call), 2);
  for (Value& part : parts) part = part.rank() == 2 ? ops::unsqueezed(part, 2) : part;
  return joined(parts, 2);
}

Value column_stack(Call& call) {
  Values parts = at_least(promoted_list(call), 1);
  for (Value& part : parts) part = part.rank() == 1 ? ops::unsqueezed(part, 1) : part;
  return joined(parts, 1);
}

Value block_diag(Call& call) {
  if (call.tensors("tensors").empty()) return ops::filled(call.graph(), {1, 0}, 0, DType::F32);
  Values blocks = at_least(promoted_list(call), 2);
  Expr width = 0;
  for (const Value block : blocks) width = width + block.size(1);
  Expr left = 0;
  for (Value& block : blocks) {
    if (block.rank() != 2) throw Error::bad_input("block_diag takes tensors up to rank 2, but got {}", block);
    const Expr right = left + block.size(1);
    block = ops::padded(block, 1, left, width - right);
    left = right;
  }
  return ops::concatenated(blocks, 0);
}

/// Pads each tensor to whole chunks along `dim`, and joins the chunks of all, each flattened.
Value chunk_cat(Call& call) {
  Values parts = promoted_list(call);
  const int64_t axis = call.axis("dim", parts.front().rank());
  const Expr chunks = call.number("num_chunks");
  for (Value& part : parts) {
    part = ops::padded(part, axis, 0, mod(-part.size(axis), chunks));
    Shape shape(part.shape().begin(), part.shape().begin() + axis);
    shape.insert(shape.end(), {chunks, floor_div(product({part.shape().begin() + axis, part.shape().end()}), chunks)});
    part = ops::reshaped(part, shape);
  }
  return ops::concatenated(parts, -1);
}

/// Each vector along an axis of its own, broadcast over the others'.
Values grids(Values vectors) {
  for (size_t axis = 0; axis < vectors.size(); ++axis) {
    if (vectors[axis].rank() > 1) throw Error::bad_input("a grid is made of vectors, but got {}", vectors[axis]);
    vectors[axis] = lying_along(ops::flattened(vectors[axis]), static_cast<int64_t>(axis), std::ssize(vectors));
  }
  return broadcast_together(vectors);
}

SourceValue meshgrid(Call& call) {
  Values vectors = call.tensors("tensors");
  const std::string indexing = call.optional_text("indexing").value_or("ij");
  if (indexing != "ij" && indexing != "xy")
    throw Error::bad_input("indexing is 'ij' or 'xy', not '{}'", printable(indexing));
  const bool swapped = indexing == "xy" && vectors.size() > 1;
  if (swapped) std::swap(vectors[0], vectors[1]);
  Values result = grids(vectors);
  if (swapped) std::swap(result[0], result[1]);
  SourceValues expanded;
  for (const SourceValue& vector : call.argument("tensors").items())
    expanded.emplace_back(views::stand_in(vector.tensor(), result[expanded.size()]));
  return SourceValue::list(expanded);
}

SourceValue cartesian_prod(Call& call) {
  if (const SourceValues& vectors = call.argument("tensors").items(); vectors.size() == 1) return vectors.front();
  Values columns = grids(promoted_list(call));
  for (Value& column : columns) column = ops::flattened(column);
  return ops::stacked(columns, 1);
}

Value combinations(Call& call) {
  const Value x = call.tensor("self");
  const int64_t length = call.integer("r");
  const bool repeats = call.flag("with_replacement");
  if (x.rank() != 1 || length < 0 || length > 64)
    throw Error::bad_input("cannot take combinations of {} from {}", length, x);
  if (length == 0) return ops::narrowed(x, 0, 0, 0);
  const Values places = grids(Values(length, ops::indices(call.graph(), x.size(0))));
  Value ascending = ops::filled(call.graph(), places[0].shape(), true, DType::Bool);
  Expr count = x.size(0);
  for (int64_t i = 1; i < length; ++i) {
    ascending = ops::logical_and(ascending, ops::less(places[i - 1], places[i] + (repeats ? 1 : 0)));
    count = floor_div(count * (x.size(0) + (repeats ? i : -i)), i + 1);
  }
  return ops::take(x, ops::nonzero(ascending, {.count = count}));
}

void add_joining(MappingTable& table) {
  table.add({"aten::cat", "aten::concat", "aten::concatenate"},
            [](Call& call) { return joined(promoted_list(call), call.integer("dim")); });
  table.add("aten::stack", [](Call& call) { return ops::stacked(promoted_list(call), call.integer("dim")); });
  table.add({"aten::vstack", "aten::row_stack"},
            [](Call& call) { return joined(at_least(promoted_list(call), 2), 0); });
  table.add("aten::hstack", hstack);
  table.add("aten::dstack", dstack);
  table.add("aten::column_stack", column_stack);
  table.add("aten::block_diag", block_diag);
  table.add("aten::_chunk_cat", chunk_cat);
  table.add("aten::meshgrid", meshgrid);
  table.add("aten::cartesian_prod", cartesian_prod);
  table.add("aten::combinations", combinations);
}

const MappingGroup kJoining(add_joining);

}  // namespace
}  // namespace lockstep::aten
