#pragma once

#include <optional>
#include <string>
#include <vector>

#include "converter/program.h"
#include "converter/signature.h"

namespace lockstep {

struct UnsupportedOperator {
  std::string op;
  /// How many instructions use it.
  int64_t count = 0;
  Origin first_place;
  /// Why its mapping refused this use; empty where it has no mapping.
  std::string reason;
};

struct OperatorCount {
  std::string op;
  int64_t count = 0;
};

struct Conversion {
  /// Pruned, and with probes. Absent where anything is unsupported.
  std::optional<Model> model;
  /// In the order that they first appear. Those in dead branches are left out.
  std::vector<UnsupportedOperator> unsupported;
  /// The source operators on tensors that the walk met, by name.
  std::vector<OperatorCount> operators;

  /// Throws `unsupported_error` where there is no model.
  const Model& require_model() const;
};

/// Throws bad input where the inputs do not fit the model, or where it raises an exception on all of them.
Conversion convert(const Program& program, const Signature& signature);

/// Lists each operator with its count and first place.
Error unsupported_error(const std::vector<UnsupportedOperator>& unsupported);

/// Every source operator that converts, sorted: those with a mapping, and those that the walk evaluates itself.
std::vector<std::string> supported_operators();

}  // namespace lockstep
