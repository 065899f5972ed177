#include "tests/support/native_models.h"

namespace lockstep {

Model native_model(const TensorTypes& inputs, const std::function<Values(Graph&, const Values&)>& build) {
  Model model{.graph = std::make_shared<Graph>()};
  Values parameters;
  for (const TensorType& type : inputs) {
    model.inputs.push_back({format_text("x{}", parameters.size()), type, {}});
    parameters.push_back(model.graph->parameter(type));
  }
  model.graph->main().results = build(*model.graph, parameters);
  for (size_t i = 0; i < model.graph->main().results.size(); ++i) model.outputs.push_back(std::to_string(i));
  return model;
}

Tensor floats(const std::vector<double>& values) {
  return Tensor::from_reals(DType::F32, {std::ssize(values)}, values);
}

testing::AssertionResult throws_error(ExitCode code, std::string_view words, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    if (error.code() == code && std::string_view(error.what()).find(words) != std::string_view::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "exit " << static_cast<int>(error.code()) << ": " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace lockstep
