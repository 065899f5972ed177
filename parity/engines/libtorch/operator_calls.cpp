#include "parity/engines/libtorch/operator_calls.h"

#include <ATen/ScalarOps.h>
#include <ATen/ops/fractional_max_pool2d.h>
#include <ATen/ops/fractional_max_pool3d.h>
#include <torch/csrc/jit/runtime/operator.h>

#include <algorithm>
#include <utility>

#include "converter/torch/libtorch.h"
#include "converter/torch/quantized.h"
#include "mappings/table.h"
#include "parity/engines/libtorch/overwrite.h"

namespace lockstep::libtorch {
namespace {

bool is_inexact(c10::ScalarType dtype) { return c10::isFloatingType(dtype) || c10::isComplexType(dtype); }

std::vector<at::Tensor> dense_tensors_in(const IValues& values) {
  IValues leaves;
  for (const c10::IValue& value : values) collect_leaves(value, leaves);
  std::vector<at::Tensor> tensors;
  for (const c10::IValue& leaf : leaves) {
    if (!leaf.isTensor()) continue;
    const at::Tensor& tensor = leaf.toTensor();
    if (tensor.defined() && tensor.layout() == at::kStrided && !tensor.is_nested()) tensors.push_back(tensor);
  }
  return tensors;
}

/// `value` as a kernel with this parameter type wants it: a program's lists and numbers are typed more loosely.
c10::IValue coerced(const c10::IValue& value, const c10::TypePtr& type) {
  if (value.isNone() || type->hasFreeVariables()) return value;
  if (const auto optional = type->cast<c10::OptionalType>()) return coerced(value, optional->getElementType());
  if (type->kind() == c10::TypeKind::FloatType && (value.isInt() || value.isBool())) return value.toScalar().toDouble();
  if (type->kind() == c10::TypeKind::IntType && value.isBool()) return value.toScalar().toLong();
  if (type->kind() == c10::TypeKind::TensorType && value.isScalar())
    return at::native::wrapped_scalar_tensor(value.toScalar());
  const auto list_type = type->cast<c10::ListType>();
  if (list_type == nullptr || (value.isList() && *value.toList().elementType() == *list_type->getElementType()))
    return value;
  if (!value.isList() && !value.isTuple()) return value;

  c10::impl::GenericList list(list_type->getElementType());
  for (const c10::IValue& item : value.isList() ? value.toListRef() : value.toTupleRef().elements().asArrayRef()) {
    list.push_back(coerced(item, list_type->getElementType()));
  }
  return list;
}

bool orders_ties_freely(const Instruction& instruction, const IValues& arguments) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (instruction.arguments[i].name == "stable" && arguments[i].isBool() && arguments[i].toBool()) return false;
  }
  const std::string& op = instruction.op;
  return op == "aten::sort" || op == "aten::argsort" || op == "aten::topk" || op == "aten::kthvalue" ||
         op == "aten::median";
}

/// Fractional pooling of a widened tensor over the windows that the arithmetic of its own dtype gives.
IValues pool_in_own_windows(const IValues& arguments, c10::ScalarType own_dtype) {
  const at::Tensor& x = arguments[0].toTensor();
  const std::vector<int64_t> kernel = arguments[1].toIntVector();
  const std::vector<int64_t> sizes = arguments[2].toIntVector();
  const at::Tensor samples = arguments[3].toTensor().detach().to(own_dtype);
  // Among equal values the first wins, so zeros give each window's start.
  const at::Tensor zeros = x.detach().new_zeros(x.sizes(), x.options().dtype(own_dtype));
  const at::Tensor starts = std::get<1>(kernel.size() == 2 ? at::fractional_max_pool2d(zeros, kernel, sizes, samples)
                                                           : at::fractional_max_pool3d(zeros, kernel, sizes, samples));

  const int64_t first_axis = x.dim() - std::ssize(kernel);
  const at::Tensor planes = x.flatten(first_axis);
  const auto take = [&](const at::Tensor& from, const at::Tensor& indices) {
    return from.gather(-1, indices.flatten(first_axis)).view(starts.sizes());
  };
  at::Tensor best = starts;
  for (int64_t element = 1; element < element_count(kernel); ++element) {
    int64_t offset = 0;
    for (int64_t axis = std::ssize(kernel), rest = element, stride = 1; axis-- > 0;
         rest /= kernel[axis], stride *= x.size(first_axis + axis)) {
      offset += rest % kernel[axis] * stride;
    }
    const at::Tensor candidates = take(planes.detach(), starts.add(offset));
    best = starts.add(offset).where(candidates.gt(take(planes.detach(), best)).logical_or(candidates.isnan()), best);
  }
  return {take(planes, best), best};
}

}  // namespace

