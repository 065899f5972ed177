#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "ops/cuda/arranged_weight.h"
#include "ops/cuda/convolution.h"
#include "ops/cuda/libraries.h"
#include "ops/cuda/primitives.h"

namespace lockstep::cuda {
namespace {

constexpr size_t kMostWorkspaceBytes = size_t{1} << 30;
constexpr std::string_view kDescribing = "describing a convolution";

cudnnDataType_t type_of(DType dtype) {
  switch (dtype) {
    case DType::F16: return CUDNN_DATA_HALF;
    case DType::BF16: return CUDNN_DATA_BFLOAT16;
    case DType::F32: return CUDNN_DATA_FLOAT;
    default: return CUDNN_DATA_DOUBLE;
  }
}

/// `leading` and then one field of each spatial axis. cuDNN wants at least two of those.
std::vector<int> per_axis(const ops::ConvGeometry& geometry, int64_t ops::WindowAxis::* field,
                          const Dims& leading = {}) {
  std::vector<int> list(leading.begin(), leading.end());
  for (int64_t i = ops::kSpatialAxes - std::max<int64_t>(geometry.rank, 2); i < ops::kSpatialAxes; ++i) {
    list.push_back(static_cast<int>(geometry.axes[i].*field));
  }
  return list;
}

/// The library counts in 32 bits, and takes no empty tensor.
bool is_within_limits(const ops::ConvGeometry& geometry) {
  const auto fits = [](int64_t count) { return count > 0 && count <= INT32_MAX; };
  const auto axis_fits = [&](const ops::WindowAxis& axis) {
    return fits(axis.stride) && fits(axis.dilation * axis.kernel);
  };
  return fits(geometry.batch * geometry.input_channels * geometry.input_places()) &&
         fits(geometry.batch * geometry.output_channels * geometry.output_places()) &&
         fits(geometry.input_channels / geometry.groups * geometry.output_channels * geometry.taps()) &&
         std::all_of(geometry.axes.begin(), geometry.axes.end(), axis_fits);
}

/// Whether padding both ends like the front gives the same windows. The library knows no other padding.
bool is_padded_evenly(const ops::WindowAxis& axis) {
  const int64_t room = axis.input + 2 * axis.before - (axis.kernel - 1) * axis.dilation - 1;
  return axis.before >= 0 && room >= 0 && room / axis.stride + 1 == axis.output;
}

/// One convolution as the library takes it: evenly padded, and with the weight in the layout of the activations.
class LibraryConvolution {
 public:
  static std::optional<LibraryConvolution> plan(Gpu& gpu, const ConvProblem& problem) {
    if (!is_within_limits(problem.geometry)) return std::nullopt;
    LibraryConvolution convolution(gpu, problem);
    return convolution.choose_algorithm(gpu) ? std::optional(convolution) : std::nullopt;
  }

  int64_t workspace_bytes() const { return static_cast<int64_t>(workspace_bytes_); }

  void run(Gpu& gpu, void* image, void* weight, void* features, void* workspace) const {
    const Factor one(problem_.dtype, 1);
    const Factor zero(problem_.dtype, 0);
    cudnnStatus_t status = CUDNN_STATUS_SUCCESS;
    if (problem_.result == ConvResult::Features) {
      status = cudnnConvolutionForward(gpu.cudnn(), one.address(), image_.get(), image, weight_.get(), weight,
                                       windows_.get(), static_cast<cudnnConvolutionFwdAlgo_t>(algorithm_), workspace,
                                       workspace_bytes_, zero.address(), features_.get(), features);
    } else if (problem_.result == ConvResult::Image) {
      status =
          cudnnConvolutionBackwardData(gpu.cudnn(), one.address(), weight_.get(), weight, features_.get(), features,
                                       windows_.get(), static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm_),
                                       workspace, workspace_bytes_, zero.address(), image_.get(), image);
    } else {
      status =
          cudnnConvolutionBackwardFilter(gpu.cudnn(), one.address(), image_.get(), image, features_.get(), features,
                                         windows_.get(), static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm_),
                                         workspace, workspace_bytes_, zero.address(), weight_.get(), weight);
    }
    check(status, "convolving");
  }

