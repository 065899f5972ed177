#include "ops/cuda/block_cache.h"

#include <bit>

namespace lockstep::cuda {
namespace {

/// Up to this size blocks come in powers of two, so that a tensor which grows finds one.
constexpr int64_t kSmallBytes = 1 << 20;
/// Enough for the outputs of one call, and not all that a caller has collected from many.
constexpr size_t kMostBlocks = 256;

}  // namespace

std::shared_ptr<void> BlockCache::allocate(const Gpu& gpu, int64_t bytes) {
  if (bytes <= kSmallBytes) bytes = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(bytes)));
  std::shared_ptr<void> block = take(bytes);
  if (!block) block = gpu.allocate(bytes);
  return {block.get(), [cache = weak_from_this(), bytes, block](void* /*address*/) mutable {
            if (const auto alive = cache.lock()) alive->keep(bytes, std::move(block));
          }};
}

std::shared_ptr<void> BlockCache::take(int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  const auto lowest = idle_.lower_bound({bytes, 0});
  if (lowest != idle_.end() && lowest->first.first == bytes) return std::move(idle_.extract(lowest).mapped());
  idle_.erase(idle_.size() < kMostBlocks ? idle_.lower_bound({kSmallBytes + 1, 0}) : idle_.begin(), idle_.end());
  return nullptr;
}

void BlockCache::keep(int64_t bytes, std::shared_ptr<void> block) {
  const std::scoped_lock lock(mutex_);
  const std::pair key(bytes, reinterpret_cast<uintptr_t>(block.get()));
  if (idle_.size() < kMostBlocks) idle_.emplace(key, std::move(block));
}

}  // namespace lockstep::cuda
