#include <torch/csrc/jit/runtime/operator.h>

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>

#include "converter/frames.h"
#include "converter/torch/libtorch.h"
#include "converter/torch/quantized.h"
#include "converter/torch_module.h"

namespace lockstep::libtorch {
namespace {

namespace jit = torch::jit;
using TypeKind = SourceType::Kind;

/// Calls are inlined, so a few nested functions that each call the next twice would fill any memory.
constexpr int64_t kMostInstructions = 5'000'000;

TypeKind kind_of(c10::TypeKind kind) {
  switch (kind) {
    case c10::TypeKind::NoneType: return TypeKind::None;
    case c10::TypeKind::BoolType:
    case c10::TypeKind::SymBoolType: return TypeKind::Bool;
    case c10::TypeKind::IntType:
    case c10::TypeKind::SymIntType: return TypeKind::Int;
    case c10::TypeKind::FloatType:
    case c10::TypeKind::SymFloatType: return TypeKind::Float;
    case c10::TypeKind::ComplexType: return TypeKind::Complex;
    case c10::TypeKind::NumberType: return TypeKind::Number;
    case c10::TypeKind::StringType: return TypeKind::Text;
    case c10::TypeKind::DeviceObjType: return TypeKind::Device;
    case c10::TypeKind::TensorType: return TypeKind::Tensor;
    case c10::TypeKind::OptionalType: return TypeKind::Optional;
    case c10::TypeKind::UnionType: return TypeKind::Union;
    case c10::TypeKind::ListType: return TypeKind::List;
    case c10::TypeKind::AnyTupleType:
    case c10::TypeKind::TupleType: return TypeKind::Tuple;
    case c10::TypeKind::DictType: return TypeKind::Dict;
    case c10::TypeKind::ClassType: return TypeKind::Object;
    default: return TypeKind::Any;
  }
}

SourceType source_type(const c10::TypePtr& type) {
  if (type->kind() == c10::TypeKind::AnyListType) return {TypeKind::List, {SourceType()}};
  SourceType converted{kind_of(type->kind())};
  if (converted.kind == TypeKind::Object) {
    const auto& class_type = type->expectRef<c10::ClassType>();
    converted.name = class_type.name()->qualifiedName();
    for (size_t slot = 0; slot < class_type.numAttributes() && !class_type.is_module(); ++slot) {
      converted.fields.push_back(class_type.getAttributeName(slot));
      converted.elements.push_back(source_type(class_type.getAttribute(slot)));
    }
  } else if (converted.kind >= TypeKind::Optional) {
    for (const c10::TypePtr& element : type->containedTypes()) converted.elements.push_back(source_type(element));
  }
  if (const auto tuple = type->cast<c10::TupleType>(); tuple != nullptr && tuple->schema() != nullptr) {
    converted.name = tuple->name()->qualifiedName();
    for (const c10::Argument& field : tuple->schema()->arguments()) converted.fields.push_back(field.name());
  }
  return converted;
}

OperatorSchema schema_of(const jit::Operator& op) {
  OperatorSchema schema;
  for (const c10::Argument& argument : op.schema().arguments()) {
    SourceArgument& converted = schema.arguments.emplace_back(SourceArgument{.name = argument.name()});
    if (argument.default_value()) converted.default_value = from_ivalue(*argument.default_value());
    converted.written = argument.alias_info() != nullptr && argument.alias_info()->isWrite();
    converted.is_out = argument.is_out();
  }
  for (const c10::Argument& result : op.schema().returns()) schema.results.push_back(source_type(result.type()));
  if (op.isC10Op()) {
    for (const at::Tag tag : op.getTags()) schema.pointwise |= tag == at::Tag::pointwise;
  }
  return schema;
}

/// Converts a module's attributes and a graph's constants, so that what PyTorch shares stays shared.
class ConstantReader {
 public:
  SourceValue read(const c10::IValue& value, const std::string& path, bool trained = false) {
    if (value.isTensor() && !value.toTensor().is_quantized()) return read_tensor(value.toTensor(), path, trained);
    if (!value.isTensor() && !value.isList() && !value.isTuple() && !value.isGenericDict() && !value.isObject())
      return from_ivalue(value);
    if (const auto seen = containers_.find(value.internalToPointer()); seen != containers_.end())
      return seen->second.second;
    if (const std::optional<c10::IValue> parts = unpacked(value))
      return (containers_[value.internalToPointer()] = {value, read(*parts, path)}).second;
    if (value.isTensor()) return read_tensor(value.toTensor(), path, trained);
    const auto under = [&](const std::string& step) { return path.empty() ? step : path + "." + step; };
    if (value.isObject()) {
      // Parameters go first, so that they keep their own names where a list holds them too.
      const c10::ivalue::Object& object = value.toObjectRef();
      for (size_t slot = 0; slot < object.slots().size(); ++slot) {
        if (value.isModule() && object.type()->is_parameter(slot)) {
          read(object.getSlot(slot), under(object.type()->getAttributeName(slot)), true);
        }
      }
    }
    const SourceValue converted = from_container(
        value, [&](const std::string& step, const c10::IValue& part) { return read(part, under(step)); });
    if (value.isObject()) converted.object().path = path;
    containers_[value.internalToPointer()] = {value, converted};
    return converted;
  }

