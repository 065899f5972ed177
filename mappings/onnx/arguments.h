#pragma once

#include <initializer_list>
#include <string_view>
#include <utility>
#include <vector>

#include "mappings/table.h"
#include "ops/build.h"

// What the mappings of ONNX's operators share. A call's arguments are the inputs of the operator's schema, in their
// order, and then the attributes. Where a later opset has turned an attribute into an input, both have one name, and
// `Call` reads numbers from either.
namespace lockstep::onnx {

/// By position, since the names of inputs change between versions. No value for one that is left out.
Value input(Call& call, size_t position = 0);

/// Whether an optional input is there and has elements: some opsets leave one out by passing an empty tensor.
bool has_elements(Call& call, std::string_view name);

/// The one element of a tensor of any rank, with rank 0. No value stays none.
Value as_scalar(Value x);

/// `x + addend`, or `x` where there is no addend.
Value plus(Value x, Value addend);

/// As many of `outputs` as the node asks for.
SourceValue results(const Call& call, Values outputs);

/// Axes as the model writes them; empty where they are left out. Throws unsupported where they depend on data.
std::vector<int64_t> fixed_axes(Call& call, std::string_view name);
/// One such axis, counted from the front.
int64_t fixed_axis(Call& call, int64_t rank);

/// Throws unsupported where the length of this argument, and with it the result's rank, depends on data.
void require_fixed_rank(Call& call, std::string_view name);

/// Throws bad input unless `x` has a rank from `least` to `most`.
void require_rank(const Call& call, Value x, int64_t least, int64_t most);
inline constexpr int64_t kAnyRank = 64;

/// Throws bad input unless a list argument has `expected` entries.
void require_count(const Call& call, std::string_view name, size_t count, size_t expected);

/// An integer attribute that must be at least 1.
int64_t positive(Call& call, std::string_view name);

/// What a text attribute stands for; the first option where this opset lacks the attribute.
template <typename T>
T choice(Call& call, std::string_view name, std::initializer_list<std::pair<std::string_view, T>> options) {
  if (!call.has(name)) return options.begin()->second;
  const std::string text = call.text(name);
  std::vector<std::string_view> known;
  for (const auto& [spelling, meaning] : options) {
    if (spelling == text) return meaning;
    known.push_back(spelling);
  }
  throw Error::bad_input("`{}` of {} is '{}', but must be one of {}", name, call.op(), text, join(known, ", "));
}

/// An integer attribute as a flag; false where this opset lacks it.
bool is_set(Call& call, std::string_view name);

/// The dtype in an attribute; `otherwise` where it is left out or 0.
DType dtype_or(Call& call, std::string_view name, DType otherwise);

/// `x` in the dtype to compute a formula of several steps in: f32 for the half types, and f64 for integers.
Value widened(Value x);

/// A tensor of rank 1 laid along one axis of `rank`, to broadcast over the others.
Value along_axis(Value x, int64_t axis, int64_t rank);

/// The sizes from `first` up to, but without, `end`.
Shape sizes_between(const Shape& shape, int64_t first, int64_t end);
Shape joined(std::initializer_list<Shape> parts);

}  // namespace lockstep::onnx
