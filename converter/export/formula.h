#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "core/graph/tensor_type.h"

namespace lockstep::exported {

/// What a formula's names stand for. Each gives nothing for a name that it does not know.
struct FormulaNames {
  std::function<std::optional<Expr>(const std::string& symbol)> symbol;
  /// The shape of an input, by its path: "past.0.1" for `L['past'][0][1]`.
  std::function<std::optional<Shape>(const std::string& path)> input;
};

/// Reads a size as SymPy spells it, `Mul(Integer(2), Symbol('s0', integer=True))`, or a guard as Python does,
/// `L['x'].size()[0] % 2 == 0`. Nothing where it is not understood.
std::optional<Expr> parse_formula(std::string_view text, const FormulaNames& names);

}  // namespace lockstep::exported