 private:
  LibraryConvolution(const Gpu& gpu, const ConvProblem& problem) : problem_(problem) {
    using ops::WindowAxis;
    const ops::ConvGeometry& geometry = problem.geometry;
    const cudnnDataType_t type = type_of(problem.dtype);
    const cudnnTensorFormat_t format = geometry.channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW;
    const auto describe = [&](int64_t channels, int64_t WindowAxis::* size) {
      const std::vector<int> dims = per_axis(geometry, size, {geometry.batch, channels});
      auto tensor = make_handle(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
      check(cudnnSetTensorNdDescriptorEx(tensor.get(), format, type, static_cast<int>(dims.size()), dims.data()),
            kDescribing);
      return tensor;
    };
    image_ = describe(geometry.input_channels, &WindowAxis::input);
    features_ = describe(geometry.output_channels, &WindowAxis::output);

    const std::vector<int> kernel =
        per_axis(geometry, &WindowAxis::kernel, {geometry.output_channels, geometry.input_channels / geometry.groups});
    const int rank = static_cast<int>(kernel.size());
    weight_ = make_handle(cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor);
    check(cudnnSetFilterNdDescriptor(weight_.get(), type, format, rank, kernel.data()), kDescribing);

    windows_ = make_handle(cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor);
    check(cudnnSetConvolutionNdDescriptor(windows_.get(), rank - 2, per_axis(geometry, &WindowAxis::before).data(),
                                          per_axis(geometry, &WindowAxis::stride).data(),
                                          per_axis(geometry, &WindowAxis::dilation).data(), CUDNN_CROSS_CORRELATION,
                                          is_half(problem.dtype) ? CUDNN_DATA_FLOAT : type),
          kDescribing);
    check(cudnnSetConvolutionGroupCount(windows_.get(), static_cast<int>(geometry.groups)), kDescribing);
    // The default would round float32 to TF32.
    const bool is_strict = problem.dtype == DType::F32 && !gpu.allows_tf32();
    const cudnnMathType_t relaxed = is_half(problem.dtype) ? CUDNN_TENSOR_OP_MATH : CUDNN_DEFAULT_MATH;
    check(cudnnSetConvolutionMathType(windows_.get(), is_strict ? CUDNN_FMA_MATH : relaxed), kDescribing);
  }

  /// Takes the first of the library's ranking that is among `allowed` and repeats its results.
  template <typename Ranking, typename Rank, typename Measure, typename... Descriptors>
  bool choose(Gpu& gpu, Rank rank, Measure measure, const std::vector<int>& allowed, Descriptors... descriptors) {
    constexpr int kMost = 16;
    std::array<Ranking, kMost> ranking{};
    int count = 0;
    if (rank(gpu.cudnn(), descriptors..., kMost, &count, ranking.data()) != CUDNN_STATUS_SUCCESS) return false;
    for (const Ranking& entry : std::span(ranking).first(count)) {
      algorithm_ = entry.algo;
      if (entry.status == CUDNN_STATUS_SUCCESS && entry.determinism == CUDNN_DETERMINISTIC &&
          std::find(allowed.begin(), allowed.end(), algorithm_) != allowed.end() &&
          measure(gpu.cudnn(), descriptors..., entry.algo, &workspace_bytes_) == CUDNN_STATUS_SUCCESS &&
          workspace_bytes_ <= kMostWorkspaceBytes) {
        return true;
      }
    }
    return false;
  }

  /// Transforms round more and spread a NaN over its neighbours, so Fourier's is never used, and Winograd's if allowed.
  bool choose_algorithm(Gpu& gpu) {
    if (problem_.result == ConvResult::Image) {
      return choose<cudnnConvolutionBwdDataAlgoPerf_t>(
          gpu, cudnnGetConvolutionBackwardDataAlgorithm_v7, cudnnGetConvolutionBackwardDataWorkspaceSize,
          {CUDNN_CONVOLUTION_BWD_DATA_ALGO_1}, weight_.get(), features_.get(), windows_.get(), image_.get());
    }
    if (problem_.result == ConvResult::Weight) {
      return choose<cudnnConvolutionBwdFilterAlgoPerf_t>(
          gpu, cudnnGetConvolutionBackwardFilterAlgorithm_v7, cudnnGetConvolutionBackwardFilterWorkspaceSize,
          {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1}, image_.get(), features_.get(), windows_.get(), weight_.get());
    }
    std::vector<int> allowed{CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
                             CUDNN_CONVOLUTION_FWD_ALGO_GEMM};
    if (problem_.allows_winograd && problem_.dtype == DType::F32 && problem_.geometry.taps() == 9) {
      allowed.insert(allowed.end(),
                     {CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD, CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED});
    }
    return choose<cudnnConvolutionFwdAlgoPerf_t>(gpu, cudnnGetConvolutionForwardAlgorithm_v7,
                                                 cudnnGetConvolutionForwardWorkspaceSize, allowed, image_.get(),
                                                 weight_.get(), windows_.get(), features_.get());
  }

  ConvProblem problem_;
  Owned<cudnnTensorDescriptor_t> image_;
  Owned<cudnnFilterDescriptor_t> weight_;
  Owned<cudnnTensorDescriptor_t> features_;
  Owned<cudnnConvolutionDescriptor_t> windows_;
  int algorithm_ = 0;
  size_t workspace_bytes_ = 0;
};

/// A tensor that passes through scratch memory in another form, on its way to the library or back from it.
struct Detour {
  ScratchPlan::Array<std::byte> memory;
  Dims dims;
  /// An image's padding, or the order of a weight's axes.
  Dims change;

