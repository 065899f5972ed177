#include "ops/plain.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/vision/rules.h"

// Both ops make discrete choices, which match torchvision's only where they are computed at its precision.
namespace lockstep::ops {
namespace {

template <typename Real>
Real intersection_over_union(const Real* a, const Real* b) {
  const auto area = [](const Real* box) { return (box[2] - box[0]) * (box[3] - box[1]); };
  const auto overlap = [&](int axis) {
    return std::max<Real>(0, std::min(a[axis + 2], b[axis + 2]) - std::max(a[axis], b[axis]));
  };
  const Real intersection = overlap(0) * overlap(1);
  return intersection / (area(a) + area(b) - intersection);
}

template <typename Real>
void suppress(const KernelCall& call) {
  const Reader<Real> boxes(call.input(0));
  const double threshold = call.input(1).reals().front();
  const int64_t count = call.output().dim(-1);
  bool* keep = call.output().data<bool>();
  std::fill_n(keep, call.output().count(), true);
  for (int64_t i = 0; i < call.output().count(); ++i) {
    if (!keep[i]) continue;
    const int64_t end = (i / count + 1) * count;
    for (int64_t j = i + 1; j < end; ++j) {
      if (keep[j] && intersection_over_union(boxes.data() + 4 * i, boxes.data() + 4 * j) > threshold) keep[j] = false;
    }
  }
}

struct Bin {
  int64_t start;
  int64_t end;
};

/// One of `count` bins between two coordinates, cut to an axis of `size`.
template <typename Real>
Bin bin_of(Real from, Real to, int64_t number, int64_t count, int64_t size) {
  const Real first = std::round(from);
  const Real width = std::max<Real>(std::round(to) - first + 1, 1) / static_cast<Real>(count);
  const auto cut = [&](Real edge) -> int64_t {
    return edge > 0 ? static_cast<int64_t>(std::min<double>(edge, static_cast<double>(size))) : 0;
  };
  return {cut(first + std::floor(static_cast<Real>(number) * width)),
          cut(first + std::ceil(static_cast<Real>(number + 1) * width))};
}

template <typename Real>
void pool_regions(const KernelCall& call, Real scale) {
  const Dims& input = call.input().dims();
  const Dims& output = call.output().dims();
  const Reader<Real> x(call.input(0));
  const Reader<Real> regions(call.input(1));
  const Writer<Real> y(call.output(0));
  auto* indices = call.output(1).data<int64_t>();
  Dims at(4, 0);
  for (int64_t target = 0; target < call.output().count(); ++target, next_index(at, output)) {
    const Real* region = regions.data() + 5 * at[0];
    if (!(region[0] >= 0 && double{region[0]} < static_cast<double>(input[0]))) {
      throw Error::bad_input("roi_pool got the batch index {}, which is out of range for {}", double{region[0]},
                             call.input());
    }
    const Real* plane = x.data() + (static_cast<int64_t>(region[0]) * input[1] + at[1]) * input[2] * input[3];
    const Bin rows = bin_of(region[2] * scale, region[4] * scale, at[2], output[2], input[2]);
    const Bin columns = bin_of(region[1] * scale, region[3] * scale, at[3], output[3], input[3]);
    y[target] = rows.start < rows.end && columns.start < columns.end ? std::numeric_limits<float>::lowest() : 0;
    indices[target] = -1;
    for (int64_t row = rows.start; row < rows.end; ++row) {
      for (int64_t place = row * input[3] + columns.start; place < row * input[3] + columns.end; ++place) {
        if (plane[place] > y[target]) {
          y[target] = plane[place];
          indices[target] = place;
        }
      }
    }
  }
}

}  // namespace

void nms_plain(const KernelCall& call) {
  if (call.input().dtype() == DType::F64) {
    suppress<double>(call);
  } else {
    suppress<float>(call);
  }
}

void roi_pool_plain(const KernelCall& call, const RoiPoolAttributes& attributes) {
  if (call.input().dtype() == DType::F64) {
    pool_regions(call, attributes.scale);
  } else {
    pool_regions(call, static_cast<float>(attributes.scale));
  }
}

}  // namespace lockstep::ops
