// A convolution or a product takes over the ops that alone read its result, for as long as they fit
// `activation(product * scale + bias + residual)`. The weights stay as they are, so nothing large is copied.
#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>
#include <unordered_set>

#include "core/graph/rewriter.h"
#include "ops/build.h"
#include "ops/fused/activation.h"
#include "ops/fused/from_conv.h"
#include "ops/movement/ops.h"
#include "ops/normalization/ops.h"
#include "ops/product/ops.h"
#include "runtime/passes/all.h"
#include "runtime/passes/matching.h"

namespace lockstep::passes {
namespace {

using Kind = ops::Activation::Kind;
using Numbers = std::vector<double>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

std::optional<ops::Activation> activation_of(const Node& node) {
  static const std::unordered_map<std::string_view, Kind> kPlain = {
      {"relu", Kind::Relu}, {"sigmoid", Kind::Sigmoid},         {"tanh", Kind::Tanh},
      {"silu", Kind::Silu}, {"hardsigmoid", Kind::Hardsigmoid}, {"hardswish", Kind::Hardswish},
      {"gelu", Kind::Gelu}, {"gelu_tanh", Kind::GeluTanh}};
  if (const auto found = kPlain.find(node.op().name); found != kPlain.end()) return ops::Activation{found->second};
  std::optional<double> low = node.is("minimum") ? -kInfinity : number_in(node.input(1));
  std::optional<double> high = node.is("maximum") ? kInfinity : number_in(node.input(node.is("minimum") ? 1 : 2));
  const bool clamps = node.is("clamp") || node.is("hardtanh") || node.is("maximum") || node.is("minimum");
  if (clamps && low && high && *low <= *high) return ops::Activation{Kind::Clamp, *low, *high};
  return std::nullopt;
}

/// One product and what it has taken over so far. All values are the source's.
class Fusion {
 public:
  explicit Fusion(const Node& product)
      : product_(product),
        result_(product.output()),
        channels_last_(product.is("matmul") || ops::fused_attributes_of(product).channels_last),
        channels_(result_.size(channels_last_ ? -1 : 1).integer()),
        // Combining two steps in a narrower type would round their constants.
        combines_(result_.dtype() == DType::F32),
        bias_(product.input(2)) {}

  Value result() const { return result_; }

  /// Takes over the only reader of the result where it can.
  bool absorb(const Node& node) {
    if (node.outputs().size() != 1 || count_of(node.output()) != count_of(result_) || !absorb_step(node)) return false;
    result_ = node.output();
    return true;
  }

  /// Takes over `where(y > 0, y, y * slope)`, whose three nodes are all that read the result.
  bool absorb_leaky_relu(const Uses& uses) {
    const std::vector<const Node*>& readers = uses.readers(result_);
    if (activation_.kind != Kind::None || uses.is_result(result_) || readers.size() != 3 || !readers[2]->is("where"))
      return false;
    const Node& choice = *readers[2];
    const Node* test = made_by(choice.input(0), "greater");
    const std::optional<WithNumber> scaled = with_number(choice.input(2), "mul");
    if (test == nullptr || test->input(0) != result_ || !is_number(test->input(1), 0) || choice.input(1) != result_ ||
        !scaled || scaled->value != result_ || uses.only_reader(choice.input(0)) == nullptr ||
        uses.only_reader(choice.input(2)) == nullptr) {
      return false;
    }
    activation_ = {Kind::LeakyRelu, scaled->number};
    result_ = choice.output();
    return true;
  }

  Value build(Rewriter& rewriter) const {
    const Value x = rewriter.mapped(product_.input(0));
    const auto per_channel = [&](const Numbers& numbers, Value given) {
      if (!numbers.empty()) return x.graph().constant(Tensor::from_reals(x.dtype(), {channels_}, numbers));
      return given ? ops::reshaped(rewriter.mapped(given), {channels_}) : Value();
    };
    const Value scale = per_channel(scales_, Value());
    const Value bias = per_channel(biases_, bias_);
    const Value residual = residual_ ? ops::reshaped(rewriter.mapped(residual_), product_.output().shape()) : Value();
    Value weight = rewriter.mapped(product_.input(1));
    if (product_.is("conv")) {
      ops::FusedConvAttributes attributes = ops::fused_attributes_of(product_);
      activation_.store_in(attributes);
      return ops::reshaped(ops::fused_conv(x, weight, scale, bias, residual, attributes), result_.shape());
    }
    ops::FusedLinearAttributes attributes = {.transposed = ops::MatmulAttributes::of(product_).transpose_b};
    if (const Node* permute = made_by(weight, "permute");
        permute != nullptr && ops::PermuteAttributes::of(*permute).order == Dims{1, 0}) {
      weight = permute->input();
      attributes.transposed = !attributes.transposed;
    }
    activation_.store_in(attributes);
    return ops::reshaped(ops::fused_linear(x, weight, scale, bias, residual, attributes), result_.shape());
  }

 private:
  bool absorb_step(const Node& node) {
    if (activation_.kind != Kind::None) return false;
    if (node.is("reshape")) return true;
    if (const std::optional<ops::Activation> activation = activation_of(node)) {
      activation_ = *activation;
      return true;
    }
    if (residual_) return false;
    if (node.is("batch_norm")) return node.input() == result_ && absorb_batch_norm(node);
    if (!node.is("add") && !node.is("mul")) return false;
    const Value other = other_operand(node, result_);
    if (node.is("mul"))
      return is_per_channel(other) && other.constant() && absorb_affine(numbers_of(other, 1), numbers_of(Value(), 0));
    if (is_per_channel(other) && count_of(other) == channels_ && !bias_ && biases_.empty()) {
      bias_ = other;
      return true;
    }
    if (is_per_channel(other) && other.constant() && absorb_affine(numbers_of(Value(), 1), numbers_of(other, 0)))
      return true;
    if (count_of(other) == count_of(result_)) residual_ = other;
    return static_cast<bool>(residual_);
  }

