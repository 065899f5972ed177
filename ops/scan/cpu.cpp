// logcumsumexp advances many lines at once, one in each lane. Where lines are few and long, each is cut into segments
// that serve as lines: a first pass sums them, and a second scans each from the sum of those before it.
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "ops/build.h"
#include "ops/cpu/kernels.h"
#include "ops/plain.h"
#include "ops/scan/ops.h"

namespace lockstep::cpu {
namespace {

constexpr float kNothing = -std::numeric_limits<float>::infinity();
constexpr int64_t kSegments = 64;
/// How many lines go together: enough for any vector, or where they lie side by side, enough to read long runs.
constexpr int64_t kFewLines = 16;
constexpr int64_t kManyLines = 256;
/// A scan of one element is about this many simple operations.
constexpr int64_t kCost = 16;

/// The sum `exp(peak) * (1 + rest)`.
struct LogSum {
  float peak = kNothing;
  double rest = 0;

  LogSum plus(const LogSum& other) const {
    if (other.peak > peak || std::isnan(other.peak)) return other.absorbing(*this);
    return absorbing(other);
  }

  LogSum absorbing(const LogSum& smaller) const {
    return {peak, std::isfinite(peak) ? rest + std::exp(double{smaller.peak} - peak) * (1 + smaller.rest) : 0};
  }
};

class LogScan {
 public:
  LogScan(const Request& request, const ops::LogcumsumexpAttributes& attributes)
      : threads_(request.threads),
        vectors_(request.vectors),
        split_(request.node.output().dims(), attributes.flatten ? 0 : attributes.axis),
        exclusive_(attributes.exclusive),
        step_(attributes.reverse ? -split_.inner : split_.inner),
        group_size_(split_.inner >= 4 * kManyLines ? kManyLines : kFewLines),
        segments_(split_.outer * split_.inner < kFewLines && split_.length >= kSegments * kSegments ? kSegments : 1),
        count_(split_.outer * split_.inner * segments_) {}

