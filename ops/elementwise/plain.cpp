#include "ops/plain.h"

#include <algorithm>
#include <array>
#include <vector>

#include "ops/elementwise/formulas.h"
#include "ops/elementwise/loops.h"
#include "ops/elementwise/rules.h"

namespace lockstep::ops {
namespace {

template <typename F, typename T>
void loop(const void* const* operands, void* result, int64_t count) {
  const auto* a = static_cast<const std::conditional_t<F::kSelects, bool, T>*>(operands[0]);
  const auto* b = static_cast<const T*>(operands[std::min(1, F::kArity - 1)]);
  const auto* c = static_cast<const T*>(operands[F::kArity - 1]);
  auto* y = static_cast<std::conditional_t<F::kPredicate, bool, T>*>(result);
  if constexpr (F::kDivides && std::is_integral_v<T>) {
    if (std::find(b, b + count, T{0}) != b + count) throw Error::bad_input("integer division by zero");
  }
  for (int64_t i = 0; i < count; ++i) {
    if constexpr (F::kArity == 1) {
      y[i] = F::apply(a[i]);
    } else if constexpr (F::kArity == 2) {
      y[i] = F::apply(a[i], b[i]);
    } else {
      y[i] = F::apply(a[i], b[i], c[i]);
    }
  }
}

template <typename F, typename T>
constexpr ElementLoop loop_or_null() {
  if constexpr (F::template kTakes<T>) {
    return loop<F, T>;
  } else {
    return nullptr;
  }
}

template <typename T, typename... Formulas>
ElementLoop find_loop(Formula formula, FormulaList<Formulas...> /*all*/) {
  static constexpr std::array<ElementLoop, sizeof...(Formulas)> kLoops = {loop_or_null<Formulas, T>()...};
  return kLoops.at(static_cast<size_t>(formula));
}

DType widest_of_kind(DType dtype) {
  if (dtype == DType::Bool || dtype == DType::U64) return dtype;
  return is_floating(dtype) ? DType::F64 : DType::I64;
}

}  // namespace

ElementLoop element_loop(Formula formula, DType dtype) {
  switch (dtype) {
    case DType::Bool: return find_loop<bool>(formula, AllFormulas{});
    case DType::I64: return find_loop<int64_t>(formula, AllFormulas{});
    case DType::U64: return find_loop<uint64_t>(formula, AllFormulas{});
    case DType::F32: return find_loop<float>(formula, AllFormulas{});
    case DType::F64: return find_loop<double>(formula, AllFormulas{});
    default: return nullptr;
  }
}

void elementwise_plain(const KernelCall& call) {
  const Tensor& output = call.output();
  std::vector<Tensor> operands;
  std::vector<const void*> addresses;
  for (const Tensor& input : call.inputs()) {
    operands.push_back(broadcast_copy(input.to(widest_of_kind(input.dtype())), output.dims()));
    addresses.push_back(operands.back().data());
  }
  const Tensor wide(widest_of_kind(output.dtype()), output.dims());
  element_loop(formula_of(call.node().op()), operands.back().dtype())(addresses.data(), wide.data(), wide.count());
  convert_elements(wide.dtype(), wide.data(), output.dtype(), output.data(), output.count());
}

}  // namespace lockstep::ops
