// Convolutions with a thread for each result, and the copying out of windows.

#include "ops/cuda/convolution.h"
#include "ops/cuda/epilogue.cuh"
#include "ops/cuda/indices.cuh"
#include "ops/cuda/launch.cuh"

namespace lockstep::cuda {
namespace {

using ops::ConvGeometry;
using ops::kSpatialAxes;

/// A `WindowAxis` in 32 bits.
struct SmallAxis {
  int input;
  int kernel;
  int stride;
  int dilation;
  int before;

  explicit SmallAxis(const ops::WindowAxis& axis)
      : input(axis.input), kernel(axis.kernel), stride(axis.stride), dilation(axis.dilation), before(axis.before) {}
};

/// An image or its features, in either layout.
template <typename Index>
struct Activations {
  struct Place {
    Index entry;
    Index channel;
    Index along[kSpatialAxes];
  };

  bool channels_last;
  BasicDivisor<Index> channels;
  BasicDivisor<Index> sizes[kSpatialAxes];
  Index entry_stride;
  Index channel_stride;
  Index place_stride;

  Activations(const ConvGeometry& geometry, int64_t channel_count, int64_t ops::WindowAxis::* size)
      : channels_last(geometry.channels_last), channels(channel_count) {
    int64_t places = 1;
    for (int axis = 0; axis < kSpatialAxes; ++axis) {
      sizes[axis] = BasicDivisor<Index>(geometry.axes[axis].*size);
      places *= geometry.axes[axis].*size;
    }
    entry_stride = static_cast<Index>(channel_count * places);
    channel_stride = static_cast<Index>(channels_last ? 1 : places);
    place_stride = static_cast<Index>(channels_last ? channel_count : 1);
  }

  __device__ Place find(Index offset) const {
    Place place{};
    if (channels_last) place.channel = channels.peel(offset);
    for (int axis = kSpatialAxes - 1; axis >= 0; --axis) place.along[axis] = sizes[axis].peel(offset);
    if (!channels_last) place.channel = channels.peel(offset);
    place.entry = offset;
    return place;
  }

  __device__ Index offset(Index entry, Index channel, Index place) const {
    return entry * entry_stride + channel * channel_stride + place * place_stride;
  }
};

template <typename T, typename Index>
struct Direct {
  ConvGeometry geometry;
  Activations<Index> image_layout;
  Activations<Index> feature_layout;
  BasicDivisor<Index> inputs_per_group;
  BasicDivisor<Index> outputs_per_group;
  BasicDivisor<Index> kernel[kSpatialAxes];
  Elements<T> image;
  Elements<T> weight;
  Elements<T> features;
  Elements<T> residual;
  ElementEpilogue<T> epilogue;
  int64_t count;

  Direct(const ConvProblem& problem, const ConvTensors& tensors, const Epilogue& given)
      : geometry(problem.geometry),
        image_layout(geometry, geometry.input_channels, &ops::WindowAxis::input),
        feature_layout(geometry, geometry.output_channels, &ops::WindowAxis::output),
        inputs_per_group(geometry.input_channels / geometry.groups),
        outputs_per_group(geometry.output_channels / geometry.groups),
        image(tensors.image),
        weight(tensors.weight),
        features(tensors.features),
        residual(given.residual),
        epilogue(given),
        count(problem.result_among(tensors).count()) {
    for (int axis = 0; axis < kSpatialAxes; ++axis) kernel[axis] = BasicDivisor<Index>(geometry.axes[axis].kernel);
  }

  __device__ Index taps() const { return kernel[0].value() * kernel[1].value() * kernel[2].value(); }

  /// The place in the image that a tap of a window reads; -1 in the padding.
  __device__ Index source_of(const Index (&window)[kSpatialAxes], Index tap) const {
    Index place = 0;
    Index stride = 1;
    for (int i = kSpatialAxes - 1; i >= 0; --i) {
      const ops::WindowAxis& axis = geometry.axes[i];
      const Index along = window[i] * axis.stride + kernel[i].peel(tap) * axis.dilation - axis.before;
      if (along < 0 || along >= axis.input) return -1;
      place += along * stride;
      stride *= axis.input;
    }
    return place;
  }

