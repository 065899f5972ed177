// With the channels last, a window is a list of pixels whose channels fill the vectors. With them first, it is taken
// in two steps: across the rows that it covers into one line, and then along that line.
#include <atomic>
#include <limits>

#include "core/tensors/element.h"
#include "ops/build.h"
#include "ops/cpu/kernels.h"
#include "ops/pooling/geometry.h"
#include "ops/reduction/ops.h"

namespace lockstep::cpu {
namespace {

using ops::kSpatialAxes;
using ops::PoolGeometry;
using ops::PoolWindow;

/// Windows wider than this are left to the plain kernel, whose sums are in float64.
constexpr int64_t kMostTerms = 1024;

/// The windows along each axis, and those along the last as the vector kernels take them.
struct Windows {
  std::array<std::vector<PoolWindow>, kSpatialAxes> axes;
  std::vector<int32_t> firsts;
  std::vector<int32_t> lasts;
  std::vector<float> divisors;
  int32_t widest = 0;

  void tabulate_columns(const PoolGeometry& geometry) {
    firsts.clear();
    lasts.clear();
    divisors.clear();
    for (const PoolWindow& window : axes[2]) {
      firsts.push_back(static_cast<int32_t>(window.start));
      lasts.push_back(static_cast<int32_t>(window.start + (window.count - 1) * geometry.axes[2].dilation));
      divisors.push_back(share_of_divisor(geometry, window));
      widest = std::max(widest, static_cast<int32_t>(window.count));
    }
  }

  static float share_of_divisor(const PoolGeometry& geometry, const PoolWindow& window) {
    if (geometry.divisor != 0) return 1;
    return static_cast<float>(geometry.count_include_pad ? window.padded_count : window.count);
  }
};

class Pooler {
 public:
  Pooler(const Request& request, const PoolGeometry& geometry, bool averages)
      : threads_(request.threads),
        vectors_(request.vectors),
        geometry_(geometry),
        averages_(averages),
        wants_indices_(!averages && request.used_outputs[1]) {
    const int64_t line = geometry.channels_last ? geometry.channels : geometry.axes[2].input;
    line_ = layout_.add<float>(line, threads_.count());
    winners_ = layout_.add<int32_t>(line, threads_.count());
  }

  int64_t scratch_bytes() const { return layout_.bytes(); }

  /// Calls `windows_of(plane, spare)` for the windows of each plane. It may build them in `spare`, or give null to
  /// stop.
  template <typename WindowsOf>
  void run(const KernelCall& call, const WindowsOf& windows_of) const {
    const int64_t planes = geometry_.batch * (geometry_.channels_last ? 1 : geometry_.channels);
    const int64_t rows = geometry_.axes[0].output * geometry_.axes[1].output;
    threads_.split(planes * rows, 2 * call.input().count() / (planes * rows) + 64, [&](Range items, int thread) {
      Windows spare;
      Work work{call, nullptr, line_.in(call, thread), wants_indices_ ? winners_.in(call, thread) : nullptr};
      for (int64_t item = items.begin, plane = item / rows, row = item % rows; item < items.end; ++item) {
        if (item == items.begin || row == 0) work.windows = windows_of(plane, spare);
        if (work.windows == nullptr) return;
        pool_row(work, plane, row, item);
        if (++row < rows) continue;
        row = 0;
        ++plane;
      }
    });
  }

 private:
  struct Work {
    const KernelCall& call;
    const Windows* windows;
    float* line;
    int32_t* winners;
    /// Where the input rows of the current output row start, and the pixels of the current window.
    std::vector<int32_t> rows;
    std::vector<int32_t> pixels;
  };