  Tensor in(void* scratch, DType dtype) const { return {dtype, dims, memory.in(scratch)}; }
};

/// Takes the padding out of `problem`, and into a padded copy of the image.
Detour pad_explicitly(ConvProblem& problem, Dims dims, ScratchPlan& scratch) {
  ops::ConvGeometry& geometry = problem.geometry;
  Dims before(dims.size(), 0);
  for (int64_t i = 0; i < geometry.rank; ++i) {
    ops::WindowAxis& axis = geometry.axes[ops::kSpatialAxes - geometry.rank + i];
    const int64_t position = i + (geometry.channels_last ? 1 : 2);
    dims[position] = axis.input = (axis.output - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1;
    before[position] = std::exchange(axis.before, 0);
  }
  return {scratch.reserve(element_count(dims) * size_of(problem.dtype)), dims, before};
}

}  // namespace

ConvMethod cudnn_convolution(Gpu& gpu, const ConvProblem& given, const KernelSetup& setup) {
  if (!is_within_limits(given.geometry)) return {};
  const Value image = given.result == ConvResult::Image ? setup.node.output() : setup.node.input(0);
  const Value weight = given.result == ConvResult::Weight ? setup.node.output() : setup.node.input(1);
  ConvProblem problem = given;
  ScratchPlan scratch;
  std::optional<Detour> padded;
  if (!std::all_of(given.geometry.axes.begin(), given.geometry.axes.end(), is_padded_evenly)) {
    padded = pad_explicitly(problem, image.dims(), scratch);
  }
  const std::optional<LibraryConvolution> convolution = LibraryConvolution::plan(gpu, problem);
  if (!convolution) return {};
  const auto workspace = scratch.reserve(convolution->workspace_bytes());

  ArrangedWeight arranged;
  std::optional<Detour> reordered;
  if (problem.geometry.channels_last && problem.geometry.taps() > 1) {
    std::vector<int64_t> order = axis_range(0, weight.rank());
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    if (problem.result != ConvResult::Weight) {
      arranged = ArrangedWeight(gpu, setup.weights, weight, strides_in_order(weight.dims(), order), scratch);
    } else {
      Dims dims = weight.dims();
      std::rotate(dims.begin() + 1, dims.begin() + 2, dims.end());
      reordered = {scratch.reserve(element_count(dims) * size_of(problem.dtype)), dims, order};
    }
  }

  const auto run = [=, &gpu](const ConvTensors& tensors, const Epilogue& epilogue, void* memory) {
    const Tensor own_image = padded ? padded->in(memory, problem.dtype) : tensors.image;
    const Tensor own_weight = reordered ? reordered->in(memory, problem.dtype) : tensors.weight;
    if (padded && problem.result != ConvResult::Image) pad(gpu, tensors.image, padded->change, {}, own_image);
    convolution->run(gpu, own_image.data(), arranged.address(gpu, own_weight, memory), tensors.features.data(),
                     workspace.in(memory));
    if (padded && problem.result == ConvResult::Image) {
      Dims cut = padded->change;
      for (int64_t& width : cut) width = -width;
      pad(gpu, own_image, cut, {}, tensors.image);
    }
    if (reordered) {
      std::vector<int64_t> back = axis_range(0, own_weight.rank());
      std::rotate(back.begin() + 1, back.end() - 1, back.end());
      permute(gpu, own_weight, back, tensors.weight);
    }
    epilogue.apply(gpu, problem.result_among(tensors), problem.channel_axis());
  };
  return {run, scratch.bytes(), "cudnn", arranged.is_packed()};
}

}  // namespace lockstep::cuda
