#include <algorithm>

#include "converter/walk/markers.h"
#include "converter/walk/walk.h"
#include "core/sizes/bindings.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"

// The part of the walk that follows branches and loops.
namespace lockstep::walk {
namespace {

/// A counted loop that is longer becomes a `while` if it can, although its length is known.
constexpr int64_t kLongestUnrolledLoop = 2048;
constexpr int64_t kMostRounds = 100'000;
constexpr int64_t kManyItems = 100;

struct VariableUse {
  std::set<VariableId> read;
  std::set<VariableId> assigned;

  void add(const SourceBlock& block) {
    assigned.insert(block.parameters.begin(), block.parameters.end());
    read.insert(block.results.begin(), block.results.end());
    for (const Instruction& instruction : block.instructions) {
      for (const SourceArgument& argument : instruction.arguments) read.insert(argument.variable);
      assigned.insert(instruction.results.begin(), instruction.results.end());
      for (const SourceBlock& inner : instruction.blocks) add(inner);
    }
  }
};

bool always_raises(const SourceBlock& block) {
  return std::any_of(block.instructions.begin(), block.instructions.end(),
                     [](const Instruction& instruction) { return instruction.op == "prim::RaiseException"; });
}

/// The example's answer. For a condition on sizes that depend on data, such as whether anything was detected, the
/// answer that both small and large sizes give.
std::optional<bool> usual_answer(const Expr& condition) {
  if (const std::optional<Expr> example = condition.example()) return example->truth();
  Bindings small;
  Bindings large;
  for (const Expr& symbol : symbols_in(condition)) {
    if (symbol.type() != Expr::Type::Int || !provably(ge(symbol, 0))) return std::nullopt;
    small.set(*symbol.symbol_name(), symbol.example().value_or(1));
    large.set(*symbol.symbol_name(), symbol.example().value_or(kManyItems));
  }
  try {
    const bool answer = small.substitute(condition).truth();
    return answer == large.substitute(condition).truth() ? std::optional(answer) : std::nullopt;
  } catch (const Error&) {
    // The condition divides by zero at sizes that were only made up here.
    return std::nullopt;
  }
}

std::string first_line(std::string_view text) { return std::string(text.substr(0, text.find('\n'))); }

}  // namespace

Snapshot Walk::snapshot_for(const Instruction& instruction, SourceValues roots) const {
  VariableUse use;
  for (const SourceBlock& block : instruction.blocks) use.add(block);
  for (const VariableId variable : use.read) {
    if (!use.assigned.contains(variable)) roots.push_back(values_[variable]);
  }
  return Snapshot(roots);
}

Expr Walk::simplified(const Expr& condition) const {
  if (condition.is_constant()) return condition;
  for (const Expr& assumption : assumptions_) {
    if (identical(assumption, condition)) return true;
    if (identical(assumption, !condition)) return false;
  }
  return condition;
}

SourceValue Walk::simplified(const SourceValue& value) const {
  if (value.is_number() && value.number().type() == Expr::Type::Bool) return simplified(value.number());
  if (is_maybe(value)) {
    const Maybe maybe = as_maybe(value);
    const Expr present = simplified(maybe.present);
    return present.is_constant() ? simplified(to_value(Maybe{present, maybe.value})) : value;
  }
  if (!is_either(value)) return value;
  const Either either = as_either(value);
  const Expr condition = simplified(either.condition);
  return condition.is_constant() ? simplified(condition.truth() ? either.when_true : either.when_false) : value;
}

SourceValues Walk::simplified(SourceValues values, bool deep) const {
  if (assumptions_.empty()) return values;
  for (SourceValue& value : values) {
    value = simplified(value);
    if (deep && value.is_sequence()) value = with_parts(value, simplified(value.items(), true));
  }
  return values;
}

SourceValues Walk::under(const Expr& assumption, const std::function<SourceValues()>& work) {
  assumptions_.push_back(assumption);
  try {
    const SourceValues results = simplified(work());
    assumptions_.pop_back();
    return results;
  } catch (...) {
    assumptions_.pop_back();
    throw;
  }
}

/// Both arms of a branch, or the error that one of them ends in.
struct Walk::Fork {
  Arm when_true;
  Arm when_false;
  std::optional<Error> error;
  bool failing_side = false;
};

Walk::Fork Walk::fork(const Instruction& instruction, const Expr& condition, const Snapshot& before, const Side& side) {
  Fork fork;
  const bool grad_enabled = grad_enabled_;
  // An arm that raises goes first, which saves walking the other one twice.
  const bool first = instruction.blocks.empty() || !always_raises(instruction.blocks.back());
  for (const bool holds : {first, !first}) {
    Arm& arm = holds ? fork.when_true : fork.when_false;
    arm.block = &graph_.new_block();
    raised_ = false;
    try {
      const Graph::BlockScope scope(graph_, *arm.block);
      arm.results = under(holds ? condition : !condition, [&] { return side(holds); });
      arm.contents = before.capture();
    } catch (const Error& error) {
      if (error.code() != ExitCode::BadInput) throw;
      fork.error = error;
      fork.failing_side = holds;
    }
    grad_enabled_ = grad_enabled;
    before.restore(before.initial());
    if (fork.error) break;
  }
  return fork;
}

SourceValues Walk::branch(const Instruction& instruction, const Expr& condition, const SourceValues& arguments,
                          const Side& side) {
  if (condition.is_constant()) return side(condition.truth());
  const bool on_sizes = condition.example().has_value();
  // In a loop, a size may well be 0 in the first round of every run.
  const std::optional<bool> usual = on_sizes || while_depth_ == 0 ? usual_answer(condition) : std::nullopt;
  const auto take = [&](bool holds) { return under(holds ? condition : !condition, [&] { return side(holds); }); };
  const auto take_usual = [&] { return take(ops::decide(graph_, condition, "the model branches on it", *usual)); };
  const bool is_guarded = guarded_.contains(&instruction) || (on_sizes && size_control_ == SizeControl::Fix);
  if (usual && is_guarded) return take_usual();

  const Snapshot before = snapshot_for(instruction, arguments);
  const Mark start = mark();
  const Fork both = fork(instruction, condition, before, side);
  if (both.error && (raised_ || !usual)) {
    rewind(start);
    if (on_sizes && *usual == both.failing_side) throw Error(*both.error);
    raised_ = false;
    ops::check_that(graph_, both.failing_side ? !condition : condition, first_line(both.error->what()));
    return take(!both.failing_side);
  }
  if (!both.error && failures_.size() == start.failures) {
    try {
      const SourceValues results = join_arms(graph_, condition, before, both.when_true, both.when_false);
      for (const Arm* arm : {&both.when_true, &both.when_false}) aliases_.add(results, arm->results, before);
      kept_size_control_ |= on_sizes;
      return results;
    } catch (const Error& error) {
      before.restore(before.initial());
      // After a failure the arms may hold unknown values, which is no fault of this branch.
      if ((!usual && failures_.empty()) || error.code() == ExitCode::Internal) throw;
    }
  }
  if (!usual) return {};
  rewind(start);
  guarded_.insert(&instruction);
  return take_usual();
}

struct Walk::LoopState {
  int64_t round = 0;
  Expr limit;
  Expr condition;
  SourceValues carried;

