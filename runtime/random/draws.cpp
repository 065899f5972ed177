#include "runtime/random/draws.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <random>

#include "ops/plain.h"
#include "ops/random/ops.h"
#include "runtime/random/generator.h"

namespace lockstep {
namespace {

using Distribution = ops::RandomAttributes::Distribution;
using ops::Reader;

/// Counts beyond this are not exact in a double.
constexpr double kLargestCount = 0x1p53;

void require_parameter(bool valid, std::string_view needs, double value) {
  if (!valid) throw Error::bad_input("a random draw needs {}, but got {}", needs, value);
}

double probability(double p) {
  require_parameter(p >= 0 && p <= 1, "a probability from 0 to 1", p);
  return p;
}

double positive(double value, std::string_view needs) {
  require_parameter(value > 0, needs, value);
  return value;
}

/// One execution of a `random` node.
class Draw {
 public:
  Draw(Generator& generator, const ops::RandomAttributes& attributes, const std::vector<Tensor>& inputs,
       const Tensor& output)
      : generator_(generator), attributes_(attributes), inputs_(inputs), output_(output) {}

  void run() {
    switch (attributes_.distribution) {
      case Distribution::Uniform: return uniform();
      case Distribution::Normal: return normal();
      case Distribution::LogNormal: return log_normal();
      case Distribution::Integer: return integer();
      case Distribution::Permutation: return permutation();
      case Distribution::Exponential: return exponential();
      case Distribution::Cauchy: return cauchy();
      case Distribution::Geometric: return geometric();
      case Distribution::Bernoulli: return bernoulli();
      case Distribution::Poisson: return poisson();
      case Distribution::Gamma: return gamma(false);
      case Distribution::Dirichlet: return gamma(true);
      case Distribution::Binomial: return binomial();
      case Distribution::Categorical: return categorical();
      case Distribution::Leak: return leak();
    }
  }

 private:
  double parameter(size_t index) const { return attributes_.parameters.at(index).real(); }
  std::span<double> all_of(const ops::Writer<double>& y) const {
    return {y.data(), static_cast<size_t>(output_.count())};
  }

  /// Sets the elements in order to `sample(index)`.
  template <typename Sample>
  void fill(Sample sample) {
    const ops::Writer<std::invoke_result_t<Sample, int64_t>> y(output_);
    for (int64_t i = 0; i < output_.count(); ++i) y[i] = sample(i);
  }

  void uniform() {
    const DType dtype = output_.dtype();
    const DType arithmetic = is_half(dtype) ? DType::F32 : dtype;
    const double low = round_to(arithmetic, parameter(0));
    const double width = round_to(arithmetic, round_to(arithmetic, parameter(1)) - low);
    const double excluded = round_to(dtype, parameter(1));
    require_parameter(width >= 0 && std::isfinite(width), "a finite range from low to high", width);
    const ops::Writer<double> y(output_);
    generator_.fill_units(dtype, all_of(y));
    for (double& element : all_of(y)) {
      element = round_to(dtype, round_to(arithmetic, element * width + low));
      if (element == excluded) element = low;
    }
  }

  void normal() {
    const double mean = parameter(0);
    const double deviation = parameter(1);
    require_parameter(deviation >= 0, "a deviation of at least 0", deviation);
    const ops::Writer<double> y(output_);
    generator_.fill_normal(output_.dtype(), attributes_.order.empty(), all_of(y));
    for (double& element : all_of(y)) element = element * deviation + mean;
  }

  void log_normal() {
    const double deviation = positive(parameter(1), "a positive deviation");
    fill([&, mean = parameter(0)](int64_t) { return std::exp(generator_.normal() * deviation + mean); });
  }

  void integer() {
    constexpr uint64_t kOneWordRange = uint64_t{1} << 28U;
    const int64_t lowest = attributes_.parameters[0].integer();
    const int64_t highest = attributes_.parameters[1].integer();
    if (highest < lowest) throw Error::bad_input("there is no integer to draw from {} to {}", lowest, highest);
    // All 2^64 integers make a range of 0.
    const uint64_t range = static_cast<uint64_t>(highest) - static_cast<uint64_t>(lowest) + 1;
    std::vector<uint64_t> bits(output_.count());
    generator_.fill_bits(range == 0 || range >= kOneWordRange, bits);
    fill([&](int64_t i) {
      return static_cast<int64_t>(range == 0 ? bits[i] : bits[i] % range + static_cast<uint64_t>(lowest));
    });
  }

  void permutation() {
    constexpr int64_t kOneWordLength = UINT32_MAX / 20;
    const int64_t length = output_.count();
    const ops::Writer<int64_t> y(output_);
    std::iota(y.data(), y.data() + length, int64_t{0});
    if (length < kOneWordLength) {
      for (int64_t i = 0; i + 1 < length; ++i) std::swap(y[i], y[i + generator_() % (length - i)]);
    } else {
      for (int64_t i = 0; i < length; ++i) std::swap(y[i], y[static_cast<int64_t>(generator_.two_words() % (i + 1))]);
    }
  }

  void exponential() {
    const double rate = positive(parameter(0), "a positive rate");
    fill([&](int64_t) { return -std::log1p(-generator_.unit()) / rate; });
  }

  void cauchy() {
    const double scale = positive(parameter(1), "a positive scale");
    fill([&, median = parameter(0)](int64_t) {
      return median + scale * std::tan(std::numbers::pi * (generator_.unit() - 0.5));
    });
  }

  void geometric() {
    const double p = parameter(0);
    require_parameter(p > 0 && p < 1, "a probability between 0 and 1", p);
    fill([&](int64_t) { return std::ceil(std::log(generator_.unit()) / std::log1p(-p)); });
  }

