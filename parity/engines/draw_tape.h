#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/graph/origin.h"
#include "core/tensors/tensor.h"

namespace lockstep {

/// One use of a random operator, in the terms of the native `random` op.
struct Draw {
  Origin site;
  /// A choice of that op's `distribution`, with its `parameters` and operands. A replay hides whatever decides
  /// the values, so these are compared instead. An engine leaves out what it does not know.
  std::string distribution;
  std::vector<double> parameters;
  std::vector<Tensor> operands;
  /// What was drawn. When asking for a replay: any tensor of the wanted dtype and sizes.
  Tensor values;
};

/// A draw that the two sides do not make alike.
struct DrawConflict {
  Origin site;
  std::string distribution;
  std::string reason;
  /// Both draw here, from different distributions. Otherwise one has no counterpart, which proves nothing.
  bool is_fault = false;
};

/// The random draws of one call. The reference records them, and every other run replays them.
class DrawTape {
 public:
  /// Records. The engine draws from a stream with this seed.
  explicit DrawTape(uint64_t seed) : seed_(seed) {}
  /// Replays `recorded`. The seed serves the draws that have no counterpart.
  DrawTape(uint64_t seed, std::vector<Draw> recorded);

  uint64_t seed() const { return seed_; }
  bool replays() const { return replays_; }
  const std::vector<Draw>& draws() const { return draws_; }

  /// Keeps `draw`, whose tensors must not change afterwards.
  void record(Draw draw);
  /// The recorded values that pair with `wanted`, in its dtype and sizes. No tensor where none does, and the
  /// engine then draws its own.
  Tensor replay(const Draw& wanted);

  bool was_replayed(size_t draw) const { return replayed_.at(draw); }
  /// After a replay: what did not pair, recorded draws that nothing asked for included.
  std::vector<DrawConflict> conflicts() const;

 private:
  /// The first unreplayed draw that fits, preferably from the same instruction; past the end where there is none.
  size_t counterpart_of(const Draw& wanted) const;

  uint64_t seed_;
  bool replays_ = false;
  std::vector<Draw> draws_;
  std::vector<bool> replayed_;
  size_t first_unreplayed_ = 0;
  std::vector<DrawConflict> conflicts_;
};

}  // namespace lockstep
