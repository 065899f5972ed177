#include "runtime/passes/pattern.h"

#include <algorithm>
#include <array>

#include "ops/elementwise/ops.h"
#include "ops/movement/ops.h"
#include "runtime/passes/matching.h"

namespace lockstep::passes {

struct Pattern::Term {
  /// Null where the parts are alternatives, and not operands. A term with neither is a leaf.
  const OpDef* op = nullptr;
  std::vector<Pattern> parts;
  Condition condition;
  bool unshared = false;
};

namespace {

bool commutes(const OpDef& op) {
  static const std::array kCommuting = {&ops::add_op(),     &ops::mul_op(),   &ops::maximum_op(),
                                        &ops::minimum_op(), &ops::equal_op(), &ops::hypot_op()};
  return std::ranges::count(kCommuting, &op) > 0;
}

}  // namespace

/// A search with backtracking, since the order that suits one op's operands may only show further on.
class Matcher {
 public:
  /// A term that has yet to fit a value, and what has to fit after it.
  struct Goal {
    const Pattern::Term* term;
    Value value;
    const Goal* next;
  };

  Matcher(const Pattern::UseCount& uses, const std::function<bool(const Match&)>& accept)
      : uses_(uses), accept_(accept) {}

  bool solve(const Goal* goal) {
    if (goal == nullptr) return shares_nothing_private() && accept_(match_);
    auto& bound = match_.bound_;
    for (const auto& [term, value] : bound) {
      if (term == goal->term) return value == goal->value && solve(goal->next);
    }
    bound.emplace_back(goal->term, goal->value);
    const bool solved = goal->term->op != nullptr ? solve_operands(*goal) : solve_alternatives(*goal);
    bound.pop_back();
    return solved;
  }

 private:
  bool solve_alternatives(const Goal& goal) {
    const Pattern::Term& term = *goal.term;
    if (term.parts.empty()) return term.condition(goal.value) && solve(goal.next);
    // A condition on a larger pattern is asked after that has fitted, so it may rely on the ops.
    const Pattern::Term test = {.condition = term.condition};
    const Goal tested = {&test, goal.value, goal.next};
    return std::ranges::any_of(term.parts, [&](const Pattern& alternative) {
      const Goal first = {alternative.term_.get(), goal.value, term.condition ? &tested : goal.next};
      return solve(&first);
    });
  }

  bool solve_operands(const Goal& goal) {
    const Pattern::Term& term = *goal.term;
    const Node* node = goal.value ? goal.value.producer() : nullptr;
    if (node == nullptr || &node->op() != term.op) return false;
    if (term.parts.empty()) return solve(goal.next);
    std::vector<Goal> operands(term.parts.size());
    for (size_t i = 0; i < operands.size(); ++i)
      operands[i] = {term.parts[i].term_.get(), node->input(i), i + 1 < operands.size() ? &operands[i + 1] : goal.next};
    if (solve(operands.data())) return true;
    if (!commutes(*term.op) || node->input(0) == node->input(1)) return false;
    for (size_t i = 0; i < operands.size(); ++i) operands[i].value = node->input(1 - i);
    return solve(operands.data());
  }

  bool shares_nothing_private() const {
    std::set<const Node*> nodes;
    for (const auto& [term, value] : match_.bound_) {
      if (term->op != nullptr) nodes.insert(value.producer());
    }
    return std::ranges::all_of(match_.bound_, [&](const auto& binding) {
      if (!binding.first->unshared) return true;
      int64_t inside = 0;
      for (const Node* node : nodes) inside += std::ranges::count(node->inputs(), binding.second);
      return uses_(binding.second) <= inside;
    });
  }

  const Pattern::UseCount& uses_;
  const std::function<bool(const Match&)>& accept_;
  Match match_;
};

Pattern::Pattern(Term term) : term_(std::make_shared<const Term>(std::move(term))) {}

Pattern::Pattern(double number) : Pattern(Condition([number](Value value) { return is_number(value, number); })) {}

Pattern::Pattern(Condition condition) : Pattern(Term{.condition = std::move(condition)}) {}

Pattern::Pattern(const OpDef& op, std::vector<Pattern> operands) : Pattern(Term{&op, std::move(operands)}) {}

Pattern Pattern::such_that(Condition condition) const {
  return Pattern(Term{.parts = {*this}, .condition = std::move(condition)});
}

bool Pattern::match(Value value, const UseCount& uses, const std::function<bool(const Match&)>& accept) const {
  const Matcher::Goal goal = {term_.get(), value, nullptr};
  return Matcher(uses, accept).solve(&goal);
}

bool Pattern::could_match(const std::set<const OpDef*>& ops) const {
  const auto could = [&](const Pattern& part) { return part.could_match(ops); };
  if (term_->op == nullptr) return term_->parts.empty() || std::ranges::any_of(term_->parts, could);
  return (term_->op->view || ops.contains(term_->op)) && std::ranges::all_of(term_->parts, could);
}

bool Pattern::could_end_in(const OpDef& op) const {
  if (term_->op != nullptr) return term_->op == &op;
  return term_->parts.empty() ||
         std::ranges::any_of(term_->parts, [&](const Pattern& part) { return part.could_end_in(op); });
}

Value Match::operator[](const Pattern& pattern) const {
  for (const auto& [term, value] : bound_) {
    if (term == pattern.term_.get()) return value;
  }
  return {};
}

Pattern any() {
  return Pattern([](Value value) { return static_cast<bool>(value); });
}

Pattern absent() {
  return Pattern([](Value value) { return !value; });
}

Pattern any_or_absent() {
  return Pattern([](Value /*value*/) { return true; });
}

Pattern any_constant() {
  return Pattern([](Value value) { return value && value.constant(); });
}

Pattern any_number() {
  return Pattern([](Value value) { return number_in(value).has_value(); });
}

Pattern either(std::vector<Pattern> alternatives) { return Pattern(Pattern::Term{.parts = std::move(alternatives)}); }

Pattern unshared(const Pattern& pattern) { return Pattern(Pattern::Term{.parts = {pattern}, .unshared = true}); }

Pattern times(const Pattern& pattern, double factor) { return either({pattern * factor, pattern / (1 / factor)}); }

Pattern maybe_reshaped(const Pattern& pattern) { return either({unshared(Op{ops::reshape_op}(pattern)), pattern}); }

Pattern operator+(const Pattern& a, const Pattern& b) { return Op{ops::add_op}(a, b); }
Pattern operator-(const Pattern& a, const Pattern& b) { return Op{ops::sub_op}(a, b); }
Pattern operator*(const Pattern& a, const Pattern& b) { return Op{ops::mul_op}(a, b); }
Pattern operator/(const Pattern& a, const Pattern& b) { return Op{ops::div_op}(a, b); }

}  // namespace lockstep::passes
