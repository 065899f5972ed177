#pragma once

#include "core/graph/graph.h"

namespace lockstep {

/// Where a run's random numbers come from. The runtime asks once each time that it meets a `random` node,
/// in program order.
class Draws {
 public:
  Draws() = default;
  Draws(const Draws&) = delete;
  Draws& operator=(const Draws&) = delete;
  virtual ~Draws() = default;

  /// Fills `output`. The node's sizes are concrete, and all tensors are on the host.
  virtual void draw(const Node& node, const std::vector<Tensor>& inputs, const Tensor& output) = 0;
};

enum class RandomStream : uint8_t {
  Mt19937,  ///< PyTorch's CPU stream.
  Philox,   ///< PyTorch's CUDA stream.
};

/// The stream of `torch.manual_seed(seed)`.
std::unique_ptr<Draws> seeded_draws(uint64_t seed, RandomStream stream = RandomStream::Mt19937);

}  // namespace lockstep
