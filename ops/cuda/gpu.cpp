#include "ops/cuda/gpu.h"

#include <cuda.h>

#include <algorithm>
#include <utility>

#include "ops/cuda/libraries.h"

namespace lockstep::cuda {
namespace {

constexpr int64_t kMebibyte = 1 << 20;

std::string version_text(int version) { return format_text("{}.{}", version / 1000, version % 1000 / 10); }

void require_card(int index) {
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
    throw Error::bad_input("there is no CUDA device: no NVIDIA driver is installed").add_line("Try --device cpu.");
  }
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    throw Error::bad_input("there is no CUDA device: the NVIDIA driver supports CUDA {}, but this build needs {}",
                           version_text(driver), version_text(CUDART_VERSION));
  }
  if (status != cudaSuccess) throw Error::bad_input("there is no CUDA device: {}", cudaGetErrorString(status));
  if (index < 0 || index >= count) {
    throw Error::bad_input("there is no device cuda:{}: this machine has {}", index, count_of(count, "GPU"));
  }
}

struct Contexts {
  decltype(&cuCtxGetCurrent) get_current = nullptr;
  decltype(&cuCtxSetCurrent) set_current = nullptr;
};

const Contexts& contexts() {
  static const Contexts kContexts{reinterpret_cast<decltype(&cuCtxGetCurrent)>(driver_function("cuCtxGetCurrent")),
                                  reinterpret_cast<decltype(&cuCtxSetCurrent)>(driver_function("cuCtxSetCurrent"))};
  return kContexts;
}

}  // namespace

void* driver_function(const char* name) {
  void* address = nullptr;
#if CUDART_VERSION >= 12050
  check(cudaGetDriverEntryPointByVersion(name, &address, CUDART_VERSION / 1000 * 1000, cudaEnableDefault),
        "opening the driver");
#else
  check(cudaGetDriverEntryPoint(name, &address, cudaEnableDefault), "opening the driver");
#endif
  return address;
}

void check(cudaError_t status, std::string_view doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Otherwise the next launch would be blamed too.
  throw Error::internal("CUDA failed while {}: {}", doing, cudaGetErrorString(status));
}

void check(cublasStatus_t status, std::string_view doing) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Error::internal("cuBLASLt failed while {}: {}", doing, cublasLtGetStatusString(status));
}

void check(cudnnStatus_t status, std::string_view doing) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw Error::internal("cuDNN failed while {}: {}", doing, cudnnGetErrorString(status));
}

// The context is put back, and not the card's number: selecting card 0 for a thread that has never used it would take
// hundreds of megabytes there.
CardScope::CardScope(int index) {
  int current = 0;
  check(cudaGetDevice(&current), "asking for the thread's card");
  if (current != index) contexts().get_current(&previous_.emplace());
  check(cudaSetDevice(index), "selecting the card");
}

CardScope::~CardScope() {
  if (previous_) contexts().set_current(*previous_);
}

Gpu::Gpu(const DeviceOptions& options) : options_(options) {
  require_card(index());
  const CardScope card(index());
  check(cudaGetDeviceProperties(&properties_, index()), "reading the card's properties");
  stream_ = make_handle(cudaStreamCreateWithFlags, cudaStreamDestroy, cudaStreamNonBlocking);
  fault_claimed_ = allocate(sizeof(int));
  clear(fault_claimed_.get(), sizeof(int));
  fault_record_ = std::static_pointer_cast<FaultRecord>(
      make_handle<cudaError_t, void*>(cudaHostAlloc, cudaFreeHost, sizeof(FaultRecord), cudaHostAllocMapped));
  *fault_record_ = {};
}

cublasLtContext* Gpu::cublas() {
  if (!cublas_) cublas_ = make_handle(cublasLtCreate, cublasLtDestroy);
  return cublas_.get();
}

cudnnContext* Gpu::cudnn() {
  if (!cudnn_) {
    Owned<cudnnHandle_t> handle = make_handle(cudnnCreate, cudnnDestroy);
    check(cudnnSetStream(handle.get(), stream()), "taking the stream");
    cudnn_ = std::move(handle);
  }
  return cudnn_.get();
}

std::shared_ptr<void> Gpu::allocate(int64_t bytes) const {
  void* address = nullptr;
  const cudaError_t status = cudaMalloc(&address, std::max<int64_t>(bytes, 1));
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    size_t available = 0;
    size_t total = 0;
    check(cudaMemGetInfo(&available, &total), "asking how much memory is free");
    throw Error::internal("out of memory on cuda:{}: {} MiB more are needed, and {} of its {} MiB are free", index(),
                          bytes / kMebibyte + 1, available / kMebibyte, total / kMebibyte)
        .add_line("Try smaller inputs, or --device cpu.");
  }
  check(status, "allocating memory");
  return {address, cudaFree};
}

std::shared_ptr<void> Gpu::upload(const void* host, int64_t bytes) const {
  std::shared_ptr<void> memory = allocate(bytes);
  copy(host, memory.get(), bytes);
  check(cudaStreamSynchronize(stream()), "copying to the card");
  return memory;
}

void Gpu::copy(const void* source, void* target, int64_t bytes) const {
  if (bytes > 0 && source != target)
    check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, stream()), "copying");
}

void Gpu::clear(void* target, int64_t bytes) const {
  if (bytes > 0) check(cudaMemsetAsync(target, 0, bytes, stream()), "clearing memory");
}

void Gpu::launch(const void* kernel, const Grid& grid, void** arguments) const {
  if (grid.blocks == 0) return;
  if (grid.blocks > INT32_MAX) throw Error::unsupported("a CUDA kernel cannot have {} blocks", grid.blocks);
  if (std::cmp_greater(grid.shared_bytes, properties_.sharedMemPerBlock)) {
    check(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(grid.shared_bytes)),
        "reserving shared memory");
  }
  // Code that was compiled for an older card has no way to wait for its inputs.
  constexpr int kFirstToWait = 90;
  cudaFuncAttributes built{};
  if (grid.starts_early) check(cudaFuncGetAttributes(&built, kernel), "loading a kernel");
  cudaLaunchAttribute early{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{.gridDim = dim3(grid.blocks),
                                  .blockDim = dim3(grid.threads),
                                  .dynamicSmemBytes = static_cast<size_t>(grid.shared_bytes),
                                  .stream = stream(),
                                  .attrs = &early,
                                  .numAttrs = built.ptxVersion >= kFirstToWait ? 1U : 0U};
  check(cudaLaunchKernelExC(&config, kernel, arguments), "launching a kernel");
}

Fault Gpu::fault(const Node& node, std::string message) {
  FaultSite site{std::move(message), to_string(*node.origin())};
  const auto number = std::find(fault_sites_.begin(), fault_sites_.end(), site) - fault_sites_.begin();
  if (number == std::ssize(fault_sites_)) fault_sites_.push_back(std::move(site));
  return {static_cast<int*>(fault_claimed_.get()), fault_record_.get(), static_cast<int>(number) + 1};
}

void Gpu::synchronize() {
  check(cudaStreamSynchronize(stream()), "running kernels");
  const FaultRecord found = std::exchange(*fault_record_, {});
  if (found.site == 0) return;
  clear(fault_claimed_.get(), sizeof(int));
  const FaultSite& site = fault_sites_.at(found.site - 1);
  const bool has_value = site.message.find("{}") != std::string::npos;
  Error error(ExitCode::BadInput, has_value ? format_text(site.message, found.value) : site.message);
  throw error.add_place(site.place);
}

}  // namespace lockstep::cuda
