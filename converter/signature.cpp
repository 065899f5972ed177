#include "converter/signature.h"

#include <algorithm>
#include <map>

#include "converter/input_slots.h"
#include "converter/walk/markers.h"
#include "converter/walk/rows.h"
#include "converter/walk/snapshot.h"
#include "core/files/tensor_file.h"
#include "mappings/elements.h"
#include "mappings/python/builtins.h"

namespace lockstep {
namespace {

using Kind = SourceValue::Kind;
using TypeKind = SourceType::Kind;
using Slots = std::vector<const InputSlot*>;

const SourceType& any_type() {
  static const SourceType kAny;
  return kAny;
}

bool admits(const SourceType& type, TypeKind kind) {
  if (type.kind == TypeKind::Any || type.kind == kind) return true;
  if (type.kind == TypeKind::Number) return kind == TypeKind::Int || kind == TypeKind::Float;
  if (type.kind == TypeKind::Optional && kind == TypeKind::None) return true;
  return (type.kind == TypeKind::Optional || type.kind == TypeKind::Union) &&
         std::any_of(type.elements.begin(), type.elements.end(),
                     [&](const SourceType& part) { return admits(part, kind); });
}

TypeKind number_kind(DType dtype) {
  return dtype == DType::Bool ? TypeKind::Bool : is_integer(dtype) ? TypeKind::Int : TypeKind::Float;
}

SourceValue plain_value(const InputSlot& slot, const SourceType& type) {
  const SourceValue& value = *slot.plain;
  if (value.kind() > Kind::Text || (value.is_none() && admits(type, TypeKind::None))) return value;
  if (value.is_text() && admits(type, TypeKind::Text)) return value;
  if (value.is_text() && admits(type, TypeKind::Device)) return SourceValue::device("cpu");
  if (value.is_number()) {
    const TypeKind kind = number_kind(walk::exact_dtype_of(value.number()));
    if (admits(type, kind)) return value;
    if (kind == TypeKind::Int && admits(type, TypeKind::Float)) return to_real(value.number());
  }
  throw Error::bad_input("the argument {} has the type {}, so it cannot be {}", slot.path, type, value);
}

SourceValue instance_of(const SourceType& type, const SourceValues& fields) {
  SourceObject object{.class_name = type.name};
  for (size_t i = 0; i < fields.size(); ++i) object.attributes.emplace_back(type.fields[i], fields[i]);
  return SourceValue::object(std::move(object));
}

/// Nests the slots as the parameters' types say.
class PatternBuilder {
 public:
  explicit PatternBuilder(std::vector<ModelInput>& inputs) : inputs_(inputs) {}

  /// All of `slots` lie at or under `path`.
  SourceValue build(const std::string& path, const SourceType& type, const Slots& slots) {
    if (slots.size() == 1 && slots[0]->path == path) return leaf(*slots[0], type);
    if (type.kind == TypeKind::Optional) return build(path, type.elements.at(0), slots);
    std::vector<std::pair<std::string, Slots>> groups = grouped(path, type, slots);
    const bool is_numbered =
        std::all_of(groups.begin(), groups.end(), [](const auto& group) { return position_of_key(group.first); });
    if (type.kind == TypeKind::Dict || (type.kind == TypeKind::Any && !is_numbered)) return dict(path, type, groups);
    const bool has_fields = type.kind == TypeKind::Tuple || type.kind == TypeKind::Object;
    if (!has_fields && type.kind != TypeKind::List && type.kind != TypeKind::Any) {
      throw Error::bad_input("the argument {} has the type {}, so there is no {}", path, type, slots[0]->path);
    }
    const size_t count = has_fields ? std::max(type.elements.size(), groups.size()) : groups.size();
    SourceValues items;
    for (size_t i = 0; i < count; ++i) {
      const auto group = std::find_if(groups.begin(), groups.end(), [&](const auto& candidate) {
        return candidate.first == to_string(i) || (i < type.fields.size() && candidate.first == type.fields[i]);
      });
      if (group == groups.end() || (has_fields && i >= type.elements.size())) {
        throw Error::bad_input("the argument {} has the type {}, and the inputs do not fit its item {}", path, type, i);
      }
      const SourceType& element = type.elements.empty() ? any_type() : type.elements[has_fields ? i : 0];
      items.push_back(build(path + "." + group->first, element, group->second));
    }
    if (type.kind == TypeKind::Object) return instance_of(type, items);
    return type.kind == TypeKind::Tuple ? SourceValue::tuple(items) : SourceValue::list(items);
  }

 private:
  /// By the next step of their paths, in the order of first mention.
  static std::vector<std::pair<std::string, Slots>> grouped(const std::string& path, const SourceType& type,
                                                            const Slots& slots) {
    // The keys of a dict of tensors may have dots in them.
    const bool is_last_step = type.kind == TypeKind::Dict && type.elements.at(1).kind == TypeKind::Tensor;
    std::vector<std::pair<std::string, Slots>> groups;
    for (const InputSlot* slot : slots) {
      const std::string rest = slot->path.substr(path.size() + 1);
      const std::string step = is_last_step ? rest : rest.substr(0, rest.find('.'));
      const auto group =
          std::find_if(groups.begin(), groups.end(), [&](const auto& other) { return other.first == step; });
      (group == groups.end() ? groups.emplace_back(step, Slots()) : *group).second.push_back(slot);
    }
    return groups;
  }

