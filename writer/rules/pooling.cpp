// Sliding windows of fixed sizes are ONNX's own pooling. All others are gathered, one axis after another, from a
// table of the elements in each window.

#include <algorithm>
#include <array>

#include "ops/indexing/ops.h"
#include "ops/normalization/compose.h"
#include "ops/pooling/geometry.h"
#include "ops/reduction/ops.h"
#include "ops/resampling/taps.h"
#include "writer/rules/common.h"

namespace lockstep::writer {
namespace {

/// The windows along one axis. Each table is [..., windows, taps], or broadcasts to that.
struct WindowTable {
  /// Where each tap lies, which may be outside the axis.
  Value places;
  Value is_inside;
  /// Inside the axis or its padding.
  Value is_counted;
};

/// For windows of at most `most_taps` elements. Both bounds are [..., windows, 1].
WindowTable windows_between(Value start, Value end, const Expr& most_taps) {
  const Value places = start + indices(start.graph(), most_taps);
  return {places, less(places, end), less(places, end)};
}

WindowTable table_of(Graph& graph, const PoolWindows& windows, int64_t i) {
  const Expr& size = windows.input.spatial[i];
  const Expr& count = windows.output.spatial[i];
  const Value number = unsqueezed(indices(graph, count), 1);
  if (windows.kernel[i].is(0)) {
    const Expr most_taps = min_of(ceil_div(size, max_of(count, 1)) + 1, size);
    return windows_between(number * size / count, ((number + 1) * size + (count - 1)) / count, most_taps);
  }
  const Value places =
      number * windows.strides[i] + (indices(graph, windows.kernel[i]) * windows.dilations[i] - windows.before[i]);
  return {places, logical_and(greater_equal(places, 0), less(places, size)), less(places, size + windows.after[i])};
}

/// The largest elements so far, and where in its plane each came from.
struct Maxima {
  Value values;
  Value positions;

  explicit Maxima(Value x) : values(x) {
    const Shape plane(x.shape().begin() + 2, x.shape().end());
    positions = broadcast_to(reshaped(indices(x.graph(), product(plane)), plane), x.shape());
  }

  /// The last axis goes first, so that the first of equal elements in row-major order wins, and the last NaN.
  void pool(int64_t axis, const WindowTable& table) {
    // A tap that is outside its window reads the window's first element once more, which changes nothing.
    const Value first = min(where(table.is_inside, table.places, values.size(axis)), {.axes = {-1}, .keep_dims = true});
    const Value places = minimum(where(table.is_inside, table.places, first), values.size(axis) - 1);
    const Value lanes = move_axis(values, axis, -1);
    Shape shape = resized(lanes, -1, places.size(-2)).shape;
    shape.push_back(places.size(-1));
    const Value all_places = broadcast_to(places, shape);
    const Value taps = places.rank() == 2 ? take(lanes, places, {-1})
                                          : reshaped(gather(lanes, flattened(all_places, -2), {-1}), shape);
    Value choice = arg_max(taps, {.keep_dims = true});
    if (is_floating(taps.dtype())) {
      const Value last_nan =
          max(where(logical_and(is_nan(taps), table.is_inside), positions_along(taps, -1), -1), {{-1}, true});
      choice = where(less(last_nan, 0), choice, last_nan);
    }
    const Value chosen = squeezed(gather(all_places, choice, {-1}), -1);
    const Value is_empty = squeezed(equal(first, values.size(axis)), -1);
    const auto picked = [&](Value x, const Expr& of_nothing) {
      return move_axis(where(is_empty, of_nothing, gather(move_axis(x, axis, -1), chosen, {-1})), -1, axis);
    };
    positions = picked(positions, -1);
    values = picked(values, lowest_of(values.dtype()));
  }
};

/// ONNX Runtime folds a Pad of zeros into a MaxPool's own padding, which never wins as the zeros may.
Value apart_from_padding(Value x) {
  const Node* cast = producer_of(x, "cast");
  return producer_of(cast != nullptr ? cast->input() : x, "pad") != nullptr ? maximum(x, lowest_of(x.dtype())) : x;
}

/// A pooling with its channels second.
class Pooling {
 public:
  explicit Pooling(const Call& call)
      : call_(call),
        attributes_(pool_attributes(call.node())),
        windows_(PoolWindows::of(call.node())),
        x_(windows_.channels_last ? move_axis(call.input(), -1, 1) : call.input()) {
    // Adaptive windows that tile an axis are sliding ones.
    for (int64_t i = 0; i < rank(); ++i) {
      const Expr& count = windows_.output.spatial[i];
      if (!windows_.kernel[i].is(0) || !provably(gt(count, 0)) || !mod(windows_.input.spatial[i], count).is(0))
        continue;
      windows_.kernel[i] = windows_.strides[i] = floor_div(windows_.input.spatial[i], count);
    }
  }

