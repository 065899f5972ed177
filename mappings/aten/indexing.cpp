#include <algorithm>

#include "mappings/aten/complex_math.h"
#include "mappings/aten/operands.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/movement/ops.h"

// Indexing by tensors of positions and by masks.
namespace lockstep::aten {
namespace {

bool is_mask(Value index) { return index && (index.dtype() == DType::Bool || index.dtype() == DType::U8); }

Value wrapped(Value index, const Expr& size) { return ops::wrap_index(index, {.size = size}); }

Value true_places(Value mask) { return ops::flattened(ops::nonzero_positions(ops::flattened(mask))); }

/// `x[i, :, j]` as one `take` or `put`: the indexed axes are brought together and merged into one.
class AdvancedIndex {
 public:
  AdvancedIndex(Value x, const Values& indices) : x_(x) {
    std::vector<int64_t> indexed;
    Expr merged_size = 1;
    int64_t axis = 0;
    for (const Value index : indices) {
      const int64_t end = axis + (is_mask(index) ? index.rank() : 1);
      if (end > x.rank()) throw Error::bad_input("{} are too many indices for {}", indices, x);
      if (index) {
        const Shape covered(x.shape().begin() + axis, x.shape().begin() + end);
        const Value places = places_of(index, covered);
        places_ = places_ ? places_ * product(covered) + places : places;
        merged_size = merged_size * product(covered);
        for (; axis < end; ++axis) indexed.push_back(axis);
      }
      axis = end;
    }
    if (indexed.empty()) throw Error::unsupported("the indices {} select along no axis", indices);
    arrange(indexed, merged_size);
  }

  Value read() const { return ops::take(merged_, places_, {.axis = axis_}); }

  Value write(Value values, bool accumulate) const {
    const Shape shape = read().shape();
    while (values.rank() > std::ssize(shape)) values = ops::squeezed(values, 0);
    const Value written =
        ops::put(merged_, places_, ops::broadcast_to(values, shape), {.axis = axis_, .accumulate = accumulate});
    std::vector<int64_t> inverse(order_.size());
    for (int64_t axis = 0; axis < x_.rank(); ++axis) inverse[order_[axis]] = axis;
    return ops::permuted(ops::reshaped(written, ops::permuted(x_, order_).shape()), inverse);
  }

 private:
  static Value places_of(Value index, const Shape& covered) {
    if (!is_mask(index)) return wrapped(index, covered.front());
    ops::check_that(index.graph(), same_shape(index.shape(), covered),
                    format_text("the mask {} does not have the shape {} of the axes that it indexes", index, covered));
    return true_places(index);
  }

  /// As in NumPy, the result's new axes stand where the indexed ones did if those are neighbours, and else first.
  void arrange(const std::vector<int64_t>& indexed, const Expr& merged_size) {
    axis_ = indexed.back() - indexed.front() + 1 == std::ssize(indexed) ? indexed.front() : 0;
    Shape shape;
    for (int64_t axis = 0; axis < x_.rank(); ++axis) {
      if (std::binary_search(indexed.begin(), indexed.end(), axis)) continue;
      order_.push_back(axis);
      shape.push_back(x_.size(axis));
    }
    order_.insert(order_.begin() + axis_, indexed.begin(), indexed.end());
    shape.insert(shape.begin() + axis_, merged_size);
    merged_ = ops::reshaped(ops::permuted(x_, order_), shape);
  }

