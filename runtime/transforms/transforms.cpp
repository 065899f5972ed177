#include "runtime/transforms/transforms.h"

#include "core/graph/rewriter.h"
#include "ops/build.h"
#include "runtime/planning/liveness.h"

namespace lockstep {
namespace {

class Pruner final : public Rewriter {
 public:
  Pruner(const Graph& source, Graph& target) : Rewriter(source, target), live_(source) {}

 private:
  void rewrite(const Node& node) override {
    if (live_.contains(&node)) Rewriter::rewrite(node);
  }

  LiveNodes live_;
};

class Widener final : public Rewriter {
 public:
  Widener(const Graph& source, Graph& target, DType dtype) : Rewriter(source, target), dtype_(dtype) {}

  DType widen(DType dtype) const {
    if (is_complex(dtype)) return dtype_ == DType::F64 ? DType::C128 : dtype;
    return is_floating(dtype) && size_of(dtype) < size_of(dtype_) ? dtype_ : dtype;
  }

 private:
  Value rewrite_constant(Value source) override {
    return target().constant(source.constant().to(widen(source.dtype())), source.name());
  }

  TensorType rewrite_type(const TensorType& type) override { return {widen(type.dtype), type.shape}; }

  void rewrite(const Node& node) override {
    if (!node.bodies().empty()) {
      Rewriter::rewrite(node);
    } else if (depends_on_bits(node)) {
      keep_narrow(node);
    } else {
      Attributes attributes = node.attributes();
      for (size_t i = 0; i < attributes.size(); ++i) {
        if (node.op().attributes[i].type != AttributeType::DType) continue;
        for (Expr& item : attributes[i].items) item = static_cast<int>(widen(static_cast<DType>(item.integer())));
      }
      map(node.outputs(), target().add(node.op(), mapped(node.inputs()), std::move(attributes)).outputs());
    }
  }

  static bool depends_on_bits(const Node& node) {
    return node.is("random") ||
           (node.is("bitcast") && real_dtype(node.input().dtype()) != real_dtype(node.output().dtype()));
  }

  void keep_narrow(const Node& node) {
    Values inputs;
    for (const Value input : node.inputs())
      inputs.push_back(input ? ops::to_dtype(mapped(input), input.dtype()) : input);
    const Value output = copy(node, inputs).front();
    map(node.output(), ops::to_dtype(output, widen(output.dtype())));
  }

  DType dtype_;
};

}  // namespace

Model rewritten(const Model& model, Rewriter& rewriter, std::shared_ptr<Graph> target) {
  rewriter.run();
  Model result = model;
  result.graph = std::move(target);
  result.probes.clear();
  for (const Probe& probe : model.probes) {
    if (rewriter.is_mapped(probe.value))
      result.probes.push_back({rewriter.mapped(probe.value), probe.origin, probe.result});
  }
  return result;
}

Model pruned(const Model& model) {
  auto target = std::make_shared<Graph>();
  Pruner pruner(*model.graph, *target);
  return rewritten(model, pruner, target);
}

Model widened(const Model& model, DType dtype) {
  auto target = std::make_shared<Graph>();
  Widener widener(*model.graph, *target, dtype);
  Model result = rewritten(model, widener, target);
  for (ModelInput& input : result.inputs) input.type.dtype = widener.widen(input.type.dtype);
  for (StateVariable& variable : result.state)
    variable.initial = variable.initial.to(widener.widen(variable.initial.dtype()));
  return result;
}

}  // namespace lockstep
