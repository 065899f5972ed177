#pragma once

#include <functional>
#include <limits>

#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "writer/operators.h"
#include "writer/table.h"

// What the rules share. They are written in native ops as much as in ONNX's, so they see the builders unqualified.
namespace lockstep::writer {

using namespace ops;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// What `max` gives of no elements, and what `min` does.
Expr lowest_of(DType dtype);
Expr highest_of(DType dtype);

/// The i64 vector that an operator takes its axes or sizes as.
Value ints(const Call& call, const Dims& numbers);

/// `x` with another size along an axis.
TensorType resized(Value x, int64_t axis, const Expr& size);

/// 0, 1, ... along an axis of `x`, in a shape that broadcasts to it.
Value positions_along(Value x, int64_t axis);

/// A vector that broadcasts along an axis of `x`.
Value laid_along(Value vector, Value x, int64_t axis);

/// Whether any element of a bool tensor is true, with rank 0.
Value any_of(Value mask);

/// The node that computes `value`, where it is of that op.
const Node* producer_of(Value value, std::string_view op);

/// A loop that runs while `condition` of the carried values holds. They keep their sizes.
Values repeat_while(const Values& initial, const std::function<Value(const Values&)>& condition,
                    const std::function<Values(const Values&)>& body);

/// Integer division toward minus infinity, for a divisor that is known not to be 0.
Value floor_quotient(const Call& call, Value a, Value b);

/// Throws unsupported where the file's opset lacks `what`.
void require_opset(const Call& call, int64_t opset, std::string_view what);

}  // namespace lockstep::writer
