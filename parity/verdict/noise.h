#pragma once

#include <cstdint>
#include <vector>

#include "parity/engines/engine.h"

namespace lockstep::parity {

enum class Noise : uint8_t {
  Strict,   ///< The last bit of each result.
  Lenient,  ///< Also what a sound kernel may lose where it sums in order, or computes a tail by a difference.
};

/// Makes one run of a model round otherwise. The same seed gives the same noise.
class NoiseSource {
 public:
  NoiseSource(Noise kind, uint64_t seed) : kind_(kind), state_(seed) {}

  /// Disturbs those of a call's inputs that are precise enough, so that the first ops round otherwise too. It comes
  /// before `disturb`.
  std::vector<Tensor> disturb_inputs(std::vector<Tensor> inputs, double coarsest_epsilon);
  /// It must be shown every intermediate of the run, in order.
  Tensor disturb(const Intermediate& intermediate, const Tensor& value);
  Tensor with_last_bits_moved(const Tensor& value);

 private:
  uint64_t next_bits();
  template <typename Bits>
  void move_last_bits(const Tensor& from, const Tensor& to);
  /// Adds to each element up to `epsilons` of its own size, or of `least` where that is larger.
  Tensor with_error(const Tensor& value, double epsilons, double least);
  /// How many terms each element of a sum has.
  double terms_of(const Intermediate& intermediate, const Tensor& value) const;

  Noise kind_;
  uint64_t state_;
  int64_t largest_input_ = 0;
  std::vector<int64_t> counts_;
};

}  // namespace lockstep::parity