  void bernoulli() {
    if (!attributes_.parameters.empty()) {
      return fill([&, p = probability(parameter(0))](int64_t) { return generator_.unit() < p; });
    }
    const Reader<double> p(inputs_[0]);
    fill([&](int64_t i) { return generator_.unit(inputs_[0].dtype()) < probability(p[i]); });
  }

  void poisson() {
    const Reader<double> rate(inputs_[0]);
    fill([&](int64_t i) {
      require_parameter(rate[i] >= 0 && rate[i] < kLargestCount, "a rate from 0 to 2^53", rate[i]);
      return rate[i] == 0 ? 0 : std::poisson_distribution<int64_t>(rate[i])(generator_);
    });
  }

  void binomial() {
    const Reader<double> count(inputs_[0]);
    const Reader<double> p(inputs_[1]);
    fill([&](int64_t i) {
      require_parameter(count[i] >= 0 && count[i] < kLargestCount, "a count from 0 to 2^53", count[i]);
      return std::binomial_distribution<int64_t>(static_cast<int64_t>(count[i]), probability(p[i]))(generator_);
    });
  }

  /// Results stay inside the open support, since models take their logarithm.
  void gamma(bool normalize_rows) {
    const FloatLimits limits = float_limits(output_.dtype());
    const Reader<double> concentration(inputs_[0]);
    const ops::Writer<double> y(output_);
    const int64_t length = normalize_rows ? output_.dim(-1) : 1;
    for (int64_t start = 0; start < output_.count(); start += length) {
      const std::span<double> row = all_of(y).subspan(start, length);
      for (int64_t i = start; i < start + length; ++i) {
        require_parameter(std::isfinite(concentration[i]), "a finite concentration", concentration[i]);
        std::gamma_distribution<double> distribution(positive(concentration[i], "a positive concentration"));
        y[i] = std::max(distribution(generator_), std::numeric_limits<double>::min());
      }
      const double total = std::accumulate(row.begin(), row.end(), 0.0);
      for (double& element : row) {
        if (normalize_rows) element = std::min(element / total, 1 - limits.epsilon / 2);
        element = std::max(element, limits.smallest_normal);
      }
    }
  }

  void categorical() {
    const Reader<double> weights(inputs_[0]);
    const int64_t classes = inputs_[0].dim(-1);
    const int64_t samples = output_.dim(-1);
    std::vector<double> cumulative(classes);
    fill([&](int64_t i) -> int64_t {
      if (i % samples == 0) accumulate_weights(weights.data() + i / samples * classes, cumulative);
      const double point = generator_.unit() * cumulative.back();
      return std::upper_bound(cumulative.begin(), cumulative.end() - 1, point) - cumulative.begin();
    });
  }

  static void accumulate_weights(const double* weights, std::vector<double>& cumulative) {
    double total = 0;
    for (size_t i = 0; i < cumulative.size(); ++i) {
      require_parameter(weights[i] >= 0 && std::isfinite(weights[i]), "finite weights of at least 0", weights[i]);
      total += weights[i];
      cumulative[i] = total;
    }
    positive(total, "weights with a positive sum");
  }

  void leak() {
    const Reader<double> x(inputs_[0]);
    fill([&, low = parameter(0), high = parameter(1)](int64_t i) {
      return x[i] <= 0 ? generator_.unit() * (high - low) + low : 1.0;
    });
  }

  Generator& generator_;
  const ops::RandomAttributes& attributes_;
  const std::vector<Tensor>& inputs_;
  const Tensor& output_;
};

class SeededDraws final : public Draws {
 public:
  SeededDraws(uint64_t seed, RandomStream stream) : generator_(Generator::make(seed, stream)) {}

  void draw(const Node& node, const std::vector<Tensor>& inputs, const Tensor& output) override {
    if (output.count() == 0) return;
    ops::RandomAttributes attributes = ops::RandomAttributes::of(node);
    attributes.order = normalize_axes(attributes.order, output.rank());
    if (keeps_row_major(attributes.order, output.dims())) attributes.order.clear();
    if (attributes.order.empty()) {
      Draw(*generator_, attributes, inputs, output).run();
    } else {
      draw_permuted(attributes, inputs, output);
    }
  }

 private:
  /// Axes of size 1 may stand anywhere.
  static bool keeps_row_major(std::vector<int64_t> order, const Dims& dims) {
    std::erase_if(order, [&](int64_t axis) { return dims[axis] == 1; });
    return std::is_sorted(order.begin(), order.end());
  }

  void draw_permuted(const ops::RandomAttributes& attributes, std::vector<Tensor> inputs, const Tensor& output) {
    const std::vector<int64_t>& order = attributes.order;
    for (Tensor& input : inputs) {
      if (input) input = ops::permuted_copy(input, order);
    }
    Dims dims;
    for (const int64_t axis : order) dims.push_back(output.dim(axis));
    const Tensor drawn(output.dtype(), dims);
    Draw(*generator_, attributes, inputs, drawn).run();
    const Dims drawn_strides = dense_strides(dims);
    Dims strides(order.size());
    for (size_t i = 0; i < order.size(); ++i) strides[order[i]] = drawn_strides[i];
    copy_strided(drawn.data(), strides, output);
  }

  std::unique_ptr<Generator> generator_;
};

}  // namespace

std::unique_ptr<Draws> seeded_draws(uint64_t seed, RandomStream stream) {
  return std::make_unique<SeededDraws>(seed, stream);
}

}  // namespace lockstep
