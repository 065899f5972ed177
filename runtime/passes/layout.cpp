// Each value is held in whichever order of axes its producer found cheapest, and is permuted only for a reader that
// needs another. Convolutions ask for their channels last; most other ops can work in any order, and pass it on.
#include <algorithm>

#include "core/graph/rewriter.h"
#include "ops/build.h"
#include "ops/movement/ops.h"
#include "runtime/passes/matching.h"
#include "runtime/passes/registration.h"
#include "runtime/passes/strided_view.h"

namespace lockstep::passes {
namespace {

/// The source's axes in the order that memory has them.
using Order = std::vector<int64_t>;

Order natural_order(int64_t rank) { return axis_range(0, rank); }

Order channels_last_order(int64_t rank) {
  Order order = natural_order(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

int64_t position_in(const Order& order, int64_t axis) {
  return std::ranges::find(order, normalize_axis(axis, std::ssize(order))) - order.begin();
}

Order inverse(const Order& order) {
  Order result;
  for (int64_t axis = 0; axis < std::ssize(order); ++axis) result.push_back(position_in(order, axis));
  return result;
}

template <typename T>
std::vector<T> arranged(const std::vector<T>& items, const Order& order) {
  std::vector<T> result;
  for (const int64_t axis : order) result.push_back(items[axis]);
  return result;
}

/// Axes of size 1 have no bearing on memory.
bool same_in_memory(Value value, Order a, Order b) {
  const auto is_unit = [&](int64_t axis) { return value.size(axis).is(1); };
  std::erase_if(a, is_unit);
  std::erase_if(b, is_unit);
  return a == b;
}

bool is_any_of(const Node& node, std::initializer_list<std::string_view> names) {
  return node.op().plugin.empty() && std::ranges::find(names, node.op().name) != names.end();
}

/// A node's attributes, to be changed by name.
struct Edited {
  const Node& node;
  Attributes attributes = node.attributes();

  std::vector<Expr>& operator[](std::string_view name) {
    const auto& declared = node.op().attributes;
    return attributes.at(std::ranges::find(declared, name, &AttributeDef::name) - declared.begin()).items;
  }
};

bool wants_channels_last(const Node& node, const Device& device) {
  const bool on_codes = is_any_of(node, {"integer_conv", "fused_integer_conv"});
  return (on_codes || is_any_of(node, {"conv", "conv_transpose", "conv_weight_gradient"})) &&
         device.prefers_channels_last(on_codes ? DType::F32 : node.input().dtype()) &&
         !Edited{node}["channels_last"][0].truth();
}

class LayoutRewriter final : public Rewriter {
 public:
  LayoutRewriter(const Graph& source, Graph& target, const Device& device)
      : Rewriter(source, target), device_(device), held_(source.value_count()) {}

 private:
  struct Held {
    Value value;
    Order order;
  };

  void rewrite(const Node& node) override {
    if (node.op().control || node.inputs().empty() || has_empty_tensor(node) || !follow_layout(node))
      Rewriter::rewrite(node);
  }

  /// False where the node is to run in the source's own order.
  bool follow_layout(const Node& node) {
    if (wants_channels_last(node, device_)) return run_channels_last(node);
    if (node.op().elementwise || is_any_of(node, {"cast", "quantized_add"})) return follow_elementwise(node);
    if (is_any_of(node, {"concat", "gather", "scatter"})) return follow_axis(node, node.inputs().size());
    if (node.is("permute")) return follow_permute(node);
    if (held_[node.input().id()].order.empty()) return false;
    if (node.is("reshape")) return follow_reshape(node);
    if (is_any_of(node, {"quantize", "dequantize"})) {
      const bool is_uniform = node.input(1).rank() == 0 && !Edited{node}["packed"][0].truth();
      return is_uniform && run_in_order(node, 1, order_of(node.input()), node.attributes());
    }
    if (is_any_of(node, {"batch_norm", "resample"}) || (node.is("take") && node.input(1).rank() == 1))
      return follow_axis(node, 1);
    if (is_any_of(node, {"sum", "mean", "max", "min"})) return follow_reduction(node);
    if (node.is("unbroadcast")) return follow_unbroadcast(node);
    if (node.is("slice")) return follow_lists(node, {"starts", "steps", "shape"});
    if (node.is("pad")) return follow_lists(node, {"before", "after"});
    const bool has_both_layouts =
        is_any_of(node, {"max_pool", "average_pool", "average_unpool", "group_norm"}) && node.input().rank() > 2;
    return has_both_layouts && !Edited{node}["channels_last"][0].truth() &&
           same_in_memory(node.input(), order_of(node.input()), channels_last_order(node.input().rank())) &&
           run_channels_last(node);
  }

  Order order_of(Value value) const {
    return held_[value.id()].value ? held_[value.id()].order : natural_order(value.rank());
  }

  /// A source value with its axes in `order`, which has leading axes of size 1 added where it is longer.
  Value in_order(Value value, const Order& order) {
    Shape shape = value.shape();
    const auto added = static_cast<int64_t>(order.size() - shape.size());
    shape.insert(shape.begin(), added, 1);
    if (count_of(value) == 1 && added > 0) return mapped(value);
    if (const Node* broadcast = made_by(value, "broadcast"))
      return ops::broadcast_to(in_order(broadcast->input(), order), arranged(shape, order));
    Order own = natural_order(added);
    for (const int64_t axis : order_of(value)) own.push_back(added + axis);
    const Value stored = held_[value.id()].value ? held_[value.id()].value : mapped(value);
    return ops::permuted(ops::reshaped(stored, arranged(shape, own)), arranged(inverse(own), order));
  }

  /// Notes how a source value is held. The permute back is dropped later unless something reads it.
  bool hold(Value source, Value stored, const Order& order) {
    held_[source.id()] = {stored, order};
    map(source, ops::permuted(stored, inverse(order)));
    return true;
  }

  /// Adds the node with its first `count` operands, and so its outputs, in `order`.
  bool run_in_order(const Node& node, size_t count, const Order& order, const Attributes& attributes) {
    Values inputs;
    for (const Value input : node.inputs())
      inputs.push_back(inputs.size() < count ? in_order(input, order) : mapped(input));
    const Node& added = target().add(node.op(), inputs, attributes);
    for (size_t i = 0; i < node.outputs().size(); ++i) {
      if (node.is("conv_weight_gradient")) {
        map(node.output(), added.output());
      } else {
        hold(node.output(i), added.output(i), order);
      }
    }
    return true;
  }

  bool run_channels_last(const Node& node) {
    Edited edited{node};
    edited["channels_last"] = {true};
    return run_in_order(node, node.is("conv_weight_gradient") ? 2 : 1, channels_last_order(node.input().rank()),
                        edited.attributes);
  }

  /// The order in which the fewest elements of `operands` have to move. Channels last wins a tie.
  Order cheapest_order(const Values& operands, int64_t rank) const {
    Values voters;
    std::ranges::copy_if(operands, std::back_inserter(voters), [&](Value operand) {
      return operand.rank() == rank && !operand.constant() && made_by(operand, "broadcast") == nullptr;
    });
    const auto cost = [&](const Order& order) {
      int64_t moved = 0;
      for (const Value voter : voters) moved += same_in_memory(voter, order_of(voter), order) ? 0 : count_of(voter);
      return std::pair(moved, rank > 2 && order != channels_last_order(rank));
    };
    Order best = natural_order(rank);
    for (const Value voter : voters) {
      if (cost(order_of(voter)) < cost(best)) best = order_of(voter);
    }
    return best;
  }

  bool follow_elementwise(const Node& node) {
    const Order order = cheapest_order(node.inputs(), node.output().rank());
    return !std::ranges::is_sorted(order) && run_in_order(node, node.inputs().size(), order, node.attributes());
  }

  bool follow_axis(const Node& node, size_t count) {
    const Order order = cheapest_order({node.inputs().begin(), node.inputs().begin() + static_cast<int64_t>(count)},
                                       node.output().rank());
    if (std::ranges::is_sorted(order)) return false;
    Edited edited{node};
    edited["axis"] = {position_in(order, edited["axis"][0].integer())};
    return run_in_order(node, count, order, edited.attributes);
  }

  bool follow_lists(const Node& node, std::initializer_list<std::string_view> names) {
    const Order order = order_of(node.input());
    Edited edited{node};
    for (const std::string_view name : names) edited[name] = arranged(edited[name], order);
    return run_in_order(node, 1, order, edited.attributes);
  }

  bool follow_permute(const Node& node) {
    const Order order = order_of(node.input());
    const Order renamed = inverse(normalize_axes(ops::PermuteAttributes::of(node).order, node.input().rank()));
    return hold(node.output(), in_order(node.input(), order), arranged(renamed, order));
  }

  /// Holds `result` as a view of `stored`, whose elements in `order` are the result's. False where no order of the
  /// result's axes is dense.
  bool hold_reshaped(Value result, Value stored, const Order& order) {
    std::optional<StridedView> view = StridedView::of(stored).permuted(inverse(order));
    if (view) view->dims = result.dims();
    const std::optional<Dims> steps = view ? view->steps() : std::nullopt;
    if (!steps) return false;
    // Axes of size 1 go first, where a batch of one belongs.
    Order dense = natural_order(result.rank());
    std::ranges::stable_sort(dense, std::greater(),
                             [&](int64_t axis) { return static_cast<uint64_t>((*steps)[axis] - 1); });
    return hold(result, ops::reshaped(stored, arranged(result.shape(), dense)), dense);
  }

  bool follow_reshape(const Node& node) {
    const Held& held = held_[node.input().id()];
    return hold_reshaped(node.output(), held.value, held.order);
  }

  bool follow_reduction(const Node& node) {
    const Held& held = held_[node.input().id()];
    Edited edited{node};
    for (Expr& axis : edited["axes"]) axis = position_in(held.order, axis.integer());
    edited["keep_dims"] = {true};
    return hold_reshaped(node.output(), target().add(node.op(), {held.value}, edited.attributes).output(), held.order);
  }

  bool follow_unbroadcast(const Node& node) {
    const Held& held = held_[node.input().id()];
    Shape shape = node.output().shape();
    shape.insert(shape.begin(), held.order.size() - shape.size(), 1);
    return hold_reshaped(node.output(), ops::unbroadcast(held.value, {.shape = arranged(shape, held.order)}),
                         held.order);
  }

  const Device& device_;
  /// By source value. No value where it is held as the source has it.
  std::vector<Held> held_;
};

void choose_layouts(const Graph& source, Graph& target, const Device& device) {
  LayoutRewriter(source, target, device).run();
}

bool wants_other_layout(const Graph& graph, const Device& device) {
  return std::ranges::any_of(graph.main().nodes, [&](const Node* node) { return wants_channels_last(*node, device); });
}

const Registration kLayout({"layout",
                            "Gives convolutions their channels last, and keeps that layout for as long as it can.",
                            choose_layouts, wants_other_layout});

}  // namespace
}  // namespace lockstep::passes
