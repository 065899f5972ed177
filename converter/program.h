#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/graph/model.h"
#include "mappings/source_value.h"

// What every reader turns its format into. The walk converts it, and the reference interprets it.
//
// Besides operators with a schema, a program has these of TorchScript's, whose arguments go by position:
//   prim::If (condition)                       two blocks, whose results become the instruction's
//   prim::Loop (limit, condition, carried...)  one block (round, carried...) -> (condition, carried...)
//   prim::ListConstruct, TupleConstruct (items...), DictConstruct (key, value, ...)
//   prim::ListUnpack, TupleUnpack (sequence), TupleSlice (tuple, begin, end)
//   prim::GetAttr (object, name), SetAttr (object, name, value), CreateObject ()
//   prim::isinstance (value)                   against `Instruction::types`
//   prim::unchecked_cast (value), Uninitialized (), RaiseException (message, class)
// Calls of methods and functions are inlined.
namespace lockstep {

enum class SourceFormat : uint8_t { TorchScript, Export, Onnx, Lockstep };

/// "TorchScript", "torch.export", "ONNX", "Lockstep"
std::string to_string(SourceFormat format);

/// A variable's static type. A reader that does not know it says `Any`.
struct SourceType {
  enum class Kind : uint8_t {
    Any,
    None,
    Bool,
    Int,
    Float,
    Complex,
    Number,
    Text,
    Device,
    Tensor,
    Optional,
    Union,
    List,
    Tuple,
    Dict,
    Object
  };

  Kind kind = Kind::Any;
  /// What it contains: one type for an optional or a list, the key's and the value's for a dict, else one a field.
  std::vector<SourceType> elements;
  /// The qualified name of a class or a named tuple, and its fields. A module lists none.
  std::string name;
  std::vector<std::string> fields;
};

/// "List[Tensor]"
std::string to_string(const SourceType& type);

/// An index into `Program::variables`. Each variable is assigned in one place.
using VariableId = int;

/// What a file says of a tensor that its program takes or computes.
struct StatedType {
  DType dtype = DType::F32;
  /// At the example that the file was made from; -1 for a size that depends on data.
  Dims dims;
};

struct Variable {
  SourceType type;
  /// A constant needs no instruction, and is visible in all blocks. Its tensors are `Stored`.
  std::optional<SourceValue> constant;
  std::optional<StatedType> stated;
};

struct SourceArgument {
  /// As in the schema. ONNX inputs have their formal names, beside the attributes.
  std::string name;
  VariableId variable = 0;
  /// A mapping need not read an argument that has this value.
  std::optional<SourceValue> default_value;
  /// The schema marks it as changed in place, and as a keyword argument too for `out`.
  bool written = false;
  bool is_out = false;
};

struct Instruction;

struct SourceBlock {
  std::vector<VariableId> parameters;
  std::vector<Instruction> instructions;
  std::vector<VariableId> results;
};

struct Instruction {
  /// "aten::add_", "onnx::Relu"
  std::string op;
  std::string overload;
  /// All of the schema's, in its order. Those past a variadic schema's end have no names.
  std::vector<SourceArgument> arguments;
  std::vector<VariableId> results;
  std::vector<SourceBlock> blocks;
  /// Numbered in the order of a depth-first listing of the program. Never null.
  OriginPtr origin;
  /// For ONNX, the version of the operator's domain.
  int64_t opset = 0;
  std::vector<SourceType> types;
  /// PyTorch tags the operator as pointwise, so its result keeps its operands' order in memory.
  bool pointwise = false;
};

/// An argument of the model. `.pt2` and ONNX programs have one for each leaf, named by its path.
struct SourceParameter {
  std::string name;
  /// What it is when the user leaves it out.
  std::optional<SourceValue> default_value;
  /// The file has the default built in, so no other value is accepted.
  bool fixed = false;
};

struct Program {
  SourceFormat format = SourceFormat::TorchScript;
  std::string path;
  std::string method = "forward";

  std::vector<Variable> variables;
  SourceBlock main;
  /// One for each of `main.parameters`. A module's `self` is a constant, and not among them.
  std::vector<SourceParameter> parameters;

  /// What the file says of its tensor inputs, by path. Dynamic sizes are symbols that have examples.
  std::vector<ModelInput> stated_inputs;
  /// The values that the file keeps as an example of its inputs, by path; empty where it keeps none.
  NamedTensors example_inputs;
  /// The stated inputs are a trace's example, and other sizes and dtypes may do as well.
  bool traced = false;
  /// Conditions on the stated inputs' symbols, outside which the file is not valid.
  std::vector<Expr> size_conditions;
  /// One for each of `main.results`. Without them the one result is flattened and named by path.
  std::vector<std::string> output_names;

  VariableId add_variable(SourceType type = {});
  VariableId add_constant(SourceValue value, SourceType type = {});
};

}  // namespace lockstep
