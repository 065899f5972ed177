#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "parity/engines/engine.h"
#include "parity/report/report.h"

namespace lockstep {

inline constexpr int kDefaultTrials = 3;

/// A file of tensors, and its path for messages.
struct GivenTensors {
  std::string path;
  NamedTensors tensors;
};

struct VerifyOptions {
  uint64_t seed = 0;
  /// One trial each. They come first.
  std::vector<GivenTensors> inputs;
  /// Gives further ones until it gives nothing. Each is dropped after its trial, unless the model keeps state.
  std::function<std::optional<GivenTensors>()> examples;
  /// How many there are with those, for the progress; 0 where that is not known.
  int example_count = 0;
  /// By default three, or one for each that is given. Those beyond are generated, and steering may add more.
  std::optional<int> trials;
  /// Adds trials with zeros, ties, large magnitudes, NaN and infinities.
  bool edge_values = false;

  /// Any of these makes the user's rule the only one. Where one tolerance is given, the other is 0.
  std::optional<double> rtol;
  std::optional<double> atol;
  Budget budget;

  std::optional<GradientOptions> gradients;
  /// By output name or by position among the floating outputs. Drawn from the seed where empty.
  NamedTensors cotangents;
  /// Take ones in place of drawing them, for a side that computes only the gradients of the plain sum.
  bool unit_cotangents = false;

  /// Compare every intermediate on a pass as well.
  bool layers = false;
  /// Where to write the smallest failing piece; empty for nowhere. It is made where its parent exists.
  std::string repro_folder;

  /// For the runs of the sides' graphs; 0 for all cores.
  int threads = 0;
  /// Called as each step starts. `total` grows when a result calls for more work.
  std::function<void(int done, int total, const std::string& step)> on_progress;
};

/// Throws bad input where an option is out of range, the two sides take different inputs, or the reference rejects the
/// first trial or a given file. A reference that cannot load its model makes the verdict inconclusive.
Report verify(Engine& reference, Engine& other, const VerifyOptions& options);

}  // namespace lockstep
