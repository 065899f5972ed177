#pragma once

#include <optional>
#include <vector>

#include "parity/locate/isolated_op.h"
#include "parity/locate/layer_scan.h"
#include "parity/verdict/comparison.h"

namespace lockstep::parity {

struct Location {
  Divergence divergence;
  /// Among the scan's values.
  std::optional<size_t> position;
  /// Where the op is wrong by itself, and native.
  std::optional<IsolatedOp> piece;
};

/// The op to blame for a mismatch that no near tie explains; nothing where the scan gives no hint.
std::optional<Location> locate(Examination& examination, const LayerScan& scan);

/// The module that holds a buffer or an attribute.
std::string module_of(const std::string& state);

/// The scan as a table. `blamed` and `near_ties` are positions among its values.
std::vector<Layer> list_layers(const LayerScan& scan, std::optional<size_t> blamed,
                               const std::vector<size_t>& near_ties);

}  // namespace lockstep::parity