  Values maxima() const {
    const std::optional<OnnxAttributes> sliding =
        kernel_dtype("MaxPool", x_.dtype()) ? sliding_attributes() : std::nullopt;
    if (sliding) {
      const Values found =
          call_.emit_all({result(x_.dtype()), result(DType::I64)}, "MaxPool", {apart_from_padding(x_)}, *sliding);
      // ONNX counts positions from the start of the whole tensor.
      return {restored(found[0]), restored(remainder(found[1], product(windows_.input.spatial)))};
    }
    if (is_global()) {
      const Value plane = flattened(x_, 2);
      const Shape shape = result(x_.dtype()).shape;
      return {restored(reshaped(max(plane, {.axes = {2}}), shape)), restored(reshaped(arg_max(plane), shape))};
    }
    Maxima maxima(x_);
    for (int64_t i = rank() - 1; i >= 0; --i) maxima.pool(2 + i, table_of(call_.graph(), windows_, i));
    return {restored(maxima.values), restored(maxima.positions)};
  }

  Value means() const {
    const bool has_operator = kernel_dtype("AveragePool", x_.dtype()) && !attributes_.divisor;
    if (has_operator && is_global()) return restored(call_.emit_as(result(x_.dtype()), "GlobalAveragePool", {x_}));
    if (std::optional<OnnxAttributes> sliding = has_operator ? sliding_attributes() : std::nullopt) {
      sliding->push_back({"count_include_pad", int64_t{counts_padding()}});
      return restored(call_.emit_as(result(x_.dtype()), "AveragePool", {x_}, *sliding));
    }
    Value y = at_least_f32(x_);
    for (int64_t i = rank() - 1; i >= 0; --i) {
      const Taps taps = taps_of(i, y.dtype());
      y = resample(y, taps.index, taps.weight, {2 + i});
    }
    return restored(to_dtype(y / divisors(y), x_.dtype()));
  }

  Value spread() const {
    Value y = at_least_f32(x_);
    y = y / divisors(y);
    for (int64_t i = 0; i < rank(); ++i) {
      const int64_t axis = 2 + i;
      const Taps taps = taps_of(i, y.dtype());
      Shape along(y.rank() - axis + 1, 1);
      std::ranges::copy(taps.index.shape(), along.begin());
      // The taps that are left out go to one more element, which is then cut off.
      const Expr& size = windows_.input.spatial[i];
      const Value zeros = filled(call_.graph(), resized(y, axis, size + 1).shape, 0, y.dtype());
      const Value shares = unsqueezed(y, axis + 1) * reshaped(taps.weight, along);
      y = narrowed(put(zeros, where(less(taps.index, 0), size, taps.index), shares, {axis, true}), axis, 0, size);
    }
    return restored(to_dtype(y, x_.dtype()));
  }

 private:
  static bool are_all(const Shape& sizes, int64_t value) {
    return std::ranges::all_of(sizes, [&](const Expr& size) { return size.is(value); });
  }

