#include "parity/recorded_engine.h"

#include <algorithm>
#include <utility>

#include "core/files/tensor_file.h"

namespace lockstep::parity {
namespace {

class RecordedInstance : public Instance {
 public:
  explicit RecordedInstance(const std::vector<EngineResult>& results) : results_(results) {}
  EngineResult call(const EngineCall& /*call*/) override { return results_.at(calls_++); }

 private:
  const std::vector<EngineResult>& results_;
  size_t calls_ = 0;
};

class RecordedEngine : public Engine {
 public:
  explicit RecordedEngine(std::vector<EngineResult> results) : results_(std::move(results)) {}

  std::string name() const override { return "recorded outputs"; }
  Abilities abilities() const override { return {.differentiates = true}; }
  std::unique_ptr<Instance> start(std::optional<DType> /*widen_to*/) override {
    return std::make_unique<RecordedInstance>(results_);
  }

 private:
  std::vector<EngineResult> results_;
};

EngineResult arrange(NamedTensors tensors, const EngineResult& like) {
  NamedTensors wanted = like.outputs;
  wanted.insert(wanted.end(), like.gradients.begin(), like.gradients.end());
  std::vector<std::string> names;
  for (const NamedTensor& named : wanted) names.push_back(named.name);

  // What `run --grad` wrote serves for the outputs alone, too.
  std::erase_if(tensors, [&](const NamedTensor& named) {
    const bool is_gradient = named.name.starts_with("grad.") || named.name.starts_with("grad2.");
    return is_gradient && std::ranges::find(names, named.name) == names.end();
  });
  const std::vector<Tensor> matched = match_by_key(tensors, names, "output");

  EngineResult result;
  for (size_t i = 0; i < wanted.size(); ++i) {
    NamedTensors& group = i < like.outputs.size() ? result.outputs : result.gradients;
    group.push_back({names[i], restore_complex(matched[i], wanted[i].tensor.dtype())});
  }
  return result;
}

}  // namespace

std::unique_ptr<Engine> make_recorded_engine(const std::vector<GivenTensors>& files, const EngineResult& like) {
  std::vector<EngineResult> results;
  for (const GivenTensors& file : files) {
    try {
      results.push_back(arrange(file.tensors, like));
    } catch (Error& error) {
      error.add_line("in " + file.path);
      throw;
    }
  }
  return std::make_unique<RecordedEngine>(std::move(results));
}

}  // namespace lockstep::parity
