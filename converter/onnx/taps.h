#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/graph/origin.h"

// A copy of a model with a node spliced in behind some of its values, so that whoever runs it can see and replace
// them as they pass. Unlike extra outputs, taps work inside loops and keep no value alive.
//
//   value, turn = lockstep.tap.Tap<index>(value, turn)
//
// `turn` is a float that goes from each tap of a graph to the next, which makes them run in the file's order.
namespace lockstep::onnx {

inline constexpr const char* kTapDomain = "lockstep.tap";
inline constexpr const char* kTapOperator = "Tap";
inline constexpr const char* kTapIndex = "index";
/// The folder from which a copy names its external data.
inline constexpr const char* kDataRoot = "/";
/// The index of a tap that nobody looks at.
inline constexpr int64_t kUnwatched = -1;

struct TapRequest {
  /// Tap every tensor. Otherwise only what the random nodes draw.
  bool intermediates = false;
  /// Close the shortcuts that ONNX Runtime takes with float16 and with bytes, and state an opset that it loads.
  bool exact = false;
  /// For the random nodes that have no seed of their own.
  uint64_t seed = 0;
};

struct Tap {
  /// As the reader gives them to the value.
  Origin origin;
  int result = 0;
  /// The taps of the values that this one is computed from.
  std::vector<int64_t> sources;
  /// Set where the tap is on a draw, and not on an intermediate: as in the native `random` op.
  std::string distribution;
  std::vector<double> parameters;
  /// The value's name in the file.
  std::string name;
  /// As in `Intermediate`.
  double scale = 0;
  double zero_point = 0;
};

struct TappedModel {
  /// Serialized; empty where the file serves as it is. External data stays where it is.
  std::string bytes;
  std::vector<Tap> taps;
};

TappedModel tap_model(const std::string& path, const TapRequest& request);

/// The `onnx` module exports this as `extern "C" lockstep_tap_onnx`.
using TapModel = void(const std::string& path, const TapRequest& request, TappedModel& model);

}  // namespace lockstep::onnx
