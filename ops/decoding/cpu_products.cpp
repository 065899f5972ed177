// A product of a few rows takes as long as its weights take to arrive from memory. So they are read once, in the order
// and the dtype that they are stored in, and each thread streams its own part of them.
#include "ops/build.h"
#include "ops/decoding/cpu.h"
#include "ops/decoding/ops.h"

namespace lockstep::cpu {
namespace {

/// Beyond these the packed product is faster. For half types it needs a float32 copy of the weights first.
constexpr int64_t kMostRows = 8;
constexpr int64_t kMostHalfRows = 32;
/// Shorter rows spend their time on adding up lanes.
constexpr int64_t kLeastDepth = 64;
/// The columns that are finished at a time.
constexpr int64_t kBlock = 64;
/// Threads share the columns in these units, so that no two write to one cache line.
constexpr int64_t kColumnUnit = 16;

class FewRows {
 public:
  FewRows(const Request& request, const ops::Activation& activation)
      : threads_(request.threads),
        form_(request),
        activation_(activation),
        multiply_(request.vectors->element_loop(ops::Formula::Mul)),
        add_(request.vectors->element_loop(ops::Formula::Add)),
        is_gated_(request.node.is("gated_linear")),
        depth_(request.node.input().dims().back()),
        columns_(request.node.output().dims().back()),
        rows_(element_count(request.node.output().dims()) / columns_),
        x_(layout_.add<float>(rows_ * depth_)),
        sums_(layout_.add<float>(2 * rows_ * kBlock, threads_.count())) {}

  Kernel kernel() const { return {*this, layout_.bytes(), "streamed"}; }

  void operator()(const KernelCall& call) const {
    const float* x = form_.read(call.input(), 0, rows_ * depth_, x_.in(call));
    threads_.split(divide_up(columns_, kColumnUnit), kColumnUnit * depth_, [&](Range units, int thread) {
      const Range own = {units.begin * kColumnUnit, std::min(units.end * kColumnUnit, columns_)};
      for (int64_t block = 0; block < divide_up(own.size(), kBlock); ++block)
        run_block(call, x, own.block(block, kBlock), sums_.in(call, thread));
    });
  }

 private:
  void run_block(const KernelCall& call, const float* x, Range columns, float* sums) const {
    const int64_t count = columns.size();
    float* const others = sums + rows_ * kBlock;
    const auto project = [&](const Tensor& weight, float* y) {
      const std::byte* first = weight.data() + columns.begin * depth_ * size_of(weight.dtype());
      form_.loops().dot_rows({x, depth_, rows_, {first, depth_, count, depth_}, y, kBlock});
    };
    project(call.input(1), sums);
    if (is_gated_) project(call.input(2), others);

    for (int64_t row = 0; row < rows_; ++row) {
      float* const y = sums + row * kBlock;
      float* const other = others + row * kBlock;
      const int64_t place = row * columns_ + columns.begin;
      const auto combine = [&](ops::ElementLoop loop, const float* operand) {
        const void* const operands[] = {y, operand};
        loop(operands, y, count);
      };
      const auto take_in = [&](ops::ElementLoop loop, ops::FusedOperand input, int64_t first) {
        if (!is_gated_ && call.input(input)) combine(loop, form_.read(call.input(input), first, count, other));
      };
      take_in(multiply_, ops::kScale, columns.begin);
      take_in(add_, ops::kBias, columns.begin);
      take_in(add_, ops::kResidual, place);
      form_.loops().activate(activation_, y, count);
      if (is_gated_) combine(multiply_, other);
      form_.write(y, count, call.output(), place);
    }
  }

  Threads threads_;
  FloatForm form_;
  ops::Activation activation_;
  ops::ElementLoop multiply_;
  ops::ElementLoop add_;
  bool is_gated_;
  int64_t depth_;
  int64_t columns_;
  int64_t rows_;
  ScratchLayout layout_;
  ScratchArray<float> x_;
  ScratchArray<float> sums_;
};

/// `weight_count` operands follow the rows.
template <typename Attributes>
Kernel streamed(const Request& request, size_t weight_count) {
  const Node& node = request.node;
  auto attributes = Attributes::of(node);
  if (attributes.transposed) return FewRows(request, ops::Activation::of(attributes)).kernel();
  if (!is_half(request.dtype()) || !node.input(1).constant()) return {};
  // A weight of [inputs, outputs] is turned once.
  attributes.transposed = true;
  return compose(request, [&](Values inputs) {
    for (size_t i = 1; i <= weight_count; ++i) inputs[i] = ops::transposed(inputs[i]);
    return inputs[0].graph().add(node.op(), inputs, attributes.encode()).outputs();
  });
}

}  // namespace

Kernel few_rows(const Request& request) {
  const Dims x = request.node.input().dims();
  const int64_t rows = element_count(x) / x.back();
  if (!FloatForm(request) || x.back() < kLeastDepth || rows > (is_half(request.dtype()) ? kMostHalfRows : kMostRows))
    return {};
  // A constant in float32 is packed for the prompt anyway, and that copy streams a little faster.
  if (request.dtype() == DType::F32 && request.node.input(1).constant()) return {};
  if (!request.node.is("gated_linear")) return streamed<ops::FusedLinearAttributes>(request, 1);
  // Only a GPU's plans give it a norm.
  return request.node.input(3) ? Kernel() : streamed<ops::GatedLinearAttributes>(request, 2);
}

}  // namespace lockstep::cpu
