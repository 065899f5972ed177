#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "converter/program.h"
#include "converter/signature.h"
#include "core/model.h"
#include "parity/report.h"
#include "runtime/differentiate.h"

namespace lockstep {

/// A file of tensors, and its path for messages.
struct GivenTensors {
  std::string path;
  NamedTensors tensors;
};

struct VerifyOptions {
  uint64_t seed = 0;
  /// The stream of a native model's draws where the reference is a recording.
  RandomStream stream = RandomStream::Mt19937;
  /// One trial each. They come first.
  std::vector<GivenTensors> inputs;
  /// By default three, or one for each of `inputs`. Those beyond `inputs` are generated.
  std::optional<int> trials;
  /// Adds trials with zeros, ties, large magnitudes, NaN and infinities.
  bool edge_values = false;
  /// Either one makes the user's rule the only one, and the other is then 0.
  std::optional<double> rtol;
  std::optional<double> atol;

  std::optional<GradientOptions> gradients;
  /// By output name or by position among the floating outputs. Drawn from the seed where empty.
  NamedTensors cotangents;

  /// Compare every intermediate on a pass as well.
  bool layers = false;
  /// Where to write the smallest failing piece; empty for nowhere. It is made where its parent exists.
  std::string repro_folder;

  /// For native models.
  SessionOptions session;
  /// Where LibTorch runs: "cpu", "cuda" or "cuda:N".
  std::string reference_device = "cpu";
  /// For LibTorch and ONNX Runtime; 0 for all cores.
  int threads = 0;
  /// Called as each step starts. `total` grows when a result calls for more work.
  std::function<void(int done, int total, const std::string& step)> on_progress;
};

/// A source file as its own framework runs it: TorchScript and `torch.export` in LibTorch, ONNX in ONNX Runtime.
/// Both parts must outlive the call that they are given to.
struct SourceSide {
  const Program& program;
  const Signature& signature;
};

/// A converted model as Lockstep runs it. `path` names it in the report, and is empty where the model is the
/// reference's own conversion.
struct NativeSide {
  Model model;
  std::string path;
};

// These throw bad input where an option is out of range, the two sides take different inputs, or the reference
// rejects the first trial or a given file. A reference that cannot load its model makes the verdict inconclusive.

Report verify(const SourceSide& reference, const NativeSide& other, const VerifyOptions& options);
Report verify(const SourceSide& reference, const SourceSide& other, const VerifyOptions& options);

/// Against outputs recorded elsewhere: one file for each of `options.inputs`, keyed by output name or position.
Report verify(const std::vector<GivenTensors>& recorded, const NativeSide& other, const VerifyOptions& options);
Report verify(const std::vector<GivenTensors>& recorded, const SourceSide& other, const VerifyOptions& options);

}  // namespace lockstep
