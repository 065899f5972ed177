#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/error.h"
#include "core/origin.h"
#include "core/tensor.h"

namespace lockstep {

/// From best to worst, so the verdict on several things is the largest of theirs.
enum class Verdict : uint8_t { Exact, Close, Rounding, Inconclusive, Mismatch };

std::string to_string(Verdict verdict);
constexpr bool passes(Verdict verdict) { return verdict <= Verdict::Rounding; }
ExitCode exit_code(Verdict verdict);

/// A value passes where |other - reference| <= atol + rtol * |reference|.
struct Tolerance {
  double rtol = 0;
  double atol = 0;
  bool from_user = false;
};

/// One element of an output, and its error by some measure.
struct Extreme {
  double error = 0;
  int trial = 0;
  Dims index;
  double reference = 0;
  double other = 0;
};

struct SpecialValues {
  int64_t nan = 0;
  int64_t infinite = 0;
};

/// How two tensors differ, or two series of them. A misplaced NaN or infinity makes `max_abs` infinite;
/// the other errors are over the elements that are finite on both sides.
struct Statistics {
  int64_t count = 0;
  /// Elements that are not equal, and those of them outside the tolerance.
  int64_t unequal = 0;
  int64_t outside = 0;
  /// Elements where one side has a NaN or an infinity that the other has not.
  int64_t misplaced = 0;
  Extreme max_abs;
  Extreme max_rel;
  /// In units of the last place of the reference's value.
  double max_ulp = 0;
  double rms = 0;
  double reference_rms = 0;
  double cosine = 1;
  SpecialValues reference_special;
  SpecialValues other_special;
  /// For what may be logits: the rows along the last axis, and those whose largest element is at the same place.
  int64_t rows = 0;
  int64_t top1_agreeing = 0;
};

/// Both sides' RMS errors against a float64 run.
struct Yardstick {
  double reference_error = 0;
  double other_error = 0;
  /// The other side's error over the reference's.
  double ratio = 0;
};

/// Where an output's error lies, in its worst trial.
struct ErrorMap {
  /// The count of errors in each power of ten from 10^lowest_exponent up. Equal elements are left out.
  int lowest_exponent = 0;
  std::vector<int64_t> histogram;
  /// The largest error in each cell of a grid over the last axis (columns) and all the others (rows).
  Dims dims;
  int rows = 0;
  int columns = 0;
  std::vector<double> cells;
};

struct OutputReport {
  std::string name;
  Verdict verdict = Verdict::Exact;
  /// Why, in a phrase.
  std::string reason;
  /// The reference's, in the first trial: "f32[1,1000]".
  std::string type;
  Tolerance tolerance;
  Statistics statistics;
  std::optional<Yardstick> yardstick;
  ErrorMap map;
};

struct TrialReport {
  /// "x=f32[2,3]"
  std::vector<std::string> inputs;
  /// "generated", "zeros", or the file's path.
  std::string values;
};

enum class LayerStatus : uint8_t {
  Agrees,
  Inherits,  ///< It differs only because its inputs do.
  NearTie,   ///< It chose otherwise between values that are equal to rounding.
  AtFault,
  Unpaired,  ///< The other side computes nothing like it.
};

/// One intermediate of the reference. Errors are RMS, relative to the value's own.
struct Layer {
  Origin origin;
  int result = 0;
  std::string type;
  LayerStatus status = LayerStatus::Unpaired;
  /// Its counterpart on the other side.
  Origin other;
  /// As both sides run freely, and when the other side is fed the reference's own inputs.
  double accumulated_error = 0;
  double own_error = 0;
  /// The largest own error that rounding explains.
  double allowed_error = 0;
};

enum class Cause : uint8_t {
  Mapping,       ///< The op was converted to something else.
  Difference,    ///< Two files differ at the op.
  Kernel,        ///< The device's kernel is wrong, and the plain one right.
  Optimization,  ///< The op is right alone, and wrong once fused or optimised.
  Gradient,
  Draw,      ///< The op draws from another distribution.
  Rounding,  ///< No op is at fault: this is where rounding first differs.
};

struct Divergence {
  /// In the reference, and on the other side.
  Origin origin;
  Origin other;
  Cause cause = Cause::Mapping;
  /// What is wrong there, in a sentence.
  std::string detail;
  /// Ops just before it that the other side has merged or lacks, in which the fault may lie as well.
  std::vector<Origin> merged_with;
};

struct DrawSite {
  Origin origin;
  std::string distribution;
  /// Over all trials.
  int64_t draws = 0;
  /// "replayed", "seeded" or "unpaired".
  std::string pinned;
};

struct Report {
  Verdict verdict = Verdict::Inconclusive;
  /// What it means, in one sentence.
  std::string summary;

  /// The files, and what ran each. `other` is empty where the model was converted in memory.
  std::string model;
  std::string other;
  std::string reference_engine;
  std::string other_engine;
  uint64_t seed = 0;
  /// The user's, or the default of the worst output.
  Tolerance tolerance;

  std::vector<TrialReport> trials;
  /// The outputs, then the gradients.
  std::vector<OutputReport> outputs;
  std::vector<OutputReport> state;
  /// The outputs of a half-precision model with both sides widened to float32.
  std::vector<OutputReport> widened;
  std::vector<DrawSite> draw_sites;

  std::optional<Divergence> first_divergence;
  /// After a mismatch, or on request.
  std::vector<Layer> layers;
  /// The user asked for all the layers.
  bool all_layers = false;
  std::vector<std::string> warnings;
  /// The ops that ran on the CPU because the device lacks them.
  std::vector<std::string> host_ops;
  /// What shows the failure again, in the folder of `--repro`.
  std::string repro_folder;
  std::string repro_command;
};

std::string to_string(LayerStatus status);
std::string to_string(Cause cause);

}  // namespace lockstep
