#include <mutex>
#include <utility>

#include "ops/cuda/block_cache.h"
#include "ops/cuda/kernel_table.h"
#include "ops/cuda/libraries.h"
#include "ops/cuda/transfers.h"

namespace lockstep::cuda {
namespace {

/// Turns what is launched on a stream into a graph instead of running it.
class Capture {
 public:
  explicit Capture(cudaStream_t stream) : stream_(stream) {
    // Relaxed, because the libraries load their kernels on first use.
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), "starting a graph");
  }
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture() {
    cudaGraph_t abandoned = nullptr;
    if (stream_ != nullptr && cudaStreamEndCapture(stream_, &abandoned) == cudaSuccess) cudaGraphDestroy(abandoned);
  }

  Owned<cudaGraphExec_t> finish() {
    cudaGraph_t graph = nullptr;
    check(cudaStreamEndCapture(std::exchange(stream_, nullptr), &graph), "recording a graph");
    const Owned<cudaGraph_t> recorded(graph, cudaGraphDestroy);
    return make_handle(cudaGraphInstantiateWithFlags, cudaGraphExecDestroy, graph, 0);
  }

 private:
  cudaStream_t stream_;
};

struct Turn {
  std::unique_lock<std::recursive_mutex> lock;
  CardScope card;
};

/// Threads take turns: they share the stream, and a fault must reach the run that caused it.
class CudaDevice final : public Device {
 public:
  explicit CudaDevice(const DeviceOptions& options) : gpu_(options), transfers_(gpu_, options.threads) {}

  std::string name() const override { return gpu_.index() == 0 ? "cuda" : format_text("cuda:{}", gpu_.index()); }

  std::string description() const override {
    const cudaDeviceProp& card = gpu_.properties();
    return format_text("{}, compute capability {}.{}, TF32 {}", static_cast<const char*>(card.name), card.major,
                       card.minor, gpu_.allows_tf32() ? "on" : "off");
  }

  bool is_host() const override { return false; }
  DTypeSet dtypes(const OpDef& op) const override { return op.cuda_dtypes; }

  Kernel prepare(const KernelSetup& setup) override {
    if (!dtypes(setup.node.op()).contains(kernel_dtype(setup.node))) return {};
    const auto turn = take_turn();
    const auto plugged_in = setup.node.op().cuda_kernel;
    if (plugged_in == nullptr) return KernelTable::all().prepare(setup, gpu_);
    const auto run = [this, plugged_in](const KernelCall& call) {
      plugged_in(call, gpu_.stream());
      check(cudaGetLastError(), "launching a plug-in's kernel");
    };
    return {.run = run, .name = "plug-in"};
  }

  /// The tensor cores read channels last, and the other units are no faster for it.
  bool prefers_channels_last(DType dtype) const override {
    return is_half(dtype) || (dtype == DType::F32 && gpu_.allows_tf32());
  }

  std::shared_ptr<void> allocate(int64_t bytes) override {
    const auto turn = take_turn();
    return blocks_->allocate(gpu_, bytes);
  }

  void upload(const void* host, void* device, int64_t bytes) override {
    const auto turn = take_turn();
    transfers_.upload(static_cast<const std::byte*>(host), static_cast<std::byte*>(device), bytes);
  }

  void download(const void* device, void* host, int64_t bytes) override {
    const auto turn = take_turn();
    transfers_.download(static_cast<const std::byte*>(device), static_cast<std::byte*>(host), bytes);
    gpu_.synchronize();
  }

  void copy(const void* source, void* target, int64_t bytes) override {
    const auto turn = take_turn();
    gpu_.copy(source, target, bytes);
  }

  void synchronize() override {
    const auto turn = take_turn();
    gpu_.synchronize();
  }

  void enter(const std::function<void()>& work) override {
    const auto turn = take_turn();
    follow_default_stream();
    try {
      work();
    } catch (const Error&) {
      // A kernel's fault came first and is the cause; nor may it be left for the next run to find.
      gpu_.synchronize();
      throw;
    }
  }

  std::function<void()> record(std::function<void()> launch) override {
    const auto turn = take_turn();
    Capture capture(gpu_.stream());
    launch();
    return
        [this, graph = capture.finish()] { check(cudaGraphLaunch(graph.get(), gpu_.stream()), "replaying a graph"); };
  }

 private:
  Turn take_turn() { return {std::unique_lock(mutex_), CardScope(gpu_.index())}; }

  /// The caller's work there may still be writing an input, or reading an output that it has since freed.
  void follow_default_stream() {
    if (cudaStreamQuery(cudaStreamLegacy) == cudaSuccess) return;
    cudaGetLastError();  // Not being ready counts as one.
    if (!caller_done_) caller_done_ = make_handle(cudaEventCreateWithFlags, cudaEventDestroy, cudaEventDisableTiming);
    check(cudaEventRecord(caller_done_.get(), cudaStreamLegacy), "waiting for the default stream");
    check(cudaStreamWaitEvent(gpu_.stream(), caller_done_.get()), "waiting for the default stream");
  }

  std::recursive_mutex mutex_;
  Gpu gpu_;
  Transfers transfers_;
  std::shared_ptr<BlockCache> blocks_ = std::make_shared<BlockCache>();
  Owned<cudaEvent_t> caller_done_;
};

}  // namespace
}  // namespace lockstep::cuda

extern "C" {

lockstep::MakeDevice lockstep_make_cuda_device;
/// Needs no card, so the table can be held to the declarations on any machine.
bool lockstep_has_cuda_kernel(const lockstep::OpDef& op);

void lockstep_make_cuda_device(const lockstep::DeviceOptions& options, std::shared_ptr<lockstep::Device>& device) {
  device = std::make_shared<lockstep::cuda::CudaDevice>(options);
}

bool lockstep_has_cuda_kernel(const lockstep::OpDef& op) { return lockstep::cuda::KernelTable::all().has(op); }
}
