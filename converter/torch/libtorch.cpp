#include "converter/torch/libtorch.h"

#include <ATen/ops/empty.h>
#include <torch/csrc/jit/passes/autocast.h>
#include <torch/csrc/jit/passes/constant_propagation.h>
#include <torch/csrc/jit/passes/inliner.h>
#include <torch/csrc/jit/serialization/import.h>

#include <cstring>

namespace lockstep::libtorch {
namespace {

namespace jit = torch::jit;
using Kind = SourceValue::Kind;

void move_to_cpu(jit::Block& block) {
  for (auto place = block.nodes().begin(); place != block.nodes().end(); ++place) {
    jit::Node* node = *place;
    for (jit::Block* inner : node->blocks()) move_to_cpu(*inner);
    if (node->hasAttribute(jit::attr::Subgraph)) move_to_cpu(*node->g(jit::attr::Subgraph)->block());
    jit::Graph& graph = *node->owningGraph();
    const jit::WithInsertPoint here(node);
    const bool gives_device =
        node->outputs().size() == 1 && node->output()->type()->kind() == c10::TypeKind::DeviceObjType;
    if (gives_device && (node->kind() == jit::prim::Constant || node->kind() == jit::aten::device)) {
      node->output()->replaceAllUsesWith(graph.insertConstant(c10::Device(c10::kCPU)));
    } else if (node->kind() == c10::Symbol::aten("cuda")) {
      node->output()->replaceAllUsesWith(node->input(0));
    } else {
      continue;
    }
    place.destroyCurrent();
  }
}

void move_attributes_to_cpu(c10::ivalue::Object& module) {
  for (size_t slot = 0; slot < module.slots().size(); ++slot) {
    const c10::IValue& value = module.getSlot(slot);
    if (value.isModule()) move_attributes_to_cpu(*value.toObject());
    if (value.isDevice()) module.setSlot(slot, c10::Device(c10::kCPU));
  }
}

/// That quantized tensors are deprecated is nothing that whoever has such a file can act on.
struct LoadWarnings : c10::WarningHandler {
  void process(const c10::Warning& warning) override {
    if (!warning.msg().starts_with("torch.quantize_per_tensor")) WarningHandler::process(warning);
  }
};

Error load_error(const std::string& path, const std::exception& error) {
  const std::string cause = cause_of(error);
  const auto mentions = [&](std::string_view text) {
    return std::string_view(error.what()).find(text) != std::string_view::npos;
  };
  Error refusal = Error::bad_input("LibTorch cannot load {}: {}", path, cause);
  if (mentions("Unknown builtin op") || mentions("Unknown type name")) {
    refusal.add_line("If a library defines it, such as torchvision's _C.so, name that with --torch-library.");
  }
  return refusal;
}

c10::TypePtr contained(const c10::TypePtr& type, c10::TypeKind kind, size_t index) {
  return type != nullptr && type->kind() == kind && index < type->containedTypeSize() ? type->containedType(index)
                                                                                      : nullptr;
}

/// The type that holds all the values, for a container that was given none.
c10::TypePtr common_type(const std::vector<c10::IValue>& values) {
  if (values.empty()) return c10::TensorType::get();
  const auto type_of_value = [](const c10::IValue& value) {
    return value.isTensor() ? c10::TensorType::get() : value.type();
  };
  c10::TypePtr common = type_of_value(values.front());
  for (const c10::IValue& value : values)
    common = c10::unifyTypes(common, type_of_value(value)).value_or(c10::AnyType::get());
  return common;
}

std::vector<c10::IValue> to_ivalues(const SourceValues& values, const c10::TypePtr& type) {
  std::vector<c10::IValue> converted;
  for (const SourceValue& value : values) converted.push_back(to_ivalue(value, type));
  return converted;
}

c10::IValue number_to_ivalue(const Expr& number, const c10::TypePtr& type) {
  if (number.type() == Expr::Type::Real || (type != nullptr && type->kind() == c10::TypeKind::FloatType))
    return number.real();
  return number.type() == Expr::Type::Bool ? c10::IValue(number.truth()) : c10::IValue(number.integer());
}

at::Tensor stored_to_aten(const StoredTensor& stored) {
  at::Tensor tensor = to_aten(stored.tensor);
  const bool overlaps = std::find(stored.strides.begin(), stored.strides.end(), 0) != stored.strides.end();
  if (!stored.strides.empty() && !overlaps)
    tensor = tensor.new_empty_strided(tensor.sizes(), stored.strides).copy_(tensor);
  if (stored.wrapped && tensor.dim() == 0) tensor.unsafeGetTensorImpl()->set_wrapped_number(true);
  return tensor;
}

c10::IValue list_to_ivalue(const SourceValue& list, const c10::TypePtr& element) {
  const std::vector<c10::IValue> items = to_ivalues(list.items(), element);
  c10::impl::GenericList converted(element != nullptr ? element : common_type(items));
  for (const c10::IValue& item : items) converted.push_back(item);
  return converted;
}

c10::IValue dict_to_ivalue(const SourceValue& dict, const c10::TypePtr& key_type, const c10::TypePtr& value_type) {
  std::vector<c10::IValue> keys;
  std::vector<c10::IValue> values;
  for (const auto& [key, value] : dict.entries()) {
    keys.push_back(to_ivalue(key, key_type));
    values.push_back(to_ivalue(value, value_type));
  }
  c10::impl::GenericDict converted(key_type != nullptr ? key_type : common_type(keys),
                                   value_type != nullptr ? value_type : common_type(values));
  for (size_t i = 0; i < keys.size(); ++i) converted.insert(keys[i], values[i]);
  return converted;
}

c10::IValue tuple_to_ivalue(const SourceValue& tuple, const c10::TypePtr& type) {
  std::vector<c10::IValue> items;
  for (const SourceValue& item : tuple.items()) {
    items.push_back(to_ivalue(item, contained(type, c10::TypeKind::TupleType, items.size())));
  }
  const c10::TupleTypePtr named = type != nullptr ? type->cast<c10::TupleType>() : nullptr;
  if (named != nullptr && named->schema() != nullptr) return c10::ivalue::Tuple::createNamed(std::move(items), named);
  return c10::ivalue::Tuple::create(std::move(items));
}

bool autocasts_on_cpu(const jit::Block& block) {
  return std::any_of(block.nodes().begin(), block.nodes().end(), [](const jit::Node* node) {
    const bool is_cast = node->kind() == jit::aten::_autocast_to_reduced_precision ||
                         node->kind() == jit::aten::_autocast_to_full_precision;
    if (is_cast) return node->get<bool>(jit::attr::cpu_enabled).value_or(true);
    return std::ranges::any_of(node->blocks(), [](const jit::Block* inner) { return autocasts_on_cpu(*inner); });
  });
}

/// `with torch.autocast` does nothing in a script until PyTorch's executor inserts the casts. That takes an inlined
/// graph, which has no module paths, so a method that gets no casts stays as it is.
void write_out_autocast(const jit::Module& module) {
  const auto is_autocast = [](const jit::Function* function) {
    return function->qualname().prefix().ends_with("amp.autocast_mode.autocast");
  };
  if (std::ranges::none_of(module._ivalue()->compilation_unit()->get_functions(), is_autocast)) return;
  const auto with_casts = [](std::shared_ptr<jit::Graph> graph) {
    jit::Inline(*graph);
    jit::ConstantPropagationImmutableTypes(graph);
    jit::Autocast(graph);
    return graph;
  };
  for (const jit::Method& method : module.get_methods()) {
    if (autocasts_on_cpu(*with_casts(method.graph()->copy())->block())) with_casts(method.graph());
  }
}

c10::IValue object_to_ivalue(const SourceObject& object, const c10::TypePtr& type) {
  const c10::ClassTypePtr declared = type != nullptr ? type->cast<c10::ClassType>() : nullptr;
  const c10::IValue converted = declared != nullptr ? c10::ivalue::Object::create(declared, declared->numAttributes())
                                                    : make_object(object.class_name);
  for (const auto& [name, value] : object.attributes)
    set_attribute(converted, name, to_ivalue(value, declared != nullptr ? declared->getAttribute(name) : nullptr));
  return converted;
}

}  // namespace

c10::IValue make_object(const std::string& class_name) {
  return c10::ivalue::Object::create(c10::ClassType::create(c10::QualifiedName(class_name), {}), 0);
}

void set_attribute(const c10::IValue& object, const std::string& name, c10::IValue value) {
  const c10::ClassTypePtr type = object.toObjectRef().type();
  // Nothing checks a value against its attribute's type, and `Any` is not allowed there.
  if (!type->hasAttribute(name)) type->addAttribute(name, c10::NoneType::get());
  object.toObjectRef().setAttr(name, std::move(value));
}

c10::IValue attribute_at(c10::IValue value, const std::string& path) {
  for (size_t start = 0; start <= path.size();) {
    const size_t end = std::min(path.find('.', start), path.size());
    const std::string name = path.substr(start, end - start);
    if (!value.isObject() || !value.toObjectRef().type()->hasAttribute(name)) return {};
    value = value.toObjectRef().getAttr(name);
    start = end + 1;
  }
  return value;
}

jit::Module load_module(const std::string& path) {
  LoadWarnings warnings;
  const c10::WarningUtils::WarningHandlerGuard guard(&warnings);
  try {
    jit::Module module = jit::load(path, c10::Device(c10::kCPU));
    for (jit::Function* function : module._ivalue()->compilation_unit()->get_functions()) {
      if (function->isGraphFunction()) move_to_cpu(*jit::toGraphFunction(*function).graph()->block());
    }
    move_attributes_to_cpu(*module._ivalue());
    write_out_autocast(module);
    return module;
  } catch (const std::exception& error) {
    throw load_error(path, error);
  }
}

Tensor from_aten(const at::Tensor& tensor) {
  const DType dtype = dtype_from_torch(static_cast<int64_t>(tensor.scalar_type()));
  if (tensor.layout() != c10::kStrided || tensor.is_nested())
    throw Error::unsupported("only dense tensors are supported");
  const auto dense = std::make_shared<at::Tensor>(tensor.detach().cpu().resolve_conj().resolve_neg().contiguous());
  return {dtype, dense->sizes().vec(), dense->const_data_ptr(), dense};
}

at::Tensor to_aten(const Tensor& tensor) {
  at::Tensor copy = at::empty(tensor.dims(), static_cast<c10::ScalarType>(torch_code_of(tensor.dtype())));
  if (tensor.count() > 0) std::memcpy(copy.data_ptr(), tensor.data(), tensor.byte_size());
  return copy;
}

SourceValue from_ivalue(const c10::IValue& value) {
  if (value.isNone()) return {};
  if (value.isBool()) return value.toBool();
  if (value.isInt()) return value.toInt();
  if (value.isDouble()) return value.toDouble();
  if (value.isComplexDouble()) return std::complex<double>(value.toComplexDouble());
  if (value.isString()) return value.toStringRef();
  if (value.isDevice()) return SourceValue::device("cpu");
  if (value.isEnum())
    return SourceValue::tuple({value.toEnumHolder()->name(), from_ivalue(value.toEnumHolder()->value())});
  if (value.isTensor()) {
    const at::Tensor& tensor = value.toTensor();
    if (!tensor.defined()) return {};
    return SourceValue(StoredTensor{.tensor = from_aten(tensor),
                                    .strides = tensor.is_contiguous() ? Dims() : tensor.strides().vec(),
                                    .wrapped = tensor.unsafeGetTensorImpl()->is_wrapped_number()});
  }
  return from_container(value, [](const std::string&, const c10::IValue& part) { return from_ivalue(part); });
}

SourceValue from_container(const c10::IValue& value, const PartConverter& convert) {
  if (value.isList() || value.isTuple()) {
    SourceValues items;
    for (const c10::IValue& item : value.isList() ? value.toListRef() : value.toTupleRef().elements().asArrayRef()) {
      items.push_back(convert(to_string(items.size()), item));
    }
    return value.isList() ? SourceValue::list(items) : SourceValue::tuple(items);
  }
  if (value.isGenericDict()) {
    SourceEntries entries;
    for (const auto& entry : value.toGenericDict()) {
      const SourceValue key = from_ivalue(entry.key());
      entries.emplace_back(key, convert(key.is_text() ? key.text() : to_string(key), entry.value()));
    }
    return SourceValue::dict(entries);
  }
  if (!value.isObject()) return SourceValue::object({.class_name = value.tagKind()});
  const c10::ivalue::Object& object = value.toObjectRef();
  SourceObject converted{.class_name = object.name()};
  for (size_t slot = 0; slot < object.slots().size(); ++slot) {
    const std::string& name = object.type()->getAttributeName(slot);
    converted.attributes.emplace_back(name, convert(name, object.getSlot(slot)));
  }
  return SourceValue::object(converted);
}

c10::IValue to_ivalue(const SourceValue& value, const c10::TypePtr& declared) {
  const c10::TypePtr unwrapped = contained(declared, c10::TypeKind::OptionalType, 0);
  c10::TypePtr type = unwrapped != nullptr ? unwrapped : declared;
  if (type != nullptr && type->hasFreeVariables()) type = nullptr;
  switch (value.kind()) {
    case Kind::None: return {};
    case Kind::Number: return number_to_ivalue(value.number(), type);
    case Kind::Complex: return c10::complex<double>(value.complex_number());
    case Kind::Text: return value.text();
    case Kind::Device: return c10::Device(c10::kCPU);
    case Kind::Stored: return stored_to_aten(value.stored());
    case Kind::List: return list_to_ivalue(value, contained(type, c10::TypeKind::ListType, 0));
    case Kind::Tuple: return tuple_to_ivalue(value, type);
    case Kind::Dict:
      return dict_to_ivalue(value, contained(type, c10::TypeKind::DictType, 0),
                            contained(type, c10::TypeKind::DictType, 1));
    case Kind::Object: return object_to_ivalue(value.object(), type);
    default: throw Error::unsupported("{} cannot be handed to PyTorch", value);
  }
}

std::string cause_of(const std::exception& error) {
  const auto* own = dynamic_cast<const c10::Error*>(&error);
  std::string_view text = own != nullptr ? own->what_without_backtrace() : error.what();
  // The interpreter puts its tracebacks first, and the compiler its source listing last.
  if (const size_t last = text.rfind("Error: ");
      text.find("Traceback of TorchScript") != std::string_view::npos && last != std::string_view::npos) {
    text.remove_prefix(last + 7);
  }
  text.remove_prefix(std::min(text.find_first_not_of(" \n"), text.size()));
  return std::string(text.substr(0, text.find('\n')));
}

}  // namespace lockstep::libtorch
