// The operators of PyTorch's backward pass, which a graph holds where its gradient was traced, as with `make_fx`.
#include <algorithm>

#include "mappings/aten/operands.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/movement/ops.h"
#include "runtime/transforms/differentiate.h"

namespace lockstep::aten {
namespace {

using Names = std::vector<std::string>;

/// A tensor argument as a value of its own, or zeros for an operator that is told only its input's sizes.
Value variable(Call& call, const std::string& name, DType dtype) {
  if (call.declares(name)) return ops::reshape(call.tensor(name), {.shape = call.tensor(name).shape()});
  const Shape shape = call.sizes(call.declares("input_size") ? "input_size" : "input_sizes");
  return ops::reshape(ops::filled(call.graph(), shape, 0, dtype), {.shape = shape});
}

/// Differentiates the mapping of `forward`, whose arguments have the same names. The first argument is the
/// gradient of its result.
Values differentiated(Call& call, const std::string& forward, const Names& by) {
  const Value upstream = call.argument_at(0).value();
  Values variables;
  std::vector<std::pair<std::string, SourceValue>> arguments;
  for (const std::string& name : by)
    arguments.emplace_back(name, variables.emplace_back(variable(call, name, upstream.dtype())));
  for (size_t i = 1; i < call.arguments().size(); ++i) {
    if (const std::string& name = call.arguments()[i].name; std::ranges::count(by, name) == 0)
      arguments.emplace_back(forward == "aten::unfold" && name == "dim" ? "dimension" : name, call.argument_at(i));
  }
  const Value y = call.invoke(forward, arguments).value();
  Values gradients = gradients_of({y}, {ops::broadcast_to(ops::to_dtype(upstream, y.dtype()), y.shape())}, variables);
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i]) gradients[i] = ops::zeros_like(variables[i]);
  }
  return gradients;
}

/// With none for the gradients that the caller has not asked for.
SourceValue masked(Call& call, const Values& gradients) {
  const SourceValues& wanted = call.argument("output_mask").items();
  SourceValues results;
  for (size_t i = 0; i < gradients.size(); ++i)
    results.emplace_back(wanted.at(i).number().truth() ? gradients[i] : Value());
  return SourceValue::tuple(results);
}

SourceValue convolution_backward(Call& call) {
  Values gradients = differentiated(call, "aten::convolution", {"input", "weight"});
  const Value upstream = call.tensor("grad_output");
  Reduced all_but_channels{axis_range(0, upstream.rank())};
  std::erase(all_but_channels.axes, 1);
  gradients.push_back(all_but_channels.sum(upstream));
  return masked(call, gradients);
}

SourceValue layer_norm_backward(Call& call) {
  call.waive({"mean", "bias"});
  const Operands in = Operands::promoted(call, {"input"});
  const Value x = in["input"];
  const int64_t first = x.rank() - std::ssize(call.sizes("normalized_shape"));
  const Reduced lanes{axis_range(first, x.rank()), true};
  const Value centred = x - lanes.mean(x);
  // Only `rstd` tells the epsilon. It varies with the input, which the next gradient must see.
  const Value variance = lanes.mean(centred * centred);
  const Value rstd = ops::detach(ops::reshaped(in["rstd"], variance.shape()));
  const Value scale = ops::redirect(rstd, ops::rsqrt(ops::redirect(1 / (rstd * rstd), variance)));
  const Value normalized = centred * scale;
  const Value upstream = in["grad_out"];
  const Value weighted = call.has("weight") ? upstream * in["weight"] : upstream;
  const Value by_input = (weighted - lanes.mean(weighted) - normalized * lanes.mean(weighted * normalized)) * scale;
  const auto per_feature = [&](Value terms) {
    return in.rounded(ops::summed_to(terms, call.sizes("normalized_shape")));
  };
  return masked(call, {in.rounded(by_input), per_feature(upstream * normalized), per_feature(upstream)});
}

