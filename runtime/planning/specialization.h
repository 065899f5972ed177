#pragma once

#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "core/sizes/bindings.h"
#include "runtime/planning/stages.h"
#include "runtime/planning/variation.h"

namespace lockstep {

/// How much of a tensor in a plan is filled: the first `length` positions along `axis`. Without an axis, all of it.
struct Extent {
  std::optional<int64_t> axis;
  Expr length;
};

/// How a graph with concrete sizes stands for a piece, and at which values of the piece's symbols.
struct Specialization {
  /// A parameter or a result of the graph.
  struct Operand {
    /// The piece's value. Where there is none, the parameter is an i64 of rank 0 that holds `extent.length`.
    Value source;
    Extent extent;
  };

  std::vector<Operand> parameters;
  std::vector<Operand> results;
  /// By result.
  std::vector<bool> wanted_on_host;
  std::vector<Expr> conditions;

  /// Arithmetic on lengths, such as masks and positions. It runs before the plan, on the host and at the true sizes.
  std::vector<const Node*> host_nodes;
  /// The piece's inputs that those read, and the piece's outputs that they make.
  Values host_inputs;
  Values host_outputs;
  /// By value: what they read that follows from constants.
  std::unordered_map<int, Tensor> host_constants;

  /// Whether the spare room of a result may hold the elements of a longer tensor that it is the beginning of.
  bool shortens = false;
};

struct SpecializedPiece {
  std::unique_ptr<Graph> graph;
  Specialization specialization;
};

/// Builds a piece again on these very sizes, so that every shape rule sees the sizes that its kernel will. Throws where
/// they break a guard.
SpecializedPiece specialize_exactly(const Piece& piece, const TensorTypes& inputs, const Bindings& bindings);

/// Builds it for a range of values of the `varying` symbols. Lengths get spare room up to a power of two, and lengths
/// and positions become parameters. Gives nothing where an op does not allow that, or the sizes are wrong.
std::optional<SpecializedPiece> specialize_for_range(const Piece& piece, const Bindings& bindings,
                                                     const SymbolNames& varying);

}  // namespace lockstep
