#pragma once

#include <optional>
#include <vector>

#include "parity/locate/piece.h"
#include "parity/locate/survey.h"
#include "parity/verdict/comparison.h"

namespace lockstep::parity {

struct Location {
  Divergence divergence;
  /// Among the survey's values.
  std::optional<size_t> position;
  /// Where the op is wrong by itself, and native.
  std::optional<Piece> piece;
};

/// The op to blame for a mismatch that no near tie explains; nothing where the survey gives no hint.
std::optional<Location> locate(Examination& examination, const Survey& survey);

/// The module that holds a buffer or an attribute.
std::string module_of(const std::string& state);

/// The survey as a table. `blamed` and `near_ties` are positions among its values.
std::vector<Layer> list_layers(const Survey& survey, std::optional<size_t> blamed,
                               const std::vector<size_t>& near_ties);

}  // namespace lockstep::parity
