// Resizing is one Resize where that computes the same, and else a weighted sum of gathered elements.

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "ops/indexing/ops.h"
#include "ops/reduction/ops.h"
#include "ops/resampling/taps.h"
#include "writer/rules/common.h"
#include "writer/rules/layers.h"

namespace lockstep::writer {
namespace {

using Arithmetic = ResizeTapsAttributes::Arithmetic;
using Coordinates = ResizeTapsAttributes::Coordinates;
using Filter = ResizeTapsAttributes::Filter;
using Nearest = ResizeTapsAttributes::Nearest;

/// A node that resizes one axis.
struct AxisResize {
  Value x;
  int64_t axis = 0;
  ResizeTapsAttributes taps;

  static std::optional<AxisResize> of(const Node* node) {
    const bool takes = node != nullptr && node->is("take");
    if (!takes && (node == nullptr || !node->is("resample"))) return std::nullopt;
    const Node* squeeze = takes ? producer_of(node->input(1), "reshape") : nullptr;
    const Node* table = producer_of(squeeze != nullptr ? squeeze->input() : node->input(1), "resize_taps");
    if (table == nullptr || (takes ? node->input(1).rank() != 1 : node->input(2) != table->output(1)))
      return std::nullopt;
    const int64_t axis = takes ? TakeAttributes::of(*node).axis : ResampleAttributes::of(*node).axis;
    return AxisResize{node->input(), normalize_axis(axis, node->input().rank()), ResizeTapsAttributes::of(*table)};
  }

  /// Whether a Resize to the same size weighs the same elements.
  bool fits_resize() const {
    const bool is_simple =
        !taps.antialias && !taps.exclude_outside && taps.filter != Filter::Lanczos && !mode_of_coordinates().empty();
    const bool has_kernel = is_floating(x.dtype()) && kernel_dtype("Resize", x.dtype()) && axis >= 2 &&
                            (taps.filter == Filter::Cubic ? x.rank() == 4 : x.rank() <= 5);
    if (!is_simple || !has_kernel) return false;
    if (taps.scale && !taps.scale->is_constant()) return false;
    const Expr factor = taps.scale ? to_int(*taps.scale) : floor_div(taps.output_size, max_of(taps.input_size, 1));
    const bool is_whole = factor.is_constant() && identical(taps.output_size, factor * taps.input_size);
    if (taps.scale && !(is_whole && taps.scale->real() == factor.real())) return false;
    // Elsewhere the rounding of a coordinate decides which element is nearest, and each runtime has its own.
    return taps.filter != Filter::Nearest ||
           (is_whole && taps.coordinates == Coordinates::Asymmetric && taps.nearest == Nearest::Floor &&
            std::has_single_bit(static_cast<uint64_t>(factor.integer())));
  }

  std::string mode_of_coordinates() const {
    switch (taps.coordinates) {
      case Coordinates::HalfPixel: return "half_pixel";
      case Coordinates::PytorchHalfPixel: return "pytorch_half_pixel";
      case Coordinates::AlignCorners: return "align_corners";
      case Coordinates::Asymmetric: return "asymmetric";
      default: return {};
    }
  }

  bool has_method_of(const AxisResize& other) const {
    return taps.filter == other.taps.filter && taps.coordinates == other.taps.coordinates &&
           taps.cubic_coefficient == other.taps.cubic_coefficient;
  }
};

Value write_resample(const Call& call) {
  if (const Value resized = as_resize(call)) return resized;
  const Value x = call.input(0);
  const Value index = call.input(1);
  const int64_t axis = normalize_axis(ResampleAttributes::of(call.node()).axis, x.rank());
  Shape along(x.rank() - axis + 1, 1);
  std::ranges::copy(index.shape(), along.begin());
  // A tap that is left out reads a zero behind the last element, since no weight would make 0 of an infinity.
  const Tensor known = call.constant(index);
  const bool leaves_out = !known || std::ranges::count(known.integers(), kNoTap) > 0;
  const Value is_tap = greater_equal(index, 0);
  const Value taps = take(padded(x, axis, 0, int64_t{leaves_out}), where(is_tap, index, x.size(axis)), {axis});
  return sum(taps * reshaped(where(is_tap, call.input(2), 0), along), {.axes = {axis + 1}});
}

/// The steps of the native kernel on tensors, for sizes that only a run knows. All are [count, 1] or [count, taps].
class TapTables {
 public:
  explicit TapTables(const Call& call)
      : a_(ResizeTapsAttributes::of(call.node())),
        graph_(call.graph()),
        dtype_(a_.arithmetic == Arithmetic::PytorchF32 ||
                       (a_.arithmetic == Arithmetic::Onnx && a_.filter == Filter::Nearest)
                   ? DType::F32
                   : DType::F64),
        at_(to_dtype(unsqueezed(indices(graph_, a_.output_size), 1), dtype_)),
        input_(real(a_.input_size)),
        output_(real(a_.output_size)) {
    a_.arithmetic == Arithmetic::Onnx ? place_as_onnx() : place_as_pytorch();
    center_ = wide(broadcast_to(center_, at_.shape()));
  }

