// A team of threads takes each row, and reads it once for each statistic and once more for the result. All but
// the first of these reads come from the cache.

#include "ops/cuda/channels.cuh"
#include "ops/cuda/kernel_table.h"
#include "ops/normalization/cuda_rows.h"
#include "ops/normalization/ops.h"

namespace lockstep::cuda {
namespace {

constexpr int kLargestTeam = 1024;
constexpr int kData = 0;
constexpr int kParameters = 1;

/// The sets of elements that are normalized together, in the data and in the weight and the bias.
struct Rows {
  Layout<2> starts;
  Layout<2> within;
  int64_t count;
  int64_t length;
  /// Between the parameters of a pack's elements.
  int64_t parameter_step;
  bool in_fours;
  int team;

  /// `walk` runs through the rows by its first `row_axes`, and through each row by the others.
  Rows(const Gpu& gpu, const Strided& walk, int row_axes) {
    Strided outer = walk;
    Strided inner = walk;
    while (outer.rank() > row_axes) outer = outer.without(row_axes);
    for (int axis = 0; axis < row_axes; ++axis) inner = inner.without(0);
    inner = inner.collapsed();
    starts = Layout<2>(outer);
    within = Layout<2>(inner);
    count = outer.count();
    length = inner.count();
    parameter_step = inner.strides[kParameters].back();
    const bool is_contiguous = inner.strides[kData].back() == 1;
    in_fours = is_contiguous && inner.dims.back() % 4 == 0;
    // Where there are rows enough, smaller teams wait less, and a team of one reads strided rows in step.
    const bool fills_card = count >= (is_contiguous ? 16 : 256) * gpu.multiprocessors();
    const int64_t per_thread = (in_fours ? 4 : 1) * (fills_card ? 4 : 1);
    team = !is_contiguous && fills_card ? 1 : power_of_two_for(ceil_div(length, per_thread), kLargestTeam);
  }

  Grid grid() const {
    const int threads = std::max(team, kBlock);
    return {ceil_div(count, threads / team), threads};
  }
};

/// One thread's share of its team's row. A team beyond the last row has no elements, but joins in the sums.
template <typename Stored, int Width>
class Share {
 public:
  using T = std::conditional_t<std::is_same_v<Stored, double>, double, float>;

  __device__ Share(const Rows& rows, const Stored* x) : rows_(rows), x_(x) {
    const int64_t row = thread_number() >> (__ffs(rows.team) - 1);
    length_ = row < rows.count ? rows.length : 0;
    start_ = rows.starts.offsets(row);
  }

  template <typename Visit>
  __device__ void read(Visit visit) const {
    for_each_pack([&](const Values& pack, int64_t /*data*/, int64_t /*parameter*/) {
      for (int i = 0; i < Width; ++i) visit(static_cast<T>(pack[i]));
    });
  }

  /// Stores `map(element) * weight + bias`. Either may be null.
  template <typename Map>
  __device__ void write(Stored* y, const Stored* weight, const Stored* bias, Map map) const {
    for_each_pack([&](Values pack, int64_t data, int64_t parameter) {
      for (int i = 0; i < Width; ++i, parameter += rows_.parameter_step) {
        const T factor = weight != nullptr ? static_cast<T>(weight[parameter]) : 1;
        const T term = bias != nullptr ? static_cast<T>(bias[parameter]) : 0;
        pack[i] = static_cast<Stored>(fma(map(static_cast<T>(pack[i])), factor, term));
      }
      *reinterpret_cast<Values*>(y + data) = pack;
    });
  }

 private:
  using Values = Pack<Stored, Width>;

  template <typename Visit>
  __device__ void for_each_pack(Visit visit) const {
#pragma unroll 1
    for (int64_t i = (threadIdx.x & (rows_.team - 1)) * Width; i < length_; i += rows_.team * Width) {
      const auto offsets = rows_.within.offsets(i);
      const int64_t data = start_.of[kData] + offsets.of[kData];
      const Values pack = *reinterpret_cast<const Values*>(x_ + data);
      visit(pack, data, start_.of[kParameters] + offsets.of[kParameters]);
    }
  }