void collect_leaves(const c10::IValue& value, IValues& leaves) {
  if (value.isTensor() || value.isScalar()) {
    leaves.push_back(value);
  } else if (value.isGenericDict()) {
    for (const auto& entry : value.toGenericDict()) collect_leaves(entry.value(), leaves);
  } else if (value.isObject()) {
    for (const c10::IValue& attribute : value.toObjectRef().slots()) collect_leaves(attribute, leaves);
  } else if (value.isList() || value.isTuple()) {
    for (const c10::IValue& item : value.isList() ? value.toListRef() : value.toTupleRef().elements().asArrayRef())
      collect_leaves(item, leaves);
  }
}

OperatorCalls::OperatorCalls(std::optional<DType> widen_to, c10::Device device) : device_(device) {
  if (widen_to) widen_to_ = static_cast<c10::ScalarType>(torch_code_of(*widen_to));
}

void OperatorCalls::begin_call(const Observer* observer, std::optional<int64_t> squared) {
  observer_ = observer;
  squared_ = squared;
  square_.reset();
  next_position_ = 0;
  writes_.clear();
  std::erase_if(notes_, [](const auto& entry) { return entry.second.tensor.expired(); });
  for (auto& [address, notes] : notes_) notes.position = -1;
}

OperatorCalls::Notes& OperatorCalls::notes_on(const at::Tensor& tensor) {
  return notes_
      .try_emplace(tensor.unsafeGetTensorImpl(),
                   Notes{decltype(Notes::tensor)(tensor.getIntrusivePtr()), tensor.scalar_type()})
      .first->second;
}

c10::ScalarType OperatorCalls::widened(c10::ScalarType dtype) const {
  return widen_to_ && is_inexact(dtype) ? c10::promoteTypes(dtype, *widen_to_) : dtype;
}

void OperatorCalls::adopt(const at::Tensor& tensor) {
  const c10::ScalarType wide = widened(notes_on(tensor).own_dtype);
  if (wide != tensor.scalar_type() || !device_.is_cpu()) tensor.set_data(tensor.to(device_, wide));
}

c10::IValue OperatorCalls::widen_result(const c10::IValue& result, std::optional<c10::ScalarType> own_dtype) {
  if (result.isTensorList()) {
    c10::List<at::Tensor> list;
    for (const c10::IValue& item : result.toListRef()) list.push_back(widen_result(item, own_dtype).toTensor());
    return list;
  }
  if (!widen_to_ || !result.isTensor() || !result.toTensor().defined()) return result;
  const at::Tensor& tensor = result.toTensor();
  if (!is_inexact(tensor.scalar_type()) || notes_.contains(tensor.unsafeGetTensorImpl())) return result;
  const at::Tensor wide = tensor.to(widened(tensor.scalar_type()));
  const bool follows_arguments =
      wide.is_same(tensor) && own_dtype && c10::isComplexType(*own_dtype) == tensor.is_complex();
  notes_on(wide).own_dtype = follows_arguments ? *own_dtype : tensor.scalar_type();
  return wide;
}

