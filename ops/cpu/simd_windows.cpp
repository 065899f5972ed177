// Sliding windows: depthwise convolution, Winograd's transforms, and pooling.
#include "ops/cpu/simd_targets.h"
#include "ops/cpu/vector_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/simd_windows.cpp"
#include <hwy/foreach_target.h>

#include "ops/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

/// Where the vector of channels after the one at `channel` starts. The last overlaps the one before it.
HWY_INLINE int64_t next_vector(int64_t channel, int64_t channels) {
  return channel + kLanes == channels ? channels : std::min(channel + kLanes, channels - kLanes);
}

/// Seven sums and the seven weights of the widest kernel fit in the registers of AVX2.
constexpr int kPixels = 7;

/// Adds one kernel row to the sums of adjacent pixels, reading each input once. `x` is column 0 of the row, `first`
/// the first pixel's first column, and with `Clipped` some columns lie in the padding.
template <int Kernel, int Stride, bool Clipped>
HWY_INLINE void add_kernel_row(Floats (&sums)[kPixels], const float* x, const float* weights, int64_t first,
                               int64_t width, int64_t channels) {
  Floats taps[Kernel];
  HWY_UNROLL(8)
  for (int tap = 0; tap < Kernel; ++tap) taps[tap] = load(weights + tap * channels);
  HWY_UNROLL(32)
  for (int column = 0; column < (kPixels - 1) * Stride + Kernel; ++column) {
    if (Clipped && static_cast<uint64_t>(first + column) >= static_cast<uint64_t>(width)) continue;
    const Floats input = load(x + (first + column) * channels);
    HWY_UNROLL(8)
    for (int tap = 0; tap < Kernel; ++tap) {
      const int pixel = (column - tap) / Stride;
      if (column >= tap && (column - tap) % Stride == 0 && pixel < kPixels)
        sums[pixel] = hn::MulAdd(input, taps[tap], sums[pixel]);
    }
  }
}

HWY_INLINE void add_any_kernel_row(Floats (&sums)[kPixels], const DepthwiseRow& row, const float* x,
                                   const float* weights, int64_t first, int64_t count = kLanes) {
  for (int64_t tap = 0; tap < row.kernel; ++tap) {
    const Floats weight = load(weights + tap * row.channels, count);
    HWY_UNROLL(8)
    for (int pixel = 0; pixel < kPixels; ++pixel) {
      const int64_t column = first + pixel * row.stride + tap * row.dilation;
      if (column >= 0 && column < row.input_width)
        sums[pixel] = hn::MulAdd(load(x + column * row.channels, count), weight, sums[pixel]);
    }
  }
}

/// Moves each lane to the next of its group, whose size is a power of two.
HWY_INLINE void pass_on(Floats (&sums)[kPixels], int64_t group) {
  const Ints lane = hn::Iota(kInts, 0);
  const Ints within = hn::Set(kInts, static_cast<int32_t>(group - 1));
  const auto previous = hn::IndicesFromVec(kFloats, hn::Or(hn::AndNot(within, lane), hn::And(lane + within, within)));
  HWY_UNROLL(8)
  for (Floats& sum : sums) sum = hn::TableLookupLanes(sum, previous);
}

template <int64_t Count>
HWY_INLINE void prefetch(const float* x) {
  constexpr int64_t kLineFloats = 16;
  HWY_UNROLL(16)
  for (int64_t i = 0; i < Count; i += kLineFloats) __builtin_prefetch(x + i, 0, 2);
}

