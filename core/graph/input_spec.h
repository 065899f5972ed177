#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/graph/model.h"

namespace lockstep {

/// A tensor argument, such as `i64[1,seq=16]:0..30522`.
struct TensorSpec {
  /// Each size is a constant, or a size symbol that carries its example.
  TensorType type;
  std::optional<ValueRange> range;
};

/// An argument that is fixed at conversion. `std::monostate` is `none`.
using PlainArgument = std::variant<std::monostate, bool, int64_t, double, std::string>;

/// One `--input`.
struct InputSpec {
  /// The argument's name, or a path into it such as "past.0.1". Empty where it goes by position.
  std::string name;
  std::variant<TensorSpec, PlainArgument> value;

  /// Each is null where the spec is of the other kind.
  const TensorSpec* tensor() const { return std::get_if<TensorSpec>(&value); }
  const PlainArgument* plain() const { return std::get_if<PlainArgument>(&value); }
};
using InputSpecs = std::vector<InputSpec>;

/// Parses a command's specs together, because a size's example need only be given once: `f32[batch=2,3]`,
/// then `f32[batch]`. Throws bad input on a malformed spec, a repeated name, a size with no example or
/// two, and a tensor beyond the limits.
InputSpecs parse_input_specs(const std::vector<std::string>& texts);

/// The text that parses back to `spec`.
std::string to_string(const InputSpec& spec);

/// The sizes of `type` at its symbols' examples. Throws bad input where a symbol has none.
Dims example_dims(const TensorType& type);

/// Specs with the fixed sizes of a file's tensors. Those with positions for keys come first, in order and
/// without names; the others follow under their keys.
InputSpecs specs_of(const NamedTensors& tensors);

}  // namespace lockstep