std::optional<c10::ScalarType> OperatorCalls::widen_arguments(const Instruction& instruction, IValues& arguments) {
  if (instruction.op == "aten::view" && instruction.overload == "dtype") {
    // The bits are those of the narrow value.
    arguments[0] = arguments[0].toTensor().to(notes_on(arguments[0].toTensor()).own_dtype);
    return static_cast<c10::ScalarType>(arguments[1].toInt());
  }
  if (instruction.op == "aten::nextafter") {
    for (c10::IValue& argument : arguments) argument = argument.toTensor().to(notes_on(argument.toTensor()).own_dtype);
  }
  if (instruction.op == "aten::type_as") return notes_on(arguments[1].toTensor()).own_dtype;

  std::optional<c10::ScalarType> own_dtype;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!instruction.arguments[i].name.ends_with("dtype") || !arguments[i].isInt()) continue;
    own_dtype = static_cast<c10::ScalarType>(arguments[i].toInt());
    arguments[i] = widened(*own_dtype);
  }
  // As in type promotion, a tensor of rank 0 counts only where there is no other.
  const std::vector<at::Tensor> tensors = dense_tensors_in(arguments);
  for (const bool of_rank_0 : {false, true}) {
    if (own_dtype) break;
    for (const at::Tensor& tensor : tensors) {
      if (!is_inexact(tensor.scalar_type()) || (tensor.dim() == 0) != of_rank_0) continue;
      own_dtype = c10::promoteTypes(own_dtype.value_or(notes_on(tensor).own_dtype), notes_on(tensor).own_dtype);
    }
  }
  return own_dtype;
}

c10::IValue OperatorCalls::computed_wide(const torch::jit::Operator& op, IValues arguments, const c10::IValue& result) {
  if (!result.isTensor() || !is_inexact(result.toTensor().scalar_type()) || op.schema().is_mutable()) return result;
  const c10::ScalarType own_dtype = result.toTensor().scalar_type();
  const bool computes =
      std::ranges::count(op.getTags(), at::Tag::pointwise) > 0 || mapping_table().has(Trait::Sum, op.schema().name());
  if (widened(own_dtype) == own_dtype || !computes) return result;
  if (std::ranges::any_of(dense_tensors_in(arguments), is_inexact, &at::Tensor::scalar_type)) return result;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].isTensor() && op.schema().arguments()[i].name() != "condition")
      arguments[i] = arguments[i].toTensor().to(c10::toRealValueType(widened(own_dtype)));
  }
  op.getOperation()(arguments);
  notes_on(arguments.front().toTensor()).own_dtype = own_dtype;
  return arguments.front();
}

const torch::jit::Operator& OperatorCalls::find_operator(const Instruction& instruction) {
  const torch::jit::Operator*& found = operators_[&instruction];
  if (found != nullptr) return *found;
  for (const auto& candidate : torch::jit::getAllOperatorsFor(c10::Symbol::fromQualString(instruction.op))) {
    const c10::FunctionSchema& schema = candidate->schema();
    const bool fits = schema.is_vararg() || schema.arguments().size() == instruction.arguments.size();
    // Of the operators that are made for each node of a graph, this one alone does not look at its node.
    const bool callable = candidate->hasOperation() || instruction.op == "prim::tolist";
    if (schema.overload_name() != instruction.overload || !fits || !callable) continue;
    found = candidate.get();
    return *found;
  }
  throw Error::unsupported(
      "LibTorch has no operator {}{}{} to run the reference with; --torch-library loads a custom one", instruction.op,
      instruction.overload.empty() ? "" : ".", instruction.overload);
}

