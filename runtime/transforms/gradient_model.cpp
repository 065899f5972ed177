#include "runtime/transforms/gradient_model.h"

#include <map>

#include "core/graph/rewriter.h"
#include "ops/build.h"
#include "runtime/planning/liveness.h"

namespace lockstep {
namespace {

/// The floating parameters that the graph uses, in the model's order.
Values used_parameters(const Model& model) {
  std::map<std::string, Value> by_name;
  const auto note = [&](const Values& values) {
    for (const Value value : values) {
      if (value && value.constant() && is_floating(value.dtype())) by_name.emplace(value.name(), value);
    }
  };
  for (const Node* node : model.graph->main().nodes) note(values_read_by(*node));
  note(model.graph->main().results);
  Values parameters;
  for (const std::string& name : model.parameters) {
    if (auto entry = by_name.extract(name)) parameters.push_back(entry.mapped());
  }
  return parameters;
}

/// Copies a graph so that each name has one constant, however many the conversion made of it.
class NamedCopier final : public Rewriter {
 public:
  using Rewriter::Rewriter;

  Value rewrite_constant(Value source) override {
    if (source.name().empty()) return Rewriter::rewrite_constant(source);
    Value& known = by_name_[source.name() + to_string(source)];
    if (!known) known = Rewriter::rewrite_constant(source);
    return known;
  }

 private:
  std::map<std::string, Value> by_name_;
};

/// Adds an input that must have the shape of `output`, which may not be known before the run.
Value add_cotangent(Model& model, Value output, const std::string& name) {
  Graph& graph = *model.graph;
  TensorType type = output.type();
  for (Expr& size : type.shape) size = size.is_constant() ? size : graph.fresh_size("cotangent");
  const Value cotangent = graph.parameter(type);
  Values& parameters = graph.main().parameters;
  parameters.pop_back();
  parameters.insert(parameters.begin() + std::ssize(model.inputs), cotangent);
  model.inputs.push_back({"cotangent of " + name, type, {}});
  ops::check_that(graph, same_shape(type.shape, output.shape()),
                  format_text("the cotangent of '{}' must have its shape", name));
  return ops::reshaped(cotangent, output.shape());
}

Values or_zeros(Values gradients, const Values& wrt) {
  for (size_t i = 0; i < wrt.size(); ++i) gradients[i] = gradients[i] ? gradients[i] : ops::zeros_like(wrt[i]);
  return gradients;
}

}  // namespace

std::vector<std::string> differentiated_names(const Model& model, const GradientOptions& options) {
  std::vector<std::string> names;
  for (const ModelInput& input : model.inputs) {
    if (options.wrt != WithRespectTo::Parameters && is_floating(input.type.dtype)) names.push_back(input.name);
  }
  if (options.wrt == WithRespectTo::Inputs) return names;
  for (const Value parameter : used_parameters(model)) names.push_back(parameter.name());
  return names;
}

Model with_gradients(const Model& model, const GradientOptions& options, bool weighted) {
  return with_gradients(model, model, options, weighted);
}

Model with_gradients(const Model& model, const Model& original, const GradientOptions& options, bool weighted) {
  if (options.order < 1 || options.order > 2)
    throw Error::bad_input("a gradient's order is 1 or 2, not {}", options.order);
  Model result = model;
  result.graph = std::make_shared<Graph>();
  NamedCopier copier(*model.graph, *result.graph);
  copier.run();
  for (Probe& probe : result.probes) probe.value = copier.mapped(probe.value);
  Block& main = result.graph->main();

  Values wrt;
  for (size_t i = 0; i < model.inputs.size() && options.wrt != WithRespectTo::Parameters; ++i) {
    if (is_floating(model.inputs[i].type.dtype)) wrt.push_back(main.parameters[i]);
  }
  if (options.wrt != WithRespectTo::Inputs) {
    for (const Value parameter : used_parameters(original)) wrt.push_back(copier.rewrite_constant(parameter));
  }

  Values terms;
  Values cotangents;
  for (size_t i = 0; i < model.outputs.size(); ++i) {
    const Value output = main.results[i];
    if (!is_floating(output.dtype())) continue;
    terms.push_back(output);
    cotangents.push_back(weighted ? add_cotangent(result, output, model.outputs[i]) : ops::filled_like(output, 1));
  }
  for (int order = 1; order <= options.order; ++order) {
    terms = or_zeros(gradients_of(terms, cotangents, wrt), wrt);
    main.results.insert(main.results.begin() + std::ssize(result.outputs), terms.begin(), terms.end());
    for (const std::string& name : differentiated_names(original, options)) {
      result.outputs.push_back((order == 1 ? "grad." : "grad2.") + name);
    }
    cotangents.clear();
    for (const Value gradient : terms) cotangents.push_back(gradient * 2);
  }
  return result;
}

}  // namespace lockstep
