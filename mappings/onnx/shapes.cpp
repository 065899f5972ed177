// Operators that read sizes, or give the same elements under other sizes.

#include <algorithm>

#include "mappings/onnx/arguments.h"

namespace lockstep::onnx {
namespace {

Value shape_of(Call& call) {
  const Value x = input(call);
  const auto bound = [&](const char* name, int64_t otherwise) {
    const int64_t axis = call.optional_integer(name).value_or(otherwise);
    return std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank());
  };
  return ops::vector_of(call.graph(), sizes_between(x.shape(), bound("start", 0), bound("end", x.rank())));
}

/// The product of `whole` over that of `parts`. Common factors are cancelled first, so that the quotient stays
/// simple, and is defined where one of them is 0.
Expr remaining_size(Shape whole, const Shape& parts) {
  Expr divisor = 1;
  for (const Expr& part : parts) {
    const auto same = std::ranges::find_if(whole, [&](const Expr& size) { return identical(size, part); });
    if (same == whole.end()) {
      divisor = divisor * part;
    } else {
      whole.erase(same);
    }
  }
  if (divisor.is(0)) throw Error::bad_input("Reshape cannot infer a size beside one that is 0");
  return floor_div(product(whole), divisor);
}

/// As against a number that the run reads from a tensor, which may well be 0 or -1.
bool is_computed_from_sizes(const Expr& number) {
  return std::ranges::all_of(symbols_in(number), [](const Expr& symbol) { return provably(ge(symbol, 0)); });
}

/// One entry of Reshape's target with its 0 resolved, and whether it is still open if the entry is -1.
struct TargetSize {
  Expr size;
  bool may_be_inferred = false;
};

/// An entry that is a size is taken as it stands, which keeps the sizes after it as simple as the exporter saw them.
/// Should it be 0 or -1 in some run, the elements no longer fit and the run is refused, unless another entry can make
/// up for it. Only then does it need a guard.
TargetSize target_size(Graph& graph, const Expr& entry, const Expr& for_zero, bool others_are_fixed) {
  if (entry.is_constant()) return {entry.is(0) ? for_zero : entry, entry.is(-1)};
  if (identical(entry, for_zero)) return {entry};
  const std::optional<Expr> example = entry.example();
  const bool is_size = example ? example->integer() > 0 : is_computed_from_sizes(entry);
  if (!is_size) return {choose(eq(entry, 0), for_zero, entry), true};
  if (!others_are_fixed)
    ops::decide(graph, ne(entry, 0) || eq(for_zero, 0), "Reshape reads a 0 as the input's size", true);
  return {entry};
}

Value reshape(Call& call) {
  call.waive("consumed_inputs");
  require_fixed_rank(call, "shape");
  const Value x = input(call);
  const bool zero_copies = !is_set(call, "allowzero");
  const std::vector<Expr> entries = call.numbers("shape");
  const bool one_is_open = std::ranges::count_if(entries, [](const Expr& entry) {
                             return !entry.is_constant() || entry.integer() < 1;
                           }) == 1;
  std::vector<TargetSize> targets;
  for (int64_t axis = 0; axis < std::ssize(entries); ++axis) {
    targets.push_back(
        target_size(call.graph(), entries[axis], zero_copies && axis < x.rank() ? x.size(axis) : 0, one_is_open));
  }
  if (std::ranges::count_if(entries, [](const Expr& entry) { return entry.is(-1); }) > 1 ||
      std::ranges::any_of(entries, [](const Expr& entry) { return provably(lt(entry, -1)); })) {
    throw Error::bad_input("Reshape takes sizes and at most one -1, but it got {}", entries);
  }

  Shape stated;
  for (const auto& [size, may_be_inferred] : targets)
    stated.push_back(may_be_inferred ? choose(eq(size, -1), 1, size) : size);
  Shape shape;
  for (const auto& [size, may_be_inferred] : targets) {
    shape.push_back(may_be_inferred ? choose(eq(size, -1), remaining_size(x.shape(), stated), size) : size);
  }
  return ops::reshaped(x, shape);
}

Value flatten(Call& call) {
  const Value x = input(call);
  const int64_t given = call.integer("axis");
  const int64_t axis = given == x.rank() ? given : normalize_axis(given, x.rank());
  return ops::reshaped(x,
                       {product(sizes_between(x.shape(), 0, axis)), product(sizes_between(x.shape(), axis, x.rank()))});
}

std::vector<int64_t> axes_of_size_one(Value x) {
  std::vector<int64_t> axes;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Expr is_one = eq(x.size(axis), 1);
    if (!is_one.example()) {
      throw Error::unsupported("without `axes`, the result's rank depends on axis {} of {}, which is a run-time value",
                               axis, x);
    }
    if (ops::decide(x.graph(), is_one, "Squeeze without axes drops those of size 1")) axes.push_back(axis);
  }
  return axes;
}

Value squeeze(Call& call) {
  const Value x = input(call);
  const auto axes =
      has_elements(call, "axes") ? normalize_axes(fixed_axes(call, "axes"), x.rank()) : axes_of_size_one(x);
  Shape shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) {
      shape.push_back(x.size(axis));
    } else {
      ops::check_that(call.graph(), eq(x.size(axis), 1), format_text("Squeeze cannot drop axis {} of {}", axis, x));
    }
  }
  return ops::reshaped(x, shape);
}

Value unsqueeze(Call& call) {
  const Value x = input(call);
  std::vector<int64_t> axes = fixed_axes(call, "axes");
  axes = normalize_axes(axes, x.rank() + std::ssize(axes));
  std::ranges::sort(axes);
  Shape shape = x.shape();
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return ops::reshaped(x, shape);
}

/// Unlike PyTorch's `expand`, it broadcasts both ways: a 1 in `shape` keeps the input's size.
Value expand(Call& call) {
  require_fixed_rank(call, "shape");
  const Value x = input(call);
  const Shape given = call.sizes("shape");
  Shape shape = joined({Shape(std::max<int64_t>(x.rank() - std::ssize(given), 0), 1), given});
  for (int64_t back = 1; back <= x.rank(); ++back) {
    Expr& size = shape[shape.size() - back];
    const Expr& own = x.size(-back);
    ops::check_that(call.graph(), eq(size, own) || eq(size, 1) || eq(own, 1),
                    format_text("Expand cannot broadcast {} with {}", x, given));
    size = broadcast_size(own, size);
  }
  return ops::broadcast_to(x, shape);
}

void add_shapes(MappingTable& table) {
  table.add("onnx::Identity", [](Call& call) { return call.argument_at(0); });
  table.add("onnx::Shape", shape_of);
  table.add("onnx::Size",
            [](Call& call) { return ops::scalar(call.graph(), product(input(call).shape()), DType::I64); });
  table.add("onnx::Reshape", reshape);
  table.add("onnx::Flatten", flatten);
  table.add("onnx::Squeeze", squeeze);
  table.add("onnx::Unsqueeze", unsqueeze);
  table.add("onnx::Expand", expand);
}

const MappingGroup kShapes(add_shapes);

}  // namespace
}  // namespace lockstep::onnx
