#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "runtime/planning/host_part.h"
#include "runtime/planning/range_sizes.h"
#include "runtime/planning/window.h"

namespace lockstep {

/// Builds a piece again for a range of lengths and positions. The result is an ordinary graph with concrete sizes, so
/// passes, kernels and a device's recordings serve it as they are.
///
/// A shape rule here sees the room rather than the length. So each rule of this class assumes what the op's shape rule
/// would require of the true sizes, and keeps what lies in the spare room out of every element that counts.
class RangeBuilder {
 public:
  RangeBuilder(const Piece& piece, const Bindings& bindings, const SymbolNames& varying)
      : piece_(piece), sizes_(piece, bindings, varying) {}

  /// Throws unsupported where there is no such graph.
  SpecializedPiece build();

 private:
  /// What a value of the piece has become.
  struct Built {
    Value value;
    Extent extent;
  };

  /// A value that is `view` of another, but for `part` in the place of `target`.
  struct Write {
    Window view;
    Window target;
    Value part;
  };

  void visit(const Node& node);

  // The operands of a node, in range_builder.cpp. Those from outside become parameters when they are first needed.
  /// What stands for a duplicate; any other value itself.
  Value original(Value source) const;
  Extent extent_of(Value source);
  /// The room that the operands have, or else get, for their one length.
  int64_t room_of(const Values& sources);
  /// With `room` along its moving axis, if it has one.
  Value operand(Value source, int64_t room);
  Value operand(Value source) { return operand(source, room_of({source})); }
  /// With its length pinned, and no spare room.
  Value exact_operand(Value source);
  /// Refuses one that has a moving axis.
  Value fixed_operand(Value source);
  /// With `fill` in the spare room.
  Value filled_operand(Value source, int64_t room, const Expr& fill);
  /// The true size along an axis.
  Expr size_of(Value source, int64_t axis);
  Shape shape_with_room(const Shape& shape, const Extent& extent, int64_t room);
  /// An i64 of rank 0.
  Value number(const Expr& expr);
  /// The node on other operands.
  Value copy(const Node& node, Values inputs);

  // The rules, in range_rules.cpp.
  using Rule = Built (RangeBuilder::*)(const Node&);
  static Rule rule_for(const Node& node);
  Built elementwise(const Node& node);
  Built broadcast(const Node& node);
  Built reshape(const Node& node);
  Built permute(const Node& node);
  Built slice(const Node& node);
  Built splice(const Node& node);
  Built concat(const Node& node);
  Built append(const Node& node, int64_t axis);
  Built take(const Node& node);
  Built sum(const Node& node);
  Built softmax(const Node& node);
  Built matmul(const Node& node);
  Built attention(const Node& node);

  /// Assumes that a box lies within `x`, and gives its starts with those pinned that do not shift.
  Shape starts_within(Value x, const Shape& starts, const Dims& steps, const Shape& shape);
  Window window_of(Value source);
  /// Passes on what is known of the windows of the node's operand.
  void follow_windows(const Node& node, const std::function<std::optional<Window>(const Window&)>& change);

  const Piece& piece_;
  RangeSizes sizes_;
  std::unique_ptr<Graph> graph_ = std::make_unique<Graph>();
  Specialization specialization_;
  Duplicates duplicates_;
  /// All three by the piece's values.
  std::unordered_map<int, Built> built_;
  std::map<int, Window> windows_;
  std::map<int, Write> writes_;
  std::unordered_map<uint64_t, Value> numbers_;
};

}  // namespace lockstep
