#include "mappings/aten/matrix_algebra.h"

#include "mappings/aten/operands.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/linalg/matrices.h"
#include "ops/movement/ops.h"

namespace lockstep::aten {

Value matrices(Call& call, std::string_view name) {
  const Value a = call.tensor(name);
  if (a.rank() < 2) throw Error::bad_input("{} takes matrices as '{}', but got {}", call.op(), name, a);
  if (is_complex(a.dtype()))
    throw Error::unsupported("{} is not supported on complex matrices, such as {}", call.op(), a);
  return a;
}

Value first_matrices(Call& call) { return matrices(call, name_at(call, 0)); }

std::pair<Value, Value> with_one_batch(Value a, Value b) {
  Shape batch = ops::batch_shape(a.rank() >= b.rank() ? a : b);
  const Shape other = ops::batch_shape(a.rank() >= b.rank() ? b : a);
  const size_t skipped = batch.size() - other.size();
  for (size_t axis = 0; axis < other.size(); ++axis)
    batch[skipped + axis] = broadcast_size(batch[skipped + axis], other[axis]);
  const auto spread = [&](Value x) {
    Shape shape = batch;
    shape.insert(shape.end(), {x.size(-2), x.size(-1)});
    return ops::broadcast_to(x, shape);
  };
  return {spread(a), spread(b)};
}

Value identity_like(Value a) {
  return ops::broadcast_to(ops::identity(a.graph(), a.size(-2), a.size(-1), a.dtype()), a.shape());
}

Value symmetric_from(Value a, bool upper) {
  const Value lower = upper ? ops::transposed(a) : a;
  return ops::redirect(ops::lower_triangle(lower) + ops::transposed(ops::lower_triangle(lower, -1)), a);
}

}  // namespace lockstep::aten