  Values tables(const Expr& tap_count) const {
    const Value last = wide(input_) - 1;
    const auto is_inside = [&](Value element) {
      return logical_and(greater_equal(element, 0), less_equal(element, last));
    };
    Value element = nearest();
    Value weight = filled_like(element, 1);
    Value is_tap = a_.coordinates == Coordinates::Crop ? is_inside(center_) : scalar(graph_, true, DType::Bool);
    if (a_.filter != Filter::Nearest) {
      const Value stretch = a_.antialias ? maximum(wide(stretch_), 1) : scalar(graph_, 1, DType::F64);
      const Value support = stretch * filter_radius(a_.filter);
      element = floor(center_ - support) + 1 + wide(indices(graph_, tap_count));
      is_tap = logical_and(is_tap, less_equal(element, center_ + support));
      if (a_.exclude_outside) is_tap = logical_and(is_tap, is_inside(element));
      weight = filter(abs(element - center_) / stretch);
    }
    weight = where(is_tap, weight, 0);
    if (a_.antialias || a_.exclude_outside) {
      const Value total = sum(weight, {.axes = {1}, .keep_dims = true});
      weight = weight / where(equal(total, 0), 1, total);
    }
    return {where(is_tap, to_dtype(clamp(element, 0, last), DType::I64), kNoTap), to_dtype(weight, a_.dtype)};
  }

 private:
  static Value wide(Value x) { return to_dtype(x, DType::F64); }
  Value real(const Expr& number) const { return scalar(graph_, number, dtype_); }

  void place_as_onnx() {
    const Value scale = a_.scale ? real(*a_.scale) : output_ / input_;
    const Value length = a_.scale ? scale * input_ : output_;
    const Value centered = (at_ + 0.5) / scale - 0.5;
    const Value start = real(a_.crop_start);
    const Value end = real(a_.crop_end);
    stretch_ = reciprocal(scale);
    switch (a_.coordinates) {
      case Coordinates::HalfPixel: center_ = centered; break;
      case Coordinates::HalfPixelSymmetric:
        center_ = input_ / 2 * (1 - output_ / length) + (at_ + 0.5) / scale - 0.5;
        break;
      case Coordinates::PytorchHalfPixel: center_ = where(greater(output_, 1), centered, 0); break;
      case Coordinates::AlignCorners: center_ = where(greater(length, 1), at_ * (input_ - 1) / (length - 1), 0); break;
      case Coordinates::Asymmetric: center_ = at_ / scale; break;
      case Coordinates::HalfPixelUnshifted: center_ = (at_ + 0.5) / scale; break;
      case Coordinates::Crop:
        center_ = where(greater(length, 1), start * (input_ - 1) + at_ * (end - start) * (input_ - 1) / (length - 1),
                        (start + end) * 0.5 * (input_ - 1));
    }
  }

  void place_as_pytorch() {
    stretch_ = a_.scale ? real(true_div(1, *a_.scale)) : input_ / output_;
    if (a_.coordinates == Coordinates::AlignCorners)
      stretch_ = where(greater(output_, 1), (input_ - 1) / (output_ - 1), 0);
    if (a_.antialias) {
      center_ = wide(stretch_ * (at_ + 0.5)) - 0.5;
    } else if (a_.coordinates == Coordinates::AlignCorners || a_.coordinates == Coordinates::Asymmetric) {
      center_ = stretch_ * at_;
    } else if (a_.coordinates == Coordinates::HalfPixelUnshifted) {
      center_ = stretch_ * (at_ + 0.5);
    } else {
      center_ = to_dtype(wide(stretch_) * wide(at_ + 0.5) - 0.5, dtype_);
      if (a_.filter == Filter::Linear) center_ = maximum(center_, 0);
    }
    if (!a_.antialias && a_.filter != Filter::Linear) return;
    center_ = where(equal(input_, output_), wide(at_), wide(center_));
    stretch_ = where(equal(input_, output_), 1, stretch_);
  }

  Value nearest() const {
    const Value rounded = wide(to_dtype(center_, DType::F32));
    switch (a_.nearest) {
      case Nearest::Floor: return floor(rounded);
      case Nearest::Ceil: return ceil(rounded);
      case Nearest::HalfDown: return ceil(rounded - 0.5);
      case Nearest::HalfUp: break;
    }
    return floor(rounded + 0.5);
  }

  Value filter(Value d) const {
    if (a_.filter == Filter::Linear) return 1 - d;
    const auto sinc = [](Value x) { return where(equal(x, 0), 1, sin(x * std::numbers::pi) / (x * std::numbers::pi)); };
    if (a_.filter == Filter::Lanczos) return sinc(d) * sinc(d / filter_radius(Filter::Lanczos));
    const double a = a_.cubic_coefficient;
    return where(less_equal(d, 1), (d * (a + 2) - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a);
  }

  ResizeTapsAttributes a_;
  Graph& graph_;
  DType dtype_;
  Value at_;
  Value input_;
  Value output_;
  Value center_;
  Value stretch_;
};

void add_resampling(RuleTable& table) {
  table.add("resample", computed_in(DType::F32, write_resample));
  table.add("resize_taps", [](const Call& call) { return TapTables(call).tables(call.output().size(1)); });
}

const RuleGroup kResampling(add_resampling);

}  // namespace

Value as_resize(const Call& call) {
  const std::optional<AxisResize> last = AxisResize::of(&call.node());
  if (!last || !last->fits_resize()) return {};
  Value x = last->x;
  Dims axes = {last->axis};
  while (const std::optional<AxisResize> earlier = AxisResize::of(x.producer())) {
    if (!earlier->fits_resize() || !earlier->has_method_of(*last) || std::ranges::count(axes, earlier->axis) > 0) break;
    x = earlier->x;
    axes.push_back(earlier->axis);
  }
  const Filter filter = last->taps.filter;
  return call.emit("Resize", {x, {}, {}, vector_of(call.graph(), call.output().shape())},
                   {{"mode", filter == Filter::Nearest  ? "nearest"
                             : filter == Filter::Linear ? "linear"
                                                        : "cubic"},
                    {"coordinate_transformation_mode", last->mode_of_coordinates()},
                    {"nearest_mode", "floor"},
                    {"cubic_coeff_a", last->taps.cubic_coefficient}});
}

}  // namespace lockstep::writer
