#include "converter/program.h"

namespace lockstep {

std::string to_string(SourceFormat format) {
  switch (format) {
    case SourceFormat::TorchScript: return "TorchScript";
    case SourceFormat::Export: return "torch.export";
    case SourceFormat::Onnx: return "ONNX";
    case SourceFormat::Lockstep: return "Lockstep";
  }
  return {};
}

std::string to_string(const SourceType& type) {
  static constexpr const char* kNames[] = {"Any",    "None",  "bool",   "int",    "float",    "complex",
                                           "number", "str",   "Device", "Tensor", "Optional", "Union",
                                           "List",   "Tuple", "Dict",   "object"};
  if (!type.name.empty()) return type.name.substr(type.name.rfind('.') + 1);
  const std::string name = kNames[static_cast<int>(type.kind)];
  return type.elements.empty() ? name : name + "[" + join(type.elements, ", ") + "]";
}

VariableId Program::add_variable(SourceType type) {
  variables.push_back({std::move(type), std::nullopt});
  return static_cast<VariableId>(variables.size()) - 1;
}

VariableId Program::add_constant(SourceValue value, SourceType type) {
  const VariableId id = add_variable(std::move(type));
  variables[id].constant = std::move(value);
  return id;
}

}  // namespace lockstep