  /// Whether an axis of the result so far, counted from the end, runs over the product's channels.
  bool is_channel_axis(int64_t from_end) const {
    const Dims dims = result_.dims();
    if (from_end > std::ssize(dims) || *(dims.end() - from_end) != channels_) return false;
    const Dims own = product_.output().dims();
    return element_count(std::span(dims).last(from_end - 1)) ==
           (channels_last_ ? 1 : element_count(std::span(own).subspan(2)));
  }

  /// Whether `value` broadcasts over the result as one number, or as one for each channel.
  bool is_per_channel(Value value) const {
    const Dims dims = value.dims();
    const auto axis = std::ranges::find(dims, channels_);
    return count_of(value) == 1 ||
           (count_of(value) == channels_ && axis != dims.end() && is_channel_axis(dims.end() - axis));
  }

  Numbers numbers_of(Value constant, double otherwise) const {
    Numbers numbers = constant ? constant.constant().reals() : Numbers{otherwise};
    numbers.resize(channels_, Numbers::value_type{numbers[0]});
    return numbers;
  }

  bool absorb_batch_norm(const Node& node) {
    const auto attributes = ops::BatchNormAttributes::of(node);
    const auto is_known = [](Value value) { return !value || value.constant(); };
    if (!is_channel_axis(result_.rank() - normalize_axis(attributes.axis, result_.rank())) ||
        !std::all_of(node.inputs().begin() + 1, node.inputs().end(), is_known)) {
      return false;
    }
    const Numbers mean = numbers_of(node.input(1), 0);
    const Numbers variance = numbers_of(node.input(2), 1);
    Numbers factors = numbers_of(node.input(3), 1);
    Numbers terms = numbers_of(node.input(4), 0);
    for (int64_t i = 0; i < channels_; ++i) {
      factors[i] /= std::sqrt(variance[i] + attributes.epsilon);
      terms[i] -= mean[i] * factors[i];
    }
    return absorb_affine(factors, terms);
  }

  /// Follows the result by `* factors + terms`, unless a number that is not finite would come of it.
  bool absorb_affine(const Numbers& factors, const Numbers& terms) {
    if (!combines_ || (bias_ && !bias_.constant())) return false;
    Numbers scales = scales_.empty() ? numbers_of(Value(), 1) : scales_;
    Numbers biases = bias_ || biases_.empty() ? numbers_of(bias_, 0) : biases_;
    for (int64_t i = 0; i < channels_; ++i) {
      scales[i] *= factors[i];
      biases[i] = biases[i] * factors[i] + terms[i];
      if (!std::isfinite(static_cast<float>(scales[i])) || !std::isfinite(static_cast<float>(biases[i]))) return false;
    }
    scales_ = scales;
    biases_ = biases;
    bias_ = {};
    return true;
  }

  const Node& product_;
  Value result_;
  bool channels_last_;
  int64_t channels_;
  bool combines_;
  /// The bias is a value of the source's, or numbers that several steps came to, or neither.
  Value bias_;
  Numbers biases_;
  Numbers scales_;
  Value residual_;
  ops::Activation activation_;
};

class EpilogueRewriter final : public Rewriter {
 public:
  EpilogueRewriter(const Graph& source, Graph& target, const Device& device) : Rewriter(source, target) {
    const Uses uses(source);
    for (const Node* node : source.main().nodes) {
      if (can_fuse(*node, device)) grow(*node, uses);
    }
  }

 private:
  /// Float64 is left alone, so that the runs that judge rounding do not rest on this pass.
  static bool can_fuse(const Node& node, const Device& device) {
    const bool is_linear =
        node.is("matmul") && node.input(1).rank() == 2 && !ops::MatmulAttributes::of(node).transpose_a;
    if ((!is_linear && !node.is("conv")) || has_empty_tensor(node) || node.output().dtype() == DType::F64) return false;
    return device.dtypes(is_linear ? ops::fused_linear_op() : ops::fused_conv_op()).contains(node.output().dtype());
  }

  void grow(const Node& product, const Uses& uses) {
    Fusion fusion(product);
    absorbed_.insert(&product);
    while (true) {
      const Value before = fusion.result();
      const Node* reader = uses.only_reader(before);
      if (reader != nullptr ? absorbed_.contains(reader) || !fusion.absorb(*reader) : !fusion.absorb_leaky_relu(uses))
        break;
      absorbed_.insert(uses.readers(before).begin(), uses.readers(before).end());
    }
    ending_at_.emplace(fusion.result().producer(), Planned{product.origin(), fusion});
  }

  /// A fusion is built where its last node stood, by when its residual has been computed.
  void rewrite(const Node& node) override {
    if (const auto found = ending_at_.find(&node); found != ending_at_.end()) {
      const Graph::OriginScope origin(target(), found->second.origin);
      map(node.output(), found->second.fusion.build(*this));
    } else if (!absorbed_.contains(&node)) {
      Rewriter::rewrite(node);
    }
  }

  struct Planned {
    OriginPtr origin;
    Fusion fusion;
  };

  std::unordered_set<const Node*> absorbed_;
  std::unordered_map<const Node*, Planned> ending_at_;
};

}  // namespace

void fuse_epilogues(const Graph& source, Graph& target, const Device& device) {
  EpilogueRewriter(source, target, device).run();
}

}  // namespace lockstep::passes
