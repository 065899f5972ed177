// Operators that count: distinct values and histograms.
#include "mappings/aten/operands.h"
#include "mappings/aten/ranges.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/movement/ops.h"
#include "ops/scan/ops.h"
#include "ops/sorting/ops.h"

namespace lockstep::aten {
namespace {

Value as_vector(Value x) { return ops::reshaped(x, {product(x.shape())}); }

/// The sum of the weights that fall into each bin.
Value tally(Value bins, Value weights, const Expr& bin_count) {
  const Value zeros = ops::filled(bins.graph(), {bin_count}, 0, weights.dtype());
  return ops::put(zeros, bins, ops::broadcast_to(weights, bins.shape()), {.accumulate = true});
}

/// The runs of equal rows in a matrix.
struct Runs {
  /// The first row of each run.
  Value starts;
  /// The run of each row.
  Value membership;
};

Runs runs_of(Value rows) {
  const Expr& count = rows.size(0);
  const Value previous = ops::narrowed(ops::padded(rows, 0, 1, 0), 0, 0, count);
  const Value is_first = ops::equal(ops::indices(rows.graph(), count), 0);
  const Value opens = ops::logical_or(is_first, Reduced{{1}}.max(ops::not_equal(rows, previous)));
  return {ops::squeezed(ops::nonzero_positions(opens), 1), ops::cumsum(ops::to_dtype(opens, DType::I64)) - 1};
}

/// The distinct elements or slices, where each one of the input went, and how often each occurs.
Values distinct(Call& call, bool consecutive) {
  call.waive("sorted");  // any order is right where it is false
  const Value self = call.tensor("self");
  const bool by_slices = call.has("dim");
  const Along along = by_slices ? Along::of(call, self) : Along{as_vector(self)};
  const Value slices = ops::move_axis(along.x, along.axis, 0);
  const Value rows = ops::flattened(ops::unsqueezed(slices, 1), 1);
  const Value order = consecutive ? ops::indices(call.graph(), along.length())
                      : by_slices ? ops::order_rows(rows)
                                  : ops::sort(along.x).indices;
  const Runs runs = runs_of(ops::take(rows, order));
  const Value inverse = ops::put(runs.membership, order, runs.membership);
  const Value counts = tally(runs.membership, ops::scalar_like(order, 1), runs.starts.size(0));
  // What was not asked for is empty, except along an axis, where PyTorch gives it all the same.
  const auto if_asked = [&](std::string_view flag, Value result) {
    return call.optional_flag(flag).value_or(false) || by_slices ? result : ops::indices(call.graph(), 0);
  };
  return {ops::take(along.x, ops::take(order, runs.starts), {.axis = along.axis}),
          if_asked("return_inverse", by_slices ? inverse : ops::reshaped(inverse, self.shape())),
          if_asked("return_counts", counts)};
}

Values unique(Call& call) { return distinct(call, false); }

Values unique_without_counts(Call& call) {
  const Values results = unique(call);
  return {results[0], results[1]};
}

Values unique_consecutive(Call& call) { return distinct(call, true); }

/// One more than the largest of integers that are not negative, and at least `least`.
Expr count_of_classes(Value x, const Expr& least) {
  return ops::read_size(ops::maximum(Reduced{axis_range(0, x.rank())}.max(x) + 1, least), "classes");
}

Value bincount(Call& call) {
  const Value x = call.tensor_as("self", DType::I64);
  if (x.rank() != 1) throw Error::bad_input("bincount takes a tensor of rank 1, not {}", x);
  ops::check_all(ops::greater_equal(x, 0), "bincount takes no negative numbers");
  Value weights = ops::scalar_like(x, 1);
  if (call.has("weights"))
    weights = call.tensor_as("weights", call.result_type({"weights"}) == DType::F32 ? DType::F32 : DType::F64);
  return tally(x, weights, count_of_classes(x, call.number("minlength")));
}

Value one_hot(Call& call) {
  const Value x = call.tensor_as("self", DType::I64);
  const Expr given = call.number("num_classes");
  const bool inferred = ops::decide(call.graph(), eq(given, -1), "one_hot counts the classes itself where given -1");
  const Expr classes = inferred ? count_of_classes(x, 0) : given;
  ops::check_all(ops::logical_and(ops::greater_equal(x, 0), ops::less(x, classes)),
                 "one_hot takes classes from 0 up to, but without, num_classes");
  return ops::to_dtype(ops::equal(ops::unsqueezed(x, x.rank()), ops::indices(call.graph(), classes)), DType::I64);
}

/// The outer edges of a histogram, as tensors of rank 0.
struct Span {
  Value low;
  Value high;

  static Span of_data(Value x) {
    const Value is_empty = ops::scalar(x.graph(), eq(x.size(0), 0), DType::Bool);
    const Span span{ops::where(is_empty, 0, Reduced{{0}}.min(x)), ops::where(is_empty, 1, Reduced{{0}}.max(x))};
    ops::check_all(is_finite(span.high - span.low), "the range of a histogram must be finite");
    return span;
  }

  static Span between(Value like, double low, double high) {
    if (!(low <= high && high - low < kInfinity))
      throw Error::bad_input("a histogram cannot range from {} to {}", low, high);
    return {ops::scalar_like(like, low), ops::scalar_like(like, high)};
  }

  Span widened_if_point(double margin) const {
    const Value is_point = ops::equal(low, high);
    return {ops::where(is_point, low - margin, low), ops::where(is_point, high + margin, high)};
  }