/// Up to `kPixels` outputs from `pixel` on, in all channels. A `Kernel` of 0 stands for any shape of window.
template <int Kernel, int Stride, bool Clipped>
HWY_NOINLINE void depthwise_pixels(const DepthwiseRow& row, int64_t pixel, const Finisher& finisher) {
  const int64_t channels = row.channels;
  const int64_t first = pixel * row.stride - row.before;
  const int64_t last = Clipped ? std::min<int64_t>(kPixels, row.output_width - pixel) - 1 : kPixels - 1;
  float* const y = row.y;
  for (int64_t channel = 0; channel < channels; channel = next_vector(channel, channels)) {
    Floats sums[kPixels];
    HWY_UNROLL(8)
    for (Floats& sum : sums) sum = splat(0);
    if (Kernel > 0 && !row.sources.empty()) {
      // Each vector of channels fetches its share of what the next pixels are the first to read, and to write.
      for (const DepthwiseRow::Source& source : row.sources.last(std::min<size_t>(Stride, row.sources.size()))) {
        prefetch<kPixels * Stride * kLanes>(source.x + (first + kPixels * Stride + Kernel - Stride) * channels +
                                            channel * kPixels * Stride);
      }
      prefetch<kPixels * kLanes>(y + (pixel + kPixels) * channels + channel * kPixels);
    }
    // The sums go round their group, and so meet each of its inputs in that input's own lane.
    for (int64_t turn = row.group - 1;; --turn) {
      for (const DepthwiseRow::Source& source : row.sources) {
        const float* const weights = source.weights + turn * row.turn_stride + channel;
        if constexpr (Kernel == 0) {
          add_any_kernel_row(sums, row, source.x + channel, weights, first);
        } else {
          add_kernel_row<Kernel, Stride, Clipped>(sums, source.x + channel, weights, first, row.input_width, channels);
        }
      }
      if (turn == 0) break;
      pass_on(sums, row.group);
    }
    // Pixels beyond the row land on its last one, whose own sum is stored after theirs.
    const auto offset = [&](int64_t i) { return (pixel + std::min(i, last)) * channels + channel; };
    finisher.apply(sums, row.epilogue, channel, offset);
    HWY_UNROLL(8)
    for (int i = kPixels - 1; i >= 0; --i) store(sums[i], y + offset(i));
  }
}

template <int Kernel, int Stride>
void depthwise_row(const DepthwiseRow& row) {
  const Finisher finisher(row.epilogue.activation);
  for (int64_t pixel = 0; pixel < row.output_width; pixel += kPixels) {
    const int64_t first = pixel * Stride - row.before;
    const int64_t pixels = std::min<int64_t>(kPixels, row.output_width - pixel);
    if (Kernel > 0 && pixels == kPixels && first >= 0 && first + (kPixels - 1) * Stride + Kernel <= row.input_width) {
      depthwise_pixels<Kernel, Stride, Kernel == 0>(row, pixel, finisher);
    } else {
      depthwise_pixels<Kernel, Stride, true>(row, pixel, finisher);
    }
    if (finisher.needs_pass())
      activate(row.epilogue.activation, row.y + pixel * row.channels, pixels * row.channels, 1, 0);
  }
}

/// For fewer channels than a vector has lanes.
void depthwise_narrow(const DepthwiseRow& row) {
  const int64_t channels = row.channels;
  for (int64_t pixel = 0; pixel < row.output_width; pixel += kPixels) {
    Floats sums[kPixels];
    HWY_UNROLL(8)
    for (Floats& sum : sums) sum = splat(0);
    for (int64_t turn = row.group - 1; turn >= 0; --turn) {
      for (const DepthwiseRow::Source& source : row.sources) {
        add_any_kernel_row(sums, row, source.x, source.weights + turn * row.turn_stride,
                           pixel * row.stride - row.before, channels);
      }
      if (turn > 0) pass_on(sums, row.group);
    }
    HWY_UNROLL(8)
    for (int i = 0; i < kPixels; ++i) {
      if (pixel + i < row.output_width) store(sums[i], row.y + (pixel + i) * channels, channels);
    }
  }
  finish(row.y, channels, row.y, channels, row.output_width, channels, row.epilogue);
}

void depthwise(const DepthwiseRow& row) {
  if (row.channels < kLanes) return depthwise_narrow(row);
  const auto is = [&](int64_t kernel, int64_t stride) {
    return row.kernel == kernel && row.stride == stride && row.dilation == 1;
  };
  if (is(3, 1)) return depthwise_row<3, 1>(row);
  if (is(3, 2)) return depthwise_row<3, 2>(row);
  if (is(5, 1)) return depthwise_row<5, 1>(row);
  if (is(5, 2)) return depthwise_row<5, 2>(row);
  if (is(7, 1)) return depthwise_row<7, 1>(row);
  depthwise_row<0, 1>(row);
}

/// One of the four values that Winograd's algorithm makes of three taps.
HWY_INLINE Floats spread(int position, Floats a, Floats b, Floats c) {
  if (position == 0 || position == 3) return position == 0 ? a : c;
  return (position == 1 ? a + c + b : a + c - b) * splat(0.5F);
}

