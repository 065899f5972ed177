#include "ops/attention/rules.h"
#include "ops/shape_rule.h"

namespace lockstep::ops {

TensorTypes attention_shape(const Node& node, const AttentionAttributes& /*attributes*/) {
  const Value query = node.input(0);
  const Value key = node.input(1);
  const Value value = node.input(2);
  require_same_dtype(node, {query, key, value});
  for (const Value operand : node.inputs()) {
    if (operand) require_rank(node, operand, 4);
  }
  require_shape(node, key, {query.size(0), key.size(1), key.size(2), query.size(3)});
  require_shape(node, value, {query.size(0), key.size(1), key.size(2), value.size(3)});
  require(node,
          eq(query.size(1), key.size(1)) || (ge(key.size(1), 1) && eq(mod(query.size(1), max_of(key.size(1), 1)), 0)),
          "cannot share the {} heads of its key among the {} of its query", key.size(1), query.size(1));
  if (const Value mask = node.input(3)) {
    if (mask.dtype() != DType::Bool) require_dtype(node, mask, query.dtype());
    const Shape scores = {query.size(0), query.size(1), query.size(2), key.size(2)};
    for (int64_t i = 0; i < 4; ++i) {
      require(node, eq(mask.size(i), 1) || eq(mask.size(i), scores[i]), "cannot broadcast its mask {} to the scores {}",
              mask, scores);
    }
  }
  return {{query.dtype(), {query.size(0), query.size(1), query.size(2), value.size(3)}}};
}

}  // namespace lockstep::ops
