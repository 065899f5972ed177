#include "mappings/aten/complex_math.h"
#include "mappings/aten/operands.h"
#include "mappings/promotion.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/fourier/ops.h"
#include "ops/indexing/ops.h"
#include "ops/movement/ops.h"

// Fourier transforms. Inside this file a complex tensor is real, with its parts along a last axis, so axes count
// from the front.
namespace lockstep::aten {
namespace {

enum class Kind : uint8_t { Complex, FromReal, ToReal };
/// PyTorch's codes: by nothing, by the root of the length, by the length.
enum class Scaling : uint8_t { None, Root, Length };

Value parts_of(Value x) {
  if (is_complex(x.dtype())) return ops::bitcast(x, {.dtype = real_dtype(x.dtype())});
  return ops::padded(ops::unsqueezed(ops::to_dtype(x, floating_dtype(x.dtype())), -1), -1, 0, 1);
}

Value complex_of(Value parts) {
  return ops::bitcast(parts, {.dtype = parts.dtype() == DType::F64 ? DType::C128 : DType::C64});
}

Value resized(Value x, int64_t axis, const Expr& length) { return ops::padded(x, axis, 0, length - x.size(axis)); }

Expr one_sided(const Expr& length) { return floor_div(length, 2) + 1; }

/// The real signal of `length` points whose spectrum starts with `half`. Every bin but the first and the middle
/// one stands for its mirror image too.
Value real_signal(Value half, int64_t axis, const Expr& length, bool inverse) {
  const Value bins = ops::indices(half.graph(), one_sided(length));
  const Value mirrored = ops::logical_and(ops::greater(bins, 0), ops::less(bins * 2, length));
  const Value weights = lying_along(ops::to_dtype(mirrored, half.dtype()) + 1, axis, half.rank());
  const Value spectrum = resized(resized(half, axis, one_sided(length)) * weights, axis, length);
  return ops::selected(ops::fft(spectrum, {.axis = axis, .inverse = inverse}), -1, 0);
}

struct Transform {
  Kind kind = Kind::Complex;
  bool inverse = false;
  std::vector<int64_t> axes;
  /// Of the signal, along each axis.
  Shape lengths;
  Scaling scaling = Scaling::None;

