// A signal's last axis has size 1 for real numbers, and size 2 for complex ones. The windows of Hann, Hamming and
// Blackman come from the standard's own definitions.

#include "mappings/onnx/arguments.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/movement/ops.h"

namespace lockstep::onnx {
namespace {

/// The signal without its last axis, as real or complex numbers.
Value as_numbers(Value signal) {
  signal = widened(signal);
  if (ops::fix_size(signal.graph(), signal.size(-1), "it tells real numbers from complex ones") == 1)
    return ops::squeezed(signal, -1);
  return ops::bitcast(signal, {.dtype = signal.dtype() == DType::F64 ? DType::C128 : DType::C64});
}

Value transform(Call& call, Value signal, int64_t axis, const std::optional<Expr>& length) {
  const bool inverse = is_set(call, "inverse");
  const bool one_sided = call.flag("onesided");
  const Value x = as_numbers(signal);
  const bool is_half_real = one_sided && (inverse || !is_complex(x.dtype()));
  const char* op = inverse ? (is_half_real ? "aten::fft_irfft" : "aten::fft_ifft")
                           : (is_half_real ? "aten::fft_rfft" : "aten::fft_fft");
  Value y = call.invoke(op, {{"self", x}, {"n", length ? SourceValue(*length) : SourceValue()}, {"dim", axis}}).value();
  if (one_sided && !is_half_real) y = ops::narrowed(y, axis, 0, floor_div(y.size(axis), 2) + 1);
  y = is_complex(y.dtype()) ? ops::bitcast(y, {.dtype = real_dtype(y.dtype())}) : ops::unsqueezed(y, -1);
  return ops::to_dtype(y, signal.dtype());
}

std::optional<Expr> optional_size(Call& call, const char* name) {
  if (!has_elements(call, name)) return std::nullopt;
  const Shape sizes = call.sizes(name);
  require_count(call, name, sizes.size(), 1);
  return sizes.front();
}

Value dft(Call& call) {
  const Value signal = input(call);
  require_rank(call, signal, 2, kAnyRank);
  const int64_t axis = call.has("axis") ? fixed_axis(call, signal.rank()) : signal.rank() - 2;
  return transform(call, signal, axis, optional_size(call, "dft_length"));
}

Value stft(Call& call) {
  Value signal = input(call);
  require_rank(call, signal, 2, 3);
  // PyTorch's exporters leave the last axis out of a real signal.
  if (signal.rank() == 2) signal = ops::unsqueezed(signal, -1);
  const Value window = call.optional_tensor("window");
  const Expr step = optional_size(call, "frame_step").value_or(0);
  const Expr length = optional_size(call, "frame_length").value_or(window ? window.size(0) : signal.size(1));
  ops::check_that(call.graph(), gt(step, 0) && le(length, signal.size(1)),
                  "STFT needs a positive step, and a frame that fits in the signal");
  const Value starts = ops::indices(call.graph(), floor_div(signal.size(1) - length, step) + 1) * step;
  Value frames = ops::take(signal, ops::unsqueezed(starts, 1) + ops::indices(call.graph(), length), {.axis = 1});
  if (window) frames = frames * ops::unsqueezed(window, 1);
  return transform(call, frames, 2, std::nullopt);
}

/// One triangle for each mel bin, whose corners are whole spectrogram bins.
Value mel_weight_matrix(Call& call) {
  constexpr double kMelsPerDecade = 2595;
  constexpr double kCornerHertz = 700;
  Graph& graph = call.graph();
  const auto real = [&](const char* name) { return as_scalar(call.tensor_as(name, DType::F64)); };
  const auto steps = [&](const Expr& count) { return ops::to_dtype(ops::indices(graph, count), DType::F64); };
  const auto mels = [&](const char* name) { return ops::log10(real(name) / kCornerHertz + 1) * kMelsPerDecade; };
  const Expr count = optional_size(call, "num_mel_bins").value_or(0);
  const Expr length = optional_size(call, "dft_length").value_or(0);

  const Value lowest = mels("lower_edge_hertz");
  const Value edges = steps(count + 2) * ((mels("upper_edge_hertz") - lowest) / (count + 2)) + lowest;
  const Value hertz = (ops::pow(10, edges / kMelsPerDecade) - 1) * kCornerHertz;
  const Value corners = ops::floor(hertz * (length + 1) / real("sample_rate"));
  const Value left = ops::narrowed(corners, 0, 0, count);
  const Value peak = ops::narrowed(corners, 0, 1, count);
  const Value right = ops::narrowed(corners, 0, 2, count);
  const Value bin = ops::unsqueezed(steps(floor_div(length, 2) + 1), 1);
  const Value slope = ops::where(ops::less(bin, peak), (bin - left) / ops::maximum(peak - left, 1),
                                 (right - bin) / ops::maximum(right - peak, 1));
  return ops::to_dtype(ops::where(ops::equal(bin, peak), 1, ops::relu(slope)),
                       dtype_or(call, "output_datatype", DType::F32));
}

void add_signals(MappingTable& table) {
  table.declare(Trait::Sum, {"onnx::DFT", "onnx::STFT"});
  table.add("onnx::DFT", dft);
  table.add("onnx::STFT", stft);
  table.add("onnx::MelWeightMatrix", mel_weight_matrix);
}

const MappingGroup kSignals(add_signals);

}  // namespace
}  // namespace lockstep::onnx
