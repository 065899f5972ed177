#include "ops/plain.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <span>

#include "ops/resampling/rules.h"
#include "ops/resampling/taps.h"

namespace lockstep::ops {
namespace {

using Arithmetic = ResizeTapsAttributes::Arithmetic;
using Coordinates = ResizeTapsAttributes::Coordinates;
using Filter = ResizeTapsAttributes::Filter;
using Nearest = ResizeTapsAttributes::Nearest;

/// Where an element of the result lies in the input, and by how much its filter is widened.
struct Footprint {
  double center = 0;
  double stretch = 1;
};

template <typename Real>
Footprint onnx_footprint(const ResizeTapsAttributes& a, int64_t place) {
  const auto at = static_cast<Real>(place);
  const auto input = static_cast<Real>(a.input_size.integer());
  const auto output = static_cast<Real>(a.output_size.integer());
  const Real scale = a.scale ? static_cast<Real>(a.scale->real()) : output / input;
  // A scale that gives a fraction of an element counts before the size is rounded down.
  const Real length = a.scale ? scale * input : output;
  const Real half = 0.5;
  const auto center = [&]() -> Real {
    switch (a.coordinates) {
      case Coordinates::HalfPixel: return (at + half) / scale - half;
      case Coordinates::HalfPixelSymmetric: return input / 2 * (1 - output / length) + (at + half) / scale - half;
      case Coordinates::PytorchHalfPixel: return output > 1 ? (at + half) / scale - half : 0;
      case Coordinates::AlignCorners: return length > 1 ? at * (input - 1) / (length - 1) : 0;
      case Coordinates::Asymmetric: return at / scale;
      case Coordinates::HalfPixelUnshifted: return (at + half) / scale;
      case Coordinates::Crop: break;
    }
    const auto start = static_cast<Real>(a.crop_start.real());
    const auto end = static_cast<Real>(a.crop_end.real());
    return length > 1 ? start * (input - 1) + at * (end - start) * (input - 1) / (length - 1)
                      : half * (start + end) * (input - 1);
  };
  return {center(), 1 / scale};
}

/// An axis that keeps its size is not filtered: in ONNX unless it has a scale, in PyTorch under some filters.
bool copies_axis(const ResizeTapsAttributes& a) {
  if (a.input_size.integer() != a.output_size.integer()) return false;
  if (a.arithmetic != Arithmetic::Onnx) return a.antialias || a.filter == Filter::Linear;
  return !a.scale || a.scale->real() == 1;
}

/// PyTorch multiplies by the inverse scale.
template <typename Real>
Footprint pytorch_footprint(const ResizeTapsAttributes& a, int64_t place) {
  const auto at = static_cast<Real>(place);
  const auto input = static_cast<Real>(a.input_size.integer());
  const auto output = static_cast<Real>(a.output_size.integer());
  if (copies_axis(a)) return {at, 1};
  const Real half = 0.5;
  Real step = a.scale ? static_cast<Real>(1 / a.scale->real()) : input / output;
  if (a.coordinates == Coordinates::AlignCorners) step = output > 1 ? (input - 1) / (output - 1) : 0;
  // Its antialiasing takes only the step from aligned corners.
  if (a.antialias) return {static_cast<double>(step * (at + half)) - half, step};
  if (a.coordinates == Coordinates::AlignCorners || a.coordinates == Coordinates::Asymmetric) return {step * at, step};
  if (a.coordinates == Coordinates::HalfPixelUnshifted) return {step * (at + half), step};
  const Real center = std::fma(step, at + half, -half);
  return {a.filter == Filter::Linear ? std::max<Real>(center, 0) : center, step};
}

Footprint footprint_of(const ResizeTapsAttributes& a, int64_t place) {
  if (a.arithmetic == Arithmetic::PytorchF32) return pytorch_footprint<float>(a, place);
  if (a.arithmetic == Arithmetic::PytorchF64) return pytorch_footprint<double>(a, place);
  // ONNX's scales are float32, and a coordinate that is whole at that precision is meant to be.
  return a.filter == Filter::Nearest ? onnx_footprint<float>(a, place) : onnx_footprint<double>(a, place);
}

double nearest_element(Nearest rule, double center) {
  const double rounded = static_cast<float>(center);
  switch (rule) {
    case Nearest::Floor: return std::floor(rounded);
    case Nearest::Ceil: return std::ceil(rounded);
    case Nearest::HalfDown: return std::ceil(rounded - 0.5);
    case Nearest::HalfUp: break;
  }
  return std::floor(rounded + 0.5);
}

double filter_weight(const ResizeTapsAttributes& attributes, double distance) {
  if (attributes.filter == Filter::Linear) return 1 - distance;
  if (attributes.filter == Filter::Lanczos) {
    const auto sinc = [](double x) { return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x); };
    return sinc(distance) * sinc(distance / static_cast<double>(filter_radius(Filter::Lanczos)));
  }
  const double a = attributes.cubic_coefficient;
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return (((distance - 5) * distance + 8) * distance - 4) * a;
}

/// Fills the taps of one place, which start out empty.
void place_taps(const ResizeTapsAttributes& a, int64_t place, std::span<int64_t> index, std::span<double> weight) {
  const Footprint footprint = footprint_of(a, place);
  const double center = footprint.center;
  const auto last = static_cast<double>(a.input_size.integer() - 1);
  const auto inside = [&](double element) { return element >= 0 && element <= last; };
  const auto clamped = [&](double element) { return static_cast<int64_t>(std::clamp(element, 0.0, last)); };
  if (!std::isfinite(center) || (a.coordinates == Coordinates::Crop && !inside(center))) return;
  if (a.filter == Filter::Nearest) {
    index[0] = clamped(nearest_element(a.nearest, center));
    weight[0] = 1;
    return;
  }
  if (copies_axis(a) && center == static_cast<double>(place)) {
    // A neighbour with a weight of 0 would spread its NaN. PyTorch's linear kernel has the element itself there.
    const bool repeats = a.arithmetic != Arithmetic::Onnx && !a.antialias;
    std::ranges::fill(index.first(repeats ? 2 : 1), place);
    weight[0] = 1;
    return;
  }
  const double stretch = a.antialias ? std::max(footprint.stretch, 1.0) : 1;
  const double support = static_cast<double>(filter_radius(a.filter)) * stretch;
  // PyTorch's roundings decide whether a tap at the very edge has a weight of 0, which turns an infinity into NaN.
  const bool is_float32 = a.antialias && a.arithmetic == Arithmetic::PytorchF32;
  const auto rounded = [&](double x) { return is_float32 ? static_cast<float>(x) : x; };
  const double shift = is_float32 ? 0.5 : 0;
  const double first = std::floor(rounded(center + shift - rounded(support)) - shift) + 1;
  const double end = rounded(center + shift + rounded(support)) - shift;
  double total = 0;
  for (size_t tap = 0; tap < index.size(); ++tap) {
    const double element = first + static_cast<double>(tap);
    if (element > end || (a.exclude_outside && !inside(element))) continue;
    const double distance = rounded(std::abs(rounded(element - (center + shift)) + shift) * rounded(1 / stretch));
    index[tap] = clamped(element);
    total += weight[tap] = distance < static_cast<double>(filter_radius(a.filter)) ? filter_weight(a, distance) : 0;
  }
  if ((a.antialias || a.exclude_outside) && total != 0) {
    for (double& share : weight) share /= total;
  }
}

}  // namespace