/// For an operator that is given a result, or too little to call the forward one.
Mapping by_formula(Value (*formula)(Call&, const Operands&, Value upstream)) {
  return [formula](Call& call) {
    const Operands in = Operands::promoted(call, {"grad_output"});
    if (!is_floating(in.result_dtype())) throw Error::unsupported("it is not supported for {}", in.result_dtype());
    return in.rounded(formula(call, in, in["grad_output"]));
  };
}

Value elu_formula(Call& call, const Operands& in, Value upstream) {
  const Value x = in["self_or_result"];
  const Expr floor = call.number("alpha") * call.number("scale");
  const Expr rate = call.number("input_scale");
  const Value below = call.flag("is_result") ? x + floor : ops::exp(ops::minimum(x, 0) * rate) * floor;
  return upstream * ops::where(ops::less_equal(x, 0), below * rate, call.number("scale"));
}

void add_formulas(MappingTable& table) {
  using In = const Operands&;
  table.add("aten::elu_backward", by_formula(elu_formula));
  table.add("aten::sigmoid_backward",
            by_formula([](Call&, In in, Value upstream) { return upstream * (1 - in["output"]) * in["output"]; }));
  table.add("aten::tanh_backward",
            by_formula([](Call&, In in, Value upstream) { return upstream * (1 - in["output"] * in["output"]); }));
  table.add("aten::threshold_backward", by_formula([](Call& call, In in, Value upstream) {
              return ops::where(ops::less_equal(in["self"], call.number("threshold")), 0, upstream);
            }));
  table.add("aten::_softmax_backward_data", [](Call& call) {
    const Operands in(call, call.dtype("input_dtype"));
    const Value y = in["output"];
    return in.rounded(y * (in["grad_output"] - Reduced::of(call, y).keeping_dims().sum(in["grad_output"] * y)));
  });
  table.add("aten::_log_softmax_backward_data", [](Call& call) {
    const Operands in(call, call.dtype("input_dtype"));
    const Value upstream = in["grad_output"];
    return in.rounded(upstream - ops::exp(in["output"]) * Reduced::of(call, upstream).keeping_dims().sum(upstream));
  });
}

void add_backward_operators(MappingTable& table) {
  add_formulas(table);
  for (const std::string_view name : {"gelu",
                                      "silu",
                                      "mish",
                                      "softplus",
                                      "leaky_relu",
                                      "hardtanh",
                                      "hardswish",
                                      "hardsigmoid",
                                      "hardshrink",
                                      "softshrink",
                                      "log_sigmoid",
                                      "logit",
                                      "glu",
                                      "mse_loss",
                                      "smooth_l1_loss",
                                      "huber_loss",
                                      "select",
                                      "slice",
                                      "diagonal",
                                      "unfold",
                                      "avg_pool2d",
                                      "avg_pool3d",
                                      "reflection_pad1d",
                                      "reflection_pad2d",
                                      "reflection_pad3d",
                                      "replication_pad1d",
                                      "replication_pad2d",
                                      "replication_pad3d",
                                      "upsample_nearest1d",
                                      "upsample_nearest2d",
                                      "upsample_nearest3d",
                                      "upsample_linear1d",
                                      "upsample_bilinear2d",
                                      "upsample_bicubic2d",
                                      "upsample_trilinear3d"}) {
    const std::string forward = format_text("aten::{}", name);
    table.add(forward + "_backward", [forward](Call& call) { return differentiated(call, forward, {"self"}).front(); });
  }
  table.add("aten::_prelu_kernel_backward", [](Call& call) {
    // The gradient of the weight is not summed here.
    const Value x = call.tensor("self");
    const Value upstream = call.tensor("grad_output");
    const Value positive = ops::greater(x, 0);
    return Values{ops::where(positive, upstream, upstream * call.tensor("weight")),
                  ops::where(positive, 0, upstream * x)};
  });
  table.add("aten::grid_sampler_2d_backward",
            [](Call& call) { return masked(call, differentiated(call, "aten::grid_sampler_2d", {"input", "grid"})); });
  table.add("aten::convolution_backward", convolution_backward);
  table.add("aten::native_layer_norm_backward", layer_norm_backward);
}

const MappingGroup kBackwardOperators(add_backward_operators);

}  // namespace
}  // namespace lockstep::aten
