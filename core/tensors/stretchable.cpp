#include "core/tensors/stretchable.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/system/machine.h"

namespace lockstep {
namespace {

int64_t in_whole_pages(int64_t bytes) { return std::max<int64_t>((bytes + kHugePage - 1) / kHugePage, 1) * kHugePage; }

/// The deleter of a stretchable tensor's owner, by which it is known.
struct Pages {
  void* start;
  int64_t bytes;

  void operator()(const void* /*first_start*/) const { munmap(start, bytes); }

  bool resize(int64_t wanted) {
    if (wanted > usable_memory_bytes()) return false;
    void* const moved = mremap(start, bytes, in_whole_pages(wanted), MREMAP_MAYMOVE);
    if (moved == MAP_FAILED) return false;
    *this = {moved, in_whole_pages(wanted)};
    return true;
  }
};

}  // namespace

Tensor make_stretchable(DType dtype, Dims dims) {
  const int64_t bytes = in_whole_pages(element_count(dims) * size_of(dtype));
  void* const start = bytes > kHugePage && bytes <= usable_memory_bytes()
                          ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                          : MAP_FAILED;
  if (start == MAP_FAILED) return {dtype, std::move(dims)};
  madvise(start, bytes, MADV_HUGEPAGE);
  return {dtype, std::move(dims), start, std::shared_ptr<const void>(start, Pages{start, bytes})};
}

bool stretch(Tensor& tensor, int64_t axis, int64_t kept, int64_t size) {
  Pages* const pages = std::get_deleter<Pages>(tensor.owner());
  if (pages == nullptr || pages->start != tensor.data() || tensor.owner().use_count() != 1) return false;
  Dims dims = tensor.dims();
  const int64_t before = std::exchange(dims[axis], size);
  const int64_t bytes = element_count(dims) * size_of(tensor.dtype());
  const int64_t blocks = element_count(std::span(dims).first(axis));
  const int64_t row = element_count(std::span(dims).subspan(axis + 1)) * size_of(tensor.dtype());
  const auto move_block = [&](int64_t block) {
    auto* const start = static_cast<std::byte*>(pages->start);
    std::memmove(start + block * size * row, start + block * before * row, kept * row);
  };
  if (size > before) {
    if (!pages->resize(bytes)) return false;
    for (int64_t block = blocks - 1; block > 0; --block) move_block(block);
  } else {
    for (int64_t block = 1; block < blocks; ++block) move_block(block);
    pages->resize(bytes);  // Where that fails, it only keeps pages that it does not need.
  }
  tensor = {tensor.dtype(), std::move(dims), pages->start, tensor.owner()};
  return true;
}

}  // namespace lockstep
