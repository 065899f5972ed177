#pragma once

#include <optional>
#include <string_view>

#include "core/graph/graph.h"

// The questions that passes ask of a graph. Each takes no value too, and answers no.
namespace lockstep::passes {

/// The node that makes `value`, where it is that op; else null.
const Node* made_by(Value value, std::string_view op);

/// The element of a floating constant that has just one.
std::optional<double> number_in(Value value);

/// Whether `held` is `number`, as nearly as float32 spells it.
bool is_near(double held, double number);
/// The same for a constant of one element.
bool is_number(Value value, double number);

/// The operand of a binary node beside `operand`; no value where that is neither.
Value other_operand(const Node& node, Value operand);

struct WithNumber {
  Value value;
  double number = 0;
};

/// `value` as the binary `op` of a tensor and a number, in either order.
std::optional<WithNumber> with_number(Value value, std::string_view op);

/// `value` as a tensor times a number, which may be spelled as a division; times 1 where it is nothing of the kind.
WithNumber as_multiple(Value value);

int64_t count_of(Value value);
bool has_empty_tensor(const Node& node);

}  // namespace lockstep::passes