 private:
  SourceValue read_tensor(const at::Tensor& tensor, const std::string& name, bool trained) {
    if (!tensor.defined()) return {};
    try {
      if (tensor.layout() != c10::kStrided || tensor.is_meta()) throw Error::unsupported("not dense");
      const void* place = tensor.numel() == 0 ? tensor.unsafeGetTensorImpl() : tensor.const_data_ptr();
      auto& [kept, converted] = tensors_[{place, tensor.scalar_type(), tensor.sizes().vec(), tensor.strides().vec()}];
      if (converted.is_none()) {
        StoredTensor stored = from_ivalue(tensor).stored();
        stored.name = name;
        stored.trained = trained && tensor.requires_grad();
        stored.storage = to_string(reinterpret_cast<intptr_t>(tensor.storage().unsafeGetStorageImpl()));
        stored.storage_offset = tensor.storage_offset() * tensor.element_size();
        kept = tensor;
        converted = SourceValue(std::move(stored));
      }
      return converted;
    } catch (const Error&) {
      // It is refused where an operator uses it, which may be nowhere.
      return SourceValue::object({.class_name = "a tensor of the type " + tensor.toString()});
    }
  }

  // Both keep what their keys point to, so that no address is used twice.
  std::map<std::tuple<const void*, c10::ScalarType, Dims, Dims>, std::pair<at::Tensor, SourceValue>> tensors_;
  std::unordered_map<const void*, std::pair<c10::IValue, SourceValue>> containers_;
};

/// Copies a method's graph into a program, inlining its calls.
class ScriptReader {
 public:
  explicit ScriptReader(Program& program) : program_(program) {}

  void read(const jit::Module& module) {
    const std::optional<jit::Method> method = module.find_method(program_.method);
    if (!method) {
      std::vector<std::string> names;
      for (const jit::Method& other : module.get_methods()) names.push_back(other.name());
      throw Error::bad_input("{} has no method {}; it has {}", program_.path, program_.method,
                             names.empty() ? "none" : join(names, ", "));
    }
    const VariableId self = program_.add_constant(constants_.read(module._ivalue(), ""), source_type(module.type()));
    modules_[self] = {module._ivalue(), ""};
    std::vector<VariableId> arguments = {self};
    const std::vector<c10::Argument>& formals = method->function().getSchema().arguments();
    for (size_t i = 1; i < formals.size(); ++i) {
      arguments.push_back(program_.main.parameters.emplace_back(program_.add_variable(source_type(formals[i].type()))));
      SourceParameter& parameter = program_.parameters.emplace_back(SourceParameter{formals[i].name()});
      if (formals[i].default_value()) parameter.default_value = from_ivalue(*formals[i].default_value());
    }
    program_.main.results = inline_graph(*method->graph(), arguments, {}, program_.main);
  }

 private:
  using Variables = std::vector<VariableId>;

