#include "parity/locate/sketch.h"

#include <algorithm>
#include <numeric>
#include <span>

namespace lockstep::parity {
namespace {

using Axes = std::vector<int64_t>;
using Elements = std::span<const float>;

constexpr int64_t kSampleSize = 192;
/// A line fits fewer points than this by chance.
constexpr double kLeastFitted = 8;
/// Masks fill with such numbers, beside which no other element would count.
constexpr double kMaskValue = 1e30;

/// Channels moved last, from the second axis or from the first, and moved back.
std::vector<Axes> other_layouts(int64_t rank) {
  std::vector<Axes> layouts;
  for (const int64_t channels : {1, 0}) {
    if (rank < 3 || (channels == 0 && rank > 3)) break;
    for (const int64_t turn : {channels + 1, rank - 1}) {
      Axes axes(rank);
      std::iota(axes.begin(), axes.end(), 0);
      std::rotate(axes.begin() + channels, axes.begin() + turn, axes.end());
      if (std::ranges::count(layouts, axes) == 0) layouts.push_back(std::move(axes));
    }
  }
  return layouts;
}

Dims permuted(const Dims& sizes, const Axes& axes) {
  Dims result = sizes;
  for (size_t i = 0; i < axes.size(); ++i) result[i] = sizes[axes[i]];
  return result;
}

Dims squeezed(Dims dims) {
  std::erase(dims, 1);
  return dims;
}

std::vector<float> sample_of(const Tensor& tensor, const Axes& axes) {
  const Dims dims = permuted(tensor.dims(), axes);
  const Dims strides = permuted(dense_strides(tensor.dims()), axes);
  std::vector<float> sample(std::min(tensor.count(), kSampleSize));
  for (int64_t i = 0; i < std::ssize(sample); ++i) {
    // Steps of the golden ratio fall in with no row or channel, as even steps would.
    const double share = std::fmod(static_cast<double>(i) * 0.6180339887498949, 1.0);
    int64_t rest =
        tensor.count() <= kSampleSize ? i : static_cast<int64_t>(share * static_cast<double>(tensor.count()));
    int64_t place = 0;
    for (size_t axis = dims.size(); axis-- > 0; rest /= dims[axis]) place += rest % dims[axis] * strides[axis];
    convert_elements(tensor.dtype(), tensor.data() + (place * size_of(tensor.dtype())), DType::F32, &sample[i], 1);
  }
  return sample;
}

double distance_between(Elements own, Elements other) {
  const double largest_half = float_limits(DType::F16).largest;
  double errors = 0;
  double squares = 0;
  for (size_t i = 0; i < own.size(); ++i) {
    const double value = own[i];
    if (!(std::fabs(value) < kMaskValue)) continue;
    const bool overflows = std::isinf(other[i]) && std::fabs(value) > largest_half;
    const double error = overflows ? 0 : std::isfinite(other[i]) ? other[i] - value : value;
    errors += error * error;
    squares += value * value;
  }
  return errors == 0 ? 0 : std::sqrt(errors / squares);
}

Likeness on_line(Elements own, Elements levels, Likeness line) {
  std::vector<float> values;
  for (const double level : levels) values.push_back(static_cast<float>((line.scale * level) + line.offset));
  line.distance = distance_between(own, values);
  return line;
}

/// The least-squares line through the levels that are not saturated.
Likeness fit_levels(Elements own, Elements levels, DType dtype) {
  const IntegerLimits limits = integer_limits(dtype);
  double count = 0;
  double x = 0;
  double y = 0;
  double xx = 0;
  double xy = 0;
  for (size_t i = 0; i < own.size(); ++i) {
    const double level = levels[i];
    if (level <= static_cast<double>(limits.lowest) || level >= static_cast<double>(limits.largest)) continue;
    count += 1;
    x += level;
    y += own[i];
    xx += level * level;
    xy += level * own[i];
  }
  const double scale = ((count * xy) - (x * y)) / ((count * xx) - (x * x));
  if (count < kLeastFitted || !(scale > 0 && std::isfinite(scale))) return {};
  const double offset = (y - (scale * x)) / count;
  // The offset is free, so only the variation about the mean shows a likeness.
  const double mean = std::accumulate(own.begin(), own.end(), 0.0) / static_cast<double>(own.size());
  std::vector<float> centred;
  std::vector<float> fitted;
  for (size_t i = 0; i < own.size(); ++i) {
    centred.push_back(static_cast<float>(own[i] - mean));
    fitted.push_back(static_cast<float>((scale * levels[i]) + offset - mean));
  }
  return {.distance = distance_between(centred, fitted), .scale = scale, .offset = offset};
}

}  // namespace

Tensor Likeness::restore(const Tensor& tensor, DType dtype, const Dims& dims) const {
  Tensor restored = tensor;
  if (scale != 1 || offset != 0) {
    std::vector<double> values = tensor.reals();
    for (double& value : values) value = (scale * value) + offset;
    restored = Tensor::from_reals(dtype, tensor.dims(), values);
  }
  if (axes.empty()) return restored.to(dtype).reshaped(dims);
  const Dims own_strides = dense_strides(permuted(dims, axes));
  Dims strides(dims.size());
  for (size_t i = 0; i < axes.size(); ++i) strides[axes[i]] = own_strides[i];
  return dense_copy(restored.dtype(), dims, strides, restored.data()).to(dtype);
}

Sketch::Sketch(const Tensor& tensor, bool in_all_layouts) : dtype_(tensor.dtype()), dims_(tensor.dims()) {
  layouts_.push_back({{}, squeezed(dims_), sample_of(tensor, {})});
  if (!in_all_layouts) return;
  for (const Axes& axes : other_layouts(tensor.rank()))
    layouts_.push_back({axes, squeezed(permuted(dims_, axes)), sample_of(tensor, axes)});
}

Likeness Sketch::recognise(const Sketch& other) const {
  const Layout& given = other.layouts_.front();
  const bool is_quantized = is_floating(dtype_) && may_be_quantized(other.dtype_);
  Likeness best;
  for (const Layout& layout : layouts_) {
    const bool is_flattened = given.dims.size() < layout.dims.size();
    if (!layout.axes.empty() && layout.dims != given.dims && !is_flattened) continue;
    Likeness likeness = !is_quantized   ? Likeness{distance_between(layout.sample, given.sample)}
                        : other.stated_ ? on_line(layout.sample, given.sample, *other.stated_)
                                        : fit_levels(layout.sample, given.sample, other.dtype_);
    likeness.axes = layout.axes;
    if (likeness.distance < best.distance) best = std::move(likeness);
  }
  return best;
}

}  // namespace lockstep::parity
