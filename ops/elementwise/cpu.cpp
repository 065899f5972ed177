// One kernel serves a lone elementwise op, a cast and a chain. It takes the result a tile at a time, and runs
// each step over the whole tile while that lies in the first cache.
#include <array>

#include "ops/cpu/box.h"
#include "ops/cpu/kernels.h"
#include "ops/fused/program.h"
#include "ops/movement/ops.h"
#include "ops/plain.h"
#include "ops/registry.h"

namespace lockstep::cpu {
namespace {

constexpr int64_t kTile = 1024;
/// Holds a tile of any real dtype.
constexpr int64_t kBufferBytes = kTile * 8;
/// What a scalar loop costs beside a vector loop, for the choice of how many threads to use.
constexpr int64_t kScalarCost = 8;

/// The dtype that has loops for `dtype`'s formulas.
DType loop_dtype(DType dtype) {
  if (is_half(dtype)) return DType::F32;
  return is_integer(dtype) && dtype != DType::U64 ? DType::I64 : dtype;
}

/// A loop over one tile. Without a loop it is a cast that `convert_elements` makes.
struct Instruction {
  ops::ElementLoop loop = nullptr;
  /// Slots: first the node's inputs, then the instructions.
  std::vector<int> operands;
  DType from = DType::F32;
  DType to = DType::F32;
  int buffer = 0;
};

/// Turns a program into instructions, with casts around the steps whose dtype has no loops.
class Compiler {
 public:
  Compiler(const Node& node, const VectorKernels* vectors) : vectors_(vectors), inputs_(std::ssize(node.inputs())) {
    std::vector<int> slots;
    for (const Value input : node.inputs()) {
      slots.push_back(static_cast<int>(dtypes_.size()));
      dtypes_.push_back(input.dtype());
    }
    for (const ops::ChainStep& step : ops::program_of(node)) {
      std::vector<int> operands;
      for (const int operand : step.operands) operands.push_back(slots[operand]);
      slots.push_back(step.op->elementwise ? add_formula(step, operands) : add_cast(operands[0], step.dtype));
    }
    assign_buffers();
  }

  std::vector<Instruction> instructions;
  int buffers = 0;
  int64_t cost = 0;

 private:
  int add(Instruction instruction, bool is_vector) {
    cost += is_vector ? 1 : kScalarCost;
    dtypes_.push_back(instruction.to);
    instructions.push_back(std::move(instruction));
    return static_cast<int>(dtypes_.size()) - 1;
  }

  int add_cast(int slot, DType to) {
    const ops::ElementLoop loop = vectors_ != nullptr ? vectors_->cast_loop(dtypes_[slot], to) : nullptr;
    return add({loop, {slot}, dtypes_[slot], to}, loop != nullptr);
  }

  int converted(int slot, DType to) { return dtypes_[slot] == to ? slot : add_cast(slot, to); }

  int add_formula(const ops::ChainStep& step, std::vector<int> operands) {
    for (int& operand : operands) operand = converted(operand, loop_dtype(dtypes_[operand]));
    const DType dtype = dtypes_[operands.back()];
    const ops::Formula formula = ops::formula_of(*step.op);
    const ops::ElementLoop vector =
        vectors_ != nullptr && dtype == DType::F32 ? vectors_->element_loop(formula) : nullptr;
    const ops::ElementLoop loop = vector != nullptr ? vector : ops::element_loop(formula, dtype);
    if (loop == nullptr) throw Error::unsupported("{} does not take {}", step.op->name, dtype);
    return converted(add({loop, operands, dtype, loop_dtype(step.dtype)}, vector != nullptr), step.dtype);
  }

  /// An instruction takes the first buffer whose content nothing reads from here on.
  void assign_buffers() {
    std::vector<size_t> last_read(dtypes_.size());
    for (size_t i = 0; i < instructions.size(); ++i) {
      for (const int operand : instructions[i].operands) last_read[operand] = i;
    }
    std::vector<size_t> busy_until;
    for (size_t i = 0; i + 1 < instructions.size(); ++i) {
      const auto free = std::ranges::find_if(busy_until, [&](size_t until) { return until < i; });
      instructions[i].buffer = static_cast<int>(free - busy_until.begin());
      if (free == busy_until.end()) busy_until.emplace_back();
      busy_until[instructions[i].buffer] = last_read[inputs_ + i];
    }
    buffers = static_cast<int>(busy_until.size());
  }

  const VectorKernels* vectors_;
  int64_t inputs_;
  /// By slot.
  std::vector<DType> dtypes_;
};

class TiledKernel {
 public:
  explicit TiledKernel(const Request& request) : threads_(request.threads), code_(request.node, request.vectors) {
    const Node& node = request.node;
    dims_ = node.output().dims();
    std::vector<Dims> strides;
    for (const Value input : node.inputs()) strides.push_back(ops::broadcast_strides(input.dims(), dims_));
    merge_axes(dims_, strides);

    axis_ = dims_.size() - 1;
    while (axis_ > 0 && inner_ * dims_[axis_] <= kTile) inner_ *= dims_[axis_--];
    chunk_ = std::min(kTile / inner_, dims_[axis_]);
    chunks_ = divide_up(dims_[axis_], chunk_);
    tiles_ = element_count(std::span(dims_).first(axis_)) * chunks_;
    for (size_t i = 0; i < strides.size(); ++i)
      operands_.push_back(plan_operand(strides[i], size_of(node.input(i).dtype()), request.vectors));
    buffers_ = layout_.add<std::byte>(code_.buffers * kBufferBytes, threads_.count());
  }

