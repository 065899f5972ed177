#pragma once

#include <memory>
#include <optional>

#include "parity/locate/locate.h"

namespace lockstep::parity {

/// Looks inside the trials op by op: whether near ties explain a difference, and where the worst one arises.
class Investigation {
 public:
  /// It adds to the report's layers, ranking, first divergence and repro.
  Investigation(const Trials& trials, Report& report) : trials_(trials), report_(report) {}

  /// Marks the samples that differ, where near ties explain them all.
  void seek_near_ties(Examination& examination);
  /// Keeps the examination if it is the worst so far.
  void consider(std::unique_ptr<Examination> examination);
  bool has_failure() const { return worst_ && worst_->has_mismatch(); }

  /// An output that never changed shows nothing, but the values that it is made of may. True where those agree op by
  /// op, up to and with the ops that lose their variety.
  bool agrees_inside(const Trial& trial) const;

  /// After a mismatch.
  void locate();
  /// After any other verdict.
  void look_inside();

 private:
  bool can_scan() const;
  bool can_pair() const;
  bool is_lossy() const;
  std::optional<Location> follow_port(bool has_failed);
  const LayerScan& scan_of(const Examination& examination);
  std::optional<Location> find_place();
  bool capture_differs();
  void blame_draws();

  const Trials& trials_;
  Report& report_;
  std::unique_ptr<Examination> worst_;
  /// The last that was made, and of what.
  std::optional<LayerScan> scan_;
  const Examination* scanned_ = nullptr;
};

}  // namespace lockstep::parity
