// Chooses how each convolution runs.

#include "ops/cuda/convolution.h"

#include <algorithm>

#include "ops/convolution/ops.h"
#include "ops/cuda/gemm.h"
#include "ops/cuda/kernel_table.h"

namespace lockstep::cuda {
namespace {

/// A kernel of one tap that meets every place is a matrix product.
ConvMethod pointwise_convolution(Gpu& gpu, const ConvProblem& problem) {
  const ops::ConvGeometry& geometry = problem.geometry;
  const auto is_pointwise = [](const ops::ConvAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.before == 0 && axis.after == 0;
  };
  if (geometry.groups != 1 || !std::all_of(geometry.axes.begin(), geometry.axes.end(), is_pointwise)) return {};
  const int64_t places = geometry.output_places();
  const bool image_first = geometry.channels_last || places == 1;
  GemmShape shape{.dtype = problem.dtype, .depth = geometry.input_channels};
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
  const auto run = [=, &gpu](const ConvTensors& tensors, const Epilogue& epilogue, void* scratch) {
    const void* const image = tensors.image.data();
    const void* const weight = tensors.weight.data();
    gemm->run(gpu, image_first ? image : weight, image_first ? weight : image, tensors.features.data(), scratch);
    epilogue.apply(gpu, tensors.features, problem.channel_axis());
  };
  return {.run = run, .scratch_bytes = gemm->workspace_bytes(), .name = "cublaslt"};
}

ConvMethod choose_method(Gpu& gpu, const ConvProblem& problem, const KernelSetup& setup) {
  const ops::ConvGeometry& geometry = problem.geometry;
  ConvMethod method;
  if (problem.result == ConvResult::Features) {
    if (geometry.groups > 1 && geometry.groups == geometry.input_channels) return direct_convolution(gpu, problem);
    method = pointwise_convolution(gpu, problem);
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

void add_convolution_kernels(KernelTable& table) {
  table.add(ops::conv_op(), prepare_conv<ConvResult::Features>);
  table.add(ops::conv_transpose_op(), prepare_conv<ConvResult::Image>);
  table.add(ops::conv_weight_gradient_op(), prepare_conv<ConvResult::Weight>);
  table.add(ops::fused_conv_op(), prepare_fused_conv);
}

}  // namespace lockstep::cuda
