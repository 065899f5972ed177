#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "parity/locate/sketch.h"
#include "parity/locate/value_store.h"
#include "parity/trials/replay.h"

namespace lockstep::parity {

/// Pairs the intermediates of two sides of which one, the *guest*, is only looked at, and only once. Its values are fed
/// to the *host*: the reference, unless that cannot take them. So it serves a recording, a runtime that only shows its
/// values, and a port whose values are a few percent off, in another dtype or in another layout.
class Pairing {
 public:
  struct HostValue {
    Intermediate intermediate;
    Sketch sketch;
    std::vector<size_t> readers;
    std::vector<std::string> keys;
  };

  struct Pair {
    /// The guest's value that is fed, and the one that it is converted from, among those that are kept.
    size_t guest = 0;
    size_t computed = 0;
    Likeness likeness;
  };

  /// Sees each paired value of the host beside the guest's in the same form. True feeds the guest's.
  using Visit = std::function<bool(size_t position, const Tensor& own, const Tensor& guests)>;

  static bool is_possible(const Sides& sides);
  /// `trial` must outlive it.
  Pairing(const Trials& trials, const Trial& trial);

  bool hosts_reference() const { return host_side_ == &trials_.sides().reference; }
  /// Everything here goes by position among these.
  const std::vector<HostValue>& values() const { return values_; }
  const std::map<size_t, Pair>& pairs() const { return pairs_; }
  /// A view cannot be fed, since that would change what it shows.
  bool can_feed(size_t position) const { return pairs_.contains(position) && !values_[position].intermediate.is_view; }
  /// The values just before one that are not fed, nearest first.
  std::vector<size_t> unfed_before(size_t position) const;

  /// Where the guest computes a paired value, and the narrowest dtype that it holds it in.
  Origin guest_origin(size_t position) const;
  DType guest_dtype(size_t position) const;
  /// What the guest gave op by op.
  const EngineResult& guest_outcome() const { return guest_outcome_; }
  /// The keys of a recording that found no counterpart.
  std::vector<std::string> unpaired_keys() const;

  /// Runs the host, and visits the pairs before `end`.
  EngineResult run_host(const Visit& visit, size_t end = SIZE_MAX) const;
  /// Of both sides so far.
  int runs() const { return runs_; }

 private:
  struct GuestValue {
    Sketch sketch;
    /// What a recording calls it.
    std::string key;
    std::vector<size_t> sources;
    /// Nothing for one that is not kept.
    std::vector<std::optional<size_t>> readers;
    /// The value that it is a cast, a quantization or a dequantization of.
    std::optional<size_t> converted_from;
    std::optional<size_t> converted_to;
  };

  void look_at_host();
  void look_at_guest();
  /// Takes the host's sketches anew, with the chosen pairs fed.
  void sketch_again(const std::function<bool(size_t position)>& feeds);
  /// Whether a value is a view of one that was fed the guest's, and so is like that for no merit of its own.
  bool shows_fed(size_t position, size_t guest) const;
  EngineResult observe_host(const std::function<void(size_t position, Tensor& value)>& look) const;
  Tensor guest_value(const Pair& pair, const Tensor& like) const;

  void match();
  void match_among(const std::vector<size_t>& guests);
  void fill_gaps();
  void follow_modules();
  void follow_conversions();
  /// Of a value and those that the guest may have merged with it, the one that is most like the guest's.
  std::pair<size_t, Likeness> nearest_from(size_t position, size_t guest) const;
  size_t last_conversion(size_t guest) const;
  bool refute();
  double score(size_t position, size_t guest, double distance, double nearest) const;
  bool keeps_order(size_t position, size_t guest) const;
  /// The nearest paired values that it is computed from, or that are computed from it.
  std::vector<size_t> paired_neighbours(size_t position, bool later) const;
  /// The one value that reads it, where that is as large and has no counterpart: the guest may have merged the two.
  std::optional<size_t> merged_reader(size_t position) const;

  const Trials& trials_;
  const Trial& trial_;
  const Side* host_side_;
  const Side* guest_side_;
  mutable Replay host_;
  mutable int runs_ = 0;

  std::vector<HostValue> values_;
  std::map<int64_t, std::vector<size_t>> by_count_;
  /// The guest's values that have as many elements as one of the host's.
  ValueStore kept_;
  std::vector<GuestValue> guests_;
  std::vector<std::string> unfit_keys_;
  EngineResult guest_outcome_;
  std::map<size_t, Pair> pairs_;
  /// Each is a position and one of the guest's values.
  std::set<std::pair<size_t, size_t>> fed_;
  std::set<std::pair<size_t, size_t>> refuted_;
};

}  // namespace lockstep::parity
