#include "converter/onnx/inputs.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>
#include <ranges>
#include <set>
#include <string_view>

#include "mappings/onnx/element_types.h"

namespace lockstep::onnx {
namespace {

constexpr int64_t kLargestExample = 4096;

bool is_word_character(unsigned char character) { return std::isalnum(character) != 0 || character == '_'; }

/// Exporters put these on sizes that have nothing to do with each other.
bool is_placeholder(std::string_view name) {
  return name.empty() || name == "?" || name == "None" || name == "-1" || name == "unknown";
}

/// Large enough for the usual strides and windows, and small enough to verify quickly.
int64_t example_for(const ValueRecord& input, size_t axis) {
  constexpr int64_t kBatch = 2;
  constexpr int64_t kChannels = 3;
  constexpr int64_t kImageSide = 64;
  constexpr int64_t kLength = 16;
  const std::vector<DeclaredSize>& shape = *input.shape;
  if (axis == 0) return kBatch;
  // Two dynamic sizes side by side behind the batch are an image's sides; one alone is a sequence's length.
  const bool is_image = shape.size() >= 4 &&
                        ((axis > 1 && !shape[axis - 1].value) || (axis + 1 < shape.size() && !shape[axis + 1].value));
  if (!is_image) return kLength;
  const bool is_all_dynamic =
      std::ranges::none_of(shape, [](const DeclaredSize& size) { return size.value.has_value(); });
  return axis == 1 && is_all_dynamic ? kChannels : kImageSide;
}

/// The value of a name such as "past + length" or "2*s0"; nothing unless it is a sum of products of known names.
std::optional<int64_t> evaluate(std::string_view formula, const std::map<std::string, int64_t, std::less<>>& known) {
  int64_t sum = 0;
  int64_t term = 1;
  while (true) {
    const size_t end = std::min(formula.find_first_of("+-*"), formula.size());
    std::string word(formula.substr(0, end));
    std::erase(word, ' ');
    int64_t factor = 0;
    if (const auto name = known.find(word); name != known.end()) {
      factor = name->second;
    } else if (const auto [last, error] = std::from_chars(word.data(), word.data() + word.size(), factor);
               error != std::errc() || last != word.data() + word.size()) {
      return std::nullopt;
    }
    if (factor > kLargestExample || std::abs(term *= factor) > kLargestExample) return std::nullopt;
    if (end == formula.size()) return sum + term > 0 ? std::optional(sum + term) : std::nullopt;
    if (formula[end] != '*') sum += std::exchange(term, formula[end] == '+' ? 1 : -1);
    formula.remove_prefix(end + 1);
  }
}

class Symbols {
 public:
  explicit Symbols(const std::vector<ValueRecord>& inputs) {
    for (const ValueRecord& input : inputs) {
      for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
        const std::string& name = (*input.shape)[axis].name;
        if (!is_placeholder(name) && std::ranges::all_of(name, is_word_character)) {
          examples_.emplace(name, example_for(input, axis));
        }
      }
    }
  }

  Expr size_of(const ValueRecord& input, size_t axis) {
    const DeclaredSize& size = (*input.shape)[axis];
    if (size.value) return *size.value;
    if (is_placeholder(size.name)) return fresh(format_text("{}_{}", input.name, axis), example_for(input, axis));
    // ONNX gives a formula no meaning, and exporters write wrong ones, so it sets the example and binds nothing.
    if (!named_.contains(size.name)) {
      named_[size.name] = fresh(size.name, evaluate(size.name, examples_).value_or(example_for(input, axis)));
    }
    return named_[size.name];
  }

 private:
  /// Its name is one that an input spec can spell.
  Expr fresh(std::string_view hint, int64_t example) {
    std::string name;
    for (const char character : hint) {
      if (is_word_character(character)) {
        name += character;
      } else if (!name.ends_with('_')) {
        name += '_';
      }
    }
    if (std::isdigit(static_cast<unsigned char>(name.front())) != 0) name.insert(0, "n");
    while (!taken_.insert(name).second) name += '_';
    return Expr::size_symbol(name, example);
  }

  std::map<std::string, int64_t, std::less<>> examples_;
  std::map<std::string, Expr> named_;
  std::set<std::string> taken_;
};

}  // namespace

std::vector<ValueRecord> true_inputs(const GraphRecord& graph) {
  std::set<std::string_view> initialized;
  for (const TensorRecord& tensor : graph.initializers) initialized.insert(tensor.name);
  std::vector<ValueRecord> inputs = graph.inputs;
  std::erase_if(inputs, [&](const ValueRecord& input) { return initialized.contains(input.name); });
  return inputs;
}

std::vector<ModelInput> stated_inputs(const std::vector<ValueRecord>& inputs) {
  Symbols symbols(inputs);
  std::vector<ModelInput> stated;
  for (const ValueRecord& input : inputs) {
    if (input.kind == ValueRecord::Kind::Other) {
      throw Error::unsupported("the input '{}' is neither a dense tensor nor a sequence of them", input.name);
    }
    if (input.element_type == 0) continue;
    const auto dtype = find_dtype(input.element_type);
    if (!dtype) {
      throw Error::unsupported("the input '{}' has ONNX's element type {}, which Lockstep lacks", input.name,
                               element_type_name(input.element_type));
    }
    if (input.kind != ValueRecord::Kind::Tensor || !input.shape) continue;
    TensorType type{*dtype, {}};
    for (size_t axis = 0; axis < input.shape->size(); ++axis) type.shape.push_back(symbols.size_of(input, axis));
    stated.push_back({input.name, std::move(type), std::nullopt});
  }
  return stated;
}

void fill_counted_masks(const GraphRecord& graph, std::vector<ModelInput>& inputs) {
  constexpr size_t kLengthsInput = 5;
  // The values that the lengths are computed from, and whether a sum lies on the way.
  std::map<std::string_view, bool> sources;
  for (const NodeRecord& node : graph.nodes | std::views::reverse) {
    if (node.op == "GroupQueryAttention" && node.inputs.size() > kLengthsInput) sources[node.inputs[kLengthsInput]];
    const auto found = node.outputs.empty() || node.inputs.empty() ? sources.end() : sources.find(node.outputs[0]);
    if (found != sources.end() && node.op != "Shape")
      sources[node.inputs[0]] |= found->second || node.op == "ReduceSum";
  }
  for (ModelInput& input : inputs) {
    if (sources[input.name] && is_integer(input.type.dtype)) input.range = ValueRange{1, 2};
  }
}

}  // namespace lockstep::onnx
