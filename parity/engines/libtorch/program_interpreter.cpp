#include "parity/engines/libtorch/program_interpreter.h"

#include <ATen/core/jit_type.h>

#include <algorithm>
#include <utility>

#include "converter/shared_storage.h"
#include "converter/torch/libtorch.h"
#include "converter/torch/quantized.h"
#include "core/hash.h"
#include "parity/engines/libtorch/overwrite.h"

namespace lockstep::libtorch {
namespace {

using Kind = SourceValue::Kind;

bool is_plain_data(const SourceValue& value) {
  if (value.is_sequence()) return std::ranges::all_of(value.items(), is_plain_data);
  return value.kind() != Kind::Stored && value.kind() != Kind::Object && value.kind() != Kind::Dict;
}

/// As exact as `torch.tensor` needs it, which takes its dtype from the type of its list.
c10::TypePtr element_type(const SourceType& container) {
  const SourceType element = container.elements.empty() ? SourceType() : container.elements.front();
  switch (element.kind) {
    case SourceType::Kind::Bool: return c10::BoolType::get();
    case SourceType::Kind::Int: return c10::IntType::get();
    case SourceType::Kind::Float: return c10::FloatType::get();
    case SourceType::Kind::Complex: return c10::ComplexType::get();
    case SourceType::Kind::List: return c10::ListType::create(element_type(element));
    // `dict` takes the types of its keys and values from a list of pairs.
    case SourceType::Kind::Tuple:
      return c10::TupleType::create(std::vector<c10::TypePtr>(element.elements.size(), c10::AnyType::get()));
    default: return c10::AnyType::get();
  }
}

IValues items_of(const c10::IValue& sequence) {
  return sequence.isTuple() ? sequence.toTupleRef().elements().vec() : sequence.toListRef().vec();
}

c10::IValue make_list(const IValues& items, const c10::TypePtr& type) {
  const c10::impl::GenericList list(type);
  for (const c10::IValue& item : items) list.push_back(item);
  return list;
}

c10::IValue make_dict(const IValues& keys_and_values) {
  const c10::impl::GenericDict dict(c10::AnyType::get(), c10::AnyType::get());
  for (size_t i = 0; i < keys_and_values.size(); i += 2)
    dict.insert_or_assign(keys_and_values[i], keys_and_values[i + 1]);
  return dict;
}

bool is_instance(const c10::IValue& value, const SourceType& type) {
  using Type = SourceType::Kind;
  const auto is_of = [&](const SourceType& member) { return is_instance(value, member); };
  const auto all_items_fit = [&] {
    const IValues items = items_of(value);
    if (type.kind == Type::Tuple && !type.elements.empty())
      return std::ranges::equal(items, type.elements, is_instance);
    return type.elements.empty() || std::ranges::all_of(items, [&](const c10::IValue& item) {
             return is_instance(item, type.elements.front());
           });
  };
  switch (type.kind) {
    case Type::None: return value.isNone();
    case Type::Bool: return value.isBool();
    case Type::Int: return value.isInt();
    case Type::Float: return value.isDouble();
    case Type::Complex: return value.isComplexDouble();
    case Type::Number: return value.isScalar();
    case Type::Text: return value.isString();
    case Type::Device: return value.isDevice();
    case Type::Tensor: return value.isTensor();
    case Type::Optional: return value.isNone() || std::ranges::any_of(type.elements, is_of);
    case Type::Union: return std::ranges::any_of(type.elements, is_of);
    case Type::List: return value.isList() && all_items_fit();
    case Type::Tuple: return value.isTuple() && all_items_fit();
    case Type::Dict: return value.isGenericDict();
    case Type::Object: return value.isObject() && value.toObjectRef().name() == type.name;
    default: return true;
  }
}

bool is_one_float(const c10::IValue& value) {
  if (!value.isTensor()) return value.isDouble();
  const at::Tensor& tensor = value.toTensor();
  return tensor.defined() && tensor.numel() == 1 && tensor.is_floating_point();
}

bool is_true(const c10::IValue& condition) {
  return condition.isTensor() ? condition.toTensor().is_nonzero() : condition.toScalar().toBool();
}

}  // namespace

ProgramInterpreter::ProgramInterpreter(const Program& program, std::optional<DType> widen_to, c10::Device device)
    : program_(program), operators_(widen_to, device), variables_(program.variables.size()) {
  for (size_t id = 0; id < variables_.size(); ++id) {
    if (program.variables[id].constant) variables_[id] = load(*program.variables[id].constant);
  }
  for (const SourceValues& group : overlapping_constants(program)) share_storage(group);
  loaded_.clear();
  std::vector<VariableId> read;
  plan_releases(program.main, read);
}

c10::IValue ProgramInterpreter::load(const SourceValue& value) {
  if (value.kind() == Kind::Device) return operators_.device();
  if (is_plain_data(value)) return to_ivalue(value);
  if (const auto found = loaded_.find(value.identity()); found != loaded_.end()) return found->second;

  c10::IValue result;
  IValues items;
  if (value.kind() == Kind::Stored) {
    const StoredTensor& stored = value.stored();
    result = to_ivalue(value);
    if (!stored.wrapped) operators_.adopt(result.toTensor());
    if (!stored.name.empty()) weights_.push_back({stored.name, result.toTensor(), stored.trained});
  } else if (value.kind() == Kind::Object) {
    result = loaded_[value.identity()] = make_object(value.object().class_name);
    for (const auto& [name, attribute] : value.object().attributes) set_attribute(result, name, load(attribute));
    result = repacked(result);
  } else if (value.kind() == Kind::Dict) {
    for (const auto& [key, item] : value.entries()) items.insert(items.end(), {load(key), load(item)});
    result = make_dict(items);
  } else {
    for (const SourceValue& item : value.items()) items.push_back(load(item));
    result = value.kind() == Kind::List ? make_list(items, c10::AnyType::get())
                                        : c10::IValue(c10::ivalue::Tuple::create(items));
  }
  return loaded_[value.identity()] = result;
}

c10::IValue ProgramInterpreter::self() const {
  for (size_t id = 0; id < variables_.size(); ++id) {
    const std::optional<SourceValue>& constant = program_.variables[id].constant;
    if (constant && constant->kind() == Kind::Object && constant->object().path.empty()) return variables_[id];
  }
  return {};
}

void ProgramInterpreter::share_storage(const SourceValues& tensors) {
  int64_t end = 0;
  for (const SourceValue& tensor : tensors) end = std::max<int64_t>(end, place_in_storage(tensor.stored()).end());
  // By how many times wider the elements have become. Views as another dtype part where only one of them is widened.
  std::map<int64_t, at::Tensor> storages;
  for (const SourceValue& tensor : tensors) {
    const StridedArray place = place_in_storage(tensor.stored());
    const at::Tensor& own = loaded_.at(tensor.identity()).toTensor();
    const int64_t widening = own.element_size() / place.element_bytes;
    at::Tensor& bytes = storages[widening];
    if (!bytes.defined()) bytes = own.new_empty({end * widening}, at::kByte);
    const at::Tensor view = own.new_empty({0});
    view.set_(bytes.storage(), place.address / place.element_bytes, place.dims, place.strides);
    overwrite(view, own);
    own.set_data(view);
  }
}

c10::IValue ProgramInterpreter::attribute(const std::string& path) const {
  if (c10::IValue value = attribute_at(self(), path); !value.isNone()) return value;
  const auto weight = std::ranges::find(weights_, path, &Weight::name);
  return weight != weights_.end() ? c10::IValue(weight->tensor) : c10::IValue();
}

/// Adds to `read` all that the block reads.
void ProgramInterpreter::plan_releases(const SourceBlock& block, std::vector<VariableId>& read) {
  std::unordered_map<VariableId, const Instruction*> last_reader;
  for (const Instruction& instruction : block.instructions) {
    const size_t first = read.size();
    for (const SourceArgument& argument : instruction.arguments) read.push_back(argument.variable);
    for (const SourceBlock& inner : instruction.blocks) plan_releases(inner, read);
    for (size_t i = first; i < read.size(); ++i) {
      if (last_reader.contains(read[i])) last_reader[read[i]] = &instruction;
    }
    for (const VariableId result : instruction.results) last_reader[result] = &instruction;
  }
  for (const VariableId result : block.results) last_reader.erase(result);
  read.insert(read.end(), block.results.begin(), block.results.end());
  for (const auto& [variable, instruction] : last_reader) releases_[instruction].push_back(variable);
}

IValues ProgramInterpreter::run(IValues arguments, DrawScope& draws) {
  draws_ = &draws;
  decisions_ = 0;
  return run_block(program_.main, std::move(arguments));
}

IValues ProgramInterpreter::run_block(const SourceBlock& block, IValues arguments) {
  const auto assign = [&](const std::vector<VariableId>& targets, IValues values) {
    for (size_t i = 0; i < targets.size(); ++i) variables_[targets[i]] = std::move(values.at(i));
  };
  assign(block.parameters, std::move(arguments));
  for (const Instruction& instruction : block.instructions) {
    IValues operands;
    for (const SourceArgument& argument : instruction.arguments) operands.push_back(variables_[argument.variable]);
    try {
      assign(instruction.results, evaluate(instruction, std::move(operands)));
    } catch (Error& error) {
      error.add_place(to_string(*instruction.origin));
      throw;
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& error) {
      throw Error::bad_input("{}", cause_of(error)).add_place(to_string(*instruction.origin));
    }
    for (const VariableId variable : releases_[&instruction]) variables_[variable] = c10::IValue();
  }
  IValues results;
  for (const VariableId result : block.results) results.push_back(variables_[result]);
  return results;
}

IValues ProgramInterpreter::run_loop(const Instruction& loop, IValues arguments) {
  const int64_t limit = arguments.front().toInt();
  // The condition's place takes the round's number on the way in, and the next condition on the way out.
  IValues carried(arguments.begin() + 1, arguments.end());
  for (int64_t round = 0; round < limit && is_true(carried.front()); ++round) {
    carried.front() = round;
    carried = run_block(loop.blocks.front(), std::move(carried));
  }
  carried.erase(carried.begin());
  return carried;
}

IValues ProgramInterpreter::evaluate(const Instruction& instruction, IValues arguments) {
  const std::string& op = instruction.op;
  if (op == "prim::If") return run_block(instruction.blocks.at(is_true(arguments.front()) ? 0 : 1), {});
  if (op == "prim::Loop") return run_loop(instruction, std::move(arguments));
  if (op == "prim::RaiseException")
    throw Error::bad_input(
        "{}", arguments.front().isString() ? arguments.front().toStringRef() : "the model raises an exception");
  if (op == "prim::Print" || op == "aten::warn") return {};
  if (std::optional<IValues> results = evaluate_structure(instruction, arguments)) return std::move(*results);
  // An export has turned `reshape` into `view` for the strides of its example, and inputs here are contiguous.
  if (program_.format == SourceFormat::Export && op == "aten::view" && instruction.overload.empty()) {
    std::vector<int64_t> shape;
    for (const c10::IValue& size : items_of(arguments.at(1))) shape.push_back(size.toInt());
    arguments[0] = arguments[0].toTensor().reshape(shape);
  }
  draws_->set_site(instruction.origin);
  const bool reads_a_float = std::ranges::any_of(arguments, is_one_float);
  IValues results = operators_.call(instruction, std::move(arguments));
  if (reads_a_float && results.size() == 1 && (results[0].isInt() || results[0].isBool()))
    decisions_ = hash_combine(decisions_, results[0].toScalar().toLong());
  return results;
}

std::optional<IValues> ProgramInterpreter::evaluate_structure(const Instruction& instruction,
                                                              IValues& arguments) const {
  const std::string& op = instruction.op;
  if (!op.starts_with("prim::")) return std::nullopt;
  const auto result_type = [&] { return program_.variables[instruction.results.front()].type; };
  if (op == "prim::ListConstruct") return IValues{make_list(arguments, element_type(result_type()))};
  if (op == "prim::TupleConstruct") return IValues{c10::ivalue::Tuple::create(std::move(arguments))};
  if (op == "prim::DictConstruct") return IValues{make_dict(arguments)};
  if (op == "prim::CreateObject") return IValues{make_object(result_type().name)};
  if (op == "prim::requires_grad") {
    const at::Tensor& tensor = arguments.at(0).toTensor();
    const auto is_it = [&](const Weight& weight) { return weight.trained && weight.tensor.is_same(tensor); };
    return IValues{tensor.requires_grad() || std::ranges::any_of(weights_, is_it)};
  }
  if (op == "prim::Uninitialized") return IValues(1);
  if (op == "prim::unchecked_cast" || op == "prim::unchecked_unwrap_optional") return std::move(arguments);
  if (op == "prim::GetAttr") return IValues{arguments[0].toObjectRef().getAttr(arguments[1].toStringRef())};
  if (op == "prim::SetAttr") {
    set_attribute(arguments[0], arguments[1].toStringRef(), arguments[2]);
    return IValues();
  }
  if (op == "prim::isinstance") {
    return IValues{std::ranges::any_of(instruction.types,
                                       [&](const SourceType& type) { return is_instance(arguments[0], type); })};
  }
  if (op == "prim::ListUnpack" || op == "prim::TupleUnpack") {
    IValues items = items_of(arguments[0]);
    if (items.size() != instruction.results.size())
      throw Error::bad_input("cannot unpack {} into {}", count_of(std::ssize(items), "value"),
                             instruction.results.size());
    return items;
  }
  if (op == "prim::TupleSlice") {
    const IValues items = items_of(arguments[0]);
    return IValues{c10::ivalue::Tuple::create(
        IValues(items.begin() + arguments[1].toInt(), items.begin() + arguments[2].toInt()))};
  }
  return std::nullopt;
}

}  // namespace lockstep::libtorch