  void pool_row(Work& work, int64_t plane, int64_t row, int64_t item) const {
    const auto& axes = geometry_.axes;
    const PoolWindow& deep = work.windows->axes[0][axes[0].output == 1 ? 0 : row / axes[1].output];
    const PoolWindow& high = work.windows->axes[1][axes[0].output == 1 ? row : row % axes[1].output];
    work.rows.clear();
    for (int64_t d = 0; d < deep.count; ++d) {
      for (int64_t h = 0; h < high.count; ++h) {
        const int64_t source = (deep.start + d * axes[0].dilation) * axes[1].input + high.start + h * axes[1].dilation;
        work.rows.push_back(static_cast<int32_t>(source * axes[2].input));
      }
    }
    const float divisor = geometry_.divisor != 0
                              ? static_cast<float>(geometry_.divisor)
                              : Windows::share_of_divisor(geometry_, deep) * Windows::share_of_divisor(geometry_, high);
    const int64_t channels = geometry_.channels_last ? geometry_.channels : 1;
    const float* x = work.call.input().data<float>() + plane * geometry_.input_places() * channels;
    const int64_t offset = item * axes[2].output * channels;
    float* const y = work.call.output(0).data<float>() + offset;
    int64_t* const indices = wants_indices_ ? work.call.output(1).data<int64_t>() + offset : nullptr;
    if (geometry_.channels_last) {
      pool_pixels(work, x, divisor, y, indices);
    } else {
      pool_line(work, x, divisor, y, indices);
    }
  }

  void pool_line(const Work& work, const float* x, float divisor, float* y, int64_t* indices) const {
    const Windows& windows = *work.windows;
    const ops::WindowAxis& axis = geometry_.axes[2];
    const PoolRows rows = {x, work.rows, 1, axis.input, work.line, work.winners};
    const PoolColumns columns = {work.line,
                                 work.winners,
                                 windows.firsts.data(),
                                 windows.lasts.data(),
                                 static_cast<int32_t>(axis.dilation),
                                 windows.widest,
                                 axis.output,
                                 y,
                                 indices};
    if (averages_) {
      vectors_->mean_of_rows(rows, 1);
      vectors_->mean_of_columns(columns, divisor, windows.divisors.data());
    } else {
      vectors_->max_of_rows(rows);
      vectors_->max_of_columns(columns);
    }
  }

  void pool_pixels(Work& work, const float* x, float divisor, float* y, int64_t* indices) const {
    const Windows& windows = *work.windows;
    const int64_t channels = geometry_.channels;
    const auto dilation = static_cast<int32_t>(geometry_.axes[2].dilation);
    for (int64_t i = 0; i < geometry_.axes[2].output; ++i) {
      work.pixels.clear();
      for (const int32_t row : work.rows) {
        for (int32_t column = windows.firsts[i]; column <= windows.lasts[i]; column += dilation)
          work.pixels.push_back(row + column);
      }
      const PoolRows pixels = {x, work.pixels, channels, channels, y + i * channels, work.winners};
      if (averages_) {
        vectors_->mean_of_rows(pixels, divisor * windows.divisors[i]);
      } else {
        vectors_->max_of_rows(pixels);
      }
      if (indices != nullptr) std::copy_n(work.winners, channels, indices + i * channels);
    }
  }

