#pragma once

#include <array>

#include "ops/cuda/gpu.h"

namespace lockstep::cuda {

/// Copies between the card and ordinary host memory. The driver stages such a copy on one thread, which is several
/// times slower than the bus, so large ones go through pinned buffers that several threads fill and empty.
class Transfers {
 public:
  /// 0 threads for the default.
  Transfers(Gpu& gpu, int threads);

  /// The host's memory is free to change when this returns.
  void upload(const std::byte* host, std::byte* device, int64_t bytes);
  /// Finished once the stream is.
  void download(const std::byte* device, std::byte* host, int64_t bytes);

 private:
  struct Buffer {
    std::shared_ptr<void> memory;
    /// Follows the last copy that used the memory.
    Owned<cudaEvent_t> done;
  };

  /// The buffer for a piece of a copy, once the card has finished with it.
  Buffer& idle_buffer(int64_t piece);
  void queue_copy(const Buffer& buffer, const void* source, void* target, int64_t bytes);
  void copy_on_host(const void* source, void* target, int64_t bytes) const;

  Gpu& gpu_;
  int threads_;
  std::array<Buffer, 2> buffers_;
  int64_t uploaded_pieces_ = 0;
};

}  // namespace lockstep::cuda