  bool is_counted() const { return !limit.is(INT64_MAX); }
  Expr goes_on() const { return condition && lt(round, limit); }
};

std::optional<SourceValues> Walk::add_while(const Instruction& instruction, const LoopState& state,
                                            const Snapshot& before) {
  const SourceBlock& source = instruction.blocks.at(0);
  VariableUse use;
  use.add(source);
  const Mark start = mark();
  Value next_round;
  Value goes_on;
  Repetition repetition(graph_, before, state.carried);
  Block* body = repetition.settle([&](SourceValues carried) -> std::optional<SourceValues> {
    rewind(start);
    const Value round = graph_.parameter({DType::I64, {}});
    // Binding the round's number makes a plan for each round, so only a body that needs it does.
    const bool needs_round = use.read.contains(source.parameters.at(0));
    carried.insert(carried.begin(), needs_round ? SourceValue(ops::read_size(round, "round")) : unset());
    SourceValues results = walk_block(source, carried);
    if (failures_.size() > start.failures || is_unknown(results.at(0))) return std::nullopt;
    next_round = round + 1;
    goes_on = ops::logical_and(ops::less(next_round, state.limit),
                               ops::scalar(graph_, to_bool(results[0].number()), DType::Bool));
    results.erase(results.begin());
    return results;
  });
  if (body == nullptr) return std::nullopt;
  body->results.insert(body->results.begin(), goes_on);
  body->results.push_back(next_round);
  Values initial = repetition.initial();
  initial.push_back(ops::scalar(graph_, state.round, DType::I64));
  return repetition.resume(ops::while_loop(ops::scalar(graph_, state.goes_on(), DType::Bool), initial, *body));
}

std::optional<SourceValues> Walk::try_while(const Instruction& instruction, const LoopState& state,
                                            bool is_last_resort) {
  SourceValues roots = state.carried;
  roots.insert(roots.end(), {state.limit, state.condition});
  const Snapshot before = snapshot_for(instruction, roots);
  const Mark start = mark();
  std::optional<SourceValues> results;
  std::optional<Error> error;
  ++while_depth_;
  try {
    results = add_while(instruction, state, before);
  } catch (const Error& caught) {
    error = caught;
  }
  --while_depth_;
  if (results) {
    aliases_.add(*results, state.carried, before);
    kept_size_control_ |= !is_last_resort;
    return results;
  }
  before.restore(before.initial());
  if (error && ((is_last_resort && start.failures == 0) || error->code() == ExitCode::Internal)) throw Error(*error);
  if (!is_last_resort) rewind(start);
  return std::nullopt;
}

SourceValues Walk::loop(const Instruction& instruction, const SourceValues& arguments) {
  LoopState state{
      0, arguments.at(0).number(), to_bool(arguments.at(1).number()), {arguments.begin() + 2, arguments.end()}};
  // A first round often differs from the rest, in a dtype or a rank, so a `while` is tried before and after it.
  int tries = size_control_ == SizeControl::Keep ? 2 : 0;
  for (;; ++state.round) {
    const Expr goes_on = simplified(state.goes_on());
    if (provably(!goes_on)) return state.carried;
    if (!goes_on.example()) return try_while(instruction, state, true).value_or(SourceValues());
    const bool is_long = state.is_counted() && provably(gt(state.limit, kLongestUnrolledLoop));
    if ((!goes_on.is_constant() || is_long) && tries-- > 0) {
      if (std::optional<SourceValues> results = try_while(instruction, state, false)) return *results;
    }
    if (!ops::decide(graph_, goes_on, "a loop of the model is unrolled")) return state.carried;
    if (state.round == kMostRounds)
      throw Error::bad_input("a loop has not ended after {} iterations, which is the limit", kMostRounds);

    state.carried.insert(state.carried.begin(), state.round);
    state.carried = walk_block(instruction.blocks.at(0), state.carried);
    if (is_unknown(state.carried.at(0))) return {};
    state.condition = to_bool(state.carried[0].number());
    state.carried.erase(state.carried.begin());
  }
}

}  // namespace lockstep::walk
