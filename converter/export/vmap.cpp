// An export keeps `torch.vmap` as the operators for one sample, between markers. Here they become a loop over the
// samples, which is what `vmap` means.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "converter/export/lowering.h"

namespace lockstep::exported {
namespace {

/// PyTorch's own limit.
constexpr int kDeepestNesting = 64;

/// "_add_batch_dim"; empty for a node that is no marker.
std::string marker_of(const Json& node) {
  const auto target = node.at("target").get<std::string>();
  return target.starts_with("torch._functorch.") ? target.substr(target.rfind('.') + 1) : "";
}

/// Of the values in a node's inputs or outputs.
void collect_names(const Json& part, std::set<std::string>& names) {
  if (part.is_object() && part.size() == 1 && (part.contains("name") || part.contains("as_name"))) {
    names.insert(part.begin().value().get<std::string>());
  } else if (part.is_structured() && !part.contains("as_graph")) {
    for (const Json& inner : part) collect_names(inner, names);
  }
}

bool reads_any(const Json& node, const std::set<std::string>& values) {
  std::set<std::string> read;
  collect_names(node.at("inputs"), read);
  return std::ranges::any_of(read, [&](const std::string& name) { return values.contains(name); });
}

bool writes_in_place(const Json& node) {
  const auto target = node.at("target").get<std::string>();
  return target.find("_.") != std::string::npos;
}

const Json& argument_at(const Json& node, size_t position) { return node.at("inputs").at(position).at("arg"); }

/// The nodes between a pair of markers, sorted by what they depend on.
struct Region {
  /// The same for all samples, so they run once.
  Lowering::Nodes shared;
  Lowering::Nodes inputs;
  Lowering::Nodes per_sample;
  Lowering::Nodes outputs;
  /// With both markers.
  size_t length = 1;
};

Region read_region(std::span<const Json* const> nodes) {
  Region region;
  std::set<std::string> varying;
  for (int depth = 1; depth > 0; ++region.length) {
    if (region.length == nodes.size()) throw Error::bad_input("a vmap has no end");
    const Json& node = *nodes[region.length];
    const std::string marker = marker_of(node);
    depth +=
        static_cast<int>(marker == "_vmap_increment_nesting") - static_cast<int>(marker == "_vmap_decrement_nesting");
    if (depth > kDeepestNesting) throw Error::bad_input("its vmaps nest more than {} deep", kDeepestNesting);
    if (depth == 0) continue;
    if (marker.empty() && !reads_any(node, varying)) {
      if (writes_in_place(node) && !region.per_sample.empty()) {
        throw Error::unsupported("{} writes, under torch.vmap, to a tensor that the samples share",
                                 node.at("target").get<std::string>());
      }
      region.shared.push_back(&node);
      continue;
    }
    collect_names(node.at("outputs"), varying);
    const bool is_input = depth == 1 && marker == "_add_batch_dim";
    const bool is_output = depth == 1 && marker == "_remove_batch_dim";
    (is_input ? region.inputs : is_output ? region.outputs : region.per_sample).push_back(&node);
  }
  return region;
}

}  // namespace

size_t Lowering::lower_vmap(const Json& graph, std::span<const Json* const> nodes, Names& names) {
  const std::string marker = marker_of(*nodes.front());
  if (marker == "lazy_load_decompositions") return 1;
  if (marker != "_vmap_increment_nesting") return 0;
  // A loop would draw other numbers than PyTorch does for the whole batch.
  if (const auto randomness = argument_at(*nodes.front(), 1).at("as_string").get<std::string>();
      randomness != "error") {
    throw Error::unsupported("torch.vmap with randomness='{}' is not supported", randomness)
        .add_line("Export the model after run_decompositions().");
  }
  const Region region = read_region(nodes);
  lower_nodes(graph, region.shared, names);

  const SourceType tensors{SourceType::Kind::List, {{SourceType::Kind::Tensor}}};
  Variables lists;
  while (lists.size() < region.outputs.size()) lists.push_back(emit("prim::ListConstruct", {}, {tensors}).results[0]);
  emit_loop(value_of(argument_at(*nodes.front(), 0), names), constant(true), {}, [&](const Variables& parameters) {
    Names own = names;
    const auto operand = [&](const Json* node, size_t position) { return value_of(argument_at(*node, position), own); };
    for (const Json* input : region.inputs) {
      bind(input->at("outputs").at(0),
           call("aten::select", "int", {operand(input, 0), operand(input, 1), parameters[0]}), own);
    }
    lower_nodes(graph, region.per_sample, own);
    for (size_t i = 0; i < lists.size(); ++i) call("aten::append", "t", {lists[i], operand(region.outputs[i], 0)});
    return Variables{constant(true)};
  });
  for (size_t i = 0; i < lists.size(); ++i) {
    const Json& output = *region.outputs[i];
    bind(output.at("outputs").at(0), call("aten::stack", "", {lists[i], value_of(argument_at(output, 3), names)}),
         names);
  }
  return region.length;
}

}  // namespace lockstep::exported
