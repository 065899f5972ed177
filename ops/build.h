#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/graph.h"
#include "ops/operand.h"

// Shorthands over the generated builders, for mappings and gradient rules. Each adds no node where it
// would change nothing. A negative axis counts from the end.
namespace lockstep::ops {

/// A rank-0 tensor, a constant where the number is one.
Value scalar(Graph& graph, const Expr& number, DType dtype);
Value scalar_like(Value like, const Expr& number);
/// A rank-1 tensor of the numbers.
Value vector_of(Graph& graph, const std::vector<Expr>& numbers, DType dtype = DType::I64);
Value filled(Graph& graph, const Shape& shape, const Expr& number, DType dtype);
Value filled_like(Value like, const Expr& number);
Value zeros_like(Value like);
/// 0, 1, ..., count - 1 as i64.
Value indices(Graph& graph, const Expr& count);

Value to_dtype(Value x, DType dtype);
Value reshaped(Value x, const Shape& shape);
Value broadcast_to(Value x, const Shape& shape);
Value permuted(Value x, const std::vector<int64_t>& order);
Value transposed(Value x, int64_t first = -2, int64_t second = -1);
Value move_axis(Value x, int64_t from, int64_t to);
Value unsqueezed(Value x, int64_t axis);
/// Drops an axis that has size 1.
Value squeezed(Value x, int64_t axis);
/// Merges the axes from `first` to `last`, both included.
Value flattened(Value x, int64_t first = 0, int64_t last = -1);
/// `length` elements along an axis, `step` apart, from `start`, which is not negative.
Value narrowed(Value x, int64_t axis, const Expr& start, const Expr& length, int64_t step = 1);
/// The elements at one place along an axis, without that axis. `index` is not negative.
Value selected(Value x, int64_t axis, const Expr& index);
Value flipped(Value x, int64_t axis);
Value concatenated(const Values& parts, int64_t axis);
Value stacked(const Values& parts, int64_t axis);
/// `x` with `before` and `after` more elements along an axis; a negative number cuts.
Value padded(Value x, int64_t axis, const Expr& before, const Expr& after, const Expr& fill = 0);
/// Undoes a broadcast from `shape` by summing.
Value summed_to(Value x, const Shape& shape);

/// The one element of `x` as a number that the run binds. It splits the plan, so prefer staying in tensors.
Expr read_number(Value x);
/// The same for a size, which the run refuses where it is negative.
Expr read_size(Value x, std::string_view hint);
/// The positions of the nonzero elements, as i64[count, rank] in row-major order.
Value nonzero_positions(Value x);

/// The example's answer to `condition`, recorded as a guard unless it is the answer at all sizes. Where
/// it depends on data the answer is `assumed`. `reason` completes "the conversion relies on this because".
bool decide(Graph& graph, const Expr& condition, std::string_view reason, bool assumed = false);
/// The example's value of `size`, recorded as a guard. Throws unsupported where it depends on data.
int64_t fix_size(Graph& graph, const Expr& size, std::string_view reason);
/// Raises the source's own error unless `condition` holds: now where the example breaks it, else in a run.
void check_that(Graph& graph, const Expr& condition, const std::string& message);
/// Raises `message` in a run where any element of the bool tensor `holds` is false.
void check_all(Value holds, const std::string& message);

/// Adds an `if`. The blocks' results agree in dtype and rank; sizes that may differ become fresh symbols.
Values if_else(Value condition, const Block& when_true, const Block& when_false);
/// Adds a `while`. The body's parameters are the carried values, with a fresh size wherever one changes
/// between rounds; its results are the next condition, then the next carried values.
Values while_loop(Value condition, const Values& initial, const Block& body);

}  // namespace lockstep::ops

namespace lockstep {

// Elementwise arithmetic with broadcasting. The operands have one dtype: type promotion is the source's
// business. Numbers take the value's dtype.
Value operator+(Value a, const ops::Operand& b);
Value operator-(Value a, const ops::Operand& b);
Value operator*(Value a, const ops::Operand& b);
Value operator/(Value a, const ops::Operand& b);
Value operator+(const Expr& a, Value b);
Value operator-(const Expr& a, Value b);
Value operator*(const Expr& a, Value b);
Value operator/(const Expr& a, Value b);
Value operator-(Value a);

}  // namespace lockstep
