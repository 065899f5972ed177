#include "ops/cuda/transfers.h"

#include <omp.h>

#include <algorithm>
#include <cstring>

#include "core/system/machine.h"
#include "ops/cuda/libraries.h"

namespace lockstep::cuda {
namespace {

constexpr int64_t kPieceBytes = 4 << 20;
constexpr int64_t kThreadBytes = 128 << 10;
constexpr int64_t kPageBytes = 4 << 10;
constexpr int kMostThreads = 8;

}  // namespace

Transfers::Transfers(Gpu& gpu, int threads)
    : gpu_(gpu),
      threads_(std::min(threads > 0 ? threads : std::min(omp_get_max_threads(), usable_cores()), kMostThreads)) {}

void Transfers::upload(const std::byte* host, std::byte* device, int64_t bytes) {
  if (bytes <= kPageBytes) {
    // The driver takes a few unpinned bytes along with the command, and nothing has to wait. The caller's may be
    // pinned.
    const std::vector<std::byte> unpinned(host, host + bytes);
    return gpu_.copy(unpinned.data(), device, bytes);
  }
  for (int64_t start = 0; start < bytes; start += kPieceBytes) {
    const int64_t length = std::min(kPieceBytes, bytes - start);
    const Buffer& buffer = idle_buffer(uploaded_pieces_++);
    copy_on_host(host + start, buffer.memory.get(), length);
    queue_copy(buffer, buffer.memory.get(), device + start, length);
  }
}

void Transfers::download(const std::byte* device, std::byte* host, int64_t bytes) {
  if (bytes <= kThreadBytes) return gpu_.copy(device, host, bytes);
  // A new tensor has no pages yet. The kernels before this copy are still running, so now is the time to get them.
#pragma omp parallel for num_threads(threads_) if (bytes > kPieceBytes)
  for (int64_t offset = 0; offset < bytes; offset += kPageBytes) host[offset] = {};
  const auto length_of = [&](int64_t piece) { return std::min(kPieceBytes, bytes - piece * kPieceBytes); };
  // The card fills one buffer while the host empties the other.
  for (int64_t piece = -1; piece * kPieceBytes < bytes; ++piece) {
    if (const int64_t next = piece + 1; length_of(next) > 0) {
      const Buffer& buffer = idle_buffer(next);
      queue_copy(buffer, device + next * kPieceBytes, buffer.memory.get(), length_of(next));
    }
    if (piece >= 0) copy_on_host(idle_buffer(piece).memory.get(), host + piece * kPieceBytes, length_of(piece));
  }
}

Transfers::Buffer& Transfers::idle_buffer(int64_t piece) {
  Buffer& buffer = buffers_[piece % buffers_.size()];
  if (!buffer.memory) {
    buffer = {make_handle<cudaError_t, void*>(cudaHostAlloc, cudaFreeHost, kPieceBytes, cudaHostAllocDefault),
              make_handle(cudaEventCreateWithFlags, cudaEventDestroy, cudaEventDisableTiming)};
  }
  check(cudaEventSynchronize(buffer.done.get()), "running kernels");
  return buffer;
}

void Transfers::queue_copy(const Buffer& buffer, const void* source, void* target, int64_t bytes) {
  gpu_.copy(source, target, bytes);
  check(cudaEventRecord(buffer.done.get(), gpu_.stream()), "copying");
}

void Transfers::copy_on_host(const void* source, void* target, int64_t bytes) const {
#pragma omp parallel for num_threads(threads_) if (bytes > 2 * kThreadBytes)
  for (int64_t start = 0; start < bytes; start += kThreadBytes) {
    std::memcpy(static_cast<std::byte*>(target) + start, static_cast<const std::byte*>(source) + start,
                std::min(kThreadBytes, bytes - start));
  }
}

}  // namespace lockstep::cuda
