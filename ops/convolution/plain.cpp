#include "ops/plain.h"

#include <algorithm>
#include <vector>

#include "ops/convolution/geometry.h"
#include "ops/convolution/rules.h"
#include "ops/product/plain.h"

// All three ops are sums of matrix products, one for each tap of the kernel, entry of the batch and group.
namespace lockstep::ops {
namespace {

constexpr int64_t kPadding = -1;

/// Where one group of one entry lies in an activation of either layout.
struct GroupLayout {
  int64_t start;
  int64_t channels;
  int64_t channel_stride;
  int64_t place_stride;

  int64_t at(int64_t channel, int64_t place) const { return start + channel * channel_stride + place * place_stride; }
};

/// One of the products.
struct Term {
  /// The place in the input that the tap reads for each place in the output.
  const Dims& sources;
  GroupLayout input;
  GroupLayout output;
  int64_t weight_start;
  int64_t taps;

  int64_t places() const { return std::ssize(sources); }
  int64_t weight_at(int64_t out, int64_t in) const { return weight_start + (out * input.channels + in) * taps; }
  template <typename T>
  StridedMatrix<T> weights(const T* data) const {
    return {data + weight_start, output.channels, input.channels, input.channels * taps, taps};
  }
};

Dims sources_of(const ConvGeometry& geometry, const Dims& tap) {
  Dims sources = {0};
  for (int64_t i = 0; i < kSpatialAxes; ++i) {
    const WindowAxis& axis = geometry.axes[i];
    Dims longer;
    longer.reserve(sources.size() * axis.output);
    for (const int64_t outer : sources) {
      for (int64_t place = 0; place < axis.output; ++place) {
        const int64_t at = place * axis.stride + tap[i] * axis.dilation - axis.before;
        longer.push_back(outer == kPadding || at < 0 || at >= axis.input ? kPadding : outer * axis.input + at);
      }
    }
    sources = std::move(longer);
  }
  return sources;
}

void for_each_term(const ConvGeometry& geometry, const std::function<void(const Term&)>& visit) {
  const auto layout = [&](int64_t entry, int64_t group, int64_t all_channels, int64_t places) -> GroupLayout {
    const int64_t channels = all_channels / geometry.groups;
    const int64_t channel_stride = geometry.channels_last ? 1 : places;
    return {entry * all_channels * places + group * channels * channel_stride, channels, channel_stride,
            geometry.channels_last ? all_channels : 1};
  };
  if (geometry.batch == 0 || geometry.input_channels == 0 || geometry.output_channels == 0) return;
  const Dims kernel = {geometry.axes[0].kernel, geometry.axes[1].kernel, geometry.axes[2].kernel};
  Dims tap(kSpatialAxes, 0);
  for (int64_t tap_number = 0; tap_number < geometry.taps(); ++tap_number, next_index(tap, kernel)) {
    const Dims sources = sources_of(geometry, tap);
    for (int64_t entry = 0; entry < geometry.batch; ++entry) {
      for (int64_t group = 0; group < geometry.groups; ++group) {
        const GroupLayout input = layout(entry, group, geometry.input_channels, geometry.input_places());
        const GroupLayout output = layout(entry, group, geometry.output_channels, geometry.output_places());
        const int64_t weight_start = group * output.channels * input.channels * geometry.taps() + tap_number;
        visit({sources, input, output, weight_start, geometry.taps()});
      }
    }
  }
}

/// A dense matrix of `element(row, column)`.
template <typename Element>
auto tabulate(int64_t rows, int64_t columns, Element element) {
  std::vector<decltype(element(0, 0))> matrix(rows * columns);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) matrix[row * columns + column] = element(row, column);
  }
  return matrix;
}

template <typename T>
T tapped(const T* x, const Term& term, int64_t channel, int64_t place) {
  return term.sources[place] == kPadding ? T{0} : x[term.input.at(channel, term.sources[place])];
}

template <typename T>
void add_bias(const KernelCall& call, bool channels_last, T* y) {
  const Reader<T> bias(call.input(2));
  if (!bias) return;
  const AxisSplit split(call.output().dims(), channels_last ? -1 : 1);
  for (int64_t i = 0; i < call.output().count(); ++i) y[i] += bias[i / split.inner % split.length];
}

}  // namespace

void conv_plain(const KernelCall& call, const ConvAttributes& attributes) {
  visit_accumulator(call.output().dtype(), [&]<typename T>(std::type_identity<T>) {
    const Reader<T> x(call.input(0));
    const Reader<T> weight(call.input(1));
    const Writer<T> writer(call.output());
    T* y = writer.data();
    for_each_term(ConvGeometry::of(call.node()), [&](const Term& term) {
      const int64_t places = term.places();
      const auto columns =
          tabulate(term.input.channels, places, [&](int64_t in, int64_t p) { return tapped(x.data(), term, in, p); });
      std::vector<T> sums(term.output.channels * places);
      multiply_add(term.weights(weight.data()), columns.data(), sums.data(), places);
      for (int64_t out = 0; out < term.output.channels; ++out) {
        for (int64_t p = 0; p < places; ++p) y[term.output.at(out, p)] += sums[out * places + p];
      }
    });
    add_bias(call, attributes.channels_last, y);
  });
}

void conv_transpose_plain(const KernelCall& call, const ConvTransposeAttributes& attributes) {
  visit_accumulator(call.output().dtype(), [&]<typename T>(std::type_identity<T>) {
    const Reader<T> x(call.input(0));
    const Reader<T> weight(call.input(1));
    const Writer<T> writer(call.output());
    T* y = writer.data();
    for_each_term(ConvGeometry::of(call.node()), [&](const Term& term) {
      const int64_t places = term.places();
      const auto rows =
          tabulate(term.output.channels, places, [&](int64_t out, int64_t p) { return x[term.output.at(out, p)]; });
      std::vector<T> sums(term.input.channels * places);
      multiply_add(term.weights(weight.data()).transposed(), rows.data(), sums.data(), places);
      for (int64_t in = 0; in < term.input.channels; ++in) {
        for (int64_t p = 0; p < places; ++p) {
          if (term.sources[p] != kPadding) y[term.input.at(in, term.sources[p])] += sums[in * places + p];
        }
      }
    });
    add_bias(call, attributes.channels_last, y);
  });
}

void conv_weight_gradient_plain(const KernelCall& call, const ConvWeightGradientAttributes& /*attributes*/) {
  const Reader<double> x(call.input(0));
  const Reader<double> upstream(call.input(1));
  const Writer<double> weight(call.output());
  for_each_term(ConvGeometry::of(call.node()), [&](const Term& term) {
    const GroupLayout& output = term.output;
    const int64_t inputs = term.input.channels;
    const auto rows =
        tabulate(term.places(), inputs, [&](int64_t p, int64_t in) { return tapped(x.data(), term, in, p); });
    std::vector<double> sums(output.channels * inputs);
    multiply_add<double>(
        {upstream.data() + output.start, output.channels, term.places(), output.channel_stride, output.place_stride},
        rows.data(), sums.data(), inputs);
    for (int64_t out = 0; out < output.channels; ++out) {
      for (int64_t in = 0; in < inputs; ++in) weight[term.weight_at(out, in)] += sums[out * inputs + in];
    }
  });
}

}  // namespace lockstep::ops
