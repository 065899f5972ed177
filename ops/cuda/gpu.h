#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "ops/device.h"

struct CUctx_st;
struct cublasLtContext;
struct cudnnContext;

namespace lockstep::cuda {

/// Throws unless `status` is success. `doing` completes "CUDA failed while ...".
void check(cudaError_t status, std::string_view doing);

/// Owns one of the handles of CUDA and its libraries, which are all pointers.
template <typename Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

/// The first thing that a kernel found wrong with its data, in memory that the host can read.
struct FaultRecord {
  /// Counts from 1; 0 while nothing is wrong.
  int site = 0;
  int64_t value = 0;
};

/// What a kernel needs to `raise` one kind of error. It then carries on, within bounds.
struct Fault {
  int* claimed = nullptr;
  FaultRecord* record = nullptr;
  int site = 0;
};

/// One of the driver's own functions. The runtime finds it, so that the module loads where there is no driver.
void* driver_function(const char* name);

inline constexpr int kWarp = 32;
inline constexpr int kBlock = 256;

constexpr int64_t ceil_div(int64_t count, int64_t part) { return (count + part - 1) / part; }
constexpr int64_t round_up(int64_t count, int64_t part) { return ceil_div(count, part) * part; }

struct Grid {
  int64_t blocks = 0;
  int threads = kBlock;
  int64_t shared_bytes = 0;
  /// The kernel may start while the one before it runs. Its threads call `await_inputs` before they touch a tensor.
  bool starts_early = false;
};

/// Makes a card the calling thread's while it lives, and then gives the thread back the one that it had.
class CardScope {
 public:
  explicit CardScope(int index);
  CardScope(const CardScope&) = delete;
  CardScope& operator=(const CardScope&) = delete;
  ~CardScope();

 private:
  /// Set where the thread had another card. Null where it had not used that yet.
  std::optional<CUctx_st*> previous_;
};

/// One card, and the stream that all of its kernels and copies go through. One thread uses it at a time.
class Gpu {
 public:
  /// Throws bad input with the reason where there is no driver or no such card.
  explicit Gpu(const DeviceOptions& options);

  int index() const { return options_.index; }
  bool allows_tf32() const { return options_.allow_tf32; }
  const cudaDeviceProp& properties() const { return properties_; }
  int multiprocessors() const { return properties_.multiProcessorCount; }
  /// Whether it runs the kernels in the `hopper.cu` files, which no other architecture does.
  bool is_hopper() const { return properties_.major == 9 && properties_.minor == 0; }
  cudaStream_t stream() const { return stream_.get(); }

  /// Each library takes a good part of a second to start, so it does on first use.
  cublasLtContext* cublas();
  cudnnContext* cudnn();

  std::shared_ptr<void> allocate(int64_t bytes) const;
  /// A copy on the card of a table or a packed weight.
  std::shared_ptr<void> upload(const void* host, int64_t bytes) const;
  /// Queues a copy between any two kinds of memory, unless both are the same place.
  void copy(const void* source, void* target, int64_t bytes) const;
  /// Queues the zeroing of device memory.
  void clear(void* target, int64_t bytes) const;

  /// Queues a kernel. An empty grid does nothing.
  void launch(const void* kernel, const Grid& grid, void** arguments) const;

  /// An error in the node's data. A `{}` in `message` stands for the value raised.
  Fault fault(const Node& node, std::string message);
  /// Waits for the stream, and throws the first fault raised since the last call.
  void synchronize();

 private:
  struct FaultSite {
    std::string message;
    std::string place;

    bool operator==(const FaultSite&) const = default;
  };

  DeviceOptions options_;
  cudaDeviceProp properties_{};
  Owned<cudaStream_t> stream_;
  std::shared_ptr<cublasLtContext> cublas_;
  std::shared_ptr<cudnnContext> cudnn_;
  std::shared_ptr<void> fault_claimed_;
  std::shared_ptr<FaultRecord> fault_record_;
  std::vector<FaultSite> fault_sites_;
};

/// Lays out a kernel's temporary arrays in its scratch memory.
class ScratchPlan {
 public:
  template <typename T>
  struct Array {
    int64_t offset = 0;

    T* in(void* scratch) const { return reinterpret_cast<T*>(static_cast<std::byte*>(scratch) + offset); }
  };

  template <typename T = std::byte>
  Array<T> reserve(int64_t count) {
    const Array<T> array{bytes_};
    bytes_ += round_up(count * static_cast<int64_t>(sizeof(T)), kAlignment);
    return array;
  }
  int64_t bytes() const { return bytes_; }

 private:
  static constexpr int64_t kAlignment = 256;

  int64_t bytes_ = 0;
};

}  // namespace lockstep::cuda
