#include "runtime/passes/matching.h"

#include <algorithm>
#include <cmath>

#include "ops/build.h"
#include "ops/normalization/ops.h"

namespace lockstep::passes {

const Node* made_by(Value value, std::string_view op) {
  return value && value.producer() != nullptr && value.producer()->is(op) ? value.producer() : nullptr;
}

std::optional<double> number_in(Value value) {
  if (!value || !value.constant() || value.constant().count() != 1 || !is_floating(value.dtype())) return std::nullopt;
  return value.constant().reals()[0];
}

bool is_number(Value value, double number) {
  const std::optional<double> held = number_in(value);
  return held && std::abs(*held - number) <= 0x1p-23 * std::abs(number);
}

WithNumber as_multiple(Value value) {
  const Node* product = made_by(value, "mul");
  for (size_t i = 0; product != nullptr && i < 2; ++i) {
    const std::optional<double> factor = number_in(product->input(1 - i));
    if (factor && product->input(i).rank() == value.rank()) return {product->input(i), *factor};
  }
  const Node* division = made_by(value, "div");
  const std::optional<double> divisor = division != nullptr ? number_in(division->input(1)) : std::nullopt;
  if (divisor && division->input().rank() == value.rank()) return {division->input(), 1 / *divisor};
  return {value, 1};
}

bool is_narrow_float(Value value) { return value && is_floating(value.dtype()) && value.dtype() != DType::F64; }

bool is_softmax_of_rows(Value value) {
  return normalize_axis(ops::SoftmaxAttributes::of(*value.producer()).axis, value.rank()) == value.rank() - 1;
}

Value with_rank(Value value, int64_t rank) {
  Shape shape = value.shape();
  shape.insert(shape.begin(), rank - value.rank(), 1);
  return ops::reshaped(value, shape);
}

int64_t count_of(Value value) { return element_count(value.dims()); }

bool has_empty_tensor(const Node& node) {
  const auto is_empty = [](Value value) { return value && count_of(value) == 0; };
  return std::ranges::any_of(node.inputs(), is_empty) || std::ranges::any_of(node.outputs(), is_empty);
}

}  // namespace lockstep::passes
