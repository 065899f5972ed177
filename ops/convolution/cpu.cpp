// Brings every convolution into a form that one of the CPU's kernels takes.
#include "ops/convolution/cpu.h"

#include <algorithm>
#include <cmath>

#include "ops/build.h"
#include "ops/convolution/ops.h"
#include "ops/cpu/bfloat16_product.h"
#include "ops/cpu/onednn.h"
#include "ops/fused/from_conv.h"

namespace lockstep::cpu {
namespace {

Value channels_to_back(Value x) { return x ? ops::move_axis(x, 1, -1) : x; }
Value channels_to_front(Value x) { return ops::move_axis(x, -1, 1); }

/// The vector kernels pad a copy of the input, which vast paddings and strides would make far larger than any tensor.
bool suits_vectors(const Request& request, const ops::ConvGeometry& geometry) {
  double padded = 1;
  for (const ops::WindowAxis& axis : geometry.axes) padded *= static_cast<double>(covered(axis));
  const auto needed = static_cast<double>(geometry.input_places() + geometry.output_places() * geometry.taps());
  return request.is_vector_float() && padded <= 64 * needed;
}

Kernel fused_conv(const Request& request) {
  const ops::ConvGeometry geometry = ops::fused_conv_geometry(request.node);
  if (!suits_vectors(request, geometry)) return {};
  auto attributes = ops::FusedConvAttributes::of(request.node);
  if (!attributes.channels_last) {
    attributes.channels_last = true;
    return compose(request, [&](const Values& inputs) {
      return Values{channels_to_front(ops::fused_conv(channels_to_back(inputs[ops::kInput]), inputs[ops::kWeight],
                                                      inputs[ops::kScale], inputs[ops::kBias],
                                                      channels_to_back(inputs[ops::kResidual]), attributes))};
    });
  }
  const int64_t multiplier = geometry.output_channels / geometry.groups;
  if (geometry.groups > 1 && geometry.groups == geometry.input_channels && multiplier > 1 &&
      multiplier < request.vectors->lanes) {
    // With each channel repeated it is depthwise, where a product for each group would leave most lanes idle.
    attributes.groups = geometry.output_channels;
    return compose(request, [&](const Values& inputs) {
      Shape repeated = inputs[ops::kInput].shape();
      repeated.emplace_back(multiplier);
      const Value x = ops::flattened(ops::broadcast_to(ops::unsqueezed(inputs[ops::kInput], -1), repeated), -2);
      return Values{ops::fused_conv(x, inputs[ops::kWeight], inputs[ops::kScale], inputs[ops::kBias],
                                    inputs[ops::kResidual], attributes)};
    });
  }
  const FusedConv conv = {geometry, ops::Activation::of(attributes)};
  Kernel kernel = depthwise_conv(request, conv);
  if (!kernel && attributes.winograd) kernel = winograd_conv(request, conv);
  return kernel ? kernel : direct_conv(request, conv);
}

Kernel conv_as_fused(const Request& request) {
  if (!suits_vectors(request, ops::ConvGeometry::of(request.node))) return {};
  return compose(request, [&](const Values& inputs) {
    return Values{
        ops::fused_conv(inputs[0], inputs[1], Value(), inputs[2], Value(), ops::fused_attributes_of(request.node))};
  });
}

/// Groups of fewer channels than this would leave most lanes of a weight gradient's products idle.
constexpr int64_t kFewestGroupChannels = 4;

bool is_finite(const Tensor& weight) {
  return std::all_of(weight.data<float>(), weight.data<float>() + weight.count(),
                     [](float w) { return std::isfinite(w); });
}

/// The fast kernels multiply the weight with padding too, which would make NaN of an infinite one.
Kernel plain_for_infinite_weight(const Request& request) {
  const Tensor& weight = request.node.input(1).constant();
  if (!weight || weight.dtype() != DType::F32 || is_finite(weight)) return {};
  return {.run = request.node.op().plain_kernel, .name = "plain"};
}

Kernel transpose_as_convs(const Request& request) {
  constexpr int64_t kMostPhases = 64;
  const auto geometry = ops::ConvGeometry::of(request.node);
  int64_t phases = 1;
  for (const ops::WindowAxis& axis : geometry.axes) {
    if (axis.stride > kMostPhases || (axis.stride > 1 && axis.dilation > 1)) return {};
    phases *= axis.stride;
  }
  if (!request.is_vector_float() || phases > kMostPhases) return {};
  Kernel kernel = compose(
      request, [&](const Values& inputs) { return Values{ops::transposed_as_convs(request.node, inputs, false)}; });
  if (request.node.input(1).constant()) return kernel;
  kernel.run = [as_convs = kernel.run, plain = request.node.op().plain_kernel](const KernelCall& call) {
    is_finite(call.input(1)) ? as_convs(call) : plain(call);
  };
  return kernel;
}

Kernel weight_gradient(const Request& request) {
  const auto geometry = ops::ConvGeometry::of(request.node);
  if (!suits_vectors(request, geometry) || geometry.output_channels < kFewestGroupChannels * geometry.groups) return {};
  if (geometry.channels_last) return direct_weight_gradient(request, geometry);
  auto attributes = ops::ConvWeightGradientAttributes::of(request.node);
  attributes.channels_last = true;
  return compose(request, [&](const Values& inputs) {
    return Values{ops::conv_weight_gradient(channels_to_back(inputs[0]), channels_to_back(inputs[1]), attributes)};
  });
}

/// For the kernels that take the channels first.
template <typename Attributes>
Kernel with_channels_first(const Request& request) {
  auto attributes = Attributes::of(request.node);
  if (!attributes.channels_last || !is_floating(request.dtype())) return {};
  attributes.channels_last = false;
  const bool gives_weight = &request.node.op() == &ops::conv_weight_gradient_op();
  return compose(request, [&](Values inputs) {
    inputs[0] = channels_to_front(inputs[0]);
    if (gives_weight) inputs[1] = channels_to_front(inputs[1]);
    const Value y = inputs[0].graph().add(request.node.op(), inputs, attributes.encode()).output();
    return Values{gives_weight ? y : channels_to_back(y)};
  });
}

}  // namespace

void add_convolution_kernels(KernelTable& table) {
  table.add(ops::fused_conv_op(), {fused_conv, bfloat16_product, in_float32, unfused});
  table.add(ops::conv_op(),
            {in_float32, conv_as_fused, onednn_kernel, eigen_conv, with_channels_first<ops::ConvAttributes>});
  table.add(ops::conv_transpose_op(), {in_float32, plain_for_infinite_weight, transpose_as_convs, onednn_kernel,
                                       eigen_conv, with_channels_first<ops::ConvTransposeAttributes>});
  table.add(ops::conv_weight_gradient_op(), {in_float32, weight_gradient, onednn_kernel, eigen_conv,
                                             with_channels_first<ops::ConvWeightGradientAttributes>});
}

}  // namespace lockstep::cpu