  /// One call of a function.
  struct Frame {
    std::string module;
    /// The nearest line of the user's own among the callers.
    std::string source;
    std::unordered_map<const jit::Value*, VariableId> variables;

    Variables find(c10::ArrayRef<jit::Value*> values) const {
      Variables found;
      for (const jit::Value* value : values) found.push_back(variables.at(value));
      return found;
    }

    void assign(c10::ArrayRef<jit::Value*> values, const Variables& assigned) {
      for (size_t i = 0; i < values.size(); ++i) variables[values[i]] = assigned.at(i);
    }
  };

  struct KnownModule {
    c10::intrusive_ptr<c10::ivalue::Object> object;
    std::string path;
  };

  Variables declare(c10::ArrayRef<jit::Value*> values, Frame& frame) {
    for (const jit::Value* value : values) frame.variables[value] = program_.add_variable(source_type(value->type()));
    return frame.find(values);
  }

  Variables inline_graph(jit::Graph& graph, const Variables& arguments, Frame frame, SourceBlock& target) {
    frame.assign(graph.inputs(), arguments);
    for (jit::Node* node : graph.nodes()) read_node(*node, frame, target);
    return frame.find(graph.outputs());
  }

  void inline_call(jit::Node& node, jit::Function& function, const Variables& arguments, Frame& frame,
                   SourceBlock& target) {
    if (!function.isGraphFunction()) {
      Instruction& instruction = start(node, frame, target, function.qualname().qualifiedName());
      instruction.results = declare(node.outputs(), frame);
      return;
    }
    const bool on_module = node.kind() == jit::prim::CallMethod && modules_.contains(arguments.front());
    const Frame callee{on_module ? modules_.at(arguments.front()).path : frame.module, source_of(node, frame)};
    frame.assign(node.outputs(), inline_graph(*jit::toGraphFunction(function).graph(), arguments, callee, target));
  }

  /// Null for an interface whose object is not known.
  jit::Function* method_of(const jit::Value& object, const std::string& name, const Frame& frame) const {
    const auto known = modules_.find(frame.variables.at(&object));
    const c10::ClassTypePtr type =
        known != modules_.end() ? known->second.object->type() : object.type()->cast<c10::ClassType>();
    return type != nullptr ? type->findMethod(name) : nullptr;
  }

  /// False where the node is no call that can be resolved.
  bool read_call(jit::Node& node, Frame& frame, SourceBlock& target) {
    Variables arguments = frame.find(node.inputs());
    jit::Function* function = nullptr;
    if (node.kind() == jit::prim::CallFunction) {
      function = node.input(0)->type()->expectRef<c10::FunctionType>().function();
      arguments.erase(arguments.begin());
    } else if (node.kind() == jit::prim::CallMethod) {
      function = method_of(*node.input(0), node.s(jit::attr::name), frame);
    } else if (node.kind() == jit::prim::Enter) {
      function = method_of(*node.input(0), "__enter__", frame);
    } else if (node.kind() == jit::prim::Exit) {
      function = method_of(*node.input(0), "__exit__", frame);
      arguments.resize(4, program_.add_constant({}));
    }
    if (function != nullptr) inline_call(node, *function, arguments, frame, target);
    return function != nullptr;
  }

