#include "runtime/planning/range_sizes.h"

#include <algorithm>
#include <bit>

#include "runtime/planning/spare_room.h"

namespace lockstep {
namespace {

/// The first plan serves lengths up to this, as far as no tensor then takes more than so many bytes.
constexpr int64_t kFirstRoom = 256;
constexpr int64_t kFirstRoomBytes = 4 << 20;

}  // namespace

void refuse_range() { throw Error::unsupported("no plan serves a range of these sizes"); }

RangeSizes::RangeSizes(const Piece& piece, const Bindings& bindings, const SymbolNames& varying)
    : now_(bindings), next_(bindings), previous_(bindings), varying_(varying), least_room_(kFirstRoom) {
  for (const std::string& name : varying) {
    next_.set(name, *bindings.find(name) + 1);
    previous_.set(name, *bindings.find(name) - 1);
  }
  for (const Node* node : piece.nodes) {
    for (const Value output : node->outputs()) {
      const auto length = std::ranges::find_if(output.shape(), [&](const Expr& size) { return moves(size); });
      if (length == output.shape().end()) continue;
      result_lengths_.emplace(length->hash(), *length);
      const Expr row_bytes = now_.substitute(floor_div(product(output.shape()), *length) * size_of(output.dtype()));
      if (!row_bytes.is_constant()) refuse_range();
      const auto rows = static_cast<uint64_t>(kFirstRoomBytes / std::max<int64_t>(row_bytes.integer(), 1));
      least_room_ = std::clamp<int64_t>(static_cast<int64_t>(std::bit_floor(rows)), 2, least_room_);
    }
  }
}

void RangeSizes::assume(const Expr& condition) {
  if (!provably(now_.substitute(condition))) refuse_range();
  if (!condition.is_constant() && assumed_.insert(condition.hash()).second) conditions_.push_back(condition);
}

Expr RangeSizes::pinned(const Expr& expr) {
  if (expr.is_constant()) return expr;
  Expr value = now_.substitute(expr);
  if (!value.is_constant()) refuse_range();
  assume(expr.type() != Expr::Type::Bool ? eq(expr, value) : value.truth() ? expr : !expr);
  return value;
}

Attributes RangeSizes::pinned(Attributes attributes) {
  for (Attribute& attribute : attributes) {
    for (Expr& item : attribute.items) {
      if (moves(item)) refuse_range();
      item = pinned(item);
    }
  }
  return attributes;
}

bool RangeSizes::varies(const Expr& expr) const {
  if (expr.is_constant()) return false;
  const auto [entry, is_new] = varies_.try_emplace(expr.hash());
  if (is_new) entry->second = mentions(expr, varying_);
  return entry->second;
}

bool RangeSizes::moves(const Expr& expr) const {
  if (!varies(expr)) return false;
  const Expr value = now_.substitute(expr);
  return provably(ge(value, 2)) && !identical(value, next_.substitute(expr)) &&
         !identical(value, previous_.substitute(expr));
}

bool RangeSizes::shifts(const Expr& start) const {
  return varies(start) && !(now_.substitute(start).is(0) && next_.substitute(start).is(0));
}

Extent RangeSizes::extent_of(const Shape& shape) {
  Extent extent;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (!moves(shape[axis])) {
      pinned(shape[axis]);
      continue;
    }
    if (extent.axis) refuse_range();
    extent = {axis, representative(shape[axis])};
  }
  return extent;
}

Expr RangeSizes::representative(const Expr& length) {
  for (const Expr& known : lengths_) {
    if (!identical(now_.substitute(known), now_.substitute(length)) ||
        !identical(next_.substitute(known), next_.substitute(length))) {
      continue;
    }
    assume(eq(known, length));
    return known;
  }
  assume(ge(length, 2));
  return lengths_.emplace_back(length);
}

Expr RangeSizes::after_appends(const Expr& length) {
  Expr longest = length;
  Expr most = 0;
  for (const auto& [hash, other] : result_lengths_) {
    const Expr more = now_.substitute(other - length);
    if (!provably(gt(more, most)) || !provably(le(more, kMostNewTokens))) continue;
    if (!identical(more, next_.substitute(other - length))) continue;
    longest = other;
    most = more;
  }
  return most.is(0) ? length : representative(longest);
}

int64_t RangeSizes::room_for(const Expr& present) {
  // A full tensor that is read before it is appended to would else need a plan of its own, which pads it.
  const Expr length = after_appends(present);
  const auto needed = static_cast<uint64_t>(now_.substitute(length).integer());
  const int64_t room = std::max(static_cast<int64_t>(std::bit_ceil(needed)), least_room_);
  assume(le(length, room));
  if (room > least_room_) assume(gt(length, room / 2));
  return room;
}

}  // namespace lockstep
