// Chooses how each convolution runs.

#include "ops/cuda/convolution.h"

#include <algorithm>

#include "ops/convolution/ops.h"
#include "ops/cuda/gemm.h"
#include "ops/cuda/kernel_table.h"

namespace lockstep::cuda {
namespace {

int64_t patch_count(const ops::ConvGeometry& geometry) {
  return element_count(Dims{geometry.batch, geometry.input_channels, geometry.taps(), geometry.output_places()});
}

/// Whether the windows can be copied out with 32-bit offsets.
bool is_small(const ops::ConvGeometry& geometry) {
  constexpr int64_t kLongest = 64 << 20;
  const auto is_short = [&](const ops::WindowAxis& axis) {
    return std::max({axis.stride * axis.output, axis.dilation * axis.kernel, std::abs(axis.before)}) <=
           kLongest / std::max<int64_t>(geometry.channels_last ? geometry.input_channels : 1, 1);
  };
  return geometry.batch * geometry.input_channels * geometry.input_places() <= INT32_MAX &&
         std::ranges::all_of(geometry.axes, is_short);
}

/// Without the tensor cores, cuBLASLt multiplies so much faster than cuDNN convolves that it pays to copy out what
/// the taps read.
bool is_worth_unfolding(const Gpu& gpu, const ConvProblem& problem) {
  constexpr int64_t kMostElements = 64 << 20;
  constexpr int64_t kLeastOutputs = 16;
  const ops::ConvGeometry& geometry = problem.geometry;
  return problem.dtype == DType::F32 && !gpu.allows_tf32() && !geometry.channels_last && geometry.rank <= 2 &&
         geometry.output_channels >= kLeastOutputs && patch_count(geometry) <= kMostElements && is_small(geometry);
}

/// The weight times what its taps read.
ConvMethod convolution_as_product(Gpu& gpu, const ConvProblem& problem) {
  const ops::ConvGeometry& geometry = problem.geometry;
  const bool unfolds = !is_pointwise(geometry);
  if (geometry.groups != 1 || (unfolds && !is_worth_unfolding(gpu, problem))) return {};
  const int64_t places = geometry.output_places();
  const bool image_first = geometry.channels_last || places == 1;
  GemmShape shape{.dtype = problem.dtype, .depth = geometry.input_channels * geometry.taps()};
  if (image_first) {
    shape.rows = geometry.batch * places;
    shape.columns = geometry.output_channels;
    shape.transpose_b = true;
  } else {
    shape.rows = geometry.output_channels;
    shape.columns = places;
    shape.batch = geometry.batch;
    shape.shares_a = true;
  }
  const std::optional<Gemm> gemm = Gemm::plan(gpu, shape);
  if (!gemm) return {};
  ScratchPlan scratch;
  const auto workspace = scratch.reserve(gemm->workspace_bytes());
  const auto patches = scratch.reserve<float>(unfolds ? patch_count(geometry) : 0);
  const auto run = [=, &gpu](const ConvTensors& tensors, const Epilogue& epilogue, void* memory) {
    if (unfolds) unfold(gpu, problem.geometry, tensors.image.data<float>(), patches.in(memory));
    const void* const image = unfolds ? patches.in(memory) : tensors.image.data<void>();
    const void* const weight = tensors.weight.data();
    gemm->run(gpu, image_first ? image : weight, image_first ? weight : image, tensors.features.data(),
              workspace.in(memory));
    epilogue.apply(gpu, tensors.features, problem.channel_axis());
  };
  return {.run = run, .scratch_bytes = scratch.bytes(), .name = "cublaslt"};
}

/// Behind a library, the epilogue is a second launch, and in half precision a second rounding. Both count for more than
/// so few products.
bool is_short_with_epilogue(const ConvProblem& problem, const Node& node) {
  constexpr int64_t kFewProducts = 1 << 20;
  constexpr int64_t kShortSum = 64;
  const ops::ConvGeometry& geometry = problem.geometry;
  const int64_t outputs = std::max<int64_t>(geometry.output_channels / geometry.groups, 1);
  return is_half(problem.dtype) && node.is("fused_conv") &&
         geometry.input_channels / geometry.groups * geometry.taps() <= kShortSum &&
         patch_count(geometry) <= kFewProducts / outputs;
}

ConvMethod choose_method(Gpu& gpu, const ConvProblem& problem, const KernelSetup& setup) {
  const ops::ConvGeometry& geometry = problem.geometry;
  ConvMethod method;
  if (problem.result == ConvResult::Features) {
    if (geometry.groups > 1 && geometry.groups == geometry.input_channels) {
      method = tiled_depthwise_convolution(gpu, problem, setup);
      return method.run ? method : direct_convolution(gpu, problem);
    }
    method = hopper_convolution(gpu, problem, setup);
    if (!method.run && is_short_with_epilogue(problem, setup.node)) return direct_convolution(gpu, problem);
    if (!method.run) method = convolution_as_product(gpu, problem);
  }
  if (!method.run) method = cudnn_convolution(gpu, problem, setup);
  return method.run ? method : direct_convolution(gpu, problem);
}

ConvTensors tensors_of(const KernelCall& call, ConvResult result) {
  if (result == ConvResult::Features) return {call.input(0), call.input(1), call.output()};
  if (result == ConvResult::Image) return {call.output(), call.input(1), call.input(0)};
  return {call.input(0), call.output(), call.input(1)};
}

Kernel make_kernel(Gpu& gpu, const ConvProblem& problem, const KernelSetup& setup,
                   const std::function<Epilogue(const KernelCall&)>& epilogue_of) {
  const ConvMethod method = choose_method(gpu, problem, setup);
  const auto run = [=](const KernelCall& call) {
    method.run(tensors_of(call, problem.result), epilogue_of(call), call.scratch());
  };
  return {run, method.scratch_bytes, method.name, method.packs_weight ? std::vector{1} : std::vector<int>{}};
}

template <ConvResult Result>
Kernel prepare_conv(const KernelSetup& setup, Gpu& gpu) {
  const ConvProblem problem{Result, setup.node.output().dtype(), ops::ConvGeometry::of(setup.node)};
  return make_kernel(gpu, problem, setup, [](const KernelCall& call) {
    return Result == ConvResult::Weight ? Epilogue{} : Epilogue{.bias = call.input(2)};
  });
}

Kernel prepare_fused_conv(const KernelSetup& setup, Gpu& gpu) {
  const auto attributes = ops::FusedConvAttributes::of(setup.node);
  const auto image = ops::ImageShape::of(setup.node.input(), attributes.channels_last);
  const auto features = ops::ImageShape::of(setup.node.output(), attributes.channels_last);
  ops::ConvGeometry geometry{.batch = image.batch.integer(),
                             .groups = attributes.groups,
                             .input_channels = image.channels.integer(),
                             .output_channels = features.channels.integer(),
                             .rank = image.rank(),
                             .channels_last = attributes.channels_last};
  for (int64_t i = 0; i < geometry.rank; ++i) {
    geometry.axes[ops::kSpatialAxes - geometry.rank + i] = {.input = image.spatial[i].integer(),
                                                            .output = features.spatial[i].integer(),
                                                            .kernel = setup.node.input(1).size(i + 2).integer(),
                                                            .stride = attributes.strides[i],
                                                            .dilation = attributes.dilations[i],
                                                            .before = attributes.pads_before[i],
                                                            .after = attributes.pads_after[i]};
  }
  const ConvProblem problem{ConvResult::Features, setup.node.output().dtype(), geometry, attributes.winograd};
  return make_kernel(gpu, problem, setup, [activation = ops::Activation::of(attributes)](const KernelCall& call) {
    return Epilogue::of_fused(call, activation);
  });
}

}  // namespace

bool is_pointwise(const ops::ConvGeometry& geometry) {
  return std::all_of(geometry.axes.begin(), geometry.axes.end(), [](const ops::WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.before == 0 && axis.after == 0;
  });
}

bool can_unfold_rows(const ops::ConvGeometry& geometry) { return geometry.axes[2].dilation == 1 && is_small(geometry); }

int64_t depthwise_side(const ConvProblem& problem) {
  const ops::ConvGeometry& geometry = problem.geometry;
  const auto& [depth, rows, columns] = geometry.axes;
  // The half keeps offsets into the padding from overflowing.
  const int64_t planes = geometry.batch * geometry.groups;
  const bool is_small = planes * std::max(geometry.input_places(), geometry.output_places()) < INT32_MAX / 2 &&
                        std::max({rows.stride, columns.stride, std::abs(rows.before), std::abs(columns.before)}) < 16;
  const bool fits = problem.dtype != DType::F64 && is_small && geometry.rank == 2 && rows.kernel == columns.kernel &&
                    rows.dilation == 1 && columns.dilation == 1 && geometry.input_channels == geometry.groups &&
                    geometry.output_channels == geometry.groups;
  return fits ? rows.kernel : 0;
}

void add_convolution_kernels(KernelTable& table) {
  table.add(ops::conv_op(), prepare_conv<ConvResult::Features>);
  table.add(ops::conv_transpose_op(), prepare_conv<ConvResult::Image>);
  table.add(ops::conv_weight_gradient_op(), prepare_conv<ConvResult::Weight>);
  table.add(ops::fused_conv_op(), prepare_fused_conv);
}

}  // namespace lockstep::cuda
