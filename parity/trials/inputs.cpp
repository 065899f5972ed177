#include "parity/trials/inputs.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <numbers>
#include <utility>

#include "core/tensors/element.h"

namespace lockstep {
namespace {

constexpr int kRandomSizeChoices = 3;

/// Fills a floating or complex tensor part by part, without holding its values as doubles too.
Tensor filled_with(DType dtype, const Dims& dims, const std::function<double()>& next) {
  const Tensor tensor(dtype, dims);
  const DType part = real_dtype(dtype);
  const int64_t count = tensor.byte_size() / size_of(part);
  std::array<double, 1024> chunk{};
  for (int64_t start = 0; start < count; start += std::ssize(chunk)) {
    const int64_t length = std::min(std::ssize(chunk), count - start);
    std::generate_n(chunk.begin(), length, next);
    convert_elements(DType::F64, chunk.data(), part, tensor.data() + (start * size_of(part)), length);
  }
  return tensor;
}

}  // namespace

std::string to_string(InputValues values) {
  constexpr std::array kNames = {"generated", "zeros", "ties", "large magnitudes", "NaN and infinities"};
  return kNames.at(static_cast<size_t>(values));
}

InputGenerator::InputGenerator(std::vector<ModelInput> inputs, uint64_t seed)
    : inputs_(std::move(inputs)), engine_(seed) {
  for (const ModelInput& input : inputs_) {
    for (const Expr& size : input.type.shape) {
      for (const Expr& symbol : symbols_in(size)) {
        const std::optional<Expr> example = symbol.example();
        const std::string& name = *symbol.symbol_name();
        if (example_.emplace(name, example ? example->integer() : 1).second) symbols_.push_back(name);
      }
    }
  }
}

// The standard library's distributions differ between its implementations; its engines do not.
double InputGenerator::uniform() { return std::ldexp(static_cast<double>(engine_() >> 11), -53); }

double InputGenerator::normal() {
  const double radius = std::sqrt(-2 * std::log(1 - uniform()));
  return radius * std::cos(2 * std::numbers::pi * uniform());
}

int64_t InputGenerator::integer_below(int64_t end) {
  return static_cast<int64_t>(engine_() % static_cast<uint64_t>(std::max<int64_t>(end, 1)));
}

std::vector<SizeChoice> InputGenerator::other_sizes(int nth) {
  std::vector<SizeChoice> choices;
  using Change = std::function<int64_t(int64_t example, int64_t position)>;
  const auto offer = [&](const Change& change) {
    SizeChoice choice;
    for (int64_t i = 0; i < std::ssize(symbols_); ++i) {
      choice[symbols_[i]] = std::max<int64_t>(1, change(example_.at(symbols_[i]), i));
    }
    if (choice != example_ && std::ranges::find(choices, choice) == choices.end()) choices.push_back(std::move(choice));
  };
  const auto one = [](int64_t example) { return example == 1 ? 2 : 1; };
  const auto odd_above = [](int64_t example, int64_t position) { return ((example + 1) | 1) + (2 * position); };
  const auto odd_below = [](int64_t example, int64_t /*position*/) { return (example - 2) | 1; };

  if (nth == 1) {
    offer([&](int64_t example, int64_t) { return one(example); });
    offer([&](int64_t example, int64_t i) { return i == 0 ? one(example) : odd_below(example, i); });
  } else if (nth == 2) {
    offer(odd_above);
    offer(odd_below);
  }
  for (int i = 0; nth > 2 && i < kRandomSizeChoices; ++i) {
    offer([&](int64_t example, int64_t) { return 1 + integer_below(example + (example / 2) + 3); });
  }
  // Scaling keeps sums and multiples among the sizes as they are.
  if (nth % 2 == 1) offer([](int64_t example, int64_t) { return example / 2; });
  if (nth % 2 == 0) offer([](int64_t example, int64_t) { return example * 2; });
  for (int64_t alone = 0; alone < std::ssize(symbols_); ++alone) {
    offer([&](int64_t example, int64_t i) {
      return i != alone ? example : nth == 1 ? one(example) : odd_above(example, 0);
    });
  }
  offer([](int64_t example, int64_t) { return example * 2; });
  return choices;
}

double InputGenerator::ranged_real(const ValueRange& range, DType dtype, InputValues values) {
  if (values == InputValues::Zeros && range.low <= 0 && range.high > 0) return 0;
  // Rounding to the dtype may carry a value out of the range, whose upper end is excluded.
  for (int attempt = 0; attempt < 16; ++attempt) {
    const double share = values == InputValues::Ties ? static_cast<double>(1 + integer_below(3)) / 4 : uniform();
    const double value = round_to(dtype, (range.low * (1 - share)) + (range.high * share));
    if (value >= range.low && value < range.high) return value;
  }
  return range.low;
}

double InputGenerator::real(DType dtype, InputValues values) {
  switch (values) {
    case InputValues::Zeros: return 0;
    case InputValues::Ties: return static_cast<double>(integer_below(5) - 2) / 2;
    case InputValues::Large: return normal() * (dtype == DType::F16 ? 1e2 : 1e4);
    default: return normal();
  }
}

Tensor InputGenerator::tensor_for(const ModelInput& input, const Dims& dims, InputValues values) {
  const DType dtype = input.type.dtype;
  const DType part = real_dtype(dtype);
  if (!is_floating(part)) {
    const ValueRange range = input.range.value_or(ValueRange{0, 2});
    const double largest = 0x1p62;
    const auto low = static_cast<int64_t>(std::clamp(std::ceil(range.low), -largest, largest - 1024));
    const int64_t span = static_cast<int64_t>(std::clamp(std::ceil(range.high), -largest, largest - 1024)) - low;
    std::vector<int64_t> integers(element_count(dims));
    for (int64_t& integer : integers) {
      const bool at_ends = values == InputValues::Ties || values == InputValues::Large;
      const int64_t zero = std::clamp<int64_t>(-low, 0, std::max<int64_t>(span - 1, 0));
      integer = low + (values == InputValues::Zeros ? zero
                       : at_ends                    ? integer_below(2) * (span - 1)
                                                    : integer_below(span));
    }
    return Tensor::from_integers(dtype, dims, integers);
  }
  if (input.range) return filled_with(dtype, dims, [&] { return ranged_real(*input.range, part, values); });

  Tensor tensor = filled_with(dtype, dims, [&] { return real(part, values); });
  if (values == InputValues::NotFinite && tensor.count() > 0) {
    // A few only, so that much of the output stays finite and shows how far each one spreads.
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    for (const double special : {kInfinity, -kInfinity, std::numeric_limits<double>::quiet_NaN()}) {
      convert_elements(DType::F64, &special, part, tensor.data() + (integer_below(tensor.count()) * size_of(dtype)), 1);
    }
  }
  return tensor;
}

void InputGenerator::set_ranges(const std::vector<std::optional<ValueRange>>& ranges) {
  for (size_t i = 0; i < inputs_.size(); ++i) inputs_[i].range = ranges.at(i);
}

std::optional<std::vector<Tensor>> InputGenerator::generate(const SizeChoice& sizes, InputValues values) {
  const Bindings bindings = to_bindings(sizes);
  std::vector<Tensor> tensors;
  for (const ModelInput& input : inputs_) {
    const Dims dims = to_dims(bindings.substitute(input.type.shape));
    if (std::ranges::any_of(dims, [](int64_t size) { return size < 0; })) return std::nullopt;
    tensors.push_back(tensor_for(input, dims, values));
  }
  return tensors;
}

std::vector<Tensor> InputGenerator::vary(const std::vector<Tensor>& given) {
  const auto is_real = [](const Tensor& tensor) { return is_floating(tensor.dtype()); };
  const bool has_reals = std::ranges::any_of(given, is_real);
  std::vector<Tensor> varied;
  for (const Tensor& tensor : given) {
    if (is_real(tensor)) {
      // Enough to change every rounding, and toward zero so as to stay within any bound.
      const double nudge = std::sqrt(float_limits(tensor.dtype()).epsilon);
      std::vector<double> values = tensor.reals();
      for (double& value : values) value *= 1 - (nudge * uniform());
      varied.push_back(Tensor::from_reals(tensor.dtype(), tensor.dims(), values));
    } else if (has_reals || tensor.count() < 2) {
      varied.push_back(tensor);
    } else {
      const Tensor moved = tensor.clone();
      const int64_t shift = (1 + integer_below(tensor.count() - 1)) * size_of(tensor.dtype());
      std::rotate(moved.data(), moved.data() + shift, moved.data() + moved.byte_size());
      varied.push_back(moved);
    }
  }
  return varied;
}

Tensor InputGenerator::normal_tensor(DType dtype, const Dims& dims) {
  return filled_with(dtype, dims, [&] { return normal(); });
}

std::vector<Tensor> tiled_like(std::vector<Tensor> like, const std::vector<Tensor>& sources) {
  for (size_t i = 0; i < like.size(); ++i) {
    const Tensor& source = sources[i];
    if (source.count() == 0) continue;
    const Tensor& target = like[i] = Tensor(source.dtype(), like[i].dims());
    const Dims strides = dense_strides(source.dims());
    const int64_t width = size_of(source.dtype());
    for (int64_t flat = 0; flat < target.count(); ++flat) {
      int64_t offset = 0;
      for (int64_t axis = target.rank(), rest = flat; axis-- > 0; rest /= target.dim(axis))
        offset += rest % target.dim(axis) % source.dim(axis) * strides[axis];
      std::copy_n(source.data() + (offset * width), width, target.data() + (flat * width));
    }
  }
  return like;
}

Bindings to_bindings(const SizeChoice& sizes) {
  Bindings bindings;
  for (const auto& [name, size] : sizes) bindings.set(name, size);
  return bindings;
}

std::optional<Bindings> bind_sizes(const std::vector<ModelInput>& inputs, const std::vector<Tensor>& tensors) {
  Bindings bindings;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorType& type = inputs[i].type;
    if (type.dtype != tensors[i].dtype() || type.rank() != tensors[i].rank()) return std::nullopt;
    for (int64_t axis = 0; axis < type.rank(); ++axis) {
      const std::string* name = type.shape[axis].symbol_name();
      if (name != nullptr && bindings.find(*name) == nullptr) bindings.set(*name, tensors[i].dim(axis));
    }
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Shape shape = bindings.substitute(inputs[i].type.shape);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis].is_constant() && !shape[axis].is(tensors[i].dims()[axis])) return std::nullopt;
    }
  }
  return bindings;
}

}  // namespace lockstep
