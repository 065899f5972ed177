#include "runtime/planning/spare_room.h"

#include <numeric>

#include "ops/build.h"
#include "ops/elementwise/ops.h"

namespace lockstep {
namespace {

/// The positions along an axis of `x`, in sizes that broadcast to it.
Tensor positions_along(Value x, int64_t axis) {
  Dims dims(x.rank() - normalize_axis(axis, x.rank()), 1);
  dims.front() = x.size(axis).integer();
  Tensor positions(DType::I64, dims);
  std::iota(positions.data<int64_t>(), positions.data<int64_t>() + dims.front(), 0);
  return positions;
}

}  // namespace

Value with_room_filled(Value x, int64_t axis, Value length, const Expr& fill) {
  return ops::where(ops::less(x.graph().constant(positions_along(x, axis)), length), x, fill);
}

FilledRoom as_filled_room(Value value, int64_t axis, double fill) {
  const Node* choice = value ? value.producer() : nullptr;
  const Node* test = choice != nullptr && choice->is("where") ? choice->input().producer() : nullptr;
  if (test == nullptr || !test->is("less")) return {value};
  const Tensor& positions = test->input().constant();
  const Tensor& filler = choice->input(2).constant();
  const Tensor expected = positions_along(value, axis);
  const bool fits = positions && positions.dtype() == DType::I64 && positions.dims() == expected.dims() &&
                    positions.integers() == expected.integers() && test->input(1).rank() == 0 && filler &&
                    filler.count() == 1 && filler.reals()[0] == fill &&
                    identical(choice->input(1).shape(), value.shape());
  return fits ? FilledRoom{choice->input(1), test->input(1)} : FilledRoom{value};
}

}  // namespace lockstep
