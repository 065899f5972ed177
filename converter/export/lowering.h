#pragma once

#include <functional>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>
#include <vector>

#include "converter/export/reader.h"

namespace lockstep::exported {

using Json = nlohmann::json;
using Variables = std::vector<VariableId>;

/// The export schema numbers the dtypes in its own way.
DType dtype_of(const Json& code);

/// Turns the graphs of an archive into a program's instructions.
class Lowering {
 public:
  using Nodes = std::vector<const Json*>;

  Lowering(Program& program, SchemaFinder find_schema)
      : program_(program), find_schema_(find_schema), block_(&program.main) {}

  /// Appends a graph's nodes to the current block, and gives its outputs.
  Variables inline_graph(const Json& graph, const Variables& inputs);

  /// Appends a call of an operator that has a schema, with these arguments first and defaults after them.
  VariableId call(const std::string& op, const std::string& overload, const Variables& arguments);

 private:
  using Names = std::map<std::string, VariableId>;
  using Body = std::function<Variables(const Variables& parameters)>;

  VariableId value_of(const Json& argument, const Names& names);
  VariableId list_of(const std::string& kind, const Json& items, const Names& names);
  /// The items of a list argument, each on its own.
  Variables values_of(const Json& argument, const Names& names);
  void bind(const Json& output, VariableId variable, Names& names);

  void lower_nodes(const Json& graph, std::span<const Json* const> nodes, Names& names);
  void lower_node(const Json& node, Names& names);
  void place_at(const Json& node);
  Variables lower_operator(const Json& node, const std::string& op, const std::string& overload, const Names& names);
  std::optional<VariableId> lower_arithmetic(const std::string& name, Variables operands, SourceType::Kind result);
  std::optional<Variables> lower_higher_order(const std::string& name, const Json& inputs, const Names& names);
  Variables lower_while(const Json& inputs, const Names& names);
  Variables lower_scan(const Json& body, const Variables& initial, const Variables& sequences, const Variables& shared);

  // In autocast.cpp.
  /// The casts that `torch.autocast` makes of a node's operands, under the operands' names.
  Names autocast_operands(const Json& graph, const Json& node, const Names& names);

  // In vmap.cpp.
  /// Lowers the `torch.vmap` that the nodes begin with, if any, and gives the number of its nodes.
  size_t lower_vmap(const Json& graph, std::span<const Json* const> nodes, Names& names);

  // In stated_values.cpp.
  void note_stated_types(const Json& graph, const Names& names);
  /// A node that took its dtype from a default other than float32, rewritten to give that dtype under any default.
  std::optional<Json> with_default_dtype(const Json& graph, const Json& node, Names& names);

  // In python_operators.cpp.
  /// An operator that is defined in Python, in operators that LibTorch has; nothing for any other.
  std::optional<Variables> lower_python_operator(const std::string& op, const Json& inputs, const Names& names);
  VariableId lower_grouped_product(VariableId rows, VariableId matrices, VariableId offsets);
  VariableId lower_linear_cross_entropy(const Names& arguments);

  Instruction& emit(const std::string& op, const Variables& arguments, const std::vector<SourceType>& results);
  /// Appends an instruction with a block for each body. It has as many results as the first gives, less `extra`.
  Variables emit_control(const std::string& op, const Variables& arguments, const std::vector<SourceType>& parameters,
                         const std::vector<Body>& bodies, size_t extra = 0);
  Variables emit_loop(VariableId limit, VariableId condition, const Variables& carried, const Body& body);
  VariableId truth_of(VariableId condition);
  VariableId constant(const SourceValue& value);
  const OperatorSchema* schema_of(const std::string& op, const std::string& overload);
  SourceType::Kind kind_of(VariableId variable) const { return program_.variables[variable].type.kind; }

  Program& program_;
  SchemaFinder find_schema_;
  std::map<std::string, std::optional<OperatorSchema>> schemas_;
  SourceBlock* block_;
  /// The module and the line of the node that is being lowered, and the next instruction's number.
  Origin origin_{.instruction = 0};
  int depth_ = 0;
  bool autocasts_ = false;
};

/// The value of an argument that names no variable.
SourceValue literal_of(const std::string& kind, const Json& value);

}  // namespace lockstep::exported