  int64_t scratch_bytes() const { return layout_.bytes(); }

  void operator()(const KernelCall& call) const {
    threads_.split(tiles_, chunk_ * inner_ * code_.cost,
                   [&](Range tiles, int thread) { run_tiles(call, tiles, thread); });
  }

 private:
  struct Operand {
    /// In bytes.
    Dims strides;
    /// Where a tile's elements are not adjacent: how a whole tile and a row's last one are spread into `buffer`.
    std::vector<BoxCopy> spreads;
    ScratchArray<std::byte> buffer;
  };

  Operand plan_operand(const Dims& strides, int64_t bytes, const VectorKernels* vectors) {
    Operand operand{strides};
    for (int64_t& stride : operand.strides) stride *= bytes;
    const auto first = static_cast<int64_t>(axis_);
    const Dims own(strides.begin() + first, strides.end());
    Dims tile(dims_.begin() + first, dims_.end());
    if (own == dense_strides(tile)) return operand;
    for (const int64_t length : {chunk_, dims_[axis_] - (chunks_ - 1) * chunk_}) {
      tile[0] = length;
      operand.spreads.emplace_back(tile, bytes, own, dense_strides(tile), vectors);
    }
    operand.buffer = layout_.add<std::byte>(chunk_ * inner_ * bytes, threads_.count());
    return operand;
  }

  void run_tiles(const KernelCall& call, Range tiles, int thread) const {
    std::vector<const void*> slots(operands_.size() + code_.instructions.size());
    // A scalar, or a row that every tile repeats, is spread only once.
    std::array<const std::byte*, ops::kMaxChainOperands> spread_from{};
    std::array<const std::byte*, ops::kMaxChainOperands> row_start{};
    const int64_t result_bytes = size_of(call.output().dtype());
    for (int64_t tile = tiles.begin, row = tile / chunks_, chunk = tile % chunks_; tile < tiles.end; ++tile) {
      if (tile == tiles.begin || chunk == 0) find_row(call, row, row_start);
      const int64_t first = chunk * chunk_;
      const int64_t length = std::min(chunk_, dims_[axis_] - first);
      for (size_t i = 0; i < operands_.size(); ++i) {
        const Operand& operand = operands_[i];
        const std::byte* source = row_start[i] + first * operand.strides[axis_];
        slots[i] = operand.spreads.empty() ? source : operand.buffer.in(call, thread);
        if (operand.spreads.empty() || spread_from[i] == source) continue;
        operand.spreads[length == chunk_ ? 0 : 1].run(source, operand.buffer.in(call, thread));
        spread_from[i] = length == chunk_ ? source : nullptr;
      }
      run_code(slots, buffers_.in(call, thread),
               call.output().data() + (row * dims_[axis_] + first) * inner_ * result_bytes, length * inner_);
      if (++chunk < chunks_) continue;
      chunk = 0;
      ++row;
    }
  }

  /// Where each operand starts for a place along the axes that lie outside the tiles.
  void find_row(const KernelCall& call, int64_t row, std::span<const std::byte*> starts) const {
    for (size_t i = 0; i < operands_.size(); ++i) starts[i] = call.input(i).data();
    for (size_t axis = axis_; axis-- > 0; row /= dims_[axis]) {
      for (size_t i = 0; i < operands_.size(); ++i) starts[i] += row % dims_[axis] * operands_[i].strides[axis];
    }
  }

  void run_code(std::vector<const void*>& slots, std::byte* buffers, std::byte* result, int64_t count) const {
    size_t slot = operands_.size();
    for (const Instruction& instruction : code_.instructions) {
      std::array<const void*, 3> operands{};
      for (size_t i = 0; i < instruction.operands.size(); ++i) operands[i] = slots[instruction.operands[i]];
      void* const target = slot + 1 == slots.size() ? result : buffers + instruction.buffer * kBufferBytes;
      if (instruction.loop != nullptr) {
        instruction.loop(operands.data(), target, count);
      } else {
        convert_elements(instruction.from, operands[0], instruction.to, target, count);
      }
      slots[slot++] = target;
    }
  }

  Threads threads_;
  Compiler code_;
  /// The result's, merged. A tile is `chunk_` places along `axis_`, each of `inner_` elements.
  Dims dims_;
  size_t axis_ = 0;
  int64_t inner_ = 1;
  int64_t chunk_ = 1;
  int64_t chunks_ = 1;
  int64_t tiles_ = 1;
  std::vector<Operand> operands_;
  ScratchLayout layout_;
  ScratchArray<std::byte> buffers_;
};

Kernel tiled(const Request& request) {
  if (is_complex(request.node.input().dtype()) || is_complex(request.node.output().dtype())) return {};
  TiledKernel kernel(request);
  const int64_t scratch_bytes = kernel.scratch_bytes();
  return {std::move(kernel), scratch_bytes, "tiled"};
}

}  // namespace

void add_elementwise_kernels(KernelTable& table) {
  for (const OpDef* op : ops::all_ops()) {
    if (op->elementwise && op->plugin.empty()) table.add(*op, {tiled});
  }
  table.add(ops::cast_op(), {tiled});
  table.add(ops::chain_op(), {tiled});
}

}  // namespace lockstep::cpu
