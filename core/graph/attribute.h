#pragma once

#include <string>
#include <vector>

#include "core/sizes/expr.h"
#include "core/tensors/dtype.h"

namespace lockstep {

/// The types that ops.yaml gives attributes. `Size`, `Sizes`, `Number` and `Numbers` may be symbolic;
/// the others are fixed at conversion.
enum class AttributeType : uint8_t {
  Bool,
  Int,
  Float,
  Ints,
  Floats,
  Size,
  Sizes,
  Number,
  Numbers,
  DType,
  Choice,
  Text
};

/// An attribute in the one form that the graph keeps, so that substituting, comparing and storing need
/// not know its type. A dtype or a choice is its index. An optional attribute left out has no items.
/// Code that knows the op uses the generated struct instead: `ConvAttributes::of(node)`.
struct Attribute {
  std::vector<Expr> items;
  std::string text;
};

/// In the order of the op's `attributes`.
using Attributes = std::vector<Attribute>;

struct AttributeDef {
  std::string name;
  AttributeType type = AttributeType::Int;
  bool optional = false;
  /// Must be given. Otherwise `default_value` applies.
  bool required = false;
  Attribute default_value;
  std::vector<std::string> choices;
  std::vector<std::string> older_names;
  std::string doc;
};

}  // namespace lockstep
