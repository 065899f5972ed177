// Operators that PyTorch and transformers define in Python. LibTorch cannot run them, so they are written out here,
// for the reference as well as for the conversion.
#include <nlohmann/json.hpp>

#include "converter/export/lowering.h"

namespace lockstep::exported {

std::optional<Variables> Lowering::lower_python_operator(const std::string& op, const Json& inputs,
                                                         const Names& names) {
  if (op == "export::access_subclass_inner_tensor") {
    const Variables operands = {value_of(inputs.at(0).at("arg"), names), value_of(inputs.at(1).at("arg"), names)};
    return emit("prim::GetAttr", operands, {{SourceType::Kind::Tensor}}).results;
  }
  const bool is_grouped_product = op == "transformers::grouped_mm_fallback";
  const bool is_loss = op == "torch_nn::_linear_cross_entropy_batch_chunked" ||
                       op == "torch_nn::_linear_cross_entropy_batch_chunked_no_reduction";
  if (!is_grouped_product && !is_loss) return std::nullopt;
  Names arguments;
  for (const Json& input : inputs) arguments[input.at("name").get<std::string>()] = value_of(input.at("arg"), names);
  const auto require = [&](std::initializer_list<const char*> wanted) {
    for (const char* name : wanted) {
      if (!arguments.contains(name)) throw Error::bad_input("{} lacks its argument {}", op, name);
    }
  };
  if (is_grouped_product) {
    require({"input", "weight", "offs"});
    return Variables{lower_grouped_product(arguments["input"], arguments["weight"], arguments["offs"])};
  }
  require({"input", "linear_weight", "linear_bias", "target", "weight", "ignore_index", "acc_dtype"});
  // Its other results are scratch for its own backward pass.
  return Variables{lower_linear_cross_entropy(arguments)};
}

/// The rows up to each offset meet a matrix of their own. Those beyond the last give zeros.
VariableId Lowering::lower_grouped_product(VariableId rows, VariableId matrices, VariableId offsets) {
  const VariableId zero = constant(0);
  const SourceType tensors{SourceType::Kind::List, {{SourceType::Kind::Tensor}}};
  const VariableId parts = emit("prim::ListConstruct", {}, {tensors}).results[0];
  const VariableId groups = call("aten::size", "int", {matrices, zero});
  const VariableId last_end =
      emit_loop(groups, constant(true), {zero}, [&](const Variables& group_and_start) {
        const VariableId group = group_and_start[0];
        const VariableId end = call("aten::Int", "Tensor", {call("aten::select", "int", {offsets, zero, group})});
        const VariableId own_rows = call("aten::slice", "Tensor", {rows, zero, group_and_start[1], end});
        call("aten::append", "t",
             {parts, call("aten::mm", "", {own_rows, call("aten::select", "int", {matrices, zero, group})})});
        return Variables{constant(true), end};
      }).front();
  const VariableId count = call("aten::size", "int", {rows, zero});
  const VariableId sides = emit("prim::ListConstruct", {zero, zero, zero, call("aten::sub", "int", {count, last_end})},
                                {{SourceType::Kind::List, {{SourceType::Kind::Int}}}})
                               .results[0];
  const VariableId padded = call("aten::constant_pad_nd", "", {call("aten::cat", "", {parts}), sides});
  // This tells the walk how many rows there are, which the offsets hide.
  return call("aten::narrow", "", {padded, zero, zero, count});
}

VariableId Lowering::lower_linear_cross_entropy(const Names& arguments) {
  const auto widened = [&](const std::string& name) {
    const VariableId tensor = arguments.at(name);
    return program_.variables[tensor].constant && program_.variables[tensor].constant->is_none()
               ? tensor
               : call("aten::to", "dtype", {tensor, arguments.at("acc_dtype")});
  };
  // ATen's codes for the reductions none, mean and sum.
  int64_t reduction = 0;
  if (const auto given = arguments.find("reduction"); given != arguments.end())
    reduction = program_.variables[given->second].constant.value_or(SourceValue()).text() == "mean" ? 1 : 2;
  const VariableId smoothing = arguments.contains("label_smoothing") ? arguments.at("label_smoothing") : constant(0.0);
  const VariableId logits =
      call("aten::linear", "", {widened("input"), widened("linear_weight"), widened("linear_bias")});
  const VariableId loss = call("aten::cross_entropy_loss", "",
                               {logits, arguments.at("target"), widened("weight"), constant(reduction),
                                arguments.at("ignore_index"), smoothing});
  return call("aten::type_as", "", {loss, arguments.at("input")});
}

}  // namespace lockstep::exported
