#pragma once

#include <unordered_map>
#include <unordered_set>

#include "runtime/planning/range_sizes.h"

namespace lockstep {

/// The nodes of a piece that a plan for a range leaves to the host: those that depend on a varying symbol, and beyond
/// that only on constants and integer inputs. Any op may be among them, since they run at the true sizes.
std::unordered_set<const Node*> find_host_nodes(const Piece& piece, const RangeSizes& sizes);

/// By value: an earlier one that is always equal to it.
using Duplicates = std::unordered_map<int, Value>;

/// Among the results of `nodes`, less the piece's outputs. Each layer of a decoder prepares the same mask.
Duplicates find_duplicates(const Piece& piece, const std::unordered_set<const Node*>& nodes);

/// Fills in the host's part of a specialization: `nodes` but for the duplicates, and all that they read.
void add_host_part(const Piece& piece, const std::unordered_set<const Node*>& nodes, const Duplicates& duplicates,
                   RangeSizes& sizes, Specialization& specialization);

/// The values of the host's part in one run.
class HostValues {
 public:
  explicit HostValues(const Specialization& specialization) : constants_(specialization.host_constants) {}

  /// No tensor where it is not one of them.
  Tensor find(Value value) const;
  void set(Value value, Tensor tensor) { tensors_[value.id()] = std::move(tensor); }
  void run(const Node& node, const Bindings& bindings);

 private:
  const std::unordered_map<int, Tensor>& constants_;
  std::unordered_map<int, Tensor> tensors_;
  /// Holds the nodes with their true sizes.
  std::optional<Graph> graph_;
};

}  // namespace lockstep
