#pragma once

#include <map>
#include <mutex>

#include "ops/cuda/gpu.h"

namespace lockstep::cuda {

/// Keeps freed memory for the next request of its size. Asking the driver takes longer than a small model runs, and
/// giving back to it waits for the whole card. A request of any other size frees all that is kept, so keeping never
/// raises the peak.
class BlockCache : public std::enable_shared_from_this<BlockCache> {
 public:
  /// The memory may still be in use by work that is ahead in the card's stream.
  std::shared_ptr<void> allocate(const Gpu& gpu, int64_t bytes);

 private:
  std::shared_ptr<void> take(int64_t bytes);
  void keep(int64_t bytes, std::shared_ptr<void> block);

  std::mutex mutex_;
  std::multimap<int64_t, std::shared_ptr<void>> idle_;
};

}  // namespace lockstep::cuda
