#include "mappings/promotion.h"
#include "mappings/source_tensor.h"
#include "mappings/table.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"

namespace lockstep::aten {
namespace {

/// The sizes and dtype that the arguments ask for. What they leave out follows `self`, where there is one.
TensorType requested_type(Call& call, DType otherwise) {
  const bool has_model = call.has("self");
  const TensorType model = has_model ? call.argument("self").tensor()->type() : TensorType{otherwise, {}};
  return {call.optional_dtype("dtype").value_or(model.dtype), call.declares("size") ? call.sizes("size") : model.shape};
}

Value filled_with(Call& call, const SourceValue& fill, DType otherwise) {
  const TensorType type = requested_type(call, otherwise);
  return ops::broadcast_to(value_as(call.graph(), fill, type.dtype), type.shape);
}

/// Also what PyTorch leaves uninitialised, so that runs repeat.
Value zeros(Call& call) { return filled_with(call, 0, DType::F32); }

Value ones(Call& call) { return filled_with(call, 1, DType::F32); }

/// A trace passes a number that it computed from sizes as a tensor.
DType dtype_for_number(const SourceValue& number) {
  if (number.is_number()) return default_dtype_of(number.number());
  const DType dtype = result_type({number});
  return is_complex(dtype) ? DType::C64 : (is_floating(dtype) ? DType::F32 : dtype);
}

Value full(Call& call) {
  const SourceValue fill = call.argument("fill_value");
  return filled_with(call, fill, dtype_for_number(fill));
}

Value fill(Call& call) { return filled_with(call, call.argument("value"), DType::F32); }

Value scalar_tensor(Call& call) { return filled_with(call, call.argument("s"), DType::F32); }

SourceValue empty_strided(Call& call) {
  auto tensor = std::make_shared<SourceTensor>(zeros(call));
  tensor->set_layout({call.numbers("stride"), 0});
  return tensor;
}

SourceValue empty_permuted(Call& call) {
  const Value value = zeros(call);
  const AxisOrder order = normalize_axes(call.integers("physical_layout"), value.rank());
  if (std::ssize(order) != value.rank()) throw Error::bad_input("{} is no order of the axes of {}", order, value);
  return std::make_shared<SourceTensor>(value, order);
}

Value eye(Call& call) {
  const Expr rows = call.sizes("n").at(0);
  const Expr columns = call.has("m") ? call.sizes("m").at(0) : rows;
  const Value row = ops::unsqueezed(ops::indices(call.graph(), rows), 1);
  return ops::to_dtype(ops::equal(row, ops::indices(call.graph(), columns)),
                       call.optional_dtype("dtype").value_or(DType::F32));
}

void add_creation(MappingTable& table) {
  table.add({"aten::zeros", "aten::zeros_like", "aten::new_zeros", "aten::zero", "aten::_efficientzerotensor"}, zeros);
  table.add({"aten::empty", "aten::empty_like", "aten::new_empty"}, zeros);
  table.add({"aten::empty_strided", "aten::new_empty_strided"}, empty_strided);
  table.add("aten::empty_permuted", empty_permuted);
  table.add({"aten::ones", "aten::ones_like", "aten::new_ones"}, ones);
  table.add({"aten::full", "aten::full_like", "aten::new_full"}, full);
  table.add("aten::fill", fill);
  table.add("aten::scalar_tensor", scalar_tensor);
  table.add("aten::eye", eye);
}

const MappingGroup kCreation(add_creation);

}  // namespace
}  // namespace lockstep::aten
