#include "writer/translate.h"

#include "writer/assemble.h"
#include "writer/complex.h"
#include "writer/lowering.h"

namespace lockstep::writer {
namespace {

void refuse_complex(const Values& values, const std::vector<std::string>& names, std::string_view noun,
                    std::vector<UnsupportedOperator>& unsupported) {
  for (size_t i = 0; i < values.size(); ++i) {
    if (!is_complex(values[i].dtype())) continue;
    unsupported.push_back({.op = format_text("the {} '{}'", noun, printable(names.at(i))),
                           .count = 1,
                           .reason = format_text("it is {}, and runtimes of ONNX take no complex tensors; pass its "
                                                 "parts with torch.view_as_real and torch.view_as_complex",
                                                 values[i])});
  }
}

}  // namespace

std::vector<std::string> input_names(const Model& model) {
  std::vector<std::string> names;
  for (const ModelInput& input : model.inputs) names.push_back(input.name);
  for (const StateVariable& variable : model.state) names.push_back("state." + variable.name);
  return names;
}

Translation translate(const Model& model, int64_t opset) {
  if (opset < kOldestOpset || opset > kNewestOpset) {
    throw Error::bad_input("Lockstep writes the opsets from {} to {}, but not {}", kOldestOpset, kNewestOpset, opset);
  }
  const std::vector<std::string> inputs = input_names(model);
  std::vector<std::string> outputs = model.outputs;
  for (const StateVariable& variable : model.state) outputs.push_back("next_state." + variable.name);
  for (const size_t position : model.written) outputs.push_back("written." + model.inputs.at(position).name);
  if (outputs.empty()) throw Error::unsupported("the model gives no tensor, and an ONNX graph needs an output");

  const std::unique_ptr<Graph> graph = with_real_parts(*model.graph);
  Lowering lowering(*graph, opset);
  Translation translation = assemble(lowering.run(), inputs, outputs, opset);
  refuse_complex(model.graph->main().parameters, inputs, "input", translation.unsupported);
  refuse_complex(model.graph->main().results, outputs, "output", translation.unsupported);
  if (!translation.unsupported.empty()) translation.model.reset();
  return translation;
}

}  // namespace lockstep::writer
