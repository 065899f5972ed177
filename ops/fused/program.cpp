#include "ops/fused/program.h"

#include <charconv>
#include <numeric>
#include <string_view>

#include "ops/fused/ops.h"
#include "ops/registry.h"

namespace lockstep::ops {
namespace {

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    if (end > 0) pieces.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

/// `slots` holds the dtypes of the operands and of the steps so far.
ChainStep parse_step(std::string_view text, const std::vector<DType>& slots) {
  const std::vector<std::string_view> words = split(text, ' ');
  const OpDef* op = words.empty() ? nullptr : find_op(words.front());
  if (op == nullptr || !(op->elementwise || op->name == "cast")) {
    throw Error::bad_input("chain has the step '{}', which is no elementwise op", text);
  }
  const size_t arity = op->inputs.size();
  if (words.size() <= arity || words.size() > arity + 2) {
    throw Error::bad_input("chain has the step '{}', but {} takes {}", text, op->name, count_of(arity, "operand"));
  }
  ChainStep step{.op = op};
  for (size_t i = 1; i <= arity; ++i) {
    int slot = -1;
    std::from_chars(words[i].begin(), words[i].end(), slot);
    if (slot < 0 || slot >= std::ssize(slots)) {
      throw Error::bad_input("chain has the step '{}', but only {} before it", text, count_of(slots.size(), "value"));
    }
    step.operands.push_back(slot);
  }
  const std::optional<DType> dtype = words.size() > arity + 1 ? parse_dtype(words.back()) : slots[step.operands.back()];
  if (!dtype) throw Error::bad_input("chain has the step '{}', which ends in no dtype", text);
  step.dtype = *dtype;
  return step;
}

}  // namespace

Program program_of(const Node& node) {
  if (&node.op() != &chain_op()) {
    std::vector<int> operands(node.inputs().size());
    std::iota(operands.begin(), operands.end(), 0);
    return {{&node.op(), operands, node.output().dtype()}};
  }
  std::vector<DType> slots;
  for (const Value operand : node.inputs()) slots.push_back(operand.dtype());
  const std::string text = ChainAttributes::of(node).program;
  Program program;
  for (const std::string_view step : split(text, ';')) {
    program.push_back(parse_step(step, slots));
    slots.push_back(program.back().dtype);
  }
  return program;
}

std::string program_text(const Program& program) {
  std::vector<std::string> steps;
  for (const ChainStep& step : program) {
    steps.push_back(format_text("{} {} {}", step.op->name, join(step.operands, " "), step.dtype));
  }
  return join(steps, "; ");
}

}  // namespace lockstep::ops