  int64_t rank() const { return windows_.input.rank(); }
  TensorType result(DType dtype) const { return {dtype, windows_.output.laid_out(false)}; }
  Value restored(Value y) const { return windows_.channels_last ? move_axis(y, 1, -1) : y; }
  bool is_padded() const { return !are_all(windows_.before, 0) || !are_all(windows_.after, 0); }
  bool counts_padding() const { return attributes_.count_include_pad && is_padded(); }
  bool is_global() const {
    return identical(windows_.kernel, windows_.input.spatial) && are_all(windows_.dilations, 1) && !is_padded() &&
           are_all(windows_.output.spatial, 1);
  }

  /// Runtimes and opsets disagree on `ceil_mode`, so its partial windows are made by padding. Nothing where the
  /// windows are not ones that all agree on.
  std::optional<OnnxAttributes> sliding_attributes() const {
    const PoolWindows& w = windows_;
    const bool is_dilated = !are_all(w.dilations, 1);
    if (!is_constant(w.kernel) || !is_constant(w.strides) || !is_constant(w.before) || !is_constant(w.after)) return {};
    if (is_dilated && call_.node().is("average_pool") && call_.opset() < 19) return {};
    Dims pads = to_dims(w.before);
    for (int64_t i = 0; i < rank(); ++i) {
      const Expr span = (w.kernel[i] - 1) * w.dilations[i] + 1;
      Expr after = w.after[i];
      if (attributes_.ceil_mode) {
        after = max_of(after, (w.output.spatial[i] - 1) * w.strides[i] + span - w.input.spatial[i] - w.before[i]);
        if (!after.is_constant() && provably(le(w.after[i] + w.strides[i], span)))
          after = w.after[i] + w.strides[i] - 1;
        if (counts_padding() && !identical(after, w.after[i])) return {};
      }
      const bool may_miss = is_dilated && is_padded() && !provably(le(w.dilations[i], w.input.spatial[i]));
      if (may_miss || !after.is_constant() || !provably(lt(max_of(w.before[i], after), w.kernel[i]))) return {};
      pads.push_back(after.integer());
    }
    OnnxAttributes attributes = {{"kernel_shape", to_dims(w.kernel)}, {"strides", to_dims(w.strides)}, {"pads", pads}};
    if (is_dilated) attributes.push_back({"dilations", to_dims(w.dilations)});
    return attributes;
  }

  /// Of the sums along one axis.
  Taps taps_of(int64_t i, DType dtype) const {
    const WindowTable table = table_of(call_.graph(), windows_, i);
    return {where(table.is_inside, table.places, kNoTap), to_dtype(table.is_inside, dtype)};
  }

  /// What each window's sum is divided by. Dividing once keeps the mean of integers exact.
  Value divisors(Value sums) const {
    Value all = scalar_like(sums, attributes_.divisor.value_or(1));
    for (int64_t i = 0; i < rank() && !attributes_.divisor; ++i) {
      const WindowTable table = table_of(call_.graph(), windows_, i);
      const Value counted = to_dtype(attributes_.count_include_pad ? table.is_counted : table.is_inside, sums.dtype());
      all = all * laid_along(maximum(sum(counted, {.axes = {1}}), 1), sums, 2 + i);
    }
    return all;
  }

  const Call& call_;
  AveragePoolAttributes attributes_;
  PoolWindows windows_;
  Value x_;
};

/// The steps of `FractionalAxis::window`, on tensors. `u` broadcasts to the result.
class FractionalWindows {
 public:
  FractionalWindows(const Call& call, DType rounding, const Expr& size, const Expr& count)
      : call_(call),
        rounding_(rounding),
        size_(size),
        count_(count),
        number_(unsqueezed(indices(call.graph(), count), 1)) {}

