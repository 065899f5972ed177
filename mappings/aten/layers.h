#pragma once

#include <cstdint>
#include <functional>

#include "mappings/call.h"

// What the mappings of network layers share.
namespace lockstep::aten {

/// An input of a layer that may lack its batch axis.
struct Batched {
  /// With the axis.
  Value x;
  bool had_batch = true;

  /// `rank` counts the batch axis.
  static Batched of(const Call& call, Value input, int64_t rank);
  /// A result with a batch axis where the input had one.
  Value restored(Value result) const;
};

/// A function that is linear in each of two real tensors, extended to complex ones.
Value bilinear_form(Value a, Value b, const std::function<Value(Value, Value)>& form);

/// `torch.matmul`: either operand may be a vector, and both complex.
Value matrix_product(Value a, Value b);

/// `x @ weight^T + bias`, where the bias is optional.
Value linear_layer(Value x, Value weight, Value bias);

/// `x` after dropout in training mode.
Value dropped_out(const Call& call, Value x, double probability);

/// Refuses an operand of any other rank.
Value with_rank(const Call& call, Value x, int64_t rank);

}  // namespace lockstep::aten
