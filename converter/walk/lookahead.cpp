#include "converter/walk/lookahead.h"

#include <algorithm>
#include <ranges>

namespace lockstep::walk {
namespace {

/// Operators that do nothing with their arguments but make a result of them, or show them.
bool only_passes_on(const std::string& op) {
  static const std::set<std::string_view> kOperators = {"prim::RaiseException",
                                                        "prim::Print",
                                                        "aten::warn",
                                                        "profiler::_record_function_enter",
                                                        "profiler::_record_function_enter_new",
                                                        "aten::add",
                                                        "aten::str",
                                                        "aten::format",
                                                        "aten::percentFormat",
                                                        "aten::join",
                                                        "prim::ListConstruct",
                                                        "prim::TupleConstruct"};
  return kOperators.contains(op);
}

}  // namespace

Lookahead::Lookahead(const Program& program) { add(program.main); }

void Lookahead::add(const SourceBlock& block) {
  affecting_.insert(block.results.begin(), block.results.end());
  for (const Instruction& instruction : std::views::reverse(block.instructions)) {
    for (const SourceBlock& inner : instruction.blocks) add(inner);
    if (instruction.op == "prim::ListUnpack") unpacked_.insert(instruction.arguments.at(0).variable);
    takes_gradients_ |= instruction.op == "aten::grad";
    const auto affects = [&](VariableId result) { return affects_results(result); };
    if (only_passes_on(instruction.op) && std::ranges::none_of(instruction.results, affects)) continue;
    for (const SourceArgument& argument : instruction.arguments) affecting_.insert(argument.variable);
  }
}

}  // namespace lockstep::walk