  void operator()(const KernelCall& call) const {
    std::vector<LogSum> sums(segments_ > 1 ? count_ : 0);
    const auto pass = [&](float* y) {
      threads_.split(divide_up(count_, group_size_), kCost * group_size_ * split_.length / segments_,
                     [&](Range groups, int /*thread*/) {
                       std::vector<Segment> lanes;
                       for (int64_t group = groups.begin; group < groups.end; ++group) {
                         const Range indices = Range{0, count_}.block(group, group_size_);
                         lanes.clear();
                         for (int64_t index = indices.begin; index < indices.end; ++index)
                           lanes.push_back(segment(index));
                         scan_group(lanes, call.input().data<float>(), y,
                                    sums.empty() ? nullptr : &sums[indices.begin]);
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

  /// How to move a whole tile at once.
  struct Spacing {
    /// Between the lanes' starts, where it is the same for all and the tensor is dense in one direction; else 0.
    int64_t distance = 0;
    /// The steps for which every lane has a result to store.
    int64_t steps = 0;
  };

  Segment segment(int64_t index) const {
    const int64_t line = index / segments_;
    const Range part = Range{0, split_.length}.block(index % segments_, divide_up(split_.length, segments_));
    const int64_t position = step_ > 0 ? part.begin : split_.length - 1 - part.begin;
    return {split_.offset(line / split_.inner, position, line % split_.inner), part.size(),
            part.size() - (exclusive_ && part.end == split_.length ? 1 : 0), part.begin == 0};
  }

  Spacing spacing_of(std::span<const Segment> lanes) const {
    if (std::ssize(lanes) % kFewLines != 0) return {};
    const int64_t distance = lanes[1].start - lanes[0].start;
    const auto is_uneven = [&](const Segment& a, const Segment& b) { return b.start - a.start != distance; };
    if (std::ranges::adjacent_find(lanes, is_uneven) != lanes.end() || (distance != 1 && std::abs(step_) != 1))
      return {};
    return {distance, std::ranges::min(lanes, {}, &Segment::stored).stored};
  }

  /// Goes on from `sums`, unless that is null, and leaves the new ones there. Stores nothing where `y` is null.
  void scan_group(std::span<const Segment> lanes, const float* x, float* y, LogSum* sums) const {
    const int64_t width = round_up(std::ssize(lanes), kFewLines);
    std::array<float, kManyLines> peaks;
    std::array<double, kManyLines> rests;
    for (int64_t lane = 0; lane < width; ++lane) {
      const LogSum start = sums != nullptr ? sums[lane] : LogSum();
      peaks[lane] = start.peak;
      rests[lane] = start.rest;
    }
    for (const Segment& lane : lanes) {
      if (y != nullptr && exclusive_ && lane.opens_line) y[lane.start] = kNothing;
    }
    float* const results = y != nullptr && exclusive_ ? y + step_ : y;
    const Spacing spacing = spacing_of(lanes);
    const Range all = {0, std::ranges::max(lanes, {}, &Segment::length).length};
    alignas(kCacheLine) std::array<float, kScanTile> tile;
    for (int64_t index = 0; index * (kScanTile / width) < all.end; ++index) {
      const Range steps = all.block(index, kScanTile / width);
      const int64_t corner = lanes[0].start + steps.begin * step_;
      if (steps.end <= spacing.steps) {
        read_tile(x + corner, spacing.distance, steps.size(), width, tile.data());
      } else {
        std::fill_n(tile.begin(), steps.size() * width, kNothing);
        for_each_element(lanes, &Segment::length, steps, [&](int64_t offset, int64_t at) { tile[at] = x[offset]; });
      }
      vectors_->log_scan(tile.data(), steps.size(), width, peaks.data(), rests.data());
      if (y == nullptr) continue;
      if (steps.end <= spacing.steps) {
        write_tile(tile.data(), spacing.distance, steps.size(), width, results + corner);
      } else {
        for_each_element(lanes, &Segment::stored, steps,
                         [&](int64_t offset, int64_t at) { results[offset] = tile[at]; });
      }
    }
    for (int64_t lane = 0; lane < width && sums != nullptr; ++lane) sums[lane] = {peaks[lane], rests[lane]};
  }

  void read_tile(const float* x, int64_t distance, int64_t steps, int64_t width, float* tile) const {
    if (step_ == 1) return vectors_->transpose(x, distance, tile, width, width, steps);
    if (step_ == -1)
      return vectors_->transpose(x - (steps - 1), distance, tile + (steps - 1) * width, -width, width, steps);
    for (int64_t i = 0; i < steps; ++i) std::copy_n(x + i * step_, width, tile + i * width);
  }

  void write_tile(const float* tile, int64_t distance, int64_t steps, int64_t width, float* y) const {
    if (step_ == 1) return vectors_->transpose(tile, width, y, distance, steps, width);
    if (step_ == -1)
      return vectors_->transpose(tile + (steps - 1) * width, -width, y - (steps - 1), distance, steps, width);
    for (int64_t i = 0; i < steps; ++i) std::copy_n(tile + i * width, width, y + i * step_);
  }

  /// Calls `visit(offset in the tensor, offset in the tile)` for the steps that lie within each lane's `limit`.
  template <typename Visit>
  void for_each_element(std::span<const Segment> lanes, int64_t Segment::* limit, Range steps, Visit visit) const {
    const int64_t width = round_up(std::ssize(lanes), kFewLines);
    for (int64_t lane = 0; lane < std::ssize(lanes); ++lane) {
      for (int64_t step = steps.begin; step < std::min(steps.end, lanes[lane].*limit); ++step) {
        visit(lanes[lane].start + step * step_, (step - steps.begin) * width + lane);
      }
    }
  }

  Threads threads_;
  const VectorKernels* vectors_;
  ops::AxisSplit split_;
  bool exclusive_;
  int64_t step_;
  int64_t group_size_;
  /// Of each line, and of all.
  int64_t segments_;
  int64_t count_;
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
