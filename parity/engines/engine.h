#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/graph/model.h"
#include "parity/engines/draw_tape.h"
#include "runtime/transforms/differentiate.h"

// Something that runs a model, as the reference or as the other side. All tensors here are on the host.
// Code outside this folder asks an engine what it can do, and never which one it is.
namespace lockstep {

class Engine;

/// For codes, where an engine sees the values that it rounds: the elements near a half step, each with its distance in
/// steps. No rounding error could have carried any other across.
using NearSteps = std::optional<std::map<int64_t, double>>;

/// A tensor result of a source instruction, as a run passes it.
struct Intermediate {
  Origin origin;
  /// Which of the instruction's tensor results, flattened depth first.
  int result = 0;
  /// The earlier intermediates of this call that it was computed from, each by its position among them. Only an
  /// engine that serves as a reference need say.
  std::vector<int64_t> sources;
  /// For the indices of a sort that may order equal values in any way: the tensor that was sorted.
  Tensor sorted;
  /// What names it in the engine's later calls; -1 where nothing does.
  int64_t handle = -1;
  /// It lies inside a branch or a loop, where a call cannot expose it.
  bool nested = false;
  /// It is a view of an operand, so a tensor put in its place would change that operand too.
  bool is_view = false;
  /// It changes the width of floats, and a run in another dtype may lack it.
  bool is_cast = false;
  /// It is a number that the model's own code reads, and may decide anything by.
  bool is_read_out = false;
  /// It holds codes that the operator has rounded from real values, which it does not show.
  bool is_requantized = false;
  NearSteps near_steps;
  /// What the model's file calls it; may be empty.
  std::string name;
  /// For codes that stand for `scale * (code - zero_point)`, where the model states those. Otherwise the scale is 0.
  double scale = 0;
  double zero_point = 0;
};

/// Sees an intermediate's value, which need only live for the call. It may put another tensor of the same dtype and
/// sizes in its place, which the rest of the run then reads.
using Observer = std::function<void(const Intermediate& intermediate, Tensor& value)>;

struct GradientRequest {
  GradientOptions options;
  /// One for each floating output.
  std::vector<Tensor> cotangents;
  /// An intermediate's handle. Its square then stands in for the outputs, which narrows a wrong gradient down.
  std::optional<int64_t> from;
};

struct EngineCall {
  /// In the order of the model's inputs. The engine leaves them unchanged.
  std::vector<Tensor> inputs;
  DrawTape& draws;
  /// With an observer the engine goes op by op, with nothing fused, and holds no intermediate past its last use.
  Observer observer;
  std::optional<GradientRequest> gradients;
  /// The handles of intermediates to give back from a run that is otherwise fused as usual.
  std::vector<int64_t> exposed;
  /// The trial that it makes or repeats, counted from 0.
  size_t trial = 0;
};

/// All that one call does.
struct EngineResult {
  NamedTensors outputs;
  /// Named and ordered as by `GradientSession`.
  NamedTensors gradients;
  std::vector<Tensor> exposed;
  /// The buffers and attributes that the instance's calls have changed so far, as they are now.
  NamedTensors state;
  /// What the model left in each of its inputs; no tensor for one that it did not write. Empty where it wrote none.
  std::vector<Tensor> written;
  /// The call changed something that `state` does not show, so later calls may depend on this one.
  bool has_hidden_state = false;
  /// A hash of the integers and truth values that the model's own code made of floats, where no observer sees them.
  uint64_t decisions = 0;
};

/// One copy of a model. Its state carries over from each call to the next.
class Instance {
 public:
  Instance() = default;
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  virtual ~Instance() = default;

  /// Either all calls to one instance have an observer, or none has. Throws bad input where the model rejects the
  /// inputs, unsupported where Lockstep's own engine cannot run it, and inconclusive where another cannot.
  virtual EngineResult call(const EngineCall& call) = 0;

  /// A buffer or attribute as it is now, changed or not; no tensor where the engine knows none of that name.
  virtual Tensor state(const std::string& /*name*/) const { return {}; }
};

/// What is known of the model that an engine runs.
struct Subject {
  /// Its file, or a live module's class; empty for a model that was converted in memory.
  std::string label;
  std::vector<ModelInput> inputs;
  /// Conditions on the symbols of `inputs`, outside which it declares that it does not run.
  std::vector<Expr> size_conditions;
  /// Values of `inputs` that its file keeps, by name.
  NamedTensors example;
  /// It is a trace, which may have its example's sizes frozen in it.
  bool traced = false;
  /// The model as Lockstep reads it, with the same inputs. It steers the trials. Null where it does not convert.
  std::shared_ptr<const Model> graph;
  /// What it was made from: the file behind a conversion, or the live module behind a capture.
  Engine* source = nullptr;
  /// `graph` is from a trace of it, which has taken one way through each branch.
  bool graph_may_lack_branches = false;
};

class Engine {
 public:
  struct Abilities {
    /// It computes, and so takes any inputs. A recording has only the calls that it was made of.
    bool computes = true;
    /// It records and replays its random draws.
    bool draws = false;
    bool widens = false;
    /// It shows its intermediates to an observer, and goes on with what that puts in their place.
    bool observes = false;
    bool replaces = false;
    bool differentiates = false;
    bool exposes = false;
    /// What it runs is `Subject::graph`, and a handle is an index into that graph's probes.
    bool runs_graph = false;
  };

  explicit Engine(Subject subject) : subject_(std::move(subject)) {}
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  virtual ~Engine() = default;

  const Subject& subject() const { return subject_; }

  /// For reports: "LibTorch 2.13.0", "ONNX Runtime 1.24.2".
  virtual std::string name() const = 0;
  virtual Abilities abilities() const = 0;

  /// A fresh copy, in the state that the model was saved in. With `widen_to` (f32 or f64), it widens every narrower
  /// floating tensor to that, starting with the inputs, while draws and pooling windows stay as they were.
  /// Throws inconclusive where the engine cannot load the model.
  virtual std::unique_ptr<Instance> start(std::optional<DType> widen_to) = 0;

  /// The optimisations that it can leave out, and an engine like this one without one of them.
  virtual std::vector<std::string> optimizations() const { return {}; }
  virtual std::unique_ptr<Engine> without(const std::string& /*optimization*/) const { return nullptr; }

  /// The ops that have run on the CPU so far, because its device lacks them.
  virtual std::vector<std::string> host_ops() const { return {}; }

  /// Writes the model into a folder, or `piece` of its graph in its place. Gives the arguments with which
  /// `lockstep verify` runs it there as this engine does; none where it cannot.
  virtual std::vector<std::string> save(const std::string& /*folder*/, const Model* /*piece*/) const { return {}; }

 private:
  Subject subject_;
};

}  // namespace lockstep