  /// The window that reads a place in the image with this tap; -1 where there is none.
  __device__ Index window_of(const Index (&source)[kSpatialAxes], Index tap) const {
    Index place = 0;
    Index stride = 1;
    for (int i = kSpatialAxes - 1; i >= 0; --i) {
      const ops::WindowAxis& axis = geometry.axes[i];
      const Index origin = source[i] + axis.before - kernel[i].peel(tap) * axis.dilation;
      const Index along = origin / axis.stride;
      if (origin < 0 || along * axis.stride != origin || along >= axis.output) return -1;
      place += along * stride;
      stride *= axis.output;
    }
    return place;
  }
};

template <typename T>
__global__ void __launch_bounds__(kBlock) features_kernel(const __grid_constant__ Direct<T, int64_t> direct) {
  const int64_t number = thread_number();
  if (number >= direct.count) return;
  const auto place = direct.feature_layout.find(number);
  const int64_t inputs = direct.geometry.input_channels > 0 ? direct.inputs_per_group.value() : 0;
  const int64_t first = direct.outputs_per_group.divide(place.channel).quotient * inputs;
  T total = 0;
#pragma unroll 1
  for (int64_t tap = 0; tap < direct.taps(); ++tap) {
    const int64_t source = direct.source_of(place.along, tap);
#pragma unroll 1
    for (int64_t in = 0; in < inputs; ++in) {
      const T value = source < 0 ? 0 : direct.image[direct.image_layout.offset(place.entry, first + in, source)];
      total = fma(value, direct.weight[(place.channel * inputs + in) * direct.taps() + tap], total);
    }
  }
  direct.features.store(number, direct.epilogue(total, direct.residual ? direct.residual[number] : 0, place.channel));
}

/// A square kernel on one channel in two dimensions, unrolled.
template <int Side>
__global__ void __launch_bounds__(kBlock) depthwise_kernel(const __grid_constant__ Direct<float, int> direct) {
  if (thread_number() >= direct.count) return;
  const auto number = static_cast<int>(thread_number());
  const auto place = direct.feature_layout.find(number);
  const auto narrow = [](int64_t size) { return static_cast<int>(size); };
  const auto& [depth, rows, columns] = direct.geometry.axes;
  const int top = place.along[1] * narrow(rows.stride) - narrow(rows.before);
  const int left = place.along[2] * narrow(columns.stride) - narrow(columns.before);
  const unsigned height = narrow(rows.input);
  const unsigned width = narrow(columns.input);
  const int corner = direct.image_layout.offset(place.entry, place.channel, top * narrow(width) + left);
  const int step = direct.image_layout.place_stride;
  float total = 0;
  direct.image.visit([&]<typename Stored>(Stored* image) {
    const Stored* const weight = static_cast<const Stored*>(direct.weight.data()) + place.channel * Side * Side;
#pragma unroll(Side > 3 ? 1 : Side)
    for (int h = 0; h < Side; ++h) {
      const int row = corner + h * narrow(width) * step;
#pragma unroll
      for (int w = 0; w < Side; ++w) {
        const bool is_inside = static_cast<unsigned>(top + h) < height && static_cast<unsigned>(left + w) < width;
        const float value = is_inside ? static_cast<float>(image[row + w * step]) : 0;
        total = fma(value, static_cast<float>(weight[h * Side + w]), total);
      }
    }
  });
  direct.features.store(number, direct.epilogue(total, direct.residual ? direct.residual[number] : 0, place.channel));
}

__global__ void __launch_bounds__(kBlock) image_kernel(const __grid_constant__ Direct<double, int64_t> direct) {
  const int64_t number = thread_number();
  if (number >= direct.count) return;
  const auto place = direct.image_layout.find(number);
  const auto [group, in] = direct.inputs_per_group.divide(place.channel);
  const int64_t outputs = direct.geometry.output_channels > 0 ? direct.outputs_per_group.value() : 0;
  double total = 0;
#pragma unroll 1
  for (int64_t tap = 0; tap < direct.taps(); ++tap) {
    const int64_t window = direct.window_of(place.along, tap);
#pragma unroll 1
    for (int64_t out = group * outputs; out < (group + 1) * outputs && window >= 0; ++out) {
      total = fma(direct.features[direct.feature_layout.offset(place.entry, out, window)],
                  direct.weight[(out * direct.inputs_per_group.value() + in) * direct.taps() + tap], total);
    }
  }
  direct.image.store(number, direct.epilogue(total, 0, place.channel));
}

/// A block for each element of the weight.
__global__ void __launch_bounds__(kBlock) weight_kernel(const __grid_constant__ Direct<double, int64_t> direct) {
  const int64_t tap = blockIdx.x % direct.taps();
  const auto [out, in] = direct.inputs_per_group.divide(blockIdx.x / direct.taps());
  const int64_t channel = direct.outputs_per_group.divide(out).quotient * direct.inputs_per_group.value() + in;
  const auto& axes = direct.geometry.axes;
  const int64_t places = axes[0].output * axes[1].output * axes[2].output;
  double total = 0;
#pragma unroll 1
  for (int64_t term = threadIdx.x; term < direct.geometry.batch * places; term += kBlock) {
    int64_t entry = term;
    int64_t window[kSpatialAxes];
    for (int axis = kSpatialAxes - 1; axis >= 0; --axis) window[axis] = direct.feature_layout.sizes[axis].peel(entry);
    const int64_t source = direct.source_of(window, tap);
    const double value = source < 0 ? 0 : direct.image[direct.image_layout.offset(entry, channel, source)];
    total = fma(value, direct.features[direct.feature_layout.offset(entry, out, term - entry * places)], total);
  }
  total = team_sum(total, kBlock);
  if (threadIdx.x == 0) direct.weight.store(blockIdx.x, total);
}

void convolve(Gpu& gpu, const ConvProblem& problem, const ConvTensors& tensors, const Epilogue& epilogue) {
  const auto run = [&]<typename Arguments>(void (*kernel)(Arguments), int64_t elements_per_block = kBlock) {
    const Arguments direct(problem, tensors, epilogue);
    launch(gpu, kernel, {ceil_div(direct.count, elements_per_block)}, direct);
  };
  if (problem.result == ConvResult::Image) return run(image_kernel);
  if (problem.result == ConvResult::Weight) return run(weight_kernel, 1);
  switch (depthwise_side(problem)) {
    case 3: return run(depthwise_kernel<3>);
    case 5: return run(depthwise_kernel<5>);
    case 7: return run(depthwise_kernel<7>);
    default: visit_floating(problem.dtype, [&]<typename T>(T) { run(features_kernel<T>); });
  }
}

}  // namespace

ConvMethod direct_convolution(Gpu& gpu, const ConvProblem& problem) {
  const auto run = [&gpu, problem](const ConvTensors& tensors, const Epilogue& epilogue, void* /*scratch*/) {
    convolve(gpu, problem, tensors, epilogue);
  };
  return {.run = run, .name = "direct"};
}

void unfold(Gpu& gpu, const ConvGeometry& geometry, const float* image, float* patches) {
  const SmallAxis rows(geometry.axes[1]);
  const SmallAxis columns(geometry.axes[2]);
  const SmallDivisor places(geometry.output_places());
  const SmallDivisor width(geometry.axes[2].output);
  for_each(gpu, geometry.batch * geometry.input_channels * places.value(), [=] __device__(int64_t number) {
    const auto [plane, place] = places.divide(static_cast<int>(number));
    const auto [row, column] = width.divide(place);
    const float* __restrict__ const source = image + plane * rows.input * columns.input;
    float* __restrict__ target = patches + plane * rows.kernel * columns.kernel * places.value() + place;
#pragma unroll 1
    for (int h = 0, y = row * rows.stride - rows.before; h < rows.kernel; ++h, y += rows.dilation) {
#pragma unroll 3
      for (int w = 0; w < columns.kernel; ++w, target += places.value()) {
        const int x = column * columns.stride - columns.before + w * columns.dilation;
        *target = y >= 0 && y < rows.input && x >= 0 && x < columns.input ? __ldg(source + y * columns.input + x) : 0;
      }
    }
  });
}

void unfold_rows(Gpu& gpu, const ConvGeometry& geometry, const uint16_t* image, uint16_t* patches) {
  constexpr int kWidth = kFullWidth<uint16_t>;
  const SmallAxis rows(geometry.axes[1]);
  const SmallAxis columns(geometry.axes[2]);
  const int channels = static_cast<int>(geometry.input_channels);
  const SmallDivisor packs(geometry.output_channels / kWidth);
  const SmallDivisor width(geometry.axes[2].output);
  const SmallDivisor height(geometry.axes[1].output);
  // A row of a window is one run of elements in a row of the image.
  const SmallDivisor run(columns.kernel * channels);
  for_each(gpu, geometry.batch * geometry.output_places() * packs.value(), [=] __device__(int64_t number) {
    int entry = static_cast<int>(number);
    auto [h, along] = run.divide(packs.peel(entry) * kWidth);
    const int left = (width.peel(entry) * columns.stride - columns.before) * channels;
    const int top = height.peel(entry) * rows.stride - rows.before;
    const unsigned row_length = columns.input * channels;
    FullPack<uint16_t> pack;
#pragma unroll
    for (uint16_t& element : pack.items) {
      const unsigned y = top + h * rows.dilation;
      const unsigned x = left + along;
      const bool is_inside = h < rows.kernel && y < rows.input && x < row_length;
      element = is_inside ? __ldg(image + (entry * rows.input + y) * row_length + x) : 0;
      if (++along == run.value()) along = 0, ++h;
    }
    reinterpret_cast<FullPack<uint16_t>*>(patches)[number] = pack;
  });
}

}  // namespace lockstep::cuda