  Value holds(Value x) const { return ops::logical_and(ops::greater_equal(x, low), ops::less_equal(x, high)); }
};

Value histc(Call& call) {
  const Operands in = Operands::floating(call, {"self"});
  const Value x = ops::detach(as_vector(in["self"]));
  const Expr bins = call.number("bins");
  ops::check_that(call.graph(), gt(bins, 0), "histc needs at least one bin");
  const double low = call.real("min");
  const double high = call.real("max");
  const Span span = (low == high ? Span::of_data(x) : Span::between(x, low, high)).widened_if_point(1);
  const Value inside = span.holds(x);
  const Value place = ops::where(inside, (x - span.low) * bins / (span.high - span.low), 0);
  const Value counts =
      tally(ops::clamp(ops::to_dtype(place, DType::I64), 0, bins - 1), ops::to_dtype(inside, DType::I64), bins);
  return ops::to_dtype(counts, call.result_type({"self"}));
}

/// The edges along each coordinate of `points`, from a `bins` argument of any form.
Values edges_of(Call& call, Value points) {
  const SourceValue bins = call.argument("bins");
  if (bins.is_tensor() && bins.value().rank() > 0) return {bins.value()};
  if (bins.is_sequence() && !bins.items().empty() && bins.items().front().is_tensor()) return bins.values();
  const int64_t coordinates =
      ops::fix_size(call.graph(), points.size(1), "a histogram has one axis for each coordinate");
  const std::vector<Expr> counts = call.numbers("bins", coordinates);
  const std::vector<double> range = call.reals("range");
  if (!range.empty() && std::ssize(range) != 2 * coordinates) {
    throw Error::bad_input("the range of a histogram of {} needs {} numbers, not {}", points, 2 * coordinates, range);
  }
  Values edges;
  for (int64_t i = 0; i < coordinates; ++i) {
    const Value x = ops::selected(points, 1, i);
    const Span span =
        (range.empty() ? Span::of_data(x) : Span::between(x, range[2 * i], range[2 * i + 1])).widened_if_point(0.5);
    edges.push_back(evenly_spaced(span.low, span.high, counts.at(i) + 1));
  }
  return edges;
}

Value density_of(Value histogram, const Values& edges) {
  Value density = histogram / Reduced{axis_range(0, histogram.rank())}.sum(histogram);
  for (int64_t axis = 0; axis < histogram.rank(); ++axis) {
    const Expr& bins = histogram.size(axis);
    const Value widths = ops::narrowed(edges[axis], 0, 1, bins) - ops::narrowed(edges[axis], 0, 0, bins);
    density = density / lying_along(widths, axis, histogram.rank());
  }
  return density;
}

/// A bin holds its lower edge, and the last one its upper edge too.
Value histogram_of(Call& call, Value points, const Values& edges) {
  ops::check_that(call.graph(), eq(points.size(1), edges.size()), "a histogram needs edges for each coordinate");
  Value weights = call.has("weight") ? ops::detach(as_vector(call.tensor("weight"))) : ops::scalar_like(points, 1);
  Value cells = ops::filled(call.graph(), {points.size(0)}, 0, DType::I64);
  Shape shape;
  for (int64_t i = 0; i < std::ssize(edges); ++i) {
    const Value x = ops::selected(points, 1, i);
    const Expr bins = edges[i].size(0) - 1;
    ops::check_that(call.graph(), gt(bins, 0), "a histogram needs at least one bin");
    weights = ops::where(Span{ops::selected(edges[i], 0, 0), ops::selected(edges[i], 0, bins)}.holds(x), weights, 0);
    cells = cells * bins + ops::clamp(ops::searchsorted(edges[i], x, {.right = true}) - 1, 0, bins - 1);
    shape.push_back(bins);
  }
  const Value histogram = ops::reshaped(tally(cells, weights, product(shape)), shape);
  return call.flag("density") ? density_of(histogram, edges) : histogram;
}

Values histogram(Call& call) {
  const Value points = ops::unsqueezed(as_vector(ops::detach(call.tensor("self"))), 1);
  const Values edges = edges_of(call, points);
  return {histogram_of(call, points, edges), edges.front()};
}

Value points_of(Call& call) { return ops::flattened(ops::detach(call.tensor("self")), 0, -2); }

SourceValue edge_list(const Values& edges) { return SourceValue::list(SourceValues(edges.begin(), edges.end())); }

SourceValue histogramdd(Call& call) {
  const Value points = points_of(call);
  const Values edges = edges_of(call, points);
  return SourceValue::tuple({histogram_of(call, points, edges), edge_list(edges)});
}

Value histogramdd_counts(Call& call) { return histogramdd(call).items().front().value(); }

SourceValue histogramdd_edges(Call& call) {
  call.waive({"weight", "density"});
  return edge_list(edges_of(call, points_of(call)));
}

void add_counting(MappingTable& table) {
  table.declare(Trait::Step, {"aten::histc", "aten::histogram", "aten::histogramdd"});

  table.add({"aten::_unique2", "aten::unique_dim"}, unique);
  table.add("aten::_unique", unique_without_counts);
  table.add({"aten::unique_consecutive", "aten::unique_dim_consecutive"}, unique_consecutive);
  table.add("aten::bincount", bincount);
  table.add("aten::one_hot", one_hot);
  table.add("aten::histc", histc);
  table.add("aten::histogram", histogram);
  table.add("aten::histogramdd", histogramdd);
  table.add({"aten::_histogramdd_from_bin_cts", "aten::_histogramdd_from_bin_tensors"}, histogramdd_counts);
  table.add("aten::_histogramdd_bin_edges", histogramdd_edges);
}

const MappingGroup kCounting(add_counting);

}  // namespace
}  // namespace lockstep::aten
