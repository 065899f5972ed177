#include "runtime/generator.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <random>
#include <utility>

#include "runtime/philox.h"

namespace lockstep {
namespace {

constexpr double kTwoPi = 2 * std::numbers::pi;

template <typename Float>
double low_bits_as_fraction(uint64_t bits) {
  constexpr uint64_t kSteps = uint64_t{1} << std::numeric_limits<Float>::digits;
  return static_cast<double>(bits % kSteps) / kSteps;
}

class MersenneGenerator final : public Generator {
 public:
  explicit MersenneGenerator(uint64_t seed) : engine_(static_cast<uint32_t>(seed)) {}

  uint32_t operator()() override { return static_cast<uint32_t>(engine_()); }

 private:
  std::mt19937 engine_;
};

class PhiloxGenerator final : public Generator {
 public:
  explicit PhiloxGenerator(uint64_t seed) : seed_(seed) {}

  uint32_t operator()() override {
    if (words_used_ == words_.size()) {
      words_ = philox(seed_, 0, next_block_++);
      words_used_ = 0;
    }
    return words_.at(words_used_++);
  }

  /// Each thread of PyTorch's kernel reads its own subsequence, and strides over the result.
  void fill_units(DType dtype, std::span<double> units) override {
    const size_t threads =
        std::min((units.size() + kBlockThreads - 1) / kBlockThreads * kBlockThreads, kResidentThreads);
    const size_t per_block = dtype == DType::F64 ? 2 : 4;
    for (size_t start = 0; start < units.size(); start += threads * per_block, ++next_block_) {
      for (size_t thread = 0; thread < threads; ++thread) {
        const PhiloxBlock words = philox(seed_, thread, next_block_);
        for (size_t k = 0, i = start + thread; k < per_block && i < units.size(); ++k, i += threads) {
          units[i] =
              dtype == DType::F64 ? curand_double(words.at(2 * k), words.at(2 * k + 1)) : curand_float(words.at(k));
        }
      }
    }
  }

 private:
  static constexpr size_t kBlockThreads = 256;
  /// Those of an H100 or H200. PyTorch's own stream varies with the GPU for a draw that has more elements.
  static constexpr size_t kResidentThreads = size_t{132} * 2048;

  static double curand_float(uint32_t word) { return static_cast<float>(word) * 0x1p-32F + 0x1p-33F; }

  static double curand_double(uint64_t first, uint64_t second) {
    return static_cast<double>(first ^ (second << 21U)) * 0x1p-53 + 0x1p-54;
  }

  uint64_t seed_;
  uint64_t next_block_ = 0;
  PhiloxBlock words_{};
  size_t words_used_ = words_.size();
};

}  // namespace

std::unique_ptr<Generator> Generator::make(uint64_t seed, RandomStream stream) {
  if (stream == RandomStream::Philox) return std::make_unique<PhiloxGenerator>(seed);
  return std::make_unique<MersenneGenerator>(seed);
}

uint64_t Generator::two_words() {
  const uint64_t high = (*this)();
  return (high << 32U) | (*this)();
}

double Generator::unit(DType dtype) {
  return dtype == DType::F64 ? low_bits_as_fraction<double>(two_words()) : low_bits_as_fraction<float>((*this)());
}

void Generator::fill_units(DType dtype, std::span<double> units) {
  for (double& element : units) element = unit(dtype);
}

double Generator::normal() {
  if (spare_normal_) return *std::exchange(spare_normal_, std::nullopt);
  const double angle = kTwoPi * unit();
  const double radius = std::sqrt(-2 * std::log1p(-unit()));
  spare_normal_ = radius * std::sin(angle);
  return radius * std::cos(angle);
}

void Generator::fill_normal(DType dtype, std::span<double> normals) {
  constexpr size_t kBatch = 16;
  if (normals.size() < kBatch) {
    for (double& element : normals) element = normal();
    return;
  }
  const auto fill_batch = [&](std::span<double> batch) {
    Generator::fill_units(dtype, batch);
    for (size_t i = 0; i < kBatch / 2; ++i) {
      const double radius = std::sqrt(-2 * std::log(1 - batch[i]));
      const double angle = kTwoPi * batch[i + kBatch / 2];
      batch[i] = radius * std::cos(angle);
      batch[i + kBatch / 2] = radius * std::sin(angle);
    }
  };
  const size_t rest = normals.size() % kBatch;
  for (size_t start = 0; start + kBatch <= normals.size(); start += kBatch) fill_batch(normals.subspan(start, kBatch));
  if (rest == 0) return;
  // PyTorch draws units for the rest and drops them, except in half types, then draws the last batch anew.
  if (!is_half(dtype)) Generator::fill_units(dtype, normals.last(rest));
  fill_batch(normals.last(kBatch));
}

}  // namespace lockstep
