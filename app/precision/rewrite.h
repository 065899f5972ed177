#pragma once

#include <functional>
#include <memory>
#include <unordered_map>
#include <vector>

#include "app/precision/calibration.h"
#include "app/precision/layers.h"
#include "core/graph/rewriter.h"

namespace lockstep::precision {

/// Makes the model of a plan. It keeps the narrow weights that it has made, which all its models share. What it was
/// made from must outlive it.
using Builder = std::function<Model(const Plan& plan)>;

/// Layers run in `dtype`, and so do the simple ops behind them, as under PyTorch's autocast. All else stays float32:
/// sums, powers, comparisons, and whatever is computed from sizes or positions alone.
Builder half_builder(const Model& model, const std::vector<Layer>& layers, DType dtype);

/// Which values the codes of an activation span.
enum class Clipping : uint8_t { None, LeastSquares };

/// Layers read their weights through `dequantize`, and in `LayerPrecision::Int8` their inputs through a pair. The
/// planner and other runtimes make integer kernels of that. `clipping` is read as each model is made.
Builder integer_builder(const Model& model, const std::vector<Layer>& layers, const Calibration& calibration,
                        const Clipping& clipping, int threads);

/// What both builders' rewriters share.
class LayerRewriter : public Rewriter {
 public:
  LayerRewriter(const Graph& source, Graph& target, const std::vector<Layer>& layers, const Plan& plan);

 protected:
  /// A node of a layer that the plan narrows.
  struct Site {
    Use use;
    size_t layer = 0;
    LayerPrecision form = LayerPrecision::Wide;
  };

  /// Null for any other node.
  const Site* site_of(const Node* node) const;
  /// Adds the node on `inputs`, with `weight` in the place of its own and in the layout of `Layer::weight`.
  Value with_weight(const Use& use, Values inputs, Value weight);
  /// The same value for the same elements.
  Value shared_constant(const Tensor& tensor, const std::string& name);

 private:
  std::unordered_map<const Node*, Site> sites_;
  std::unordered_map<const void*, Value> constants_;
};

}  // namespace lockstep::precision