/// A few panels at a time, since sixteen streams that lie a power of two apart would evict each other.
void winograd_weights(const float* taps, int64_t channels, float* y, int64_t stride) {
  for (int j = 0; j < 4; ++j) {
    for (int64_t at = 0; at < channels * kPanelWidth; at += kLanes) {
      const float* first = taps + at / kPanelWidth * 9 * kPanelWidth + at % kPanelWidth;
      const auto tap = [&](int index) HWY_ATTR { return load(first + index * kPanelWidth); };
      const Floats rows[] = {spread(j, tap(0), tap(1), tap(2)), spread(j, tap(3), tap(4), tap(5)),
                             spread(j, tap(6), tap(7), tap(8))};
      HWY_UNROLL(4)
      for (int i = 0; i < 4; ++i) store(spread(i, rows[0], rows[1], rows[2]), y + (4 * i + j) * stride + at);
    }
  }
}

void winograd_input(const float* const* pixels, int64_t channels, float* y, int64_t stride) {
  for (int64_t channel = 0; channel < channels; channel = next_vector(channel, channels)) {
    Floats across[4][4];
    HWY_UNROLL(4)
    for (int i = 0; i < 4; ++i) {
      const auto at = [&](int j) HWY_ATTR { return load(pixels[4 * i + j] + channel); };
      across[i][0] = at(0) - at(2);
      across[i][1] = at(1) + at(2);
      across[i][2] = at(2) - at(1);
      across[i][3] = at(1) - at(3);
    }
    HWY_UNROLL(4)
    for (int j = 0; j < 4; ++j) {
      float* const column = y + j * stride + channel;
      store(across[0][j] - across[2][j], column);
      store(across[1][j] + across[2][j], column + 4 * stride);
      store(across[2][j] - across[1][j], column + 8 * stride);
      store(across[1][j] - across[3][j], column + 12 * stride);
    }
  }
}

bool winograd_output(const float* x, int64_t stride, int64_t channels, float* y, const int64_t* offsets,
                     const Epilogue& epilogue) {
  const Finisher finisher(epilogue.activation);
  Floats witness = splat(0);
  for (int64_t channel = 0; channel < channels; channel = next_vector(channel, channels)) {
    Floats across[2][4];
    HWY_UNROLL(4)
    for (int i = 0; i < 4; ++i) {
      const auto at = [&](int j) HWY_ATTR { return load(x + (4 * i + j) * stride + channel); };
      across[0][i] = at(0) + (at(1) + at(2));
      across[1][i] = (at(1) - at(2)) - at(3);
    }
    Floats sums[4];
    HWY_UNROLL(2)
    for (int j = 0; j < 2; ++j) {
      sums[j] = across[j][0] + (across[j][1] + across[j][2]);
      sums[2 + j] = (across[j][1] - across[j][2]) - across[j][3];
    }
    // Zero times anything but a finite number is NaN.
    witness = hn::MulAdd((sums[0] + sums[1]) + (sums[2] + sums[3]), splat(0), witness);
    // Pixels outside the image land on the first, which is always inside and is stored last.
    const auto offset = [&](int i) { return offsets[offsets[i] < 0 ? 0 : i] + channel; };
    finisher.apply(sums, epilogue, channel, offset);
    HWY_UNROLL(4)
    for (int i = 3; i >= 0; --i) store(sums[i], y + offset(i));
  }
  for (int i = 0; i < 4 && finisher.needs_pass(); ++i) {
    if (offsets[i] >= 0) activate(epilogue.activation, y + offsets[i], channels, 1, 0);
  }
  return hn::AllFalse(kFloats, hn::IsNaN(witness));
}

void max_values_of_rows(const PoolRows& rows) {
  const PoolRows own = rows;
  for (int64_t i = 0; i < own.count; i += kLanes) {
    Floats best = splat(-kInfinity);
    auto unordered = hn::MaskFalse(kFloats);
    for (const int32_t place : own.places) {
      const Floats value = load(own.x + place * own.place_stride + i, own.count - i);
      best = hn::Max(best, value);
      unordered = hn::Or(unordered, hn::IsNaN(value));
    }
    store(hn::IfThenElse(unordered, splat(std::numeric_limits<float>::quiet_NaN()), best), own.y + i, own.count - i);
  }
}

