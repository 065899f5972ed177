#pragma once

#include <functional>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "core/graph/graph.h"

namespace lockstep::passes {

class Match;

/// A piece of a graph to look for, stated from the value that it ends in:
///
///   const Pattern x = any();
///   const Pattern silu = x * sigmoid(x);
///
/// A pattern that appears twice stands for one value both times. The operands of an op that commutes match in either
/// order.
class Pattern {
 public:
  using Condition = std::function<bool(Value)>;
  /// How many operands and results of the graph a value is.
  using UseCount = std::function<int(Value)>;

  /// A floating constant with this one element, as nearly as float32 spells it.
  Pattern(double number);
  /// Whatever `condition` accepts. It is also asked about an operand that was left out.
  explicit Pattern(Condition condition);
  /// An output of `op`. Operands beyond those listed are not looked at.
  Pattern(const OpDef& op, std::vector<Pattern> operands);

  /// This, where its value also meets `condition`.
  Pattern such_that(Condition condition) const;

  /// Offers `accept` each way in which the pattern fits `value`, until it takes one. False where it takes none.
  bool match(Value value, const UseCount& uses, const std::function<bool(const Match&)>& accept) const;
  /// False where it cannot fit a graph that has only these ops and views.
  bool could_match(const std::set<const OpDef*>& ops) const;
  /// False where it cannot fit an output of `op`.
  bool could_end_in(const OpDef& op) const;

  friend Pattern either(std::vector<Pattern> alternatives);
  friend Pattern unshared(const Pattern& pattern);

 private:
  friend class Match;
  friend class Matcher;
  struct Term;

  explicit Pattern(Term term);

  std::shared_ptr<const Term> term_;
};

/// What each part of a pattern stands for.
class Match {
 public:
  /// No value where the pattern is in an alternative that was not taken.
  Value operator[](const Pattern& pattern) const;
  /// The node that makes that value.
  const Node& node(const Pattern& pattern) const { return *(*this)[pattern].producer(); }
  /// The value that the whole pattern ends in, and its node.
  Value root() const { return bound_.front().second; }
  const Node& root_node() const { return *root().producer(); }

 private:
  friend class Matcher;

  std::vector<std::pair<const Pattern::Term*, Value>> bound_;
};

/// Spells the pattern of an op as a call: `constexpr Op sigmoid{ops::sigmoid_op}`, then `sigmoid(x)`.
struct Op {
  const OpDef& (*definition)();

  template <typename... Operands>
  Pattern operator()(const Operands&... operands) const {
    return {definition(), std::vector<Pattern>{Pattern(operands)...}};
  }
};

Pattern any();
/// An optional operand that was left out.
Pattern absent();
/// An optional operand, given or not.
Pattern any_or_absent();
Pattern any_constant();
/// A floating constant with one element.
Pattern any_number();

/// The alternatives are tried in their order.
Pattern either(std::vector<Pattern> alternatives);
/// `pattern`, where nothing outside the match needs its value, so that a rewrite does not compute it twice.
Pattern unshared(const Pattern& pattern);
/// `pattern` times `factor`, which may be spelled as a division.
Pattern times(const Pattern& pattern, double factor);
/// `pattern` as it is or reshaped. The reshaped value is unshared.
Pattern maybe_reshaped(const Pattern& pattern);

Pattern operator+(const Pattern& a, const Pattern& b);
Pattern operator-(const Pattern& a, const Pattern& b);
Pattern operator*(const Pattern& a, const Pattern& b);
Pattern operator/(const Pattern& a, const Pattern& b);

}  // namespace lockstep::passes
