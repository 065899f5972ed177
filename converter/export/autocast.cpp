// An export keeps `torch.autocast` as a region, without the casts that it makes. Which operators cast depends on the
// device and the version, but the archive states each result's dtype, and that tells what was done.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "converter/export/lowering.h"

namespace lockstep::exported {
namespace {

bool is_recurrent(std::string_view name) {
  return name.starts_with("lstm") || name.starts_with("gru") || name.starts_with("rnn_");
}

/// The operators whose operands autocast may narrow, and those that are made of them.
bool may_narrow(std::string_view name) {
  static const std::set<std::string_view> kProducts = {"_convolution",
                                                       "_native_multi_head_attention",
                                                       "addbmm",
                                                       "addmm",
                                                       "addmv",
                                                       "addr",
                                                       "baddbmm",
                                                       "bmm",
                                                       "chain_matmul",
                                                       "einsum",
                                                       "inner",
                                                       "linalg_matmul",
                                                       "linalg_multi_dot",
                                                       "linalg_vecdot",
                                                       "linear",
                                                       "matmul",
                                                       "mm",
                                                       "mv",
                                                       "prelu",
                                                       "scaled_dot_product_attention",
                                                       "tensordot"};
  return kProducts.contains(name) || name.starts_with("conv") || is_recurrent(name);
}

/// Of a tensor, or of the first in a list.
std::optional<DType> stated_dtype(const Json& graph, const Json& argument) {
  if (argument.contains("as_tensors") && !argument.at("as_tensors").empty()) {
    return stated_dtype(graph, {{"as_tensor", argument.at("as_tensors").at(0)}});
  }
  if (!argument.contains("as_tensor")) return std::nullopt;
  return dtype_of(graph.at("tensor_values").at(argument.at("as_tensor").at("name").get<std::string>()).at("dtype"));
}

std::vector<Json> tensors_in(const Json& argument) {
  if (argument.contains("as_tensor")) return {argument.at("as_tensor")};
  return argument.value("as_tensors", std::vector<Json>());
}

}  // namespace

Lowering::Names Lowering::autocast_operands(const Json& graph, const Json& node, const Names& names) {
  constexpr std::string_view kPrefix = "torch.ops.aten.";
  const auto target = node.at("target").get<std::string>();
  if (!target.starts_with(kPrefix) || node.at("outputs").empty()) return {};
  const std::string name = target.substr(kPrefix.size(), target.rfind('.') - kPrefix.size());
  const std::optional<DType> result = stated_dtype(graph, node.at("outputs").at(0));
  if (!result) return {};
  if (is_recurrent(name) && *result == DType::F32) {
    throw Error::unsupported("aten::{} under torch.autocast is not supported where its result is f32", name)
        .add_line("Export the model after run_decompositions(), or run this layer outside the region.");
  }
  // Widening is exact, so it does no harm where the operator would have promoted its operands anyway.
  const bool widens = real_dtype(*result) == DType::F32 && name != "view" && !name.ends_with('_');
  if (!widens && !(is_half(*result) && may_narrow(name))) return {};

  Names casts;
  const DType wanted = real_dtype(*result);
  for (const Json& input : node.at("inputs")) {
    for (const Json& tensor : tensors_in(input.at("arg"))) {
      const Json argument = {{"as_tensor", tensor}};
      const DType dtype = *stated_dtype(graph, argument);
      if (dtype == wanted || !is_floating(dtype) || dtype == DType::F64) continue;
      casts[tensor.at("name").get<std::string>()] =
          call("aten::to", "dtype", {value_of(argument, names), constant(wanted)});
    }
  }
  return casts;
}

}  // namespace lockstep::exported
