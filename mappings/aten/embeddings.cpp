#include "mappings/aten/layers.h"
#include "mappings/aten/operands.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/indexing/ops.h"
#include "ops/movement/ops.h"
#include "ops/normalization/compose.h"
#include "ops/sorting/ops.h"

namespace lockstep::aten {
namespace {

/// How often each number below `count` is among the indices.
Value occurrences(Value indices, const Expr& count, DType dtype) {
  Graph& graph = indices.graph();
  return ops::put(ops::filled(graph, {count}, 0, dtype), indices, ops::filled(graph, indices.shape(), 1, dtype),
                  {.accumulate = true});
}

Value looked_up(Call& call, Value weight, Value indices) {
  call.waive("sparse");
  const Value rows = ops::take(weight, indices);
  if (!call.flag("scale_grad_by_freq")) return rows;
  const Value counts = ops::take(occurrences(indices, weight.size(0), weight.dtype()), indices);
  return ops::redirect(rows, rows / ops::unsqueezed(counts, -1));
}

Value embedding(Call& call) {
  const Value indices = call.tensor_as("indices", DType::I64);
  const Value rows = looked_up(call, with_rank(call, call.tensor("weight"), 2), indices);
  const int64_t padding = call.integer("padding_idx");
  if (padding < 0) return rows;
  return ops::where(ops::unsqueezed(ops::equal(indices, padding), -1), ops::detach(rows), rows);
}

/// Shrinks the rows that are looked up to a largest norm. It runs outside autograd, so the gradient passes unchanged.
Value embedding_renorm(Call& call) {
  constexpr double kSlack = 1e-7;
  const Value weight = with_rank(call, call.tensor("self"), 2);
  const Value fixed = ops::at_least_f32(ops::detach(weight));
  const Value indices = ops::wrap_index(call.tensor("indices"), {.size = weight.size(0)});
  const Value used = ops::unsqueezed(ops::greater(occurrences(indices, weight.size(0), DType::I64), 0), 1);
  const Value norms =
      call.invoke("aten::linalg_vector_norm",
                  {{"self", fixed}, {"ord", call.real("norm_type")}, {"dim", Dims{1}}, {"keepdim", true}})
          .value();
  const double limit = call.real("max_norm");
  const Value shrunk = ops::to_dtype(fixed * (Expr(limit) / (norms + kSlack)), weight.dtype());
  return ops::where(ops::logical_and(used, ops::greater(norms, limit)), ops::redirect(shrunk, weight), weight);
}

/// PyTorch starts from a bag's first row and takes what is greater, so only a NaN in that row stays.
Value without_later_nan(Value rows, Value owners, const Expr& bags) {
  Graph& graph = rows.graph();
  const Value positions = ops::indices(graph, owners.size(0));
  const Value firsts = ops::scatter(ops::filled(graph, {bags}, owners.size(0), DType::I64), owners, positions,
                                    {.combine = ops::ScatterAttributes::Combine::Min});
  const Value is_later = ops::unsqueezed(ops::not_equal(ops::take(firsts, owners), positions), 1);
  return ops::where(ops::logical_and(is_later, ops::not_equal(rows, rows)), -kInfinity, rows);
}

/// PyTorch's other three results are scratch for its own backward pass, and differ between its kernels.
Values embedding_bag(Call& call) {
  enum class Mode : int64_t { Sum, Mean, Max };
  Graph& graph = call.graph();
  const auto mode = static_cast<Mode>(call.integer("mode"));
  const Value weight = with_rank(call, call.tensor("weight"), 2);
  const Value indices = with_rank(call, call.tensor_as("indices", DType::I64), 1);
  const Value offsets = with_rank(call, call.tensor_as("offsets", DType::I64), 1);
  const Expr bags = offsets.size(0) - int{call.flag("include_last_offset")};
  Value rows = ops::at_least_f32(looked_up(call, weight, indices));
  if (call.has("per_sample_weights"))
    rows = rows * ops::unsqueezed(call.tensor_as("per_sample_weights", rows.dtype()), 1);

  // One more bag at the end collects what belongs to none.
  Value owners = ops::searchsorted(offsets, ops::indices(graph, indices.size(0)), {.right = true}) - 1;
  owners = ops::where(ops::less(owners, 0), bags, owners);
  if (const std::optional<int64_t> padding = call.optional_integer("padding_idx")) {
    const bool wraps = *padding < 0 && call.op() == "aten::embedding_bag";
    owners = ops::where(ops::equal(indices, wraps ? weight.size(0) + *padding : Expr(*padding)), bags, owners);
  }
  const Value counts = ops::unsqueezed(occurrences(owners, bags + 1, rows.dtype()), 1);
  const Value start = ops::filled(graph, {bags + 1, weight.size(1)}, mode == Mode::Max ? -kInfinity : 0, rows.dtype());
  Value pooled;
  if (mode == Mode::Max) {
    const Value places = ops::broadcast_to(ops::unsqueezed(owners, 1), rows.shape());
    pooled = ops::scatter(start, places, without_later_nan(rows, owners, bags + 1),
                          {.combine = ops::ScatterAttributes::Combine::Max});
    pooled = ops::where(ops::greater(counts, 0), pooled, 0);
  } else {
    pooled = ops::put(start, owners, rows, {.accumulate = true});
    if (mode == Mode::Mean) pooled = pooled / ops::maximum(counts, 1);
  }
  return {ops::to_dtype(ops::narrowed(pooled, 0, 0, bags), weight.dtype()), {}, {}, {}};
}

void add_embeddings(MappingTable& table) {
  table.add("aten::embedding", embedding);
  table.add("aten::embedding_renorm", embedding_renorm);
  table.add({"aten::embedding_bag", "aten::_embedding_bag", "aten::_embedding_bag_forward_only"}, embedding_bag);
}

const MappingGroup kEmbeddings(add_embeddings);

}  // namespace
}  // namespace lockstep::aten
