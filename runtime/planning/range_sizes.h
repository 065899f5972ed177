#pragma once

#include <map>
#include <unordered_set>
#include <vector>

#include "runtime/planning/specialization.h"

namespace lockstep {

/// What a plan for a range assumes about sizes. Every answer comes from the symbols' present values, and records the
/// condition under which it stays true. Where there is no answer, these throw unsupported.
class RangeSizes {
 public:
  RangeSizes(const Piece& piece, const Bindings& bindings, const SymbolNames& varying);

  const Bindings& bindings() const { return now_; }
  std::vector<Expr> take_conditions() { return std::move(conditions_); }

  void assume(const Expr& condition);
  /// The present value, which is assumed to stay.
  Expr pinned(const Expr& expr);
  Attributes pinned(Attributes attributes);

  /// Whether a varying symbol is in it.
  bool varies(const Expr& expr) const;
  /// Whether it is a length that changes along with those symbols. The size of `x[i : i + 1]` varies, but does not
  /// move.
  bool moves(const Expr& expr) const;
  /// Whether a start is worth a parameter. One that rests at 0, as a window's does until it is full, is not.
  bool shifts(const Expr& start) const;

  /// Finds the one size that moves, and pins the others.
  Extent extent_of(const Shape& shape);
  /// Lengths that move together are taken to be equal, and one expression stands for all.
  Expr representative(const Expr& length);
  /// The room for a length: a power of two, which also holds what the piece appends to it.
  int64_t room_for(const Expr& present);

 private:
  Expr after_appends(const Expr& length);

  Bindings now_;
  /// With each varying symbol one more, and one less.
  Bindings next_;
  Bindings previous_;
  const SymbolNames& varying_;
  mutable std::unordered_map<uint64_t, bool> varies_;
  /// Those of the piece's nodes, by their hash.
  std::map<uint64_t, Expr> result_lengths_;
  std::vector<Expr> lengths_;
  int64_t least_room_;
  std::vector<Expr> conditions_;
  std::unordered_set<uint64_t> assumed_;
};

/// Gives up on a plan for a range.
[[noreturn]] void refuse_range();

}  // namespace lockstep
