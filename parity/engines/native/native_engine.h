#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "parity/engines/registry.h"
#include "runtime/execution/interpreter.h"
#include "runtime/execution/session.h"

namespace lockstep::parity {

/// Lockstep's own runtime. Its intermediates are the model's probes, and a handle is an index into them.
class NativeEngine : public Engine {
 public:
  /// It runs the graph of the request's subject, which also gives the inputs and their conditions.
  explicit NativeEngine(const EngineRequest& request);

  std::string name() const override;
  Abilities abilities() const override {
    return {.draws = true,
            .widens = true,
            .observes = true,
            .replaces = true,
            .differentiates = true,
            .exposes = true,
            .runs_graph = true};
  }
  std::unique_ptr<Instance> start(std::optional<DType> widen_to) override;
  std::vector<std::string> optimizations() const override;
  std::unique_ptr<Engine> without(const std::string& optimization) const override;
  std::vector<std::string> host_ops() const override;
  std::vector<std::string> save(const std::string& folder, const Model* piece) const override;

 private:
  /// Made on first use, and shared by the instances so that they share its plans.
  const Session& session(std::optional<DType> widen_to = std::nullopt);
  /// A float64 run is on the CPU whatever the device.
  SessionOptions session_options(std::optional<DType> widen_to = std::nullopt) const;

  SessionOptions options_;
  RandomStream stream_;
  std::map<std::optional<DType>, std::unique_ptr<Session>> sessions_;
};

/// Records a native run's draws on a tape, or replays the tape's.
class TapeDraws : public Draws {
 public:
  TapeDraws(DrawTape& tape, RandomStream stream) : tape_(tape), seeded_(seeded_draws(tape.seed(), stream)) {}
  void draw(const Node& node, const std::vector<Tensor>& inputs, const Tensor& output) override;

 private:
  DrawTape& tape_;
  std::unique_ptr<Draws> seeded_;
};

using NodeCallback = decltype(InterpreterOptions::on_node);

/// The callback that shows a model's probes to `observer`. Both must outlive it.
NodeCallback watch_probes(const Model& model, const Observer& observer);

/// `inputs` in the dtypes of a model that may have been widened.
std::vector<Tensor> cast_inputs(const Model& model, std::vector<Tensor> inputs);

}  // namespace lockstep::parity
