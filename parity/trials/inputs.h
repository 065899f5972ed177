#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "core/graph/model.h"
#include "core/sizes/bindings.h"

namespace lockstep {

enum class InputValues : uint8_t { Ordinary, Zeros, Ties, Large, NotFinite };

/// "generated", "zeros", ...
std::string to_string(InputValues values);

/// A value for each dynamic size, by name.
using SizeChoice = std::map<std::string, int64_t>;

/// Makes sizes and values for a model's inputs. One seed gives the same ones on every machine.
class InputGenerator {
 public:
  InputGenerator(std::vector<ModelInput> inputs, uint64_t seed);

  const SizeChoice& example_sizes() const { return example_; }

  /// Other sizes for the nth trial after the first, to be tried in order since a model may reject some. The first
  /// such trial seeks size 1, the second odd sizes that differ from each other, and later ones any.
  std::vector<SizeChoice> other_sizes(int nth);

  /// One for each input, in the place of its own.
  void set_ranges(const std::vector<std::optional<ValueRange>>& ranges);

  /// Nothing where an input would have a negative size.
  std::optional<std::vector<Tensor>> generate(const SizeChoice& sizes, InputValues values = InputValues::Ordinary);

  /// Tensors like the given ones, whose values stay in their range: floats nudged, and integers moved along.
  std::vector<Tensor> vary(const std::vector<Tensor>& given);

  /// Standard normal values.
  Tensor normal_tensor(DType dtype, const Dims& dims);

 private:
  double uniform();
  double normal();
  int64_t integer_below(int64_t end);
  double ranged_real(const ValueRange& range, DType dtype, InputValues values);
  double real(DType dtype, InputValues values);
  Tensor tensor_for(const ModelInput& input, const Dims& dims, InputValues values);

  std::vector<ModelInput> inputs_;
  SizeChoice example_;
  /// The symbols in the order of their first use.
  std::vector<std::string> symbols_;
  std::mt19937_64 engine_;
};

/// Each of `sources` cut or repeated along each axis to the sizes of its fellow in `like`. An empty one leaves its
/// fellow.
std::vector<Tensor> tiled_like(std::vector<Tensor> like, const std::vector<Tensor>& sources);

Bindings to_bindings(const SizeChoice& sizes);

/// The symbols that `tensors` give values to, or nothing where their dtypes or sizes do not fit `inputs`.
std::optional<Bindings> bind_sizes(const std::vector<ModelInput>& inputs, const std::vector<Tensor>& tensors);

}  // namespace lockstep
