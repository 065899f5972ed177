#include "ops/build.h"

#include <algorithm>
#include <cmath>

#include "core/tensors/element.h"
#include "ops/indexing/ops.h"
#include "ops/movement/ops.h"
#include "ops/shape_rule.h"
#include "ops/structure/numbers.h"
#include "ops/structure/ops.h"

// The shorthands of ops/build.h for numbers and guards.
namespace lockstep::ops {
namespace {

/// A constant would lose the digits that the same model needs when it is verified widened to float32.
bool rounds_in_half(const std::vector<Expr>& numbers, DType dtype) {
  return is_half(dtype) && std::any_of(numbers.begin(), numbers.end(), [&](const Expr& number) {
           return std::fabs(round_to(dtype, number.real()) - number.real()) > 0;
         });
}

Value from_numbers(Graph& graph, const std::vector<Expr>& numbers, DType dtype, const Dims& dims) {
  if (is_constant(numbers) && !rounds_in_half(numbers, dtype)) return graph.constant(tensor_of(numbers, dtype, dims));
  return literal(graph, {.values = numbers, .dims = dims, .dtype = dtype});
}

void add_check(Graph& graph, const CheckAttributes& attributes) {
  if (!provably(attributes.condition) && graph.note_checked(attributes.condition)) check(graph, attributes);
}

}  // namespace

Value scalar(Graph& graph, const Expr& number, DType dtype) { return from_numbers(graph, {number}, dtype, {}); }

Value scalar_like(Value like, const Expr& number) { return scalar(like.graph(), number, like.dtype()); }

Value vector_of(Graph& graph, const std::vector<Expr>& numbers, DType dtype) {
  return from_numbers(graph, numbers, dtype, {std::ssize(numbers)});
}

Value filled(Graph& graph, const Shape& shape, const Expr& number, DType dtype) {
  return broadcast_to(scalar(graph, number, dtype), shape);
}

Value filled_like(Value like, const Expr& number) { return filled(like.graph(), like.shape(), number, like.dtype()); }

Value zeros_like(Value like) { return filled_like(like, 0); }

Value indices(Graph& graph, const Expr& count) { return iota(graph, {.count = count}); }

Expr read_number(Value x) {
  const DType dtype = real_dtype(x.dtype());
  const Expr::Type type = dtype == DType::Bool ? Expr::Type::Bool
                          : is_floating(dtype) ? Expr::Type::Real
                                               : Expr::Type::Int;
  const Expr symbol = x.graph().fresh_number("number", type);
  ops::bind(x, {.symbol = symbol});
  return symbol;
}

Expr read_size(Value x, std::string_view hint) {
  const Expr symbol = x.graph().fresh_size(hint);
  ops::bind(to_dtype(x, DType::I64), {.symbol = symbol});
  return symbol;
}

Value nonzero_positions(Value x) {
  const Value mask = to_dtype(x, DType::Bool);
  return nonzero(mask, {.count = read_size(count_true(mask), "count")});
}

bool decide(Graph& graph, const Expr& condition, std::string_view reason, bool assumed) {
  const bool answer = condition.example().value_or(assumed).truth();
  add_check(graph,
            {.condition = answer ? to_bool(condition) : !condition, .message = std::string(reason), .guard = true});
  return answer;
}

int64_t fix_size(Graph& graph, const Expr& size, std::string_view reason) {
  const std::optional<Expr> example = size.example();
  if (!example) throw Error::unsupported("a size depends on the data, but must be fixed because {}", reason);
  decide(graph, eq(size, *example), reason);
  return example->integer();
}

void check_that(Graph& graph, const Expr& condition, const std::string& message) {
  if (is_violated(condition)) throw Error::bad_input("{}", message);
  add_check(graph, {.condition = to_bool(condition), .message = message});
}

void check_all(Value holds, const std::string& message) { check_elements(holds, {.message = message}); }

}  // namespace lockstep::ops
