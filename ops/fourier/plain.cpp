#include "ops/plain.h"

#include <complex>
#include <unsupported/Eigen/FFT>

#include "ops/fourier/rules.h"

namespace lockstep::ops {

void fft_plain(const KernelCall& call, const FftAttributes& attributes) {
  const AxisSplit split(call.input().dims(), attributes.axis);
  const Reader<double> x(call.input());
  const Writer<double> y(call.output());
  Eigen::FFT<double> transform;
  transform.SetFlag(Eigen::FFT<double>::Unscaled);
  std::vector<std::complex<double>> line(split.length);
  std::vector<std::complex<double>> result(split.length);
  for (int64_t before = 0; before < split.outer; ++before) {
    for (int64_t after = 0; after < split.inner; after += 2) {
      for (int64_t i = 0; i < split.length; ++i) {
        line[i] = {x[split.offset(before, i, after)], x[split.offset(before, i, after + 1)]};
      }
      if (split.length == 1) {
        result = line;  // Eigen cannot plan this length.
      } else if (attributes.inverse) {
        transform.inv(result.data(), line.data(), split.length);
      } else {
        transform.fwd(result.data(), line.data(), split.length);
      }
      for (int64_t i = 0; i < split.length; ++i) {
        y[split.offset(before, i, after)] = result[i].real();
        y[split.offset(before, i, after + 1)] = result[i].imag();
      }
    }
  }
}

}  // namespace lockstep::ops
