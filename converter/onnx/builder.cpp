#include "converter/onnx/builder.h"

namespace lockstep::onnx {

Instruction ProgramBuilder::begin(std::string op, const Origin& place) {
  auto origin = std::make_shared<Origin>(place);
  origin->instruction = instruction_count_++;
  return {.op = std::move(op), .origin = std::move(origin)};
}

SourceBlock ProgramBuilder::block(size_t parameter_count, const BlockBody& body) {
  SourceBlock block;
  for (size_t i = 0; i < parameter_count; ++i) block.parameters.push_back(program_.add_variable());
  SourceBlock* const outer = std::exchange(block_, &block);
  block.results = body(block.parameters);
  block_ = outer;
  return block;
}

Variables ProgramBuilder::append(Instruction instruction, size_t result_count) {
  for (size_t i = 0; i < result_count; ++i) {
    instruction.results.push_back(program_.add_variable());
    definitions_[instruction.results.back()] = {instruction.origin, static_cast<int>(i)};
  }
  return block_->instructions.emplace_back(std::move(instruction)).results;
}

VariableId ProgramBuilder::call(std::string op, const Origin& place, Arguments arguments) {
  Instruction instruction = begin(std::move(op), place);
  for (const auto& [name, variable] : arguments) instruction.arguments.push_back({name, variable});
  return append(std::move(instruction), 1).front();
}

VariableId ProgramBuilder::list(const Origin& place, const Variables& items) {
  Instruction instruction = begin("prim::ListConstruct", place);
  for (const VariableId item : items) instruction.arguments.push_back({"", item});
  return append(std::move(instruction), 1).front();
}

const ProgramBuilder::Definition* ProgramBuilder::definition(VariableId variable) const {
  const auto found = definitions_.find(variable);
  return found == definitions_.end() ? nullptr : &found->second;
}

}  // namespace lockstep::onnx