  /// Calls the method on whichever module of a `ModuleList` or `ModuleDict` has the key, trying them from `slot` on.
  VariableId call_chosen(jit::Node& node, Frame& frame, size_t slot, SourceBlock& target) {
    Variables arguments = frame.find(node.inputs());
    const auto [container, key] = choices_.at(arguments.front());
    const KnownModule owner = modules_.at(container);
    const std::vector<c10::IValue>& slots = owner.object->slots();
    const auto is_module = [](const c10::IValue& value) { return value.isModule(); };
    while (slot < slots.size() && !is_module(slots[slot])) ++slot;
    const auto emit = [&](const char* op, const char* overload, const Variables& operands,
                          const SourceType& type) -> Instruction& {
      Instruction& instruction = start(node, frame, target, op);
      instruction.overload = overload;
      for (const VariableId operand : operands) instruction.arguments.push_back({.variable = operand});
      instruction.results = {program_.add_variable(type)};
      return instruction;
    };
    const SourceType result = source_type(node.output()->type());
    if (slot == slots.size()) {
      const VariableId message = program_.add_constant(format_text("{} has no module with that key", owner.path));
      emit("prim::RaiseException", "", {message, program_.add_constant({})}, {}).results.clear();
      return emit("prim::Uninitialized", "", {}, result).results[0];
    }

    const std::string& name = owner.object->type()->getAttributeName(slot);
    const int64_t place = std::count_if(slots.begin(), slots.begin() + static_cast<int64_t>(slot), is_module);
    const bool by_name = program_.variables[key].type.kind == TypeKind::Text;
    const SourceValue keys = SourceValue::list(by_name ? SourceValues{name} : SourceValues{SourceValue(place)});
    const VariableId key_list = program_.add_constant(keys, {TypeKind::List, {program_.variables[key].type}});
    const VariableId matches =
        emit("aten::__contains__", by_name ? "str_list" : "int_list", {key_list, key}, {TypeKind::Bool}).results[0];
    arguments.front() =
        emit("prim::GetAttr", "", {container, program_.add_constant(name)}, source_type(slots[slot].type())).results[0];
    const KnownModule& module = modules_[arguments.front()] = {slots[slot].toObject(), owner.path + "." + name};

    Instruction& branch = emit("prim::If", "", {matches}, result);
    branch.blocks.resize(2);
    inline_call(node, module.object->type()->getMethod(node.s(jit::attr::name)), arguments, frame, branch.blocks[0]);
    branch.blocks[0].results = frame.find(node.outputs());
    branch.blocks[1].results = {call_chosen(node, frame, slot + 1, branch.blocks[1])};
    return branch.results[0];
  }

  void read_node(jit::Node& node, Frame& frame, SourceBlock& target) {
    if (node.kind() == jit::prim::Constant) {
      const std::optional<c10::IValue> value = jit::toIValue(node.output());
      frame.variables[node.output()] = program_.add_constant(value ? constants_.read(*value, "") : SourceValue(),
                                                             source_type(node.output()->type()));
    } else if (node.kind() == jit::prim::fork) {
      // A future is its result: running the work at once is one of the orders that `fork` allows.
      const Frame callee{frame.module, frame.source};
      frame.assign(node.outputs(),
                   inline_graph(*node.g(jit::attr::Subgraph), frame.find(node.inputs()), callee, target));
    } else if (node.kind() == jit::aten::wait) {
      frame.assign(node.outputs(), frame.find(node.inputs()));
    } else if (node.kind() == jit::prim::ModuleContainerIndex && modules_.contains(frame.variables.at(node.input(0)))) {
      const VariableId choice = frame.variables[node.output()] = program_.add_constant({});
      choices_[choice] = {frame.variables.at(node.input(0)), frame.variables.at(node.input(1))};
    } else if (node.kind() == jit::prim::CallMethod && choices_.contains(frame.variables.at(node.input(0)))) {
      frame.assign(node.outputs(), {call_chosen(node, frame, 0, target)});
    } else if (const std::shared_ptr<jit::Graph> steps = spelled_recurrence(node)) {
      const Frame callee{frame.module, source_of(node, frame)};
      frame.assign(node.outputs(), inline_graph(*steps, frame.find(node.inputs()), callee, target));
    } else if (!read_call(node, frame, target)) {
      read_instruction(node, frame, start(node, frame, target, node.kind().toQualString()));
    }
  }

  Instruction& start(jit::Node& node, const Frame& frame, SourceBlock& target, const std::string& op) {
    if (next_instruction_ == kMostInstructions) {
      throw Error::bad_input("{} has more than {} instructions, which is the limit", program_.path, kMostInstructions);
    }
    Instruction& instruction = target.instructions.emplace_back();
    instruction.op = op;
    instruction.origin = std::make_shared<const Origin>(
        Origin{instruction.op, frame.module, source_of(node, frame), next_instruction_++});
    return instruction;
  }