  Value x_;
  std::vector<int64_t> order_;
  Value merged_;
  int64_t axis_ = 0;
  Value places_;
};

/// Where the indices are one mask among whole axes: that mask, so that it broadcasts to `x`.
Value only_mask(Value x, const Values& indices) {
  const auto is_given = [](Value index) { return static_cast<bool>(index); };
  const auto first = std::find_if(indices.begin(), indices.end(), is_given);
  if (std::count_if(indices.begin(), indices.end(), is_given) != 1 || !is_mask(*first)) return {};
  const int64_t axis = first - indices.begin();
  if (axis + first->rank() > x.rank()) return {};
  Shape shape(x.shape().begin() + axis, x.shape().begin() + axis + first->rank());
  ops::check_that(x.graph(), same_shape(first->shape(), shape), format_text("the mask {} does not fit {}", *first, x));
  shape.resize(x.rank() - axis, 1);
  return ops::reshaped(ops::to_dtype(*first, DType::Bool), shape);
}

Value index_put(Call& call) {
  const Value x = call.tensor("self");
  const Values indices = call.tensors("indices");
  const Value values = call.tensor_as("values", x.dtype());
  const bool accumulate = call.flag("accumulate");
  call.waive("unsafe");
  // `x[mask] = 0` needs no size that depends on data.
  const Value mask = accumulate || !product(values.shape()).is(1) ? Value() : only_mask(x, indices);
  return mask ? either(mask, ops::reshaped(values, {}), x) : AdvancedIndex(x, indices).write(values, accumulate);
}

/// The indices, made harmless where the mask will discard what they point at.
Values clamped_indices(Call& call, Value x) {
  Values indices = call.tensors("indices");
  for (int64_t axis = 0; axis < std::ssize(indices); ++axis) {
    if (indices[axis]) indices[axis] = ops::clamp(indices[axis], -x.size(axis), x.size(axis) - 1);
  }
  return indices;
}

Value masked_index(Call& call) {
  Value x = call.tensor("self");
  // Nothing can be read from an empty axis, and everything is masked then.
  for (int64_t axis = 0; axis < std::ssize(call.tensors("indices")); ++axis) {
    if (call.tensors("indices")[axis]) x = ops::padded(x, axis, 0, max_of(1 - x.size(axis), 0));
  }
  return either(call.tensor("mask"), AdvancedIndex(x, clamped_indices(call, x)).read(),
                call.tensor_as("fill", x.dtype()));
}

Value masked_index_put(Call& call) {
  const Value x = call.tensor("self");
  const Value values = either(call.tensor("mask"), call.tensor("values"), ops::scalar_like(x, 0));
  const Values indices = clamped_indices(call, x);
  if (ops::decide(call.graph(), eq(product(x.shape()), 0), "nothing is written to an empty tensor")) return x;
  return AdvancedIndex(x, indices).write(values, true);
}

Value take(Call& call) {
  const Value flat = ops::flattened(call.tensor("self"));
  return ops::take(flat, wrapped(call.tensor("index"), flat.size(0)));
}

Value put(Call& call) {
  const Value x = call.tensor("self");
  const Value places = wrapped(call.tensor("index"), product(x.shape()));
  const Value values = ops::reshaped(call.tensor("source"), places.shape());
  return ops::reshaped(ops::put(ops::flattened(x), places, values, {.accumulate = call.flag("accumulate")}), x.shape());
}

Value masked_select(Call& call) {
  const Values both = broadcast_together({call.tensor("self"), call.tensor("mask")});
  return ops::take(ops::flattened(both[0]), true_places(both[1]));
}

Value masked_scatter(Call& call) {
  const Values both = broadcast_together({call.tensor("self"), call.tensor("mask")});
  const Value places = true_places(both[1]);
  const Value source = ops::flattened(call.tensor("source"));
  ops::check_that(call.graph(), le(places.size(0), source.size(0)),
                  "masked_scatter has fewer source elements than its mask selects");
  return ops::reshaped(ops::put(ops::flattened(both[0]), places, ops::narrowed(source, 0, 0, places.size(0))),
                       both[0].shape());
}

/// The positions as one vector for each axis.
Values nonzero_numpy(Call& call) {
  const Value x = call.tensor("self");
  const Value positions = ops::nonzero_positions(x.rank() == 0 ? ops::flattened(x) : x);
  Values columns;
  for (int64_t axis = 0; axis < positions.size(1).integer(); ++axis)
    columns.push_back(ops::selected(positions, 1, axis));
  return columns;
}

Value nonzero_static(Call& call) {
  const Value positions =
      ops::nonzero(ops::to_dtype(call.tensor("self"), DType::Bool), {.count = call.sizes("size").front()});
  return ops::where(ops::less(positions, 0), call.number("fill_value"), positions);
}

void add_indexing(MappingTable& table) {
  table.add({"aten::index", "aten::_unsafe_index"},
            [](Call& call) { return AdvancedIndex(call.tensor("self"), call.tensors("indices")).read(); });
  table.add({"aten::index_put", "aten::_unsafe_index_put", "aten::_index_put_impl"}, index_put);
  table.add("aten::_unsafe_masked_index", masked_index);
  table.add("aten::_unsafe_masked_index_put_accumulate", masked_index_put);
  table.add("aten::take", take);
  table.add("aten::put", put);
  table.add("aten::masked_select", masked_select);
  table.add("aten::masked_scatter", masked_scatter);
  table.add({"aten::nonzero", "aten::argwhere"},
            [](Call& call) { return ops::nonzero_positions(call.tensor("self")); });
  table.add("aten::nonzero_numpy", nonzero_numpy);
  table.add("aten::nonzero_static", nonzero_static);
}

const MappingGroup kIndexing(add_indexing);

}  // namespace
}  // namespace lockstep::aten
