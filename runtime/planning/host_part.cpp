#include "runtime/planning/host_part.h"

#include <algorithm>
#include <map>

#include "core/graph/at_origin.h"
#include "ops/structure/numbers.h"
#include "ops/structure/ops.h"
#include "runtime/execution/run_checks.h"
#include "runtime/execution/run_node.h"
#include "runtime/planning/simplify.h"

namespace lockstep {
namespace {

using Ids = std::unordered_set<int>;

bool is_one_of(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::count(ops, node.op().name) > 0;
}

bool writes_part(const Node& node) { return is_one_of(node, {"splice", "put", "scatter"}); }
bool reads_part(const Node& node) { return is_one_of(node, {"slice", "take", "gather"}); }

bool suits_host(const Node& node) {
  const std::string& family = node.op().family;
  return (!node.op().control || node.is("check_elements")) && node.op().plugin.empty() && family != "product" &&
         family != "convolution" && family != "attention" && family != "quantization";
}

/// The inputs that the host may read whole in each run. The others are to change in place, or to be read in part.
Ids small_inputs(const Piece& piece) {
  Ids small;
  for (const Value input : piece.inputs) {
    if (!is_floating(input.dtype()) && !is_complex(input.dtype())) small.insert(input.id());
  }
  Ids read_whole;
  for (const Node* node : piece.nodes) {
    for (const Value input : node->inputs()) {
      if (input && !reads_part(*node)) read_whole.insert(input.id());
    }
  }
  for (const Node* node : piece.nodes) {
    const bool only_grows = node->is("concat") && !read_whole.contains(node->output().id());
    if (writes_part(*node) || (piece.in_loop && (reads_part(*node) || only_grows)))
      small.erase(moved_from(node->input()).id());
  }
  return small;
}

bool depends_on_varying(const Node& node, const RangeSizes& sizes) {
  const auto any_varies = [&](const Shape& expressions) {
    return std::ranges::any_of(expressions, [&](const Expr& expr) { return sizes.varies(expr); });
  };
  return std::ranges::any_of(node.attributes(), any_varies, &Attribute::items) ||
         std::ranges::any_of(node.inputs(), [&](Value input) { return input && any_varies(input.shape()); });
}

}  // namespace

std::unordered_set<const Node*> find_host_nodes(const Piece& piece, const RangeSizes& sizes) {
  Ids available = small_inputs(piece);
  const auto is_available = [&](Value input) { return !input || input.constant() || available.contains(input.id()); };
  std::unordered_set<const Node*> nodes;
  for (const Node* node : piece.nodes) {
    if (!suits_host(*node) || !std::ranges::all_of(node->inputs(), is_available)) continue;
    for (const Value output : node->outputs()) available.insert(output.id());
    if (depends_on_varying(*node, sizes)) nodes.insert(node);
  }
  return nodes;
}

Duplicates find_duplicates(const Piece& piece, const std::unordered_set<const Node*>& nodes) {
  Duplicates duplicates;
  const auto name_of = [&](Value input) {
    if (!input) return std::string();
    if (const Tensor& constant = input.constant(); constant && constant.count() == 1)
      return to_string(constant).append(constant.data<char>(), constant.byte_size());
    return std::to_string((duplicates.contains(input.id()) ? duplicates.at(input.id()) : input).id());
  };
  std::map<std::vector<std::string>, Value> computed;
  for (const Node* node : piece.nodes) {
    if (!nodes.contains(node) || node->outputs().size() != 1) continue;
    std::vector<std::string> key = {recipe_of(*node)};
    std::ranges::transform(node->inputs(), std::back_inserter(key), name_of);
    const auto [first, is_new] = computed.emplace(std::move(key), node->output());
    if (!is_new && std::ranges::count(piece.outputs, node->output()) == 0)
      duplicates.emplace(node->output().id(), first->second);
  }
  return duplicates;
}

void add_host_part(const Piece& piece, const std::unordered_set<const Node*>& nodes, const Duplicates& duplicates,
                   RangeSizes& sizes, Specialization& specialization) {
  Ids needed;
  const auto is_needed = [&](Value value) { return needed.contains(value.id()); };
  std::vector<const Node*> backward;
  for (auto node = piece.nodes.rbegin(); node != piece.nodes.rend(); ++node) {
    const bool is_duplicate = (*node)->outputs().size() == 1 && duplicates.contains((*node)->output().id());
    if ((is_duplicate || !nodes.contains(*node)) && std::ranges::none_of((*node)->outputs(), is_needed)) continue;
    backward.push_back(*node);
    for (const Value input : (*node)->inputs()) {
      if (input) needed.insert(input.id());
    }
  }
  std::ranges::copy_if(piece.inputs, std::back_inserter(specialization.host_inputs), is_needed);

  HostValues fixed(specialization);
  const auto is_fixed = [&](Value input) { return !input || fixed.find(input); };
  for (auto next = backward.rbegin(); next != backward.rend(); ++next) {
    const Node& node = **next;
    if (nodes.contains(&node) || !std::ranges::all_of(node.inputs(), is_fixed)) {
      specialization.host_nodes.push_back(&node);
      continue;
    }
    sizes.pinned(node.attributes());
    fixed.run(node, sizes.bindings());
  }
  for (const Node* node : specialization.host_nodes) {
    for (const Value input : node->inputs()) {
      if (input && !input.constant() && is_fixed(input)) specialization.host_constants[input.id()] = fixed.find(input);
    }
  }
}

Tensor HostValues::find(Value value) const {
  if (!value) return {};
  if (const auto found = tensors_.find(value.id()); found != tensors_.end()) return found->second;
  const auto found = constants_.find(value.id());
  return found != constants_.end() ? found->second : value.constant();
}

void HostValues::run(const Node& node, const Bindings& bindings) {
  at_origin_of(node, [&] {
    if (node.is("check_elements")) return check_elements(node, find(node.input()));
    if (node.is("literal")) {
      const auto [numbers, dims, dtype] = ops::LiteralAttributes::of(node);
      return set(node.output(), ops::tensor_of(bindings.substitute(numbers), dtype, dims));
    }
    if (!graph_) graph_.emplace();
    std::vector<Tensor> inputs;
    Values operands;
    for (const Value input : node.inputs()) {
      inputs.push_back(find(input));
      operands.push_back(input ? graph_->parameter(type_of(inputs.back())) : Value());
    }
    Attributes attributes = node.attributes();
    for (Attribute& attribute : attributes) attribute.items = bindings.substitute(attribute.items);
    const Node& concrete = graph_->add(node.op(), std::move(operands), std::move(attributes));
    if (node.op().view) return set(node.output(), viewed_as(inputs[0], concrete.output()));
    std::vector<Tensor> outputs = make_outputs(concrete);
    if (has_work(concrete)) node.op().plain_kernel(KernelCall(concrete, inputs, outputs));
    for (size_t i = 0; i < outputs.size(); ++i) set(node.output(i), std::move(outputs[i]));
  });
}

}  // namespace lockstep
