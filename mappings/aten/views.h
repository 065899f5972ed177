#pragma once

#include <memory>

#include "mappings/source_tensor.h"
#include "mappings/table.h"

// The views that all others are made of. Axes count from the front, and positions are within bounds.
namespace lockstep::views {

using Handle = std::shared_ptr<SourceTensor>;

Handle self_of(Call& call);

/// Always an alias, as `view` is.
Handle reshaped(const Handle& x, const Shape& shape);
Handle permuted(const Handle& x, const AxisOrder& order);
Handle narrowed(const Handle& x, int64_t axis, const Expr& start, const Expr& length, const Expr& step = 1);
Handle selected(const Handle& x, int64_t axis, const Expr& index);
Handle unsqueezed(const Handle& x, int64_t axis);
/// Drops an axis that has size 1.
Handle squeezed(const Handle& x, int64_t axis);

/// A copy, for where PyTorch aliases under `condition` and copies otherwise.
Handle copied_unless(const Expr& condition, const Handle& x, Value copy, const AxisOrder& order = {});
/// A copy with strides that are not known, for where PyTorch may give a view that is not followed here.
Handle stand_in(const Handle& x, Value copy);

/// Adds a view operator, and with it its `_copy` twin.
void add_view(MappingTable& table, std::string_view name, const Mapping& mapping);
/// Adds the `_scatter` twin of a view operator: `self` with the view's elements replaced by `src`.
void add_scatter(MappingTable& table, std::string_view name, Handle (*view)(Call&, const Handle&));

}  // namespace lockstep::views