  WindowTable overlapping(Value u, const Expr& kernel) const {
    const Value alpha = rounded(real(size_ - kernel) / real(max_of(count_ - 1, 1)));
    const Value start = where(is_last(), size_ - kernel, edge(number_, rounded(u), alpha));
    return checked(start, start + kernel, kernel);
  }

  WindowTable disjoint(Value u) const {
    const Value alpha = rounded(real(size_) / real(count_));
    const Expr base = floor_div(size_, count_);
    const Value first_limit = rounded(rounded(real(base + 2) / alpha) - 1);
    const Value last_limit = rounded(rounded(real(size_ + 1 - base) / alpha) - real(count_ - 1));
    const Value in_range = logical_and(greater_equal(u, 0), less_equal(u, 1));
    u = call_.checked(u, in_range, "Check: fractional_max_pool takes samples from 0 to 1");
    u = rounded(rounded(u) * minimum(first_limit, last_limit));
    // Coarse rounding can make a window wider than the exact arithmetic would.
    const Expr most_taps = is_half(rounding_) ? size_ : min_of(base + 3, size_);
    return checked(edge(number_, u, alpha), where(is_last(), size_, edge(number_ + 1, u, alpha)), most_taps);
  }

 private:
  /// Runtimes skip the roundings between steps in half precision, unless they are casts.
  Value rounded(Value x) const { return to_dtype(to_dtype(x, rounding_), is_half(rounding_) ? DType::F32 : rounding_); }
  Value real(const Expr& number) const { return rounded(scalar(call_.graph(), number, DType::I64)); }
  Value is_last() const { return equal(number_, count_ - 1); }

  Value edge(Value i, Value u, Value alpha) const {
    return to_dtype(rounded(rounded(rounded(i) + u) * alpha), DType::I64) - to_dtype(rounded(u * alpha), DType::I64);
  }

  WindowTable checked(Value start, Value end, const Expr& most_taps) const {
    const Value holds = logical_and(logical_and(greater_equal(start, 0), less(start, end)),
                                    less_equal(end, minimum(start + most_taps, size_)));
    return windows_between(call_.checked(start, holds, "Check: a window of fractional_max_pool passes the edge"), end,
                           most_taps);
  }

  const Call& call_;
  DType rounding_;
  Expr size_;
  Expr count_;
  Value number_;
};

Values write_fractional_max_pool(const Call& call) {
  constexpr std::array kRoundings = {DType::F16, DType::BF16, DType::F32, DType::F64};
  const auto attributes = FractionalMaxPoolAttributes::of(call.node());
  const Value x = call.input();
  const Value samples = attributes.random_u ? scalar(call.graph(), *attributes.random_u, DType::F64) : call.input(1);
  const Shape kernel = per_axis(call.node(), "kernel_size", attributes.kernel_size, x.rank() - 2, 0);
  Shape per_plane(x.rank() + 1, 1);
  std::copy_n(x.shape().begin(), 2, per_plane.begin());
  Maxima maxima(x);
  for (int64_t axis = x.rank() - 1; axis >= 2; --axis) {
    const FractionalWindows windows(call, kRoundings.at(static_cast<size_t>(attributes.rounding)), x.size(axis),
                                    call.output().size(axis));
    const Value u = samples.rank() == 0 ? samples : reshaped(selected(samples, 2, axis - 2), per_plane);
    maxima.pool(axis, attributes.kernel_size.empty() ? windows.disjoint(u) : windows.overlapping(u, kernel[axis - 2]));
  }
  return {maxima.values, maxima.positions};
}

void add_pooling(RuleTable& table) {
  table.add("max_pool", [](const Call& call) { return Pooling(call).maxima(); });
  table.add("average_pool", [](const Call& call) { return Pooling(call).means(); });
  table.add("average_unpool", [](const Call& call) { return Pooling(call).spread(); });
  table.add("fractional_max_pool", write_fractional_max_pool);
}

const RuleGroup kPooling(add_pooling);

}  // namespace
}  // namespace lockstep::writer
