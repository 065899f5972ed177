// One kernel runs every elementwise op and every chain of them, by interpreting a short program. Values wait in
// shared memory between steps, which is far from the bottleneck: device memory is.

#include <optional>
#include <tuple>

#include "ops/cuda/elements.cuh"
#include "ops/cuda/fast_math.cuh"
#include "ops/cuda/indices.cuh"
#include "ops/cuda/kernel_table.h"
#include "ops/cuda/launch.cuh"
#include "ops/formula_list.h"
#include "ops/fused/ops.h"
#include "ops/fused/program.h"
#include "ops/registry.h"

namespace lockstep::cuda {
namespace {

/// A thread has a few groups of so many neighbouring elements. More groups share the cost of interpreting.
constexpr int kItems = 4;
template <typename T>
constexpr int kMostGroups = std::is_same_v<T, float> ? 4 : 1;
constexpr int kMaxArity = 3;

/// How a thread's neighbouring elements lie in an operand.
enum class Access : uint8_t { Dense, Scalar, Rows, Repeated, Scattered };

struct Operand {
  void* data;
  DType dtype;
  Access access;
};

struct Step {
  bool is_cast;
  ops::Formula formula;
  DType operand_dtype;
  DType dtype;
  uint8_t operands[kMaxArity];
  uint8_t result;
};

/// Operand i starts in slot i.
struct Chain {
  int64_t count;
  int groups;
  int operand_count;
  int step_count;
  Operand operands[ops::kMaxChainOperands];
  Step steps[ops::kMaxChainSteps];
  Operand result;
  Layout<ops::kMaxChainOperands> layout;
  Fault division_by_zero;
};

/// A thread's values. Those of neighbouring threads lie side by side, here as in the tensors.
template <typename T>
class Slots {
 public:
  using Group = Pack<T, kItems>;

  __device__ explicit Slots(const Chain& chain)
      : own_(shared_memory<Group>() + threadIdx.x),
        slot_stride_(chain.groups * blockDim.x),
        first_((int64_t{blockIdx.x} * slot_stride_ + threadIdx.x) * kItems),
        groups_(chain.groups) {
    is_whole_ = first(groups_ - 1) + kItems <= chain.count;
    while (!is_whole_ && groups_ > 0 && first(groups_ - 1) >= chain.count) --groups_;
  }

  __device__ int groups() const { return groups_; }
  /// Whether the tensor's end lies beyond all of the thread's elements.
  __device__ bool is_whole() const { return is_whole_; }
  __device__ int64_t first(int group) const { return first_ + group * blockDim.x * kItems; }
  __device__ Group& at(int slot, int group) const { return own_[slot * slot_stride_ + group * blockDim.x]; }

