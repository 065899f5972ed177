#pragma once

#include <cstdint>
#include <optional>

#include "parity/report/report.h"

namespace lockstep::parity {

/// The user's rule, and every threshold of Lockstep's own.
///
/// An element's *spread* is how far it moves when the reference runs with noise in the last bit of each op. Its
/// *deviation* is the difference between the two sides, in spreads.
struct Policy {
  /// Where the user gives either, no rule of Lockstep's own judges the values.
  std::optional<Tolerance> tolerance;
  Budget budget;

  bool is_users() const { return tolerance || budget.is_given(); }

  // Telling rounding from a fault.

  /// The last op alone may differ by this many units in the last place, so such values need no yardstick.
  double last_places = 2;
  /// The RMS deviation that is still rounding. Sound kernels that sum in another order stay below 3.
  double deviation = 4;
  /// The same in half precision, whose kernels all sum in float32 and differ only in how often they round.
  double deviation_in_half = 2.5;
  /// An RMS over n elements may be larger by this over the root of n, by chance.
  double chance = 2;
  /// One element's deviation. Among millions, and with spreads estimated from a few runs, sound ones reach half of it.
  double element_deviation = 16;
  /// A few runs may move an element little by chance, so it gets the spread of elements no larger than itself, up to
  /// this many times its own; and four times as far while there have been only two.
  double borrowed_spread = 16;
  /// "No larger" reaches this many powers of two above it, and up to the second number where few are so small.
  int neighbouring_binades = 2;
  int chance_binades = 12;
  /// This share of the elements, and two more, may lie where rounding crosses a kink or a pole.
  double rare_share = 1e-3;
  /// This share may be NaN or infinite where only a noisy run of the reference is. More would leave little to compare.
  double unstable_share = 0.25;
  /// Within the default tolerance deviations count this much less, which leaves room for fast approximations.
  double slack = 8;
  /// The same where noise can only be put into the reference's inputs, and so shows less of its rounding.
  double slack_from_outside = 256;
  /// The same in float64, where constants in float32 and approximations to 1e-8 are usual.
  double slack_in_float64 = 1e8;
  /// The runs of each kind of noise double up to this many, while they might still explain a difference.
  int most_runs = 16;
  /// No further runs would explain a median deviation like this.
  double hopeless_deviation = 100;
  /// Where the reference's rounding error is this share of its values, they show nothing.
  double drowning_share = 0.25;
  /// Above this share, a pass comes with a warning.
  double coarse_share = 1e-3;
  /// A deep model's rounding is within this many epsilons. More is never granted on the other side's word.
  double unmeasured_epsilons = 256;
  /// Two sides whose errors against one float64 run are within this factor are inexact alike.
  double alike_ratio = 4;
  /// What is left of a gradient whose terms cancel is below this many epsilons of the largest gradient.
  double cancelled_epsilons = 4;

  // Finding a fault that is little larger than rounding.

  /// The other side runs in float64 too where it deviates by this many times the reference's own error.
  double suspect_ratio = 2.5;
  /// It need not do so again until it deviates by this much more than when that run cleared it.
  double suspect_growth = 1.3;
  /// A difference that stays in float64 is a fault above this many times the reference's own error. Constants that an
  /// exporter has folded or rounded stay below 2.
  double fault_ratio = 3;
  /// Or above this deviation in one element.
  double fault_element = 8;
  /// A float64 kernel's error, over what float32 allows the same op.
  double float64_share = 1e-5;
  /// The reference's own error is taken to be at least this share of the spread.
  double least_own_error = 0.25;

  // Locating.

  /// An op is allowed this many times the reference's own error in it, or this many epsilons.
  double op_ratio = 8;
  /// The epsilons that it is allowed where the reference's own error is not known.
  double unmeasured_op_epsilons = 32;
  /// The epsilons of float32 that it is allowed where both sides are widened to float64.
  double widened_op_epsilons = 0.5;
  /// Fewer values than this may have little error by chance.
  int64_t few_values = 32;
  /// Float64 kernels are held to 1e-7 at the outputs, and many use no more accurate approximations than they must.
  double float64_epsilon = 1e-12;
  /// An op's *severity* is its own error over what it is allowed. Up to this it agrees.
  double agreeing_severity = 4;
  /// No sound op comes near this, so the first such op is the first at fault.
  double clear_severity = 30;
  /// Values further apart than this share of their size are not taken for one another by value alone.
  double alike_share = 0.7;
  /// Where an op rounds to codes inside, this share of them may fall on the other side of a step. Float32 accounts for
  /// a tenth of that at most, while an error of a hundredth of a step moves ten times as many.
  double stepped_share = 1e-3;
  /// A value lies on a half step within this many steps: 4 epsilons of float32, in operands that span 256 codes.
  double on_step = 1.2e-4;

  // Ranking the ops of a port that loses precision on purpose.

  /// Bisection ends once this many ops are known to lose most, and looks into no group with a smaller share than this.
  int ranked_losses = 5;
  double least_loss = 0.01;
  /// Nor does it start on another group after this many runs of either side.
  int ranking_runs = 40;
  /// No choice of 8 bits or more explains an op's own error of this share of its values.
  double lossy_share = 0.25;
  /// A port whose SQNR changes by this many decibels when it runs op by op is not the same port that way.
  double optimized_decibels = 6;

  // Budgets that a useless port would meet too.

  /// Values that go with the reference's by less than this carry next to nothing of them.
  double least_correlation = 0.25;
  /// An example is lost where its error is this share of its values, or this many times what the budget allows.
  double lost_share = 0.5;
  double lost_ratio = 3;
  /// The ratio holds from this many values on.
  int64_t steady_values = 8;

  // Data sets.

  /// Beyond this many samples of a tensor, one is kept whole only if it shows something new.
  size_t kept_samples = 32;

  // Steering.

  /// The trials that steering may add for values, for sizes, and for the rows of tables.
  int most_steered_trials = 12;
  /// The bytes that the ops of all searches may read and write. It bounds their time, the same on every machine.
  double search_bytes = 8e9;
  /// No size is sought beyond this, nor inputs of more elements than this and four times the example's.
  int64_t largest_size = 4100;
  int64_t most_elements = int64_t{1} << 21;
  /// An axis of positions is tried at this length or the longest that is affordable, to pass a window or a table's end.
  int64_t long_size = 600;
  /// Affordable are trials whose weights times input elements come to this, about a second's work.
  double affordable_products = 5e10;
  /// A model with state is called this many times more, as far as that is affordable, to fill a buffer or a counter.
  int further_calls = 16;
  /// How far inputs are scaled to reach a comparison, where both sides have one graph. Beyond it most models only
  /// saturate. A branch, or a comparison in one of two models, is sought further.
  double largest_scale_alone = 16;
};

}  // namespace lockstep::parity
