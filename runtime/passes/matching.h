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

/// Whether that element is `number`, as nearly as float32 spells it.
bool is_number(Value value, double number);

struct WithNumber {
  Value value;
  double number = 0;
};

/// `value` as a tensor times a number, which may be spelled as a division; times 1 where it is nothing of the kind.
WithNumber as_multiple(Value value);

/// Float32 or less. Passes leave float64 alone, so that the runs that judge rounding do not rest on them.
bool is_narrow_float(Value value);

/// For the result of a `softmax`.
bool is_softmax_of_rows(Value value);

/// With leading axes of size 1 added.
Value with_rank(Value value, int64_t rank);

int64_t count_of(Value value);
bool has_empty_tensor(const Node& node);

}  // namespace lockstep::passes