  Threads threads_;
  const VectorKernels* vectors_;
  PoolGeometry geometry_;
  bool averages_;
  bool wants_indices_;
  ScratchLayout layout_;
  ScratchArray<float> line_;
  ScratchArray<int32_t> winners_;
};

/// The vector kernels keep places in 32 bits, and step up to a window beyond the last.
bool fits_in_32_bits(const PoolGeometry& geometry) {
  constexpr int64_t kLimit = std::numeric_limits<int32_t>::max() / 2;
  return geometry.input_places() < kLimit && geometry.axes[2].dilation < kLimit;
}

Kernel pool(const Request& request, bool averages) {
  if (!request.is_vector_float()) return {};
  const PoolGeometry geometry = PoolGeometry::of(request.node);
  if (!fits_in_32_bits(geometry)) return {};
  Windows windows;
  int64_t terms = 1;
  for (int64_t i = 0; i < kSpatialAxes; ++i) {
    std::vector<PoolWindow>& along = windows.axes[i];
    for (int64_t place = 0; place < geometry.axes[i].output; ++place)
      along.push_back(ops::pool_window(geometry.axes[i], place));
    if (std::ranges::min(along, {}, &PoolWindow::count).count <= 0) return {};
    terms *= std::ranges::max(along, {}, &PoolWindow::count).count;
  }
  if (averages && terms > kMostTerms) return {};
  windows.tabulate_columns(geometry);
  const Pooler pooler(request, geometry, averages);
  const auto run = [pooler, windows](const KernelCall& call) {
    pooler.run(call, [&](int64_t /*plane*/, Windows& /*spare*/) { return &windows; });
  };
  return {run, pooler.scratch_bytes(), "vector"};
}

Kernel max_pool(const Request& request) { return pool(request, false); }
Kernel average_pool(const Request& request) { return pool(request, true); }

/// One window over everything is a reduction.
Kernel global_pool(const Request& request) {
  const PoolGeometry geometry = PoolGeometry::of(request.node);
  const bool averages = &request.node.op() == &ops::average_pool_op();
  if (!std::ranges::all_of(geometry.axes, ops::pools_globally) ||
      (averages ? geometry.divisor != 0 : request.used_outputs[1]))
    return {};
  const int64_t first = geometry.channels_last ? 1 : 2;
  const std::vector<int64_t> axes = axis_range(first, first + geometry.rank);
  return compose(request, [&](const Values& inputs) {
    return Values{averages ? ops::mean(inputs[0], {.axes = axes, .keep_dims = true})
                           : ops::max(inputs[0], {.axes = axes, .keep_dims = true})};
  });
}

/// False where the sample is out of range or a window passes the edge.
bool place_windows(const ops::FractionalAxis& axis, double u, DType rounding, std::vector<PoolWindow>& windows) {
  if (!(u >= 0 && u <= 1)) return false;
  const auto round = [rounding](double value) {
    return rounding == DType::F32 ? static_cast<float>(value) : round_to(rounding, value);
  };
  windows.resize(axis.output);
  for (int64_t place = 0; place < axis.output; ++place) windows[place] = axis.window(place, u, round);
  return std::ranges::all_of(windows, [&](const PoolWindow& window) { return axis.holds(window); });
}

Kernel fractional_max_pool(const Request& request) {
  if (!request.is_vector_float()) return {};
  const auto fractional = ops::FractionalGeometry::of(request.node);
  PoolGeometry geometry = {.batch = fractional.batch, .channels = fractional.channels};
  for (int64_t i = 0; i < kSpatialAxes; ++i) geometry.axes[i] = {fractional.axes[i].input, fractional.axes[i].output};
  if (!fits_in_32_bits(geometry)) return {};
  const std::optional<double> random_u = ops::FractionalMaxPoolAttributes::of(request.node).random_u;
  const Pooler pooler(request, geometry, false);
  const auto run = [=](const KernelCall& call) {
    const std::vector<double> samples = random_u ? std::vector{*random_u} : call.input(1).reals();
    std::atomic<bool> failed = false;
    pooler.run(call, [&](int64_t plane, Windows& windows) -> const Windows* {
      for (int64_t i = 0; i < kSpatialAxes; ++i) {
        const int64_t axis = i - (kSpatialAxes - fractional.rank);
        const double u = axis < 0 ? 0 : samples[samples.size() == 1 ? 0 : plane * fractional.rank + axis];
        if (place_windows(fractional.axes[i], u, fractional.rounding, windows.axes[i])) continue;
        failed = true;
        return nullptr;
      }
      windows.tabulate_columns(geometry);
      return &windows;
    });
    // The plain kernel meets the same fault, and says what it is.
    if (failed) call.node().op().plain_kernel(call);
  };
  return {run, pooler.scratch_bytes(), "vector"};
}

}  // namespace

void add_pooling_kernels(KernelTable& table) {
  table.add(ops::max_pool_op(), {global_pool, max_pool, in_float32});
  table.add(ops::average_pool_op(), {global_pool, average_pool, in_float32});
  table.add(ops::fractional_max_pool_op(), {fractional_max_pool, in_float32});
}

}  // namespace lockstep::cpu