  Value operator()(Value x) const {
    if (axes.empty()) return x;
    Value y = parts_of(x);
    for (size_t i = 0; i < axes.size(); ++i) {
      ops::check_that(x.graph(), gt(lengths[i], 0), "a Fourier transform needs at least one point");
      if (kind == Kind::ToReal && i + 1 == axes.size()) {
        y = real_signal(y, axes[i], lengths[i], inverse);
      } else {
        y = ops::fft(resized(y, axes[i], lengths[i]), {.axis = axes[i], .inverse = inverse});
      }
    }
    if (kind == Kind::FromReal) y = resized(y, axes.back(), one_sided(lengths.back()));
    if (scaling != Scaling::None)
      y = y / (scaling == Scaling::Root ? apply(RealFunction::Sqrt, product(lengths)) : product(lengths));
    return kind == Kind::ToReal ? y : complex_of(y);
  }
};

Scaling scaling_of(Call& call, bool inverse) {
  const std::string norm = call.optional_text("norm").value_or("backward");
  if (norm == "ortho") return Scaling::Root;
  if (norm != "backward" && norm != "forward")
    throw Error::bad_input("a Fourier transform has no norm '{}'", printable(norm));
  return (norm == "backward") == inverse ? Scaling::Length : Scaling::None;
}

/// All of `torch.fft`'s transforms, along one axis or several.
Value transformed(Call& call, Kind kind, bool inverse) {
  const Value x = call.tensor("self");
  const Shape given = call.numbers(call.declares("n") ? "n" : "s");
  const int64_t count = call.has("s") ? std::ssize(given) : x.rank();
  Transform transform{kind, inverse, {}, {}, scaling_of(call, inverse)};
  transform.axes = normalize_axes(call.has("dim") ? call.integers("dim") : axis_range(-count, 0), x.rank());
  if (!given.empty() && given.size() != transform.axes.size())
    throw Error::bad_input("the lengths {} do not match the axes {}", given, transform.axes);
  for (size_t i = 0; i < transform.axes.size(); ++i) {
    const Expr& size = x.size(transform.axes[i]);
    const Expr natural = kind == Kind::ToReal && i + 1 == transform.axes.size() ? 2 * (size - 1) : size;
    transform.lengths.push_back(given.empty() || given[i].is(-1) ? natural : given[i]);
  }
  return transform(x);
}

/// The three operators that the others decompose into.
Value primitive(Call& call, Kind kind, bool inverse) {
  const Value x = call.tensor("self");
  Transform transform{kind,
                      inverse,
                      normalize_axes(call.integers("dim"), x.rank()),
                      {},
                      static_cast<Scaling>(call.integer("normalization"))};
  for (const int64_t axis : transform.axes) transform.lengths.push_back(x.size(axis));
  if (kind == Kind::ToReal && !transform.axes.empty()) transform.lengths.back() = call.number("last_dim_size");
  return transform(x);
}

Value shifted(Call& call, bool inverse) {
  const Value x = call.tensor("self");
  const std::vector<int64_t> axes = call.has("dim") ? call.integers("dim") : axis_range(0, x.rank());
  Shape shifts;
  for (const int64_t axis : axes) shifts.push_back(floor_div(x.size(axis) + (inverse ? 1 : 0), 2));
  return axes.empty() ? x : call.invoke("aten::roll", {{"self", x}, {"shifts", shifts}, {"dims", axes}}).value();
}

Value frequencies(Call& call, bool real) {
  const Expr length = call.number("n");
  Value bins = ops::indices(call.graph(), real ? one_sided(length) : length);
  if (!real) bins = ops::where(ops::less(bins * 2, length), bins, bins - length);
  return ops::to_dtype(bins, call.optional_dtype("dtype").value_or(DType::F32)) *
         true_div(1, length * call.number("d"));
}

/// How a short-time transform cuts a signal into frames.
struct Framing {
  Expr length;
  Expr hop;
  Value window;

  Framing(Call& call, DType dtype)
      : length(call.number("n_fft")), hop(call.optional_number("hop_length").value_or(floor_div(length, 4))) {
    const Expr width = call.optional_number("win_length").value_or(length);
    ops::check_that(call.graph(), gt(hop, 0) && gt(width, 0) && le(width, length),
                    "hop_length and win_length must be positive, and win_length at most n_fft");
    window = call.has("window") ? ops::reshaped(call.tensor("window"), {width})
                                : ops::filled(call.graph(), {width}, 1, dtype);
    const Expr left = floor_div(length - width, 2);
    window = ops::padded(window, 0, left, length - width - left);
  }

  /// The signal's positions, as [frames, length].
  Value positions(const Expr& frames) const {
    return ops::unsqueezed(ops::indices(window.graph(), frames) * hop, 1) + ops::indices(window.graph(), length);
  }

