#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/error.h"
#include "core/graph/origin.h"
#include "core/sizes/expr.h"
#include "core/tensors/tensor.h"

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

  double at(double reference) const { return atol + (rtol * std::abs(reference)); }
};

/// What each output must reach over all trials together, for a port that loses precision on purpose.
struct Budget {
  std::optional<double> cosine;
  /// In decibels.
  std::optional<double> sqnr;
  /// The share of rows of logits whose largest value is at the same place.
  std::optional<double> top1;

  bool is_given() const { return cosine || sqnr || top1; }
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
  double reference_max = 0;
  /// The cosine, and the signal-to-noise ratio in decibels. Where some values are masked, each is the lower of that of
  /// all values and that of the rest.
  double cosine = 1;
  double sqnr = HUGE_VAL;
  /// The same for Pearson's coefficient, which is 0 for a constant against values that vary.
  double correlation = 1;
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
  /// The name of the rule that decided, and why in a phrase.
  std::string rule;
  std::string reason;
  /// The reference's, in the first trial: "f32[1,1000]".
  std::string type;
  Tolerance tolerance;
  Statistics statistics;
  std::optional<Yardstick> yardstick;
  /// The RMS difference, in spreads of the reference's own rounding; where that was measured.
  std::optional<double> deviation;
  ErrorMap map;
};

struct TrialReport {
  /// "x=f32[2,3]"
  std::vector<std::string> inputs;
  /// "generated", "zeros", or the file's path.
  std::string values;
  /// What it shows by itself, and the largest RMS error of an output, relative to its values.
  Verdict verdict = Verdict::Exact;
  double error = 0;
};

/// What the trials reached.
struct Coverage {
  /// One side of a condition that no trial came to.
  struct Gap {
    Origin origin;
    /// "branch", "loop", "raise", "comparison" or "bound"
    std::string kind;
    /// "true", "above 6"
    std::string outcome;
    /// It hides ops that never ran.
    bool is_control = false;
  };
  struct Axis {
    std::string name;
    int64_t least = 0;
    int64_t largest = 0;
  };
  /// The rows that an integer input can index, and those that it did.
  struct Table {
    std::string input;
    int64_t rows = 0;
    int64_t read = 0;
  };

  /// The sides of all branches, comparisons and bounds that the inputs bear on.
  int64_t targets = 0;
  int64_t reached = 0;
  std::vector<Gap> unreached;
  std::vector<Axis> axes;
  std::vector<Table> tables;
  std::vector<std::string> unchanged_outputs;
};

enum class LayerStatus : uint8_t {
  Agrees,
  Inherits,  ///< It differs only because its inputs do.
  NearTie,   ///< It chose otherwise between values that are equal to rounding.
  AtFault,
  Unpaired,  ///< The other side computes nothing like it.
  Loses,     ///< It adds an error of its own, in a port that loses precision on purpose.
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
  Capture,   ///< PyTorch's capture of a live module does not do what the module does.
  Rounding,  ///< No op is at fault: this is where rounding first differs.
  // In a port that loses precision on purpose.
  Precision,   ///< Its weights or its result have too few bits.
  Overflow,    ///< Its values are beyond the dtype's range, and become infinite.
  Underflow,   ///< Its values are too small to be held.
  Saturation,  ///< Its values are clipped to a range.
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

/// What one op of a lossy port costs.
struct Loss {
  Divergence place;
  /// Its position among the layers.
  size_t layer = 0;
  /// Of the outputs' squared error.
  double share = 0;
  double own_error = 0;
  /// An estimate for the outputs with this op and all that lose more kept wide; NaN where none can be made.
  double sqnr_if_wide = 0;
};

struct Ranking {
  /// The largest share first.
  std::vector<Loss> losses;
  /// How many of the first to keep wide, to meet the budget or else to halve the error.
  size_t keep_wide = 0;
  /// Most is lost after the last op, so none is listed.
  bool is_lost_after_ops = false;
  /// The trial that was ranked, and the SQNR of its outputs: op by op, and as the port runs for its users.
  size_t trial = 0;
  double sqnr = HUGE_VAL;
  double optimized_sqnr = HUGE_VAL;
  /// Of either side.
  int runs = 0;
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
  /// The name of the rule that decided, and what the verdict means in one sentence.
  std::string rule;
  std::string summary;

  /// The files, and what ran each. `other` is empty where the model was converted in memory.
  std::string model;
  std::string other;
  std::string reference_engine;
  std::string other_engine;
  uint64_t seed = 0;
  /// The user's, or the default of the worst output.
  Tolerance tolerance;
  Budget budget;

  std::vector<TrialReport> trials;
  /// How many of them, from the first, are the user's own.
  size_t examples = 0;
  Coverage coverage;
  /// The outputs, then the gradients.
  std::vector<OutputReport> outputs;
  std::vector<OutputReport> state;
  std::vector<OutputReport> written_inputs;
  /// The outputs of a half-precision model with both sides widened to float32.
  std::vector<OutputReport> widened;
  std::vector<DrawSite> draw_sites;

  std::optional<Divergence> first_divergence;
  /// Where a live module and the conversion of its capture part at sizes of 0 or 1: the condition that holds at those.
  std::optional<Expr> parting_sizes;
  /// In some trial a decision was proved to have fallen the other way by rounding.
  bool has_near_ties = false;
  /// For a port that loses precision on purpose: the narrowest dtype that only it has, and the ops that lose most.
  std::optional<DType> narrowed_to;
  Ranking ranking;
  /// The keys of a recording's intermediates that found no counterpart.
  std::vector<std::string> unpaired;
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