IValues OperatorCalls::call(const Instruction& instruction, IValues arguments) {
  // The model may branch on it, and must go the way that it would if it were not widened.
  if (widen_to_ && instruction.op == "prim::dtype") return {notes_on(arguments[0].toTensor()).own_dtype};

  const torch::jit::Operator& op = find_operator(instruction);
  const c10::FunctionSchema& schema = op.schema();
  const IValues given = arguments;
  for (size_t i = 0; i < schema.arguments().size(); ++i)
    arguments[i] = coerced(arguments[i], schema.arguments()[i].type());
  if (const std::optional<int> place = schema.argumentIndexWithName("device"); place && !device_.is_cpu())
    arguments[*place] = device_;
  const std::optional<c10::ScalarType> own_dtype = widen_to_ ? widen_arguments(instruction, arguments) : std::nullopt;

  IValues results = arguments;
  if (widen_to_ && instruction.op.starts_with("aten::fractional_max_pool") && arguments.size() == 4) {
    results = pool_in_own_windows(arguments, notes_on(arguments[0].toTensor()).own_dtype);
  } else {
    if (schema.is_vararg() && op.hasOperation()) results.emplace_back(std::ssize(arguments));
    op.getOperation()(results);
    if (widen_to_ && op.isC10Op() && results.size() == 1) results[0] = computed_wide(op, arguments, results[0]);
  }

  for (size_t i = 0; i < schema.arguments().size(); ++i) {
    if (!instruction.arguments[i].written || !given[i].isList() || given[i].is(arguments[i])) continue;
    const c10::impl::GenericList original = given[i].toList();
    original.clear();
    for (const c10::IValue& item : arguments[i].toListRef()) original.push_back(item);
  }
  // The others work on numbers and containers, but for those that make a tensor of them.
  const bool computes = op.isC10Op() || instruction.op == "aten::tensor" || instruction.op == "aten::as_tensor";
  if (!computes) return results;
  if (own_dtype && !schema.is_mutable() && results.size() == 1 && results[0].isTensor() &&
      results[0].is(arguments[0]) && notes_on(arguments[0].toTensor()).own_dtype != *own_dtype) {
    // Between two dtypes that are both widened a cast has nothing to do, but the model counts on its copy.
    results[0] = results[0].toTensor().clone();
  }
  for (c10::IValue& result : results) result = widen_result(result, own_dtype);
  if (instruction.op.find("empty") != std::string::npos && instruction.op.starts_with("aten::")) {
    // What memory happens to hold would differ from run to run.
    for (const at::Tensor& tensor : dense_tensors_in(results)) tensor.variable_data().zero_();
  }
  if (observer_ != nullptr) show(instruction, arguments, results, schema.is_mutable());
  return results;
}

std::vector<int64_t> OperatorCalls::sources_of(const IValues& arguments) {
  std::vector<int64_t> sources;
  for (const at::Tensor& tensor : dense_tensors_in(arguments)) {
    const int64_t position = notes_on(tensor).position;
    if (position >= 0) sources.push_back(position);
    // It may have been changed since, through another view.
    const auto write = writes_.find(tensor.storage().unsafeGetStorageImpl());
    if (write != writes_.end() && write->second.position > position) sources.push_back(write->second.position);
  }
  return sources;
}

void OperatorCalls::show(const Instruction& instruction, const IValues& arguments, const IValues& results,
                         bool writes) {
  Intermediate intermediate{.origin = *instruction.origin, .sources = sources_of(arguments)};
  const std::vector<at::Tensor> operands = dense_tensors_in(arguments);
  for (const at::Tensor& tensor : dense_tensors_in(results)) {
    if (tensor.scalar_type() == at::kLong && orders_ties_freely(instruction, arguments))
      intermediate.sorted = from_aten(arguments[0].toTensor().detach());
    intermediate.handle = next_position_++;
    intermediate.is_view = !writes && std::ranges::any_of(operands, [&](const at::Tensor& operand) {
      return operand.is_alias_of(tensor);
    });
    intermediate.is_requantized = tensor.is_quantized() && !intermediate.is_view;
    const Tensor shown = from_aten(codes_in(tensor).detach());
    Tensor value = shown;
    (*observer_)(intermediate, value);
    if (value.data() != shown.data()) overwrite(codes_in(tensor), to_aten(value));

    notes_on(tensor).position = intermediate.handle;
    if (writes)
      writes_.insert_or_assign(tensor.storage().unsafeGetStorageImpl(),
                               Write{tensor.storage().getWeakStorageImpl(), intermediate.handle});
    if (squared_ == intermediate.handle) square_ = tensor.clone().square();
    ++intermediate.result;
  }
}

}  // namespace lockstep::libtorch