  void read_instruction(jit::Node& node, Frame& frame, Instruction& instruction) {
    if (const jit::Operator* op = node.maybeOperator()) {
      const OperatorSchema& schema = schemas_.contains(op) ? schemas_[op] : schemas_[op] = schema_of(*op);
      instruction.overload = op->schema().overload_name();
      instruction.arguments = schema.arguments;
      instruction.pointwise = schema.pointwise;
    }
    const Variables inputs = frame.find(node.inputs());
    instruction.arguments.resize(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) instruction.arguments[i].variable = inputs[i];
    read_attributes(node, instruction);
    for (jit::Block* block : node.blocks()) {
      SourceBlock& inner = instruction.blocks.emplace_back();
      inner.parameters = declare(block->inputs(), frame);
      for (jit::Node* step : block->nodes()) read_node(*step, frame, inner);
      inner.results = frame.find(block->outputs());
    }
    instruction.results = declare(node.outputs(), frame);
    if (node.kind() == jit::prim::GetAttr && modules_.contains(inputs[0])) {
      const auto [owner, path] = modules_.at(inputs[0]);
      const std::string& name = node.s(jit::attr::name);
      if (const c10::IValue attribute = owner->getAttr(name); attribute.isModule()) {
        modules_[instruction.results[0]] = {attribute.toObject(), path.empty() ? name : path + "." + name};
      }
    }
  }

  void read_attributes(jit::Node& node, Instruction& instruction) {
    std::vector<SourceArgument>& arguments = instruction.arguments;
    if (node.kind() == jit::prim::GetAttr || node.kind() == jit::prim::SetAttr) {
      arguments.insert(arguments.begin() + 1,
                       {"name", program_.add_constant(node.s(jit::attr::name), {TypeKind::Text})});
    } else if (node.kind() == jit::prim::TupleSlice) {
      arguments.push_back({"begin", program_.add_constant(node.i(jit::attr::beg), {TypeKind::Int})});
      arguments.push_back({"end", program_.add_constant(node.i(jit::attr::end), {TypeKind::Int})});
    } else if (node.kind() == jit::prim::isinstance) {
      for (const c10::TypePtr& type : node.tys(jit::attr::types)) instruction.types.push_back(source_type(type));
    }
  }

  static std::string source_of(const jit::Node& node, const Frame& frame) {
    const std::optional<jit::SourceRange> range = node.sourceRange().findSourceRangeThatGenerated();
    if (!range || range->source() == nullptr) return frame.source;
    // A trace has the Python stack for its source text, and a script the function's own text.
    const std::string text = range->text().str();
    if (is_traced_stack(text)) return user_frame_of_trace(text).value_or(frame.source);
    const auto place = range->file_line_col();
    return place ? user_frame(std::get<0>(*place), to_string(std::get<1>(*place))).value_or(frame.source)
                 : frame.source;
  }

  Program& program_;
  ConstantReader constants_;
  std::unordered_map<VariableId, KnownModule> modules_;
  /// The container and the key of each module that is picked by `prim::ModuleContainerIndex`.
  std::unordered_map<VariableId, std::pair<VariableId, VariableId>> choices_;
  std::unordered_map<const jit::Operator*, OperatorSchema> schemas_;
  int64_t next_instruction_ = 0;
};

void read_script(Program& program) {
  const jit::Module module = load_module(program.path);
  try {
    ScriptReader(program).read(module);
  } catch (const c10::Error& error) {
    throw Error::bad_input("LibTorch cannot read {}: {}", program.path, cause_of(error));
  }
}

std::optional<OperatorSchema> find_schema(const std::string& op, const std::string& overload) {
  if (op.find("::") == std::string::npos) return std::nullopt;
  const std::shared_ptr<jit::Operator> found = jit::findOperatorFor({op, overload});
  return found != nullptr ? std::optional(schema_of(*found)) : std::nullopt;
}

}  // namespace
}  // namespace lockstep::libtorch

extern "C" const lockstep::TorchModule* lockstep_torch_module();

const lockstep::TorchModule* lockstep_torch_module() {
  static const lockstep::TorchModule kModule{lockstep::libtorch::read_script, lockstep::libtorch::find_schema};
  return &kModule;
}
