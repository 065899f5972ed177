#include "converter/input_slots.h"

#include <algorithm>
#include <map>

#include "core/files/tensor_file.h"
#include "core/sizes/bindings.h"

namespace lockstep {
namespace {

using TypeKind = SourceType::Kind;

bool lies_under(const std::string& path, const std::string& ancestor) { return path.starts_with(ancestor + "."); }

SourceValue value_of(const PlainArgument& plain) {
  if (const auto* flag = std::get_if<bool>(&plain)) return *flag;
  if (const auto* integer = std::get_if<int64_t>(&plain)) return *integer;
  if (const auto* real = std::get_if<double>(&plain)) return *real;
  if (const auto* text = std::get_if<std::string>(&plain)) return *text;
  return {};
}

class SlotFiller {
 public:
  explicit SlotFiller(const Program& program) : program_(program) {
    for (size_t i = 0; i < program.parameters.size(); ++i) parameters_.emplace(program.parameters[i].name, i);
    std::vector<std::vector<std::string>> stated_paths(program.parameters.size());
    for (const ModelInput& input : program.stated_inputs) {
      stated_.emplace(input.name, &input);
      if (const std::optional<size_t> owner = owner_of(input.name)) stated_paths[*owner].push_back(input.name);
    }
    for (size_t i = 0; i < program.parameters.size(); ++i) {
      for (const std::string& path : stated_paths[i]) slots_.push_back({path, i});
      if (stated_paths[i].empty()) add_leaves(program.parameters[i].name, i, type_of_parameter(i));
    }
  }

  void take_specs(const std::vector<InputSpec>& specs) {
    for (const InputSpec& spec : specs) {
      if (spec.name.empty()) continue;
      InputSlot* slot = slot_at(spec.name);
      if (slot == nullptr) throw refusal(format_text("the model has no input named {}", spec.name));
      fill(*slot, spec);
    }
    auto next = slots_.begin();
    for (const InputSpec& spec : specs) {
      if (!spec.name.empty()) continue;
      next = std::find_if(next, slots_.end(), [&](const InputSlot& slot) {
        return !is_filled(slot) && !(spec.tensor() != nullptr && program_.parameters[slot.parameter].fixed);
      });
      if (next == slots_.end()) {
        throw refusal(format_text("too many inputs: the model takes {}, and got {}",
                                  count_of(std::ssize(slots_), "input"), specs.size()));
      }
      fill(*next, spec);
    }
  }

  void take_tensors(const NamedTensors& given) {
    std::map<size_t, const Tensor*> by_position;
    for (const auto& [key, tensor] : given) {
      if (InputSlot* slot = slot_at(key)) {
        if (!is_filled(*slot)) given_[slot->path] = type_of(tensor);
      } else if (const std::optional<size_t> position = position_of_key(key)) {
        by_position[*position] = &tensor;
      } else {
        throw refusal(format_text("the file of inputs has the key {}, which is no input of the model", key));
      }
    }
    size_t position = 0;
    for (const InputSlot& slot : slots_) {
      if (!may_be_tensor(slot)) continue;
      const auto found = by_position.find(position++);
      if (found != by_position.end() && !is_filled(slot)) given_.emplace(slot.path, type_of(*found->second));
    }
  }

  std::vector<InputSlot> finish(std::vector<Expr>& conditions) {
    for (const InputSlot& slot : slots_) {
      if (slot.tensor && binding_statement(slot) != nullptr) bind_symbols(slot, slot.tensor->type, false);
    }
    for (const InputSlot& slot : slots_) {
      if (given_.contains(slot.path) && binding_statement(slot) != nullptr) bind_symbols(slot, given_type(slot), true);
    }
    for (InputSlot& slot : slots_) {
      if (!is_filled(slot)) fill_from_files(slot);
      const SourceParameter& parameter = program_.parameters[slot.parameter];
      if (parameter.fixed && !(slot.plain && same_value(*slot.plain, *parameter.default_value))) {
        throw Error::bad_input("the model was exported with {}={}, and takes no other value", slot.path,
                               *parameter.default_value);
      }
      if (slot.tensor && binding_statement(slot) != nullptr) require_sizes(slot, conditions);
    }
    for (const Expr& condition : program_.size_conditions) conditions.push_back(sizes_.substitute(condition));
    return slots_;
  }

 private:
  const SourceType& type_of_parameter(size_t i) const { return program_.variables[program_.main.parameters[i]].type; }
  static bool is_filled(const InputSlot& slot) { return slot.tensor || slot.plain; }

  bool may_be_tensor(const InputSlot& slot) const {
    if (is_filled(slot)) return slot.tensor.has_value();
    const SourceType& type = type_of_parameter(slot.parameter);
    const TypeKind kind = type.kind == TypeKind::Optional ? type.elements.at(0).kind : type.kind;
    return !program_.parameters[slot.parameter].fixed && (kind == TypeKind::Any || kind >= TypeKind::Tensor);
  }

  void add_leaves(const std::string& path, size_t parameter, const SourceType& type) {
    const bool has_fields = type.kind == TypeKind::Tuple || !type.fields.empty();
    if (!has_fields || program_.parameters[parameter].default_value) return slots_.push_back({path, parameter});
    for (size_t i = 0; i < type.elements.size(); ++i) {
      add_leaves(path + "." + (i < type.fields.size() ? type.fields[i] : to_string(i)), parameter, type.elements[i]);
    }
  }

  /// The parameter with the longest name that starts the path.
  std::optional<size_t> owner_of(std::string path) const {
    while (!parameters_.contains(path)) {
      if (path.find('.') == std::string::npos) return std::nullopt;
      path.erase(path.rfind('.'));
    }
    return parameters_.at(path);
  }

