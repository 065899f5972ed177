#include "mappings/aten/ranges.h"

#include <numbers>

#include "mappings/aten/complex_math.h"
#include "mappings/aten/operands.h"
#include "mappings/promotion.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/movement/ops.h"

namespace lockstep::aten {
namespace {

Value counted_as(Graph& graph, const Expr& count, DType dtype) {
  return ops::to_dtype(ops::indices(graph, count), dtype);
}

struct Progression {
  Expr start;
  Expr end;
  Expr step;

  static Progression of(Call& call) {
    return {call.optional_number("start").value_or(0), call.number("end"), call.optional_number("step").value_or(1)};
  }

  bool is_integral() const {
    return start.type() != Expr::Type::Real && end.type() != Expr::Type::Real && step.type() != Expr::Type::Real;
  }

  Progression truncated() const { return {to_int(start), to_int(end), to_int(step)}; }

  void check_direction(Graph& graph) const {
    ops::check_that(graph, (gt(step, 0) && ge(end, start)) || (lt(step, 0) && le(end, start)),
                    format_text("a range from {} never reaches {} in steps of {}", start, end, step));
  }

  Value first_terms(Graph& graph, const Expr& count, DType dtype) const {
    const bool in_integers = is_integral() || !is_floating(real_dtype(dtype));
    const Progression exact = in_integers ? truncated() : *this;
    Value terms = counted_as(graph, count, in_integers ? DType::I64 : DType::F64);
    if (!exact.step.is(1)) terms = terms * exact.step;
    if (!exact.start.is(0)) terms = terms + exact.start;
    return ops::to_dtype(terms, dtype);
  }
};

Value arange(Call& call) {
  const Progression given = Progression::of(call);
  const DType dtype = call.optional_dtype("dtype").value_or(given.is_integral() ? DType::I64 : DType::F32);
  const Progression range = given.is_integral() || dtype == DType::I64 ? given.truncated() : given;
  range.check_direction(call.graph());
  const Expr count = range.is_integral()
                         ? ceil_div(range.end - range.start, range.step)
                         : to_int(apply(RealFunction::Ceil, true_div(range.end - range.start, range.step)));
  return range.first_terms(call.graph(), count, dtype);
}

/// Unlike `arange`, it includes its end.
Value inclusive_range(Call& call) {
  const DType dtype = call.optional_dtype("dtype").value_or(DType::F32);
  const Progression range = is_integer(dtype) ? Progression::of(call).truncated() : Progression::of(call);
  range.check_direction(call.graph());
  return range.first_terms(call.graph(), to_int(true_div(range.end - range.start, range.step)) + 1, dtype);
}

Value dim_arange(Call& call) { return ops::indices(call.graph(), call.tensor("like").size(call.integer("dim"))); }

DType spaced_dtype(Call& call) {
  return call.optional_dtype("dtype").value_or(is_complex(call.result_type({"start", "end"})) ? DType::C64
                                                                                              : DType::F32);
}

/// From `start` to `end` in the dtype `wide`. The ends are rounded to `dtype` first, and pass no gradient.
Value spaced(Call& call, DType dtype, DType wide) {
  const auto end_point = [&](std::string_view name) {
    return ops::to_dtype(ops::reshaped(ops::detach(call.tensor_as(name, dtype)), {}), wide);
  };
  const Value start = end_point("start");
  const Value end = end_point("end");
  const Expr count = call.sizes("steps").at(0);
  if (!is_complex(wide)) return evenly_spaced(start, end, count);
  return Complex{evenly_spaced(real_part(start), real_part(end), count),
                 evenly_spaced(imaginary_part(start), imaginary_part(end), count)}
      .joined();
}

Value linspace(Call& call) {
  const DType dtype = spaced_dtype(call);
  return ops::to_dtype(spaced(call, dtype, is_integer(dtype) ? DType::F64 : compute_dtype(dtype)), dtype);
}

Value logspace(Call& call) {
  const DType dtype = spaced_dtype(call);
  const Value exponents = spaced(call, dtype, is_complex(dtype) ? DType::C128 : DType::F64);
  const Value base = call.tensor_as("base", DType::F64);
  return ops::to_dtype(
      is_complex(dtype) ? complex::pow(Complex::of(base), Complex::of(exponents)).joined() : ops::pow(base, exponents),
      dtype);
}

/// A window, from its value at each phase between 0 and 1. One of length 1 is 1.
Mapping window(Value (*at_phase)(Call&, Value)) {
  return [at_phase](Call& call) {
    const Expr length = call.sizes("window_length").at(0);
    const Expr period = call.optional_flag("periodic").value_or(true) ? length : length - 1;
    const Value values = at_phase(call, counted_as(call.graph(), length, DType::F64) / period);
    const Value is_single = ops::scalar(call.graph(), eq(length, 1), DType::Bool);
    return ops::to_dtype(ops::where(is_single, 1, values), call.optional_dtype("dtype").value_or(DType::F32));
  };
}

Value harmonic(Value phase, int order) { return ops::cos(phase * (2 * std::numbers::pi * order)); }

Value hann(Call& /*call*/, Value phase) { return 0.5 - harmonic(phase, 1) * 0.5; }

Value hamming(Call& call, Value phase) {
  return call.optional_number("alpha").value_or(0.54) -
         harmonic(phase, 1) * call.optional_number("beta").value_or(0.46);
}

Value blackman(Call& /*call*/, Value phase) { return 0.42 - harmonic(phase, 1) * 0.5 + harmonic(phase, 2) * 0.08; }

Value bartlett(Call& /*call*/, Value phase) { return 1 - ops::abs(phase * 2 - 1); }

Value kaiser(Call& call, Value phase) {
  const Value beta = ops::scalar_like(phase, call.optional_number("beta").value_or(12.0));
  const auto i0 = [&](Value x) { return call.invoke("aten::i0", {{"self", x}}).value(); };
  return i0(beta * ops::sqrt(phase * (1 - phase) * 4)) / i0(beta);
}

void add_ranges(MappingTable& table) {
  table.add("aten::arange", arange);
  table.add("aten::range", inclusive_range);
  table.add("aten::_dim_arange", dim_arange);
  table.add("aten::linspace", linspace);
  table.add("aten::logspace", logspace);
  table.add("aten::hann_window", window(hann));
  table.add("aten::hamming_window", window(hamming));
  table.add("aten::blackman_window", window(blackman));
  table.add("aten::bartlett_window", window(bartlett));
  table.add("aten::kaiser_window", window(kaiser));
}

const MappingGroup kRanges(add_ranges);

}  // namespace

/// Each half counts from its own end, so that both ends are exact. PyTorch rounds the step, then each
/// `end + step * count` once, in a fused multiply-add.
Value evenly_spaced(Value start, Value end, const Expr& count) {
  const auto wide = [](Value value) { return ops::to_dtype(value, DType::F64); };
  const Value step = wide((end - start) / max_of(count - 1, 1));
  const Value places = counted_as(start.graph(), count, DType::F64);
  const Value in_first_half = ops::less(places, max_of(floor_div(count, 2), 1));
  const Value values =
      ops::where(in_first_half, wide(start) + step * places, wide(end) - step * ((count - 1) - places));
  return ops::to_dtype(values, start.dtype());
}

}  // namespace lockstep::aten