  const Rows& rows_;
  const Stored* x_;
  int64_t length_;
  Layout<2>::Offsets start_;
};

template <typename Stored, int Width, typename T = typename Share<Stored, Width>::T>
__global__ void __launch_bounds__(kLargestTeam)
    softmax_kernel(const __grid_constant__ Rows rows, const Stored* x, bool logarithm, Stored* y) {
  const Share<Stored, Width> share(rows, x);
  T peak = -kInfinity<T>;
  share.read([&](T value) { peak = fmax(peak, value); });
  peak = team_max(peak, rows.team);
  T total = 0;
  share.read([&](T value) { total += exp(value - peak); });
  total = team_sum(total, rows.team);
  const T of_total = logarithm ? log(total) : 1 / total;
  share.write(y, nullptr, nullptr,
              [&](T value) { return logarithm ? value - peak - of_total : exp(value - peak) * of_total; });
}

template <typename Stored, int Width, typename T = typename Share<Stored, Width>::T>
__global__ void __launch_bounds__(kLargestTeam)
    standardize_kernel(const __grid_constant__ Rows rows, const Stored* x, RowNorm norm, const Stored* weight,
                       const Stored* bias, Stored* y) {
  const Share<Stored, Width> share(rows, x);
  // In float, squares would overflow, and the mean's rounding would count where it dwarfs the spread.
  const auto length = static_cast<double>(rows.length);
  double mean = 0;
  if (norm.centered) {
    share.read([&](T value) { mean += value; });
    mean = team_sum(mean, rows.team) / length;
  }
  double squares = 0;
  share.read([&](T value) { squares = fma(value - mean, value - mean, squares); });
  const auto scale = static_cast<T>(rsqrt(team_sum(squares, rows.team) / length + norm.epsilon));
  const auto center = static_cast<T>(mean);
  const auto lost = static_cast<T>(isfinite(mean) ? mean - center : 0);
  share.write(y, weight, bias, [&](T value) {
    const T normalized = (value - center - lost) * scale;
    return norm.rounds_first ? static_cast<T>(static_cast<Stored>(normalized)) : normalized;
  });
}

/// Calls `visitor(Pack<Stored, Width>{})` with the stored type of a floating dtype.
template <typename Visitor>
void visit_stored(DType dtype, const Rows& rows, Visitor visitor) {
  const auto with = [&]<typename Stored>(Stored) {
    rows.in_fours ? visitor(Pack<Stored, 4>{}) : visitor(Pack<Stored, 1>{});
  };
  switch (dtype) {
    case DType::F16: return with(__half{});
    case DType::BF16: return with(__nv_bfloat16{});
    case DType::F32: return with(float{});
    default: return visitor(Pack<double, 1>{});
  }
}

template <typename Attributes, bool Logarithm>
void run_softmax(const KernelCall& call, Gpu& gpu) {
  const ops::AxisSplit split(call.input().dims(), Attributes::of(call.node()).axis);
  const Dims strides{split.length * split.inner, 1, split.inner};
  const Rows rows(gpu, {{split.outer, split.inner, split.length}, {strides, strides}}, 2);
  visit_stored(call.input().dtype(), rows, [&]<typename Stored, int Width>(Pack<Stored, Width>) {
    launch(gpu, softmax_kernel<Stored, Width>, rows.grid(), rows, call.input().data<Stored>(), Logarithm,
           call.output().data<Stored>());
  });
}

void standardize(const KernelCall& call, Gpu& gpu, const Rows& rows, const RowNorm& norm) {
  visit_stored(call.input().dtype(), rows, [&]<typename Stored, int Width>(Pack<Stored, Width>) {
    const auto operand = [&](size_t index) { return call.input(index).data<Stored>(); };
    launch(gpu, standardize_kernel<Stored, Width>, rows.grid(), rows, operand(0), norm, operand(1),
           norm.centered ? operand(2) : nullptr, call.output().data<Stored>());
  });
}

template <typename Attributes, bool Centered>
void run_trailing_norm(const KernelCall& call, Gpu& gpu) {
  const auto attributes = Attributes::of(call.node());
  const ops::AxisSplit split(call.input().dims(), attributes.axis);
  normalize_rows(call, gpu, split.length * split.inner, {attributes.epsilon, Centered});
}

void run_group_norm(const KernelCall& call, Gpu& gpu) {
  const auto attributes = ops::GroupNormAttributes::of(call.node());
  const Tensor& x = call.input();
  const int64_t channels = x.dim(attributes.channels_last ? -1 : 1);
  const int64_t places = x.count() / x.dim(0) / channels;
  const int64_t groups = attributes.groups.integer();
  const int64_t size = channels / groups;
  const Strided walk =
      attributes.channels_last
          ? Strided{{x.dim(0), groups, places, size}, {{channels * places, size, channels, 1}, {0, size, 0, 1}}}
          : Strided{{x.dim(0), groups, size, places}, {{channels * places, size * places, places, 1}, {0, size, 1, 0}}};
  standardize(call, gpu, Rows(gpu, walk, 2), {attributes.epsilon, true});
}

template <typename T>
struct BatchNorm {
  Elements<T> mean;
  Elements<T> variance;
  Elements<T> weight;
  Elements<T> bias;
  T epsilon;

  __device__ T operator()(T value, T /*second*/, int64_t channel) const {
    // Were each operand's dtype looked at apart, the compiler would copy the code for every combination of them.
    mean.visit([&]<typename Stored>(Stored*) {
      const auto of = [&](Elements<T> given, T otherwise) {
        return given ? Elements<T>::widen(static_cast<const Stored*>(given.data())[channel]) : otherwise;
      };
      value = fma((value - of(mean, 0)) * rsqrt(of(variance, 1) + epsilon), of(weight, 1), of(bias, 0));
    });
    return value;
  }
};

void run_batch_norm(const KernelCall& call, Gpu& gpu) {
  const auto attributes = ops::BatchNormAttributes::of(call.node());
  map_with_channels(gpu, call.input(), Tensor(), attributes.axis, call.output(), [&]<typename T>(T) {
    const auto operand = [&](size_t index) { return Elements<T>(call.input(index)); };
    return BatchNorm<T>{operand(1), operand(2), operand(3), operand(4), static_cast<T>(attributes.epsilon)};
  });
}

}  // namespace

void normalize_rows(const KernelCall& call, Gpu& gpu, int64_t length, const RowNorm& norm) {
  if (normalize_in_registers(call, gpu, length, norm)) return;
  standardize(call, gpu, Rows(gpu, {{call.input().count() / length, length}, {{length, 1}, {0, 1}}}, 1), norm);
}

void add_normalization_kernels(KernelTable& table) {
  table.add(ops::softmax_op(), run_softmax<ops::SoftmaxAttributes, false>);
  table.add(ops::log_softmax_op(), run_softmax<ops::LogSoftmaxAttributes, true>);
  table.add(ops::layer_norm_op(), run_trailing_norm<ops::LayerNormAttributes, true>);
  table.add(ops::rms_norm_op(), run_trailing_norm<ops::RmsNormAttributes, false>);
  table.add(ops::group_norm_op(), run_group_norm);
  table.add(ops::batch_norm_op(), run_batch_norm);
}

}  // namespace lockstep::cuda
