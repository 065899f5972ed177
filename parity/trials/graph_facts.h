#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/graph/model.h"

// What a graph says of its inputs without running.
namespace lockstep::parity {

/// The same ops on the same weights.
bool is_same_model(const Model& a, const Model& b);

/// Whether any value of the model is float16 or bfloat16.
bool has_half_precision(const Model& model);
/// The elements of its weights that are stored so.
int64_t half_precision_weights(const Model& model);

/// The elements of all its weights.
int64_t weight_count(const Model& model);

/// The sizes up to which it counts positions, which is where windows and tables of positions come in.
std::set<std::string> position_sizes(const Model& model);

/// By value id: whether its elements follow from those of the inputs or the state.
std::vector<bool> values_that_vary(const Model& model);

/// By input: whether any result may depend on its elements.
std::vector<bool> inputs_that_count(const Model& model);

/// A value whose elements are an input's, perhaps moved, cast or shifted by constants.
struct Provenance {
  size_t input = 0;
  /// The least and the largest shift.
  int64_t least_offset = 0;
  int64_t largest_offset = 0;
};
/// By value id.
std::vector<std::optional<Provenance>> provenances(const Model& model);

/// The inputs that are compared or cast to bool as they are.
std::vector<size_t> inputs_that_are_flags(const Model& model);

/// The values of its first input at which a node bends: those that its op declares, or the ends of a quantizer's range.
std::vector<double> kinks_of(const Node& node);

/// Whether it quantizes anything to a fixed range.
bool is_calibrated(const Model& model);

/// An input that is rounded to multiples of `step`.
struct RoundedInput {
  size_t input = 0;
  double step = 1;
  bool ties_go_to_even = false;
};
std::vector<RoundedInput> rounded_inputs(const Model& model);

/// An axis that an integer input indexes.
struct Lookup {
  Provenance index;
  Expr size;
  /// Where it is the first axis of a constant, such as an embedding.
  Tensor table;
};
std::vector<Lookup> lookups_in(const Model& model);

}  // namespace lockstep::parity