 private:
  Group* own_;
  int slot_stride_;
  int64_t first_;
  int groups_;
  bool is_whole_;
};

/// `Elements::visit`, but a float may hold a bool too.
template <typename T, typename Visitor>
__device__ void visit_operand(const Operand& operand, Visitor visitor) {
  if (std::is_floating_point_v<T> && operand.dtype == DType::Bool) return visitor(static_cast<bool*>(operand.data));
  Elements<T>(operand.data, operand.dtype).visit(visitor);
}

template <typename T>
__device__ void load_operand(const Chain& chain, int slot, const Slots<T>& slots) {
  const Operand& operand = chain.operands[slot];
  const Access access = operand.access;
  const auto offset_of = [&](int64_t element) {
    return access == Access::Dense ? element : access == Access::Scalar ? 0 : chain.layout.offset(element, slot);
  };
  if (access == Access::Rows || (access == Access::Dense && slots.is_whole())) {
    int64_t offsets[kMostGroups<T>];
    for (int group = 0; group < kMostGroups<T>; ++group)
      offsets[group] = offset_of(slots.first(min(group, slots.groups() - 1)));
    return visit_operand<T>(operand, [&]<typename Stored>(Stored* data) {
      Pack<Stored, kItems> packs[kMostGroups<T>];
      for (int group = 0; group < kMostGroups<T>; ++group) packs[group] = load_pack<kItems>(data + offsets[group]);
#pragma unroll
      for (int group = 0; group < kMostGroups<T>; ++group) {
        Pack<T, kItems> values;
        for (int item = 0; item < kItems; ++item) values[item] = Elements<T>::widen(packs[group][item]);
        if (group < slots.groups()) slots.at(slot, group) = values;
      }
    });
  }
  const bool is_repeated = access == Access::Scalar || access == Access::Repeated;
#pragma unroll 1
  for (int item = 0; item < slots.groups() * kItems; item += is_repeated ? kItems : 1) {
    // Beyond the end, the last element stands in. Any other value might divide by zero.
    const int64_t offset = offset_of(std::min(slots.first(item / kItems) + item % kItems, chain.count - 1));
    T value;
    visit_operand<T>(operand, [&](auto* data) { value = Elements<T>::widen(data[offset]); });
    if (is_repeated) {
      slots.at(slot, item / kItems) = {value, value, value, value};
    } else {
      slots.at(slot, item / kItems)[item % kItems] = value;
    }
  }
}

template <typename T>
__device__ void store_result(const Chain& chain, const Slots<T>& slots) {
  const int slot = chain.steps[chain.step_count - 1].result;
  visit_operand<T>(chain.result, [&]<typename Stored>(Stored* data) {
#pragma unroll 1
    for (int group = 0; group < slots.groups(); ++group) {
      const int64_t first = slots.first(group);
      if (slots.is_whole()) {
        store_pack(data + first, typename Slots<T>::Group(slots.at(slot, group)));
        continue;
      }
#pragma unroll 1
      for (int item = 0; item < kItems && first + item < chain.count; ++item)
        data[first + item] = static_cast<Stored>(slots.at(slot, group)[item]);
    }
  });
}

template <typename Formula, typename... Listed>
constexpr bool kIsAmong = (std::is_same_v<Formula, Listed> || ...);

namespace formulas = ops::formulas;

template <typename Formula>
constexpr bool kHasFormForHalf = !std::is_base_of_v<Formula, ForHalf<Formula>>;

/// The formulas that models are full of. Unrolling all would take too long to compile.
template <typename Formula>
constexpr bool kIsUnrolled =
    kHasFormForHalf<Formula> ||
    kIsAmong<Formula, formulas::Add, formulas::Sub, formulas::Mul, formulas::Div, formulas::Neg, formulas::Relu,
             formulas::Maximum, formulas::Minimum, formulas::Clamp, formulas::Hardtanh, formulas::Where,
             formulas::Greater, formulas::Less, formulas::Exp, formulas::Tanh>;

/// Gives `Function` values held as `T` that stand for an `Element` each.
template <typename Formula, typename Function, typename Element, typename T>
__device__ void map_groups(const Chain& chain, const Step& step, const Slots<T>& slots) {
#pragma unroll 1
  for (int group = 0; group < slots.groups(); ++group) {
    Pack<T, kItems> values[Formula::kArity];
    for (int i = 0; i < Formula::kArity; ++i) values[i] = slots.at(step.operands[i], group);
    // Registers have no addresses, so a loop takes the first item and moves the others up.
#pragma unroll(std::is_same_v<Element, float>&& kIsUnrolled<Formula> ? kItems : 1)
    for (int item = 0; item < kItems; ++item) {
      const auto operand = [&](int index) { return static_cast<Element>(values[index][0]); };
      if constexpr (Formula::kDivides && std::is_integral_v<Element>) {
        if (operand(1) == 0) raise(chain.division_by_zero);
      }
      T result;
      if constexpr (Formula::kArity == 1) {
        result = static_cast<T>(Function::apply(operand(0)));
      } else if constexpr (Formula::kArity == 2) {
        result = static_cast<T>(Function::apply(operand(0), operand(1)));
      } else {
        result = static_cast<T>(Function::apply(operand(0), operand(1), operand(2)));
      }
      for (Pack<T, kItems>& pack : values) pack = {pack[1], pack[2], pack[3], result};
    }
    slots.at(step.result, group) = values[0];
  }
}

template <typename Formula, typename Element, typename T>
__device__ void apply_formula(const Chain& chain, const Step& step, const Slots<T>& slots) {
  if constexpr (std::is_same_v<Element, float> && kHasFormForHalf<Formula>) {
    if (step.dtype != DType::F32) return map_groups<Formula, ForHalf<Formula>, Element>(chain, step, slots);
  }
  if constexpr (Formula::template kTakes<Element>) map_groups<Formula, Formula, Element>(chain, step, slots);
}

/// Finds the step's formula among those from `First` up to `End`, by halving.
template <typename Element, int First, int End, typename T, typename... Formulas>
__device__ void apply_one_of(ops::FormulaList<Formulas...> all, const Chain& chain, const Step& step,
                             const Slots<T>& slots) {
  constexpr int kMiddle = (First + End) / 2;
  if constexpr (End - First == 1) {
    apply_formula<std::tuple_element_t<First, std::tuple<Formulas...>>, Element>(chain, step, slots);
  } else if (static_cast<int>(step.formula) < kMiddle) {
    apply_one_of<Element, First, kMiddle>(all, chain, step, slots);
  } else {
    apply_one_of<Element, kMiddle, End>(all, chain, step, slots);
  }
}

template <typename T, typename... Formulas>
__device__ void run_step(ops::FormulaList<Formulas...> all, const Chain& chain, const Step& step,
                         const Slots<T>& slots) {
  constexpr int kCount = sizeof...(Formulas);
  if (step.is_cast) {
#pragma unroll 1
    for (int group = 0; group < slots.groups(); ++group)
      slots.at(step.result, group) = slots.at(step.operands[0], group);
  } else if (step.operand_dtype == DType::Bool) {
    apply_one_of<bool, 0, kCount>(all, chain, step, slots);
  } else if (std::is_integral_v<T> && step.operand_dtype == DType::U64) {
    if constexpr (std::is_integral_v<T>) apply_one_of<uint64_t, 0, kCount>(all, chain, step, slots);
  } else {
    apply_one_of<T, 0, kCount>(all, chain, step, slots);
  }
}

template <typename T>
__global__ void __launch_bounds__(kBlock) chain_kernel(const __grid_constant__ Chain chain) {
  const Slots<T> slots(chain);
  if (slots.groups() == 0) return;
#pragma unroll 1
  for (int slot = 0; slot < chain.operand_count; ++slot) load_operand(chain, slot, slots);
#pragma unroll 1
  for (int index = 0; index < chain.step_count; ++index) {
    const Step& step = chain.steps[index];
    run_step(ops::AllFormulas{}, chain, step, slots);
    // The store rounds the last step.
    if (index + 1 == chain.step_count || (std::is_same_v<T, float> && step.dtype == DType::F32)) continue;
    visit_operand<T>({nullptr, step.dtype, Access::Dense}, [&]<typename Stored>(Stored*) {
#pragma unroll 1
      for (int group = 0; group < slots.groups(); ++group) {
        Pack<Stored, kItems> stored;
        Pack<T, kItems> values = slots.at(step.result, group);
        store_pack(stored.items, values);
        for (int item = 0; item < kItems; ++item) values[item] = Elements<T>::widen(stored[item]);
        slots.at(step.result, group) = values;
      }
    });
  }
  store_result(chain, slots);
}

/// Fills in the steps, each writing to a slot whose value is no longer needed. Gives the number of slots.
int add_steps(Chain& chain, const ops::Program& program, std::vector<DType> dtypes) {
  std::vector<size_t> last_use(dtypes.size() + program.size(), 0);
  for (size_t index = 0; index < program.size(); ++index) {
    for (const int value : program[index].operands) last_use[value] = index;
  }
  std::vector<int> slot_of;
  std::vector<size_t> busy_until;
  for (size_t value = 0; value < dtypes.size(); ++value) {
    slot_of.push_back(static_cast<int>(value));
    busy_until.push_back(last_use[value]);
  }
  for (size_t index = 0; index < program.size(); ++index) {
    const ops::ChainStep& given = program[index];
    Step& step = chain.steps[chain.step_count++];
    step.is_cast = !given.op->elementwise;
    if (!step.is_cast) step.formula = ops::formula_of(*given.op);
    step.operand_dtype = dtypes[given.operands.back()];
    step.dtype = given.dtype;
    for (size_t i = 0; i < given.operands.size(); ++i) step.operands[i] = slot_of[given.operands[i]];
    size_t slot = 0;
    while (slot < busy_until.size() && busy_until[slot] > index) ++slot;
    if (slot == busy_until.size()) busy_until.emplace_back();
    busy_until[slot] = last_use[slot_of.size()];
    step.result = slot;
    slot_of.push_back(step.result);
    dtypes.push_back(step.dtype);
  }
  return static_cast<int>(busy_until.size());
}

Access access_of(int64_t count, const Strided& walk, int operand) {
  if (count == 1) return Access::Scalar;
  if (count == walk.count()) return Access::Dense;
  if (walk.dims.back() % kItems != 0) return Access::Scattered;
  return walk.strides[operand].back() == 0 ? Access::Repeated : Access::Rows;
}

/// The dtype whose compute type holds all of these exactly. None does for floats beside integers.
std::optional<DType> common_dtype(const std::vector<DType>& dtypes) {
  const auto has = [&](auto predicate) { return std::any_of(dtypes.begin(), dtypes.end(), predicate); };
  if (has(is_complex) || (has(is_floating) && has(is_integer))) return std::nullopt;
  if (has(is_integer)) return DType::I64;
  return has([](DType dtype) { return dtype == DType::F64; }) ? DType::F64 : DType::F32;
}

Kernel prepare_chain(const KernelSetup& setup, Gpu& gpu) {
  const ops::Program program = ops::program_of(setup.node);
  const Values& inputs = setup.node.inputs();
  Strided walk{setup.node.output().dims(), {}};
  std::vector<DType> dtypes;
  for (const Value input : inputs) {
    walk.strides.push_back(ops::broadcast_strides(input.dims(), walk.dims));
    dtypes.push_back(input.dtype());
  }
  walk = walk.collapsed();

  Chain chain{.count = walk.count(), .operand_count = static_cast<int>(inputs.size())};
  const int slots = add_steps(chain, program, dtypes);
  for (const ops::ChainStep& step : program) dtypes.push_back(step.dtype);
  const std::optional<DType> common = common_dtype(dtypes);
  if (!common || walk.rank() > kMaxRank) return {};
  for (int i = 0; i < chain.operand_count; ++i) {
    chain.operands[i] = {nullptr, dtypes[i], access_of(element_count(inputs[i].dims()), walk, i)};
  }
  chain.layout = decltype(chain.layout)(walk);
  if (common == DType::I64) chain.division_by_zero = gpu.fault(setup.node, "integer division by zero");

  constexpr int64_t kSharedBytes = 48 << 10;
  constexpr int64_t kBusyThreads = 1024;
  const int64_t bytes_per_group = slots * kItems * size_of(*common);
  const int64_t worthwhile = std::min(chain.count / (kItems * kBusyThreads * gpu.multiprocessors()),
                                      kSharedBytes / (kBlock * bytes_per_group));
  chain.groups = static_cast<int>(std::clamp<int64_t>(worthwhile, 1, common == DType::F32 ? +kMostGroups<float> : 1));
  const int64_t bytes_per_thread = chain.groups * bytes_per_group;
  int threads = kBlock;
  while (threads * bytes_per_thread > kSharedBytes) threads /= 2;
  const Grid grid{ceil_div(chain.count, threads * chain.groups * kItems), threads, threads * bytes_per_thread};
  const auto kernel = visit_real(*common, []<typename T>(T) { return chain_kernel<T>; });
  return {.run = [&gpu, chain, grid, kernel](const KernelCall& call) {
    Chain bound = chain;
    for (int i = 0; i < bound.operand_count; ++i) bound.operands[i].data = call.input(i).data();
    bound.result = {call.output().data(), call.output().dtype(), Access::Dense};
    launch(gpu, kernel, grid, bound);
  }};
}

}  // namespace

void add_elementwise_kernels(KernelTable& table) {
  for (const OpDef* op : ops::all_ops()) {
    if (op->elementwise && op->plugin.empty() && !op->cuda_dtypes.empty()) table.add(*op, prepare_chain);
  }
  table.add(ops::chain_op(), prepare_chain);
}

}  // namespace lockstep::cuda
