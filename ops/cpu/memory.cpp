#include "ops/cpu/memory.h"

namespace lockstep::cpu {
namespace {

constexpr int64_t kFirstSlab = 256 << 10;
/// The part of a slab that is never written takes no memory, so a large one wastes a huge page at most.
constexpr int64_t kLargestSlab = 64 << 20;

}  // namespace

std::shared_ptr<float> WeightMemory::allocate(int64_t floats) {
  const int64_t bytes = round_up(floats * static_cast<int64_t>(sizeof(float)), kCacheLine);
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<void> slab = slab_.lock();
  if (!slab || used_ + bytes > size_) {
    size_ = std::max(bytes, slab ? std::min(16 * size_, kLargestSlab) : kFirstSlab);
    used_ = 0;
    slab = allocate_host(size_);
    slab_ = slab;
  }
  float* const start = reinterpret_cast<float*>(static_cast<std::byte*>(slab.get()) + used_);
  used_ += bytes;
  return {slab, start};
}

}  // namespace lockstep::cpu
