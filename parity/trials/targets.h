#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "parity/trials/graph_facts.h"
#include "parity/trials/trials.h"

namespace lockstep::parity {

/// One side of a branch, a comparison or a bound in either graph, which some trial should reach.
struct Target {
  enum class Kind : uint8_t { Branch, Loop, Comparison, Bound };

  Kind kind = Kind::Branch;
  Origin origin;
  /// "true", "above 6"
  std::string outcome;
  /// What it is compared with, where that is one number.
  std::optional<double> threshold;
  /// The reference's input whose elements it compares as they are, and how they were shifted on the way.
  std::optional<Provenance> provenance;
  bool depends_on_values = true;
  bool only_raises = false;
  /// It decides for a few values at a time, and the other model is not known to do so at the same threshold.
  bool is_disputed = false;
  bool is_reached = false;
  /// Its op has run, and so does not lie within a branch that was not taken.
  bool is_met = false;

  bool is_control() const { return kind == Kind::Branch || kind == Kind::Loop; }
};

/// Runs the two sides' graphs to see which targets inputs reach. That is cheaper than a trial, and changes no state.
class Targets {
 public:
  explicit Targets(const Trials& trials);

  struct Sight {
    std::set<size_t> met;
    /// How many elements reached each target; for one that is not disputed, 1 stands for any number.
    std::map<size_t, int64_t> reached;
    /// The graphs ran, and gave no NaN or infinity.
    bool is_sane = true;
  };

  const std::vector<Target>& list() const { return targets_; }
  /// Values that a graph looks up an input among, as `isin` does, by the reference's input.
  const std::set<std::pair<size_t, double>>& landmarks() const { return landmarks_; }
  Sight look(const std::vector<Tensor>& inputs);
  bool reaches_more(const Sight& sight, bool only_control) const;
  /// Counts what a trial reaches, and moves the graphs' state on with it.
  void note(const Trial& trial);
  bool has_budget() const { return bytes_ < trials_.policy().search_bytes; }

 private:
  /// What one node decides: its first input against `operand`, or against `kink` where that is 0.
  struct Test {
    size_t operand = 0;
    double kink = 0;
    /// True and false, or above and below.
    size_t first = 0;
    std::optional<size_t> second;
  };
  struct Watched {
    const Side* side;
    std::map<const Node*, std::vector<Test>> tests;
    std::vector<Tensor> state;
  };

  void watch(const Side& side);
  size_t add(const Side& side, const Node& node, Target target);
  void add_control(Watched& watched, const Node& node);
  void add_thresholds(Watched& watched, const Node& node, const std::optional<Provenance>& provenance);
  void find_disputes();
  void observe(const Test& test, const std::vector<Tensor>& inputs, const Tensor& result, Sight& sight) const;
  Sight run(const Stimulus& stimulus, bool moves_on);

  const Trials& trials_;
  std::shared_ptr<Device> device_;
  std::vector<Watched> watched_;
  std::vector<Target> targets_;
  /// The rounds of an unrolled loop share their targets.
  std::map<std::tuple<const Side*, int64_t, std::string, std::string>, size_t> by_place_;
  std::vector<const Side*> owners_;
  std::set<std::pair<size_t, double>> landmarks_;
  double bytes_ = 0;
};

}  // namespace lockstep::parity
