#include "ops/cuda/block_cache.h"

namespace lockstep::cuda {

std::shared_ptr<void> BlockCache::allocate(const Gpu& gpu, int64_t bytes) {
  std::shared_ptr<void> block = take(bytes);
  if (!block) block = gpu.allocate(bytes);
  return {block.get(), [cache = weak_from_this(), bytes, block](void* /*address*/) mutable {
            if (const auto alive = cache.lock()) alive->keep(bytes, std::move(block));
          }};
}

std::shared_ptr<void> BlockCache::take(int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (auto found = idle_.extract(bytes)) return std::move(found.mapped());
  idle_.clear();
  return nullptr;
}

void BlockCache::keep(int64_t bytes, std::shared_ptr<void> block) {
  // Enough for the outputs of one call, and not all that a caller has collected from many.
  constexpr size_t kMostBlocks = 256;
  const std::scoped_lock lock(mutex_);
  if (idle_.size() < kMostBlocks) idle_.emplace(bytes, std::move(block));
}

}  // namespace lockstep::cuda