void max_of_rows(const PoolRows& rows) {
  if (rows.winners == nullptr) return max_values_of_rows(rows);
  for (int64_t i = 0; i < rows.count; i += kLanes) {
    const int64_t left = rows.count - i;
    Floats best = load(rows.x + rows.places[0] * rows.place_stride + i, left);
    Ints winner = hn::Set(kInts, rows.places[0]);
    for (const int32_t place : rows.places.subspan(1)) {
      const Floats value = load(rows.x + place * rows.place_stride + i, left);
      const auto wins = hn::Or(value > best, hn::IsNaN(value));
      best = hn::IfThenElse(wins, value, best);
      winner = hn::IfThenElse(hn::RebindMask(kInts, wins), hn::Set(kInts, place), winner);
    }
    store(best, rows.y + i, left);
    store(winner, kInts, rows.winners + i, left);
  }
}

void mean_of_rows(const PoolRows& rows, float divisor) {
  for (int64_t i = 0; i < rows.count; i += kLanes) {
    Floats sum = splat(0);
    for (const int32_t place : rows.places) sum += load(rows.x + place * rows.place_stride + i, rows.count - i);
    store(sum / splat(divisor), rows.y + i, rows.count - i);
  }
}

/// Among equals the earliest place wins, and among NaNs the latest.
HWY_INLINE auto beats(Floats value, Ints place, Floats best, Ints best_place) {
  const auto earlier = hn::RebindMask(kFloats, place < best_place);
  const auto as_number = hn::Or(value > best, hn::And(value == best, earlier));
  return hn::Or(as_number, hn::AndNot(hn::And(hn::IsNaN(best), earlier), hn::IsNaN(value)));
}

/// A window narrower than the widest reads its last element again, which changes no maximum.
void max_of_columns(const PoolColumns& columns) {
  for (int64_t i = 0; i < columns.count; i += kLanes) {
    const int64_t left = columns.count - i;
    const Ints last = load(kInts, columns.lasts + i, left);
    Ints column = load(kInts, columns.firsts + i, left);
    const auto place_of = [&]() HWY_ATTR { return hn::GatherIndex(kInts, columns.winners, column) + column; };
    Floats best = hn::GatherIndex(kFloats, columns.x, column);
    Ints best_place = columns.indices != nullptr ? place_of() : column;
    for (int32_t tap = 1; tap < columns.widest; ++tap) {
      column = hn::Min(column + hn::Set(kInts, columns.dilation), last);
      const Floats value = hn::GatherIndex(kFloats, columns.x, column);
      if (columns.indices == nullptr) {
        best = maximum(best, value);
        continue;
      }
      const Ints place = place_of();
      const auto wins = beats(value, place, best, best_place);
      best = hn::IfThenElse(wins, value, best);
      best_place = hn::IfThenElse(hn::RebindMask(kInts, wins), place, best_place);
    }
    store(best, columns.y + i, left);
    if (columns.indices == nullptr) continue;
    HWY_ALIGN int32_t places[kLanes];
    hn::Store(best_place, kInts, places);
    std::copy_n(places, std::min(left, kLanes), columns.indices + i);
  }
}

void mean_of_columns(const PoolColumns& columns, float divisor, const float* divisors) {
  for (int64_t i = 0; i < columns.count; i += kLanes) {
    const int64_t left = columns.count - i;
    const Ints last = load(kInts, columns.lasts + i, left);
    Ints column = load(kInts, columns.firsts + i, left);
    Floats sum = splat(0);
    for (int32_t tap = 0; tap < columns.widest; ++tap, column += hn::Set(kInts, columns.dilation)) {
      sum += hn::IfThenZeroElse(hn::RebindMask(kFloats, column > last),
                                hn::GatherIndex(kFloats, columns.x, hn::Min(column, last)));
    }
    store(sum / (splat(divisor) * load(divisors + i, left)), columns.y + i, left);
  }
}

void fill_table(VectorKernels& kernels) {
  kernels.depthwise = depthwise;
  kernels.winograd_weights = winograd_weights;
  kernels.winograd_input = winograd_input;
  kernels.winograd_output = winograd_output;
  kernels.max_of_rows = max_of_rows;
  kernels.mean_of_rows = mean_of_rows;
  kernels.max_of_columns = max_of_columns;
  kernels.mean_of_columns = mean_of_columns;
}

}  // namespace
}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

HWY_EXPORT(fill_table);
void add_vector_windows(VectorKernels& kernels) { HWY_DYNAMIC_DISPATCH(fill_table)(kernels); }

}  // namespace lockstep::cpu
#endif
