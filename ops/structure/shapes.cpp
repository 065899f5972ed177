#include "ops/shape_rule.h"
#include "ops/structure/rules.h"

namespace lockstep::ops {

TensorTypes literal_shape(const Node& node, const LiteralAttributes& attributes) {
  require(node, element_count(attributes.dims) == std::ssize(attributes.values),
          "cannot fill the shape {} with {} values", attributes.dims, attributes.values.size());
  return {{attributes.dtype, to_shape(attributes.dims)}};
}

TensorTypes iota_shape(const Node&, const IotaAttributes& attributes) { return {{DType::I64, {attributes.count}}}; }

TensorTypes bind_shape(const Node& node, const BindAttributes& attributes) {
  require(node, attributes.symbol.symbol_name() != nullptr, "takes a symbol, but got {}", attributes.symbol);
  require(node, eq(product(node.input().shape()), 1), "reads a number from one element, but got {}", node.input());
  return {};
}

TensorTypes check_shape(const Node&, const CheckAttributes&) { return {}; }

TensorTypes check_elements_shape(const Node&, const CheckElementsAttributes&) { return {}; }

}  // namespace lockstep::ops