  Value windowed(Value frames) const {
    const DType dtype = promote_types(frames.dtype(), window.dtype());
    return times(ops::to_dtype(frames, dtype), ops::to_dtype(window, dtype));
  }
};

Value stft(Call& call) {
  Value x = call.tensor("self");
  const Framing framing(call, real_dtype(x.dtype()));
  if (call.optional_flag("align_to_window").value_or(false))
    throw Error::unsupported("stft with align_to_window is not supported");
  if (call.optional_flag("center").value_or(false)) {
    const Shape widths(2, floor_div(framing.length, 2));
    x = ops::squeezed(
        call.invoke("aten::pad", {{"self", ops::unsqueezed(x, 0)}, {"pad", widths}, {"mode", call.text("pad_mode")}})
            .value(),
        0);
  }
  call.waive("pad_mode");
  ops::check_that(call.graph(), le(framing.length, x.size(-1)), "stft needs a signal at least n_fft long");
  const Value frames = framing.windowed(
      ops::take(x, framing.positions(floor_div(x.size(-1) - framing.length, framing.hop) + 1), {.axis = -1}));
  const bool complex = is_complex(frames.dtype());
  const Transform transform{call.optional_flag("onesided").value_or(!complex) ? Kind::FromReal : Kind::Complex,
                            false,
                            {frames.rank() - 1},
                            {framing.length},
                            call.flag("normalized") ? Scaling::Root : Scaling::None};
  const Value spectrum = ops::transposed(transform(frames));
  return call.optional_flag("return_complex").value_or(complex) ? spectrum : parts_of(spectrum);
}

Value istft(Call& call) {
  const Value spectrum = ops::transposed(call.tensor("self"));
  const Framing framing(call, real_dtype(spectrum.dtype()));
  // A real result reads the first half of the bins alone, however many there are.
  call.waive("onesided");
  const Transform transform{call.flag("return_complex") ? Kind::Complex : Kind::ToReal,
                            true,
                            {spectrum.rank() - 1},
                            {framing.length},
                            call.flag("normalized") ? Scaling::Root : Scaling::Length};
  const Value frames = framing.windowed(transform(spectrum));
  const Value positions = framing.positions(frames.size(-2));
  const Expr whole = framing.length + framing.hop * (frames.size(-2) - 1);
  const Expr start = call.flag("center") ? floor_div(framing.length, 2) : 0;
  const Expr wanted = call.optional_number("length").value_or(whole - 2 * start);
  const auto overlapped = [&](Value pieces) {
    Shape shape(pieces.shape().begin(), pieces.shape().end() - 1);
    shape.back() = whole;
    const Value sum = ops::put(ops::filled(call.graph(), shape, 0, pieces.dtype()), positions, pieces,
                               {.axis = -1, .accumulate = true});
    return ops::narrowed(sum, -1, start, min_of(wanted, whole - start));
  };
  const Value envelope = overlapped(ops::broadcast_to(times(framing.window, framing.window), positions.shape()));
  ops::check_all(ops::greater_equal(magnitude(envelope), 1e-11),
                 "istft needs windows that overlap to more than zero everywhere");
  return resized(over(overlapped(frames), ops::to_dtype(envelope, frames.dtype())), -1, wanted);
}

void add_fourier(MappingTable& table) {
  table.declare(Trait::Sum, {"aten::_fft_c2c", "aten::_fft_c2r", "aten::_fft_r2c", "aten::stft", "aten::istft"});
  const auto add_family = [&](std::string_view name, Kind kind, bool inverse) {
    for (const char* suffix : {"", "2", "n"}) {
      table.declare(Trait::Sum, {format_text("aten::fft_{}{}", name, suffix)});
      table.add(format_text("aten::fft_{}{}", name, suffix),
                [=](Call& call) { return transformed(call, kind, inverse); });
    }
  };
  add_family("fft", Kind::Complex, false);
  add_family("ifft", Kind::Complex, true);
  add_family("rfft", Kind::FromReal, false);
  add_family("ihfft", Kind::FromReal, true);
  add_family("hfft", Kind::ToReal, false);
  add_family("irfft", Kind::ToReal, true);
  table.add("aten::_fft_c2c", [](Call& call) { return primitive(call, Kind::Complex, !call.flag("forward")); });
  table.add("aten::_fft_r2c",
            [](Call& call) { return primitive(call, call.flag("onesided") ? Kind::FromReal : Kind::Complex, false); });
  table.add("aten::_fft_c2r", [](Call& call) { return primitive(call, Kind::ToReal, true); });
  table.add("aten::fft_fftshift", [](Call& call) { return shifted(call, false); });
  table.add("aten::fft_ifftshift", [](Call& call) { return shifted(call, true); });
  table.add("aten::fft_fftfreq", [](Call& call) { return frequencies(call, false); });
  table.add("aten::fft_rfftfreq", [](Call& call) { return frequencies(call, true); });
  table.add("aten::stft", stft);
  table.add("aten::istft", istft);
}

const MappingGroup kFourier(add_fourier);

}  // namespace
}  // namespace lockstep::aten
