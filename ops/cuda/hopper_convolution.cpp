// Brings a convolution into the form that the kernel for Hopper takes.

#include <algorithm>

#include "ops/cuda/arranged_weight.h"
#include "ops/cuda/convolution.h"
#include "ops/cuda/tensor_map.h"

namespace lockstep::cuda {
namespace {

using ops::ConvGeometry;
using ops::WindowAxis;

/// An axis along which the windows have been copied out.
WindowAxis unfolded(const WindowAxis& axis) { return {.input = axis.output, .output = axis.output}; }

/// The copy engine cannot gather from an image with three channels, or with long strides. So a first pass makes each
/// row of a window the channels of one place, or the whole window where that copies nothing twice.
struct Unfolding {
  ConvGeometry first;
  ConvGeometry rest;

  explicit Unfolding(const ConvGeometry& geometry) : first(geometry), rest(geometry) {
    const WindowAxis& rows = geometry.axes[1];
    if (rows.stride < rows.kernel && has_mappable_windows(rows)) {
      first.axes[1] = {.input = rows.input, .output = rows.input};
    } else {
      rest.axes[1] = unfolded(rows);
    }
    rest.axes[2] = unfolded(geometry.axes[2]);
    const int64_t channels = first.taps() * first.input_channels;
    // The copy engine is slow on rows that end inside one of the cache's 32-byte sectors.
    first.output_channels = rest.input_channels = round_up(channels, 2 * kMapAlignment);
  }

  int64_t patch_count() const { return element_count(Dims{first.batch, first.output_places(), first.output_channels}); }
};

}  // namespace

bool suits_hopper(const Gpu& gpu, DType dtype, const ConvGeometry& geometry) {
  // The half leaves room for the tiles' ends.
  const auto fits = [](int64_t count) { return count > 0 && count <= INT32_MAX / 2; };
  return gpu.is_hopper() && is_half(dtype) && geometry.channels_last && geometry.groups == 1 && geometry.rank <= 2 &&
         geometry.input_channels % kMapAlignment == 0 && geometry.output_channels % kMapAlignment == 0 &&
         fits(geometry.batch * geometry.output_places() * ceil_div(geometry.output_channels, kPanelColumns)) &&
         fits(geometry.input_channels * geometry.taps()) && fits(geometry.output_channels) &&
         fits(geometry.input_places()) && std::ranges::all_of(geometry.axes, has_mappable_windows);
}

ConvMethod hopper_convolution(Gpu& gpu, const ConvProblem& problem, const KernelSetup& setup) {
  const ConvGeometry& given = problem.geometry;
  std::optional<Unfolding> unfolding;
  if (!suits_hopper(gpu, problem.dtype, given)) {
    constexpr int64_t kMostPatches = 256 << 20;
    unfolding.emplace(given);
    if (!suits_hopper(gpu, problem.dtype, unfolding->rest) || !can_unfold_rows(given) ||
        unfolding->patch_count() > kMostPatches) {
      return {};
    }
  }
  const ConvGeometry geometry = unfolding ? unfolding->rest : given;

  const Value weight = setup.node.input(1);
  const int64_t row_stride = geometry.axes[1].kernel > 1 ? geometry.axes[2].kernel * geometry.input_channels
                                                         : given.axes[2].kernel * given.input_channels;
  Dims strides{geometry.taps() * geometry.input_channels, 1, row_stride, given.input_channels};
  if (given.rank == 1) strides.erase(strides.begin() + 2);
  ScratchPlan scratch;
  const ArrangedWeight arranged(gpu, setup.weights, weight, strides, scratch);
  const auto patches = scratch.reserve<uint16_t>(unfolding ? unfolding->patch_count() : 0);
  const auto run = [=, &gpu](const ConvTensors& tensors, const Epilogue& epilogue, void* memory) {
    if (unfolding) unfold_rows(gpu, unfolding->first, tensors.image.data<uint16_t>(), patches.in(memory));
    convolve_on_hopper(gpu, geometry, unfolding ? patches.in(memory) : tensors.image.data<void>(),
                       arranged.address(gpu, tensors.weight, memory), epilogue, tensors.features);
  };
  return {run, scratch.bytes(), "hopper", arranged.is_packed()};
}

}  // namespace lockstep::cuda