  /// The slot with that path. A new one replaces the empty slots above and below it.
  InputSlot* slot_at(const std::string& path) {
    const auto found =
        std::find_if(slots_.begin(), slots_.end(), [&](const InputSlot& slot) { return slot.path == path; });
    if (found != slots_.end()) return &*found;
    const std::optional<size_t> owner = owner_of(path);
    if (!owner) return nullptr;
    std::erase_if(slots_, [&](const InputSlot& slot) {
      const bool overlaps = slot.parameter == *owner && (lies_under(slot.path, path) || lies_under(path, slot.path));
      if (overlaps && is_filled(slot)) throw Error::bad_input("the inputs {} and {} overlap", slot.path, path);
      return overlaps;
    });
    const auto is_later = [&](const InputSlot& slot) { return slot.parameter > *owner; };
    return &*slots_.insert(std::find_if(slots_.begin(), slots_.end(), is_later), {path, *owner});
  }

  static void fill(InputSlot& slot, const InputSpec& spec) {
    if (spec.tensor() != nullptr) slot.tensor = *spec.tensor();
    if (spec.plain() != nullptr) slot.plain = value_of(*spec.plain());
  }

  const ModelInput* statement(const InputSlot& slot) const {
    const auto found = stated_.find(slot.path);
    return found == stated_.end() ? nullptr : found->second;
  }

  /// A trace's example binds nobody.
  const ModelInput* binding_statement(const InputSlot& slot) const {
    return program_.traced ? nullptr : statement(slot);
  }

  TensorType given_type(const InputSlot& slot) const {
    TensorType type = given_.at(slot.path);
    const ModelInput* stated = statement(slot);
    if (stated != nullptr && stated->type.dtype == DType::C128 && type.dtype == DType::F64 &&
        type.rank() == stated->type.rank() + 1) {
      type = {DType::C128, {type.shape.begin(), type.shape.end() - 1}};
    }
    return type;
  }

  /// Gives the file's symbols the user's sizes, or with `as_examples` only their values for examples.
  void bind_symbols(const InputSlot& slot, const TensorType& type, bool as_examples) {
    const TensorType& stated = statement(slot)->type;
    if (type.dtype != stated.dtype || type.rank() != stated.rank()) {
      throw Error::bad_input("the input {} is {} in the model, and {} has another {}", slot.path, stated, type,
                             type.dtype != stated.dtype ? "dtype" : "rank");
    }
    for (int64_t axis = 0; axis < type.rank(); ++axis) {
      const std::string* name = stated.size(axis).symbol_name();
      if (name == nullptr || sizes_.find(*name) != nullptr) continue;
      sizes_.set(*name, as_examples ? Expr::size_symbol(*name, type.size(axis).integer()) : type.size(axis));
    }
  }

  void require_sizes(InputSlot& slot, std::vector<Expr>& conditions) const {
    const ModelInput& stated = *statement(slot);
    if (!slot.tensor->range) slot.tensor->range = stated.range;
    for (int64_t axis = 0; axis < stated.type.rank(); ++axis) {
      // Exporters to ONNX give one name to sizes that need not be equal, and its runtimes do not mind.
      if (program_.format == SourceFormat::Onnx && !stated.type.size(axis).is_constant()) continue;
      const Expr agrees = eq(slot.tensor->type.size(axis), sizes_.substitute(stated.type.size(axis)));
      if (!agrees.example()->truth()) {
        throw Error::bad_input("the input {} has the shape {} in the model, which {} does not fit along axis {}",
                               slot.path, sizes_.substitute(stated.type), slot.tensor->type, axis);
      }
      if (!agrees.is_constant()) conditions.push_back(agrees);
    }
  }

  void fill_from_files(InputSlot& slot) const {
    const SourceParameter& parameter = program_.parameters[slot.parameter];
    if (given_.contains(slot.path) && binding_statement(slot) == nullptr) {
      slot.tensor = {given_type(slot)};
    } else if (const ModelInput* stated = statement(slot)) {
      slot.tensor = {sizes_.substitute(stated->type), stated->range};
    } else if (parameter.default_value && slot.path == parameter.name) {
      slot.plain = parameter.default_value;
    } else {
      throw refusal(format_text("too few inputs: {} is missing", slot.path))
          .add_line(format_text("Describe it, as in --input '{}=f32[1,3,224,224]', or give real values with --inputs.",
                                slot.path));
    }
  }

  Error refusal(const std::string& message) const {
    std::vector<std::string> parameters;
    for (size_t i = 0; i < program_.parameters.size(); ++i) {
      const auto& [name, default_value, fixed] = program_.parameters[i];
      const std::string type =
          stated_.contains(name) ? to_string(stated_.at(name)->type) : to_string(type_of_parameter(i));
      parameters.push_back(format_text("{}: {}{}", name, type, default_value ? " = " + to_string(*default_value) : ""));
    }
    return Error(ExitCode::BadInput, message).add_line(format_text("It takes ({}).", join(parameters, ", ")));
  }

  const Program& program_;
  std::map<std::string, size_t> parameters_;
  std::map<std::string, const ModelInput*> stated_;
  std::map<std::string, TensorType> given_;
  std::vector<InputSlot> slots_;
  Bindings sizes_;
};

}  // namespace

std::vector<InputSlot> fill_input_slots(const Program& program, const std::vector<InputSpec>& specs,
                                        const NamedTensors& given, std::vector<Expr>& size_conditions) {
  SlotFiller filler(program);
  filler.take_specs(specs);
  filler.take_tensors(given);
  return filler.finish(size_conditions);
}

}  // namespace lockstep
