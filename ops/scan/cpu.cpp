// logcumsumexp advances many lines at once, one in each lane, in float64. Where lines are few and long, each is cut
// into segments that serve as lines: a first pass sums them, and a second scans each from the sum of those before it.
#include <array>
#include <cmath>
#include <limits>

#include "ops/build.h"
#include "ops/cpu/kernels.h"
#include "ops/plain.h"
#include "ops/scan/ops.h"

namespace lockstep::cpu {
namespace {

constexpr double kNothing = -std::numeric_limits<double>::infinity();
constexpr int64_t kSegments = 64;
/// A scan of one element is about this many simple operations.
constexpr int64_t kCost = 32;

/// The sum `exp(peak) * (1 + rest)`.
struct LogSum {
  double peak = kNothing;
  double rest = 0;

  LogSum plus(const LogSum& other) const {
    if (other.peak > peak || std::isnan(other.peak)) return other.absorbing(*this);
    return absorbing(other);
  }

  LogSum absorbing(const LogSum& smaller) const {
    return {peak, std::isfinite(peak) ? rest + std::exp(smaller.peak - peak) * (1 + smaller.rest) : 0};
  }
};

class LogScan {
 public:
  LogScan(const Request& request, const ops::LogcumsumexpAttributes& attributes)
      : threads_(request.threads),
        vectors_(request.vectors),
        split_(request.node.output().dims(), attributes.flatten ? 0 : attributes.axis),
        exclusive_(attributes.exclusive),
        step_(attributes.reverse ? -split_.inner : split_.inner) {
    const int64_t lines = split_.outer * split_.inner;
    segments_ = lines < kScanLines && split_.length >= kSegments * kScanSteps ? kSegments : 1;
    count_ = lines * segments_;
  }

  void operator()(const KernelCall& call) const {
    std::vector<LogSum> sums(segments_ > 1 ? count_ : 0);
    const auto pass = [&](float* y) {
      threads_.split(divide_up(count_, kScanLines), kCost * kScanLines * split_.length / segments_,
                     [&](Range groups, int /*thread*/) {
                       for (int64_t group = groups.begin; group < groups.end; ++group) {
                         scan_group(Range{0, count_}.block(group, kScanLines), call.input().data<float>(), y, sums);
                       }
                     });
    };
    if (segments_ > 1) {
      pass(nullptr);
      LogSum before;
      for (int64_t i = 0; i < count_; ++i) {
        if (i % segments_ == 0) before = {};
        before = before.plus(std::exchange(sums[i], before));
      }
    }
    pass(call.output().data<float>());
  }

 private:
  struct Segment {
    /// The offset of its first element.
    int64_t start = 0;
    int64_t length = 0;
    /// How many of its results are stored: an exclusive scan has no place for the last of a line.
    int64_t stored = 0;
    bool opens_line = false;
  };

  Segment segment(int64_t index) const {
    const int64_t line = index / segments_;
    const Range part = Range{0, split_.length}.part(index % segments_, segments_);
    const int64_t position = step_ > 0 ? part.begin : split_.length - 1 - part.begin;
    return {split_.offset(line / split_.inner, position, line % split_.inner), part.size(),
            part.size() - (exclusive_ && part.end == split_.length ? 1 : 0), part.begin == 0};
  }

  /// Goes on from `sums`, if there are any, and leaves the new ones there. Stores nothing where `y` is null.
  void scan_group(Range indices, const float* x, float* y, std::vector<LogSum>& sums) const {
    std::array<Segment, kScanLines> lanes{};
    std::array<double, kScanLines> peaks{};
    std::array<double, kScanLines> rests{};
    for (int64_t lane = 0; lane < indices.size(); ++lane) {
      lanes[lane] = segment(indices.begin + lane);
      const LogSum start = sums.empty() ? LogSum() : sums[indices.begin + lane];
      peaks[lane] = start.peak;
      rests[lane] = start.rest;
      if (y != nullptr && exclusive_ && lanes[lane].opens_line) y[lanes[lane].start] = static_cast<float>(kNothing);
    }
    const int64_t longest = std::ranges::max(lanes, {}, &Segment::length).length;
    const int64_t shortest = std::ranges::min(lanes, {}, &Segment::length).length;
    std::array<double, kScanSteps * kScanLines> tile;
    for (int64_t done = 0; done < longest; done += kScanSteps) {
      const int64_t steps = std::min(kScanSteps, longest - done);
      if (done + steps > shortest) std::fill_n(tile.begin(), steps * kScanLines, kNothing);
      for_each_element(lanes, &Segment::length, done, steps, [&](int64_t offset, int64_t at) { tile[at] = x[offset]; });
      vectors_->log_scan(tile.data(), steps, peaks.data(), rests.data());
      if (y == nullptr) continue;
      float* const shifted = exclusive_ ? y + step_ : y;
      for_each_element(lanes, &Segment::stored, done, steps,
                       [&](int64_t offset, int64_t at) { shifted[offset] = static_cast<float>(tile[at]); });
    }
    for (int64_t lane = 0; lane < indices.size() && !sums.empty(); ++lane)
      sums[indices.begin + lane] = {peaks[lane], rests[lane]};
  }

  /// Calls `visit(offset in the tensor, offset in the tile)`, in whichever order follows the tensor's memory.
  template <typename Visit>
  void for_each_element(const std::array<Segment, kScanLines>& lanes, int64_t Segment::* limit, int64_t done,
                        int64_t steps, Visit visit) const {
    const int64_t stride = step_;
    if (split_.inner < kScanLines) {
      for (int64_t lane = 0; lane < kScanLines; ++lane) {
        const int64_t start = lanes[lane].start + done * stride;
        const int64_t count = std::min(steps, lanes[lane].*limit - done);
        for (int64_t i = 0; i < count; ++i) visit(start + i * stride, i * kScanLines + lane);
      }
      return;
    }
    for (int64_t i = 0; i < steps; ++i) {
      for (int64_t lane = 0; lane < kScanLines; ++lane) {
        if (done + i < lanes[lane].*limit) visit(lanes[lane].start + (done + i) * stride, i * kScanLines + lane);
      }
    }
  }

  Threads threads_;
  const VectorKernels* vectors_;
  ops::AxisSplit split_;
  bool exclusive_;
  int64_t step_;
  /// Of each line, and of all.
  int64_t segments_ = 1;
  int64_t count_ = 0;
};

Kernel logcumsumexp(const Request& request) {
  auto attributes = ops::LogcumsumexpAttributes::of(request.node);
  const DType dtype = request.node.output().dtype();
  if (request.vectors == nullptr || dtype == DType::F64) return {};
  if (dtype == DType::F32 && request.dtype() == dtype) return {.run = LogScan(request, attributes), .name = "vector"};
  attributes.dtype.reset();
  return compose(request, [&](const Values& inputs) {
    const Value x = ops::to_dtype(ops::to_dtype(inputs[0], dtype), DType::F32);
    return Values{ops::to_dtype(ops::logcumsumexp(x, attributes), dtype)};
  });
}

}  // namespace

void add_scan_kernels(KernelTable& table) { table.add(ops::logcumsumexp_op(), {logcumsumexp}); }

}  // namespace lockstep::cpu
