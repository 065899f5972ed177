// A step of a few sequences takes as long as the weights take to arrive. So each thread keeps to its own units, and
// goes through their weights forward and backward in turn: what it read last is still in its cache.
#include <array>

#include "core/system/machine.h"
#include "ops/cpu/product.h"
#include "ops/recurrent/sizes.h"

namespace lockstep::cpu {
namespace {

using Cell = ops::FusedRecurrentAttributes::Cell;
using ops::Formula;

/// The units of one gate that are multiplied at a time.
constexpr int64_t kChunk = 128;
/// With this many sequences for each thread, the products no longer wait for the weights.
constexpr int64_t kManySequences = 24;

class Recurrence {
 public:
  explicit Recurrence(const Request& request)
      : threads_(request.threads),
        vectors_(request.vectors),
        cell_(ops::FusedRecurrentAttributes::of(request.node).cell),
        gates_(ops::gate_count(cell_)),
        sizes_(request.node),
        panels_{sizes_.units, sizes_.units, vectors_->panel_width},
        weight_(request, 2, "gates", gates_ * panels_.floats(),
                packer_of(request, panels_, gates_, /*transposed=*/true), layout_),
        sums_(layout_.add<float>(sizes_.batch * sizes_.width)) {
    const int64_t weights = gates_ * panels_.floats();
    const int64_t threads = threads_.count();
    const bool weights_fit = weights * static_cast<int64_t>(sizeof(float)) <= l2_cache_bytes() / 2;
    // Threads that share the sequences never wait for each other.
    if (sizes_.batch >= (weights_fit ? threads : kManySequences * threads)) {
      sequence_parts_ = threads;
    } else {
      unit_parts_ = std::min({threads, panels_.count(), threads_.tasks_for(divide_up(sizes_.batch, 4) * weights / 4)});
    }
  }

  Kernel kernel() const { return {*this, layout_.bytes(), "recurrent"}; }

  void operator()(const KernelCall& call) const {
    const float* weights = weight_.in(call);
    float* const last = call.output(1).data<float>();
    std::copy_n(call.input(1).data<float>(), call.input(1).count(), last);
    threads_.run(sequence_parts_, [&](int64_t share, int /*thread*/) {
      const Range sequences = Range{0, sizes_.batch}.part(share, sequence_parts_);
      for (int64_t step = 0; step < sizes_.length; ++step) {
        threads_.run(unit_parts_, [&](int64_t part, int /*thread*/) {
          const Range own = Range{0, panels_.count()}.part(part, unit_parts_);
          advance(call, weights, step, sequences,
                  {own.begin * panels_.width, std::min(own.end * panels_.width, sizes_.units)});
        });
      }
    });
    std::copy_n(hidden_before(call, sizes_.length), sizes_.batch * sizes_.units, last);
  }

 private:
  const float* hidden_before(const KernelCall& call, int64_t step) const {
    if (step == 0) return call.input(1).data<float>();
    return call.output().data<float>() + sizes_.position_of(step - 1) * sizes_.batch * sizes_.units;
  }

  void advance(const KernelCall& call, const float* weights, int64_t step, Range sequences, Range units) const {
    const int64_t first_row = sizes_.position_of(step) * sizes_.batch;
    const float* from_input = call.input().data<float>() + first_row * sizes_.width;
    const float* hidden = hidden_before(call, step);
    const Epilogue epilogue = {.bias = floats_of(call.input(3)), .residual = cell_ == Cell::Gru ? nullptr : from_input};
    const int64_t chunks = divide_up(units.size(), kChunk);
    const auto item_at = [&](int64_t i) { return step % 2 == 0 ? i : gates_ * chunks - 1 - i; };
    for (int64_t i = 0; i < gates_ * chunks; ++i) {
      const int64_t item = item_at(i);
      const int64_t next = item_at(std::min(i + 1, gates_ * chunks - 1));
      const int64_t column = item / chunks * sizes_.units;
      const Product product = {{.data = hidden, .stride = sizes_.units, .run_length = sizes_.units},
                               weights + item / chunks * panels_.floats(),
                               panels_.stride(),
                               sums_.in(call) + column,
                               sizes_.width,
                               epilogue.from(column, column)};
      vectors_->multiply(
          product, sequences, units.block(item % chunks, kChunk),
          weights + next / chunks * panels_.floats() + units.block(next % chunks, kChunk).begin * panels_.depth);
    }
    for (int64_t row = sequences.begin; row < sequences.end; ++row) {
      const int64_t gates_at = row * sizes_.width + units.begin;
      const int64_t at = row * sizes_.units + units.begin;
      float* const next = call.output().data<float>() + first_row * sizes_.units + at;
      float* const sums = sums_.in(call) + gates_at;
      if (cell_ == Cell::Lstm) {
        finish_lstm(sums, call.output(1).data<float>() + sizes_.batch * sizes_.units + at, next, units.size());
      } else if (cell_ == Cell::Gru) {
        finish_gru(sums, from_input + gates_at, hidden + at, next, units.size());
      } else {
        apply(cell_ == Cell::Tanh ? Formula::Tanh : Formula::Relu, {sums}, next, units.size());
      }
    }
  }

  /// The loops of the separate ops, so that each step rounds as they would.
  float* apply(Formula formula, std::array<const void*, 2> operands, float* y, int64_t count) const {
    vectors_->element_loop(formula)(operands.data(), y, count);
    return y;
  }

  void finish_lstm(float* sums, float* memory, float* next, int64_t count) const {
    const auto gate = [&](int64_t number, Formula formula) {
      return apply(formula, {sums + number * sizes_.units}, sums + number * sizes_.units, count);
    };
    float* const input = gate(0, Formula::Sigmoid);
    apply(Formula::Mul, {gate(1, Formula::Sigmoid), memory}, memory, count);
    apply(Formula::Mul, {input, gate(2, Formula::Tanh)}, input, count);
    apply(Formula::Add, {memory, input}, memory, count);
    apply(Formula::Tanh, {memory}, input, count);
    apply(Formula::Mul, {gate(3, Formula::Sigmoid), input}, next, count);
  }

  void finish_gru(float* sums, const float* from_input, const float* hidden, float* next, int64_t count) const {
    const auto gate = [&](int64_t number, Formula formula) {
      float* const own = sums + number * sizes_.units;
      return apply(formula, {apply(Formula::Add, {from_input + number * sizes_.units, own}, own, count)}, own, count);
    };
    float* const fresh = sums + 2 * sizes_.units;
    apply(Formula::Mul, {gate(0, Formula::Sigmoid), fresh}, fresh, count);
    apply(Formula::Sub, {hidden, gate(2, Formula::Tanh)}, sums, count);
    apply(Formula::Mul, {sums, gate(1, Formula::Sigmoid)}, sums, count);
    apply(Formula::Add, {sums, fresh}, next, count);
  }

  Threads threads_;
  const VectorKernels* vectors_;
  Cell cell_;
  int64_t gates_;
  ops::RecurrentSizes sizes_;
  /// Of one gate.
  Panels panels_;
  ScratchLayout layout_;
  PackedWeight weight_;
  ScratchArray<float> sums_;
  /// One of the two is 1.
  int64_t sequence_parts_ = 1;
  int64_t unit_parts_ = 1;
};

Kernel recurrent(const Request& request) { return request.is_vector_float() ? Recurrence(request).kernel() : Kernel(); }

}  // namespace

void add_recurrent_kernels(KernelTable& table) { table.add(ops::fused_recurrent_op(), {recurrent}); }

}  // namespace lockstep::cpu
