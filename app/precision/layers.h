#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/graph/model.h"

namespace lockstep::precision {

/// How a layer is stored and computed.
enum class LayerPrecision : uint8_t {
  Wide,         ///< As it was.
  F16,          ///< Weights and activations.
  BF16,         ///< The same.
  Int8,         ///< Weights by output channel, and activations by tensor.
  Int8Weights,  ///< With activations as they were.
  Int4Weights,  ///< The same, in blocks.
};

/// A form for each layer.
using Plan = std::vector<LayerPrecision>;

/// One node of a layer.
struct Use {
  enum class Kind : uint8_t {
    Linear,  ///< A product with a matrix on its right.
    Conv,
    Table,  ///< A lookup of rows.
    Other,  ///< Any other product with a weight, or attention, which has none.
  };

  const Node* node = nullptr;
  Kind kind = Kind::Other;
  /// Which of the node's inputs is the weight.
  size_t operand = 1;
};

/// What is narrowed or kept wide as one: a weight with all the nodes that use it, or an attention.
struct Layer {
  std::vector<Use> uses;
  /// For `Linear` it is [outputs, inputs], whichever way the node reads it. No tensor for attention.
  Tensor weight;
  std::string name;

  const Node& node() const { return *uses.front().node; }
  DType dtype() const { return node().output().dtype(); }
  bool is_all(Use::Kind kind) const;
  /// The weight as a matrix, each of whose rows has scales of its own.
  Tensor matrix() const;
  /// Whether the form exists for its kind, dtype and sizes.
  bool takes(LayerPrecision form) const;
};

/// With each batch norm of constants folded into the convolution that it follows, so that one kernel can do both.
Model with_norms_folded(const Model& model);

/// In the order that they first run. They point into the model's graph.
std::vector<Layer> find_layers(const Model& model);

/// Whether the node adds two tensors of one shape, of which at least one comes straight from a convolution.
bool is_residual_sum(const Node& node);

}  // namespace lockstep::precision
