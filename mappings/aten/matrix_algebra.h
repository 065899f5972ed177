#pragma once

#include <string_view>

#include "mappings/call.h"

// What the mappings of linear algebra share.
namespace lockstep::aten {

/// A tensor argument whose last two axes are matrices. Complex ones are refused.
Value matrices(Call& call, std::string_view name);
/// The same for the first argument, which operators name differently.
Value first_matrices(Call& call);

/// Broadcasts the axes in front of the matrices of both.
std::pair<Value, Value> with_one_batch(Value a, Value b);

/// Identity matrices with the shape of the square ones of `a`.
Value identity_like(Value a);

/// The symmetric matrices that one triangle of `a` stands for. As in PyTorch, the gradient reaches all of `a`.
Value symmetric_from(Value a, bool upper);

/// Stops the run where a matrix is singular.
Value inverse_of(Value a);

}  // namespace lockstep::aten
