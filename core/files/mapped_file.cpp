#include "core/files/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <array>
#include <cstring>

#include "core/error.h"
#include "core/files/descriptor.h"
#include "core/files/file_watch.h"
#include "core/files/limits.h"
#include "core/files/source_guard.h"

namespace lockstep {
namespace {

struct Unmap {
  size_t size;
  std::shared_ptr<FileWatch> watch;
  void operator()(void* address) const { munmap(address, size); }
};

SharedBytes own(std::string content) {
  auto owner = std::make_shared<const std::string>(std::move(content));
  return {*owner, owner};
}

std::string read_to_end(const Descriptor& file, const std::string& path) {
  std::string content;
  std::array<char, 1 << 16> buffer;
  while (const ssize_t count = read(file.get(), buffer.data(), buffer.size())) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw Error::bad_input("cannot read {}: {}", path, system_reason());
    content.append(buffer.data(), static_cast<size_t>(count));
    if (content.size() > kMaxPipeBytes) {
      throw Error::bad_input("{} exceeds the limit of {} bytes on a pipe; save it as a file", path, kMaxPipeBytes);
    }
  }
  return content;
}

/// Negative where a size is, or the product overflows.
int64_t bytes_needed(DType dtype, const Dims& dims) {
  int64_t bytes = size_of(dtype);
  bool empty = false;
  for (const int64_t size : dims) {
    empty |= size == 0;
    if (size < 0 || (size > 0 && __builtin_mul_overflow(bytes, size, &bytes))) return -1;
  }
  return empty ? 0 : bytes;
}

}  // namespace

SharedBytes SharedBytes::slice(uint64_t offset, uint64_t size) const {
  if (offset > view.size() || size > view.size() - offset) {
    throw Error::bad_input("the data is truncated: {} bytes are wanted at byte {} of {}", size, offset, view.size());
  }
  return {view.substr(offset, size), owner};
}

Tensor SharedBytes::as_tensor(DType dtype, Dims dims) const {
  if (std::ssize(dims) > kMaxFileRank) {
    throw Error::bad_input("a rank of {} exceeds the limit of {}", dims.size(), kMaxFileRank);
  }
  const int64_t needed = bytes_needed(dtype, dims);
  if (needed < 0) throw Error::bad_input("the sizes of {}{} are negative or too large", dtype, dims);
  if (needed != std::ssize(view)) {
    throw Error::bad_input("the data is {}: {}{} takes {} bytes, but there are {}",
                           needed > std::ssize(view) ? "truncated" : "damaged", dtype, dims, needed, view.size());
  }
  if (dtype == DType::Bool && view.find_first_not_of(std::string_view("\0\1", 2)) != std::string_view::npos) {
    throw Error::bad_input("the data is damaged: bool{} holds a byte that is neither 0 nor 1", dims);
  }
  if (view.empty()) return Tensor(dtype, std::move(dims));
  if (reinterpret_cast<uintptr_t>(view.data()) % size_of(real_dtype(dtype)) == 0) {
    return Tensor(dtype, std::move(dims), view.data(), owner);
  }
  Tensor aligned(dtype, std::move(dims));
  std::memcpy(aligned.data(), view.data(), view.size());
  return aligned;
}

MappedFile::MappedFile(std::string path, Watched watched) : path_(std::move(path)) {
  Descriptor file(open(path_.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) throw Error::bad_input("cannot open {}: {}", path_, system_reason());
  if (S_ISDIR(status.st_mode)) throw Error::bad_input("{} is a folder, not a file", path_);
  if (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode)) throw Error::bad_input("{} is a device, not a file", path_);
  if (S_ISREG(status.st_mode)) SourceGuard::note_read(path_);
  if (!S_ISREG(status.st_mode) || status.st_size == 0) {
    bytes_ = own(read_to_end(file, path_));
    return;
  }
  const auto size = static_cast<size_t>(status.st_size);
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (start == MAP_FAILED) throw Error::internal("cannot map {} into memory: {}", path_, system_reason());
  bytes_.view = {static_cast<const char*>(start), size};
  bytes_.owner = std::shared_ptr<void>(start, Unmap{size});
  if (watched == Watched::Yes) {
    std::get_deleter<Unmap>(bytes_.owner)->watch = std::make_shared<FileWatch>(path_, std::move(file));
  }
}

MappedFile::MappedFile(std::string name, std::string content)
    : path_(std::move(name)), bytes_(own(std::move(content))) {}

std::shared_ptr<FileWatch> watch_of(const Tensor& tensor) {
  const Unmap* mapping = std::get_deleter<Unmap>(tensor.owner());
  return mapping != nullptr ? mapping->watch : nullptr;
}

void release_pages(const SharedBytes& bytes) {
  if (bytes.view.empty() || std::get_deleter<Unmap>(bytes.owner) == nullptr) return;
  const auto into_page = reinterpret_cast<uintptr_t>(bytes.view.data()) % static_cast<uintptr_t>(getpagesize());
  madvise(const_cast<char*>(bytes.view.data()) - into_page, bytes.view.size() + into_page, MADV_DONTNEED);
}

void release_pages(const Tensor& tensor) {
  release_pages(SharedBytes{{tensor.data<char>(), static_cast<size_t>(tensor.byte_size())}, tensor.owner()});
}

}  // namespace lockstep
