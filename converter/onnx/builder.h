#pragma once

#include <functional>
#include <initializer_list>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "converter/program.h"

namespace lockstep::onnx {

using Variables = std::vector<VariableId>;

/// Appends instructions to a program, and numbers them in the order of its listing.
class ProgramBuilder {
 public:
  using Arguments = std::initializer_list<std::pair<const char*, VariableId>>;
  /// Fills a block from its parameters, and gives its results.
  using BlockBody = std::function<Variables(const Variables& parameters)>;

  /// Which result of which instruction a variable is.
  struct Definition {
    OriginPtr origin;
    int result = 0;
  };

  explicit ProgramBuilder(Program& program) : program_(program), block_(&program.main) {}

  Program& program() const { return program_; }
  VariableId constant(SourceValue value) { return program_.add_constant(std::move(value)); }

  /// An instruction with the next number. Build its blocks, and then `append` it.
  Instruction begin(std::string op, const Origin& place);
  SourceBlock block(size_t parameter_count, const BlockBody& body);
  Variables append(Instruction instruction, size_t result_count);

  /// An instruction with one result and no blocks.
  VariableId call(std::string op, const Origin& place, Arguments arguments);
  VariableId list(const Origin& place, const Variables& items);

  /// Null for a constant or a parameter.
  const Definition* definition(VariableId variable) const;

 private:
  Program& program_;
  SourceBlock* block_;
  int64_t instruction_count_ = 0;
  std::unordered_map<VariableId, Definition> definitions_;
};

}  // namespace lockstep::onnx