void resample_plain(const KernelCall& call, const ResampleAttributes& attributes) {
  const AxisSplit source(call.input().dims(), attributes.axis);
  const AxisSplit target(call.output().dims(), attributes.axis);
  const int64_t taps = call.input(1).dim(1);
  const auto* index = call.input(1).data<int64_t>();
  const Reader<double> x(call.input(0));
  const Reader<double> weight(call.input(2));
  const Writer<double> y(call.output());
  for (int64_t outer = 0; outer < source.outer; ++outer) {
    for (int64_t tap = 0; tap < target.length * taps; ++tap) {
      if (index[tap] == kNoTap) continue;
      if (index[tap] < 0 || index[tap] >= source.length) {
        throw Error::bad_input("resample got the index {}, which is out of range for an axis of {}", index[tap],
                               source.length);
      }
      const double* slice = x.data() + source.offset(outer, index[tap], 0);
      double* sums = y.data() + target.offset(outer, tap / taps, 0);
      for (int64_t i = 0; i < source.inner; ++i) sums[i] += weight[tap] * slice[i];
    }
  }
}

void resize_taps_plain(const KernelCall& call, const ResizeTapsAttributes& attributes) {
  const auto taps = static_cast<size_t>(call.output().dim(1));
  auto* index = call.output(0).data<int64_t>();
  std::fill_n(index, call.output().count(), kNoTap);
  const Writer<double> weight(call.output(1));
  for (int64_t place = 0; place < call.output().dim(0); ++place) {
    place_taps(attributes, place, {index + place * taps, taps}, {weight.data() + place * taps, taps});
  }
}

}  // namespace lockstep::ops
