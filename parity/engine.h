#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/origin.h"
#include "core/tensor.h"
#include "parity/draw_tape.h"
#include "runtime/differentiate.h"

// Something that runs a model, as the reference or as the other side. All tensors here are on the host.
namespace lockstep {

struct Program;
struct Signature;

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
};

struct EngineResult {
  NamedTensors outputs;
  /// Named and ordered as by `GradientSession`.
  NamedTensors gradients;
  std::vector<Tensor> exposed;
};

/// One copy of a model. Its state carries over from each call to the next.
class Instance {
 public:
  Instance() = default;
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  virtual ~Instance() = default;

  /// Either all calls to one instance have an observer, or none has. Throws bad input where the model rejects the
  /// inputs, and unsupported where the engine cannot run it.
  virtual EngineResult call(const EngineCall& call) = 0;

  /// A buffer or attribute as it is now; no tensor where the engine knows none of that name.
  virtual Tensor state(const std::string& /*name*/) const { return {}; }
};

class Engine {
 public:
  struct Abilities {
    bool widens = false;
    bool observes = false;
    bool differentiates = false;
    bool exposes = false;
  };

  Engine() = default;
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  virtual ~Engine() = default;

  /// For reports: "LibTorch 2.13.0", "ONNX Runtime 1.24.2".
  virtual std::string name() const = 0;
  virtual Abilities abilities() const = 0;

  /// A fresh copy, in the state that the model was saved in. With `widen_to` (f32 or f64), it widens every narrower
  /// floating tensor to that, starting with the inputs, while draws and pooling windows stay as they were.
  /// Throws unsupported where the engine cannot load the model.
  virtual std::unique_ptr<Instance> start(std::optional<DType> widen_to) = 0;
};

enum class Role : uint8_t { Reference, Other };

/// The `onnxruntime` module exports this as `extern "C" lockstep_open_onnxruntime`. `inputs` are the names of the
/// tensors in a call, in order. `threads` is 0 for all cores.
using OpenOnnxRuntime = void(const std::string& path, const std::vector<std::string>& inputs, Role role, int threads,
                             std::unique_ptr<Engine>& engine);

/// The `torch` module exports this as `extern "C" lockstep_open_libtorch`. The program and the signature must outlive
/// the engine. Throws bad input where LibTorch has no such device.
using OpenLibTorch = void(const Program& program, const Signature& signature, const std::string& device, int threads,
                          std::unique_ptr<Engine>& engine);

}  // namespace lockstep
