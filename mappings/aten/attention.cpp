#include <algorithm>

#include "mappings/aten/layers.h"
#include "mappings/aten/operands.h"
#include "mappings/table.h"
#include "ops/attention/compose.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/normalization/compose.h"
#include "ops/normalization/ops.h"
#include "ops/product/ops.h"
#include "ops/reduction/ops.h"
#include "ops/scan/ops.h"

namespace lockstep::aten {
namespace {

/// `x` with leading axes of size 1 up to that rank.
Value raised_to(Value x, int64_t rank) {
  Shape shape(std::max<int64_t>(rank - x.rank(), 0), Expr(1));
  shape.insert(shape.end(), x.shape().begin(), x.shape().end());
  return ops::reshaped(x, shape);
}

/// The operands of `ops::attention`, from tensors with any leading axes that broadcast.
class Heads {
 public:
  Heads(const Values& operands, bool grouped) {
    for (const Value operand : operands) rank_ = std::max(rank_, operand.rank());
    batch_.assign(std::max<int64_t>(rank_ - 3, 1), 1);
    for (const Value operand : operands) {
      const Value raised = raised_to(operand, full_rank());
      for (size_t i = 0; i < batch_.size(); ++i) batch_[i] = broadcast_size(batch_[i], raised.shape()[i]);
      if (!grouped || operand == operands.front()) count_ = broadcast_size(count_, raised.size(-3));
    }
  }

  const Expr& count() const { return count_; }

  /// `x` with one batch axis, and with `heads` heads or else its own.
  Value merged(Value x, const std::optional<Expr>& heads = std::nullopt) const {
    const Value raised = raised_to(x, full_rank());
    return ops::flattened(ops::broadcast_to(raised, shape_of(heads.value_or(raised.size(-3)), raised)), 0, -4);
  }

  Value mask(Value x) const { return full_rank() == 4 ? raised_to(x, 4) : merged(x); }

  /// Undoes `merged`.
  Value restored(Value y) const {
    const Shape shape = shape_of(count_, y);
    return ops::reshaped(y, Shape(shape.end() - rank_, shape.end()));
  }

 private:
  int64_t full_rank() const { return std::ssize(batch_) + 3; }

  Shape shape_of(const Expr& heads, Value matrices) const {
    Shape shape = batch_;
    shape.insert(shape.end(), {heads, matrices.size(-2), matrices.size(-1)});
    return shape;
  }

