#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <utility>

#include "ops/cuda/gpu.h"

namespace lockstep::cuda {

/// Keeps freed memory for the next request of its size. Asking the driver takes longer than a small model runs, and
/// giving back to it waits for the whole card. A request that finds none frees all large blocks, so keeping adds only
/// small ones to the peak. The same requests get the same addresses again, which keeps a recorded graph valid.
class BlockCache : public std::enable_shared_from_this<BlockCache> {
 public:
  /// The memory may still be in use by work that is ahead in the card's stream.
  std::shared_ptr<void> allocate(const Gpu& gpu, int64_t bytes);

 private:
  std::shared_ptr<void> take(int64_t bytes);
  void keep(int64_t bytes, std::shared_ptr<void> block);

  std::mutex mutex_;
  /// By size and address.
  std::map<std::pair<int64_t, uintptr_t>, std::shared_ptr<void>> idle_;
};

}  // namespace lockstep::cuda