  SourceValue dict(const std::string& path, const SourceType& type,
                   const std::vector<std::pair<std::string, Slots>>& groups) {
    const bool has_int_keys = !type.elements.empty() && type.elements[0].kind == TypeKind::Int;
    SourceEntries entries;
    for (const auto& [step, slots] : groups) {
      const std::optional<size_t> number = position_of_key(step);
      if (has_int_keys && !number) throw Error::bad_input("the keys of {} are ints, and '{}' is not one", path, step);
      entries.emplace_back(has_int_keys ? SourceValue(*number) : SourceValue(step),
                           build(path + "." + step, type.elements.empty() ? any_type() : type.elements.at(1), slots));
    }
    return SourceValue::dict(entries);
  }

  SourceValue leaf(const InputSlot& slot, const SourceType& type) {
    if (slot.plain) return plain_value(slot, type);
    const TensorType& given = slot.tensor->type;
    const bool is_number = !admits(type, TypeKind::Tensor);
    if (is_number && (given.rank() != 0 || !admits(type, number_kind(given.dtype)))) {
      Error error = Error::bad_input("the argument {} has the type {}, so it cannot be {}", slot.path, type, given);
      if (!type.elements.empty())
        error.add_line(format_text("Name each tensor in it by its path, as in '{}.0={}'.", slot.path, given));
      throw error;
    }
    inputs_.push_back({slot.path, given, slot.tensor->range});
    return SourceValue(StoredTensor{.name = slot.path, .wrapped = is_number});
  }

  std::vector<ModelInput>& inputs_;
};

Expr number_in(const SourceValue& tensor) {
  if (tensor.is_tensor()) return element_of(tensor.value());
  const Tensor& stored = tensor.stored().tensor;
  if (is_floating(stored.dtype())) return stored.reals().at(0);
  return stored.dtype() == DType::Bool ? Expr(stored.integers().at(0) != 0) : Expr(stored.integers().at(0));
}

SourceValue filled(const SourceValue& pattern, const std::function<SourceValue(size_t)>& tensor_at, size_t& next) {
  if (pattern.kind() == Kind::Stored && !pattern.stored().tensor) {
    const SourceValue tensor = tensor_at(next++);
    return pattern.stored().wrapped ? number_in(tensor) : tensor;
  }
  if (pattern.kind() < Kind::List) return pattern;
  SourceValues parts = walk::parts_of(pattern);
  for (SourceValue& part : parts) part = filled(part, tensor_at, next);
  return walk::with_parts(pattern, parts);
}

void flatten(const SourceValue& value, const SourceType& declared, const std::string& path,
             std::vector<NamedSourceValue>& leaves) {
  const std::string name = path.empty() ? "0" : path;
  if (walk::has_open_length(value) || walk::is_marker(value)) {
    throw Error::unsupported("the run decides how many tensors the output {} has, but outputs are fixed at conversion",
                             name);
  }
  if (value.kind() == Kind::Complex) throw Error::unsupported("the output {} is a complex number, not a tensor", name);
  if (value.is_number() || value.is_tensor() || value.kind() == Kind::Stored) leaves.push_back({name, value});
  const SourceType& type = declared.kind == TypeKind::Optional ? declared.elements.at(0) : declared;
  const SourceValues parts = walk::parts_of(value);
  const SourceValues keys = walk::keys_of(value);
  for (size_t i = 0; i < parts.size(); ++i) {
    const std::string step = value.is_sequence() && i < type.fields.size() ? type.fields[i] : python_text(keys[i]);
    const bool by_position =
        (type.kind == TypeKind::Tuple || type.kind == TypeKind::Object) && i < type.elements.size();
    const SourceType& element = by_position             ? type.elements[i]
                                : type.elements.empty() ? any_type()
                                                        : type.elements.back();
    flatten(parts[i], element, path.empty() ? step : path + "." + step, leaves);
  }
}

}  // namespace

SourceValues Signature::arguments(const std::function<SourceValue(size_t)>& tensor_at) const {
  size_t next = 0;
  return filled(SourceValue::tuple(pattern), tensor_at, next).items();
}

SourceValues Signature::arguments(const std::vector<Tensor>& tensors) const {
  return arguments([&](size_t input) { return SourceValue(StoredTensor{tensors.at(input), inputs[input].name}); });
}

Signature bind_signature(const Program& program, const std::vector<InputSpec>& specs, const NamedTensors& given) {
  Signature signature;
  const std::vector<InputSlot> slots = fill_input_slots(program, specs, given, signature.size_conditions);
  PatternBuilder builder(signature.inputs);
  for (size_t parameter = 0; parameter < program.parameters.size(); ++parameter) {
    Slots own;
    for (const InputSlot& slot : slots) {
      if (slot.parameter == parameter) own.push_back(&slot);
    }
    const SourceType& type = program.variables[program.main.parameters[parameter]].type;
    signature.pattern.push_back(builder.build(program.parameters[parameter].name, type, own));
  }
  return signature;
}

std::vector<NamedSourceValue> flatten_outputs(const Program& program, const SourceValues& results) {
  std::vector<NamedSourceValue> leaves;
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string name = i < program.output_names.size() ? program.output_names[i]
                             : results.size() > 1            ? to_string(i)
                                                             : "";
    flatten(results[i], program.variables[program.main.results.at(i)].type, name, leaves);
  }
  // An ONNX graph may list one value twice, and keys such as "a.b" can repeat a path.
  std::map<std::string, int> uses;
  for (NamedSourceValue& leaf : leaves) {
    if (const int use = uses[leaf.name]++; use > 0) leaf.name += format_text("#{}", use);
  }
  return leaves;
}

}  // namespace lockstep
