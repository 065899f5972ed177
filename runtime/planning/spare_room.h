#pragma once

#include "core/graph/graph.h"

// In a plan that serves a range of lengths, a tensor has spare room behind its elements along one axis. What lies
// there is arbitrary, so it is replaced before any op that mixes elements along that axis.
namespace lockstep {

/// A plan for a range of lengths pays off, and `cached_attention` serves, up to this many new tokens in a call.
inline constexpr int64_t kMostNewTokens = 16;

/// `x` with `fill` in the positions from `length`, an i64 of rank 0, on.
Value with_room_filled(Value x, int64_t axis, Value length, const Expr& fill);

/// What `with_room_filled` was given.
struct FilledRoom {
  Value x;
  Value length;
};

/// `value` itself and no length, unless `with_room_filled` has made it along this axis and with this `fill`.
FilledRoom as_filled_room(Value value, int64_t axis, double fill);

}  // namespace lockstep
