#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>

#include "ops/cpu/threads.h"
#include "ops/kernel.h"

namespace lockstep::cpu {

inline constexpr int64_t kCacheLine = 64;

/// Memory for packed weights, cut from slabs so that small weights share huge pages.
class WeightMemory {
 public:
  std::shared_ptr<float> allocate(int64_t floats);

 private:
  std::mutex mutex_;
  std::weak_ptr<void> slab_;
  int64_t used_ = 0;
  int64_t size_ = 0;
};

/// A part of a kernel's scratch memory.
template <typename T>
struct ScratchArray {
  int64_t offset = 0;
  int64_t thread_bytes = 0;

  T* in(const KernelCall& call, int thread = 0) const {
    return static_cast<T*>(
        static_cast<void*>(static_cast<std::byte*>(call.scratch()) + offset + thread * thread_bytes));
  }
};

/// Lays out a kernel's scratch memory while the kernel is prepared.
class ScratchLayout {
 public:
  /// `count` elements for each of `threads`.
  template <typename T>
  ScratchArray<T> add(int64_t count, int threads = 1) {
    const ScratchArray<T> array{bytes_, round_up(count * static_cast<int64_t>(sizeof(T)), kCacheLine)};
    bytes_ += array.thread_bytes * threads;
    return array;
  }

  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
};

}  // namespace lockstep::cpu