  int64_t rank_ = 2;
  Shape batch_;
  Expr count_ = 1;
};

Value scaled_dot_product_attention(Call& call) {
  const DType dtype = call.tensor("query").dtype();
  const double dropout = call.real("dropout_p");
  const bool grouped = call.optional_flag("enable_gqa").value_or(true);
  const ops::AttentionAttributes attributes = {.scale = call.optional_number("scale"),
                                               .causal = call.flag("is_causal")};
  Value mask = call.optional_tensor("attn_mask");
  const bool adds_mask = mask && mask.dtype() != DType::Bool;
  const bool widens = dropout > 0 || (adds_mask && mask.dtype() != dtype);
  Values operands;
  for (const std::string_view name : {"query", "key", "value"}) {
    operands.push_back(widens ? ops::at_least_f32(call.tensor(name)) : call.tensor(name));
  }
  const Heads heads(operands, grouped);
  const Value query = heads.merged(operands[0], heads.count());
  const std::optional<Expr> groups = grouped ? std::nullopt : std::optional(heads.count());
  Value key = heads.merged(operands[1], groups);
  Value value = heads.merged(operands[2], groups);
  if (!identical(key.size(1), value.size(1))) {
    key = ops::repeated_for_heads(key, heads.count());
    value = ops::repeated_for_heads(value, heads.count());
  }
  if (mask) mask = heads.mask(adds_mask ? ops::to_dtype(mask, query.dtype()) : mask);
  if (dropout == 0) return ops::to_dtype(heads.restored(ops::attention(query, key, value, mask, attributes)), dtype);
  const Value weights =
      dropped_out(call, heads.restored(ops::attention_weights(query, key, mask, attributes)), dropout);
  return ops::to_dtype(ops::matmul(weights, heads.restored(ops::repeated_for_heads(value, heads.count()))), dtype);
}

/// The mask of the fast paths hides what is not zero. This one is true for what is seen.
Value visible_keys(Call& call) {
  constexpr int64_t kKeyPadding = 1;
  const Value mask = call.optional_tensor("mask");
  const std::optional<int64_t> kind = call.optional_integer("mask_type");
  if (!mask) return {};
  const Value seen = ops::logical_not(ops::to_dtype(mask, DType::Bool));
  if (kind == kKeyPadding && mask.rank() == 2) return ops::reshaped(seen, {mask.size(0), 1, 1, mask.size(1)});
  return raised_to(seen, 4);
}

/// The layer's output, and the weights of each head.
Values multi_head(Call& call, const Values& inputs, int64_t heads, Value seen) {
  const Expr width = call.number("embed_dim");
  Values split;
  for (const Value input : inputs) {
    const auto third = [&](std::string_view name) {
      return ops::narrowed(call.tensor(name), 0, width * split.size(), width);
    };
    const Value projected = linear_layer(with_rank(call, input, 3), third("qkv_weight"), third("qkv_bias"));
    const Shape shape = {input.size(0), input.size(1), heads, floor_div(width, heads)};
    split.push_back(ops::transposed(ops::reshaped(projected, shape), 1, 2));
  }
  Value attended = ops::attention(split[0], split[1], split[2], seen);
  Value weights = ops::attention_weights(split[0], split[1], seen, {});
  if (seen) {
    // Unlike `scaled_dot_product_attention`, the fast paths give NaN for a query that sees nothing.
    const Value sees_any = ops::max(seen, {.axes = {3}, .keep_dims = true});
    attended = ops::where(sees_any, attended, kNaN);
    weights = ops::where(sees_any, weights, kNaN);
  }
  const Value joined = ops::flattened(ops::transposed(attended, 1, 2), 2);
  return {linear_layer(joined, call.tensor("proj_weight"), call.tensor("proj_bias")), weights};
}

Values native_multi_head_attention(Call& call) {
  Values results = multi_head(call, {call.tensor("query"), call.tensor("key"), call.tensor("value")},
                              call.integer("num_head"), visible_keys(call));
  if (call.flag("average_attn_weights")) results[1] = ops::mean(results[1], {.axes = {1}});
  if (!call.flag("need_weights")) results[1] = {};
  return results;
}

Value encoder_layer(Call& call, Value source, Value seen) {
  const auto parameter = [&](std::string_view name, int number) {
    return call.tensor(format_text("{}_{}", name, number));
  };
  const auto dense = [&](Value x, int number) {
    return linear_layer(x, parameter("ffn_weight", number), parameter("ffn_bias", number));
  };
  const auto residual = [&](Value x, int number, const std::function<Value(Value)>& block) {
    const auto norm = [&](Value y) {
      return ops::layer_norm(y, parameter("norm_weight", number), parameter("norm_bias", number),
                             {.epsilon = call.real("eps")});
    };
    return call.flag("norm_first") ? x + block(norm(x)) : norm(x + block(x));
  };
  const Value attended = residual(
      source, 1, [&](Value x) { return multi_head(call, {x, x, x}, call.integer("num_heads"), seen).front(); });
  return residual(attended, 2, [&](Value x) {
    const Value hidden = dense(x, 1);
    return dense(call.flag("use_gelu") ? ops::gelu(hidden) : ops::relu(hidden), 2);
  });
}

// `nn.TransformerEncoder` hands its layers a nested tensor in place of a padding mask. Here that is a list of the
// padded tensor and bool[batch, length], which no other mapping takes for a tensor.

Value follows_no_gap(Value present) {
  return ops::logical_or(ops::padded(present, 1, 1, -1, true), ops::logical_not(present));
}

SourceValue nested_from_mask(Call& call) {
  const Value present = with_rank(call, call.tensor("mask"), 2);
  if (call.flag("mask_check")) {
    ops::check_all(follows_no_gap(present),
                   "this nn.TransformerEncoder was converted for masks that pad only the end of a sequence");
  }
  // Each sequence ends at its first gap.
  const Value gaps = ops::cumsum(ops::to_dtype(ops::logical_not(present), DType::I64));
  return SourceValue::list({call.tensor("t"), ops::equal(gaps, 0)});
}

/// The answer is a size, so that a branch on it which does not convert both ways is guarded for aligned masks.
Expr is_left_aligned(Call& call) {
  call.waive("t");
  const Value misplaced = ops::count_true(ops::logical_not(follows_no_gap(with_rank(call, call.tensor("mask"), 2))));
  return gt(ops::read_size(ops::equal(misplaced, 0), "aligned"), 0);
}

SourceValue transformer_encoder_layer(Call& call) {
  if (call.is_tensor("src")) return encoder_layer(call, call.tensor("src"), visible_keys(call));
  const Values nested = call.tensors("src");
  const Value present = nested.at(1);
  // What the padding holds must not reach the rest, not even as zero times NaN.
  const Value source = ops::where(ops::unsqueezed(present, 2), nested[0], 0);
  const Value seen = ops::reshaped(present, {present.size(0), 1, 1, present.size(1)});
  return SourceValue::list({encoder_layer(call, source, seen), present});
}

Value to_padded_tensor(Call& call) {
  if (call.is_tensor("self") || !call.has("output_size")) {
    throw Error::unsupported("nested tensors are supported only inside nn.TransformerEncoder");
  }
  const Values nested = call.tensors("self");
  if (!ops::decide(call.graph(), same_shape(call.sizes("output_size"), nested.at(0).shape()),
                   "a nested tensor is padded back to the sizes that it came from")) {
    throw Error::unsupported("{} can only restore the sizes of {}", call.op(), nested[0]);
  }
  return ops::where(ops::unsqueezed(nested.at(1), 2), nested[0], call.number("padding"));
}

void add_attention(MappingTable& table) {
  table.add("aten::scaled_dot_product_attention", scaled_dot_product_attention);
  table.add("aten::_native_multi_head_attention", native_multi_head_attention);
  table.add("aten::_transformer_encoder_layer_fwd", transformer_encoder_layer);
  table.add("aten::_nested_tensor_from_mask", nested_from_mask);
  table.add("aten::_nested_tensor_from_mask_left_aligned", is_left_aligned);
  table.add("aten::to_padded_tensor", to_padded_tensor);
  // The second result serves only PyTorch's own backward pass.
  table.add("aten::_scaled_dot_product_flash_attention_for_cpu",
            [](Call& call) { return Values{scaled_dot_product_attention(call), {}}; });
}

const MappingGroup kAttention(add_attention);

}  // namespace
}  // namespace lockstep::aten
