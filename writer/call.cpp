#include "writer/call.h"

#include <algorithm>

#include "ops/build.h"
#include "ops/elementwise/ops.h"
#include "ops/reduction/ops.h"
#include "writer/lowering.h"

namespace lockstep::writer {

int64_t Call::opset() const { return lowering_.opset(); }

Tensor Call::constant(Value value) const { return value ? lowering_.resolved(value).constant() : Tensor(); }

const Uses* Call::uses() const { return lowering_.uses_around(node_); }

Value Call::symbol(const std::string& name) const { return lowering_.symbol(name); }

Value Call::emit(std::string_view type, const Values& inputs, const OnnxAttributes& attributes) const {
  return emit_as(output().type(), type, inputs, attributes);
}

Value Call::emit_as(const TensorType& output, std::string_view type, const Values& inputs,
                    const OnnxAttributes& attributes) const {
  return emit_all({output}, type, inputs, attributes).front();
}

Values Call::emit_all(const TensorTypes& outputs, std::string_view type, Values inputs,
                      const OnnxAttributes& attributes) const {
  if (const std::optional<int64_t> last = last_opset_of(type); last && opset() > *last) {
    throw Error::unsupported("ONNX Runtime has no {} in opset {}; it needs --opset {} or earlier", type, opset(),
                             *last);
  }
  if (inputs.empty()) return lowering_.add(Operator(type, attributes), {}, outputs);
  const size_t first_typed = type == "Where" ? 1 : 0;
  const DType dtype = inputs.at(first_typed).dtype();
  const std::optional<DType> wide = kernel_dtype(type, dtype);
  if (!wide) throw Error::unsupported("ONNX Runtime has no {} for {}, and no other dtype would be exact", type, dtype);

  for (size_t i = first_typed; i < inputs.size(); ++i) {
    if (inputs[i] && inputs[i].dtype() == dtype) inputs[i] = ops::to_dtype(inputs[i], *wide);
  }
  TensorTypes wide_outputs = outputs;
  for (TensorType& output : wide_outputs) output.dtype = output.dtype == dtype ? *wide : output.dtype;
  Values results = lowering_.add(Operator(type, attributes), inputs, wide_outputs);
  for (size_t i = 0; i < results.size(); ++i) results[i] = ops::to_dtype(results[i], outputs[i].dtype);
  return results;
}

Values Call::again(const Values& inputs) const { return graph().add(node_.op(), inputs, node_.attributes()).outputs(); }

Value Call::refuse(const TensorType& output, const std::string& reason) const {
  return lowering_.refuse(node_, {output}, reason).front();
}

void Call::check(Value holds, const std::string& message) const { lowering_.keep(token_of(holds, message)); }

Value Call::checked(Value x, Value holds, const std::string& message) const {
  return after(token_of(holds, message), x);
}

Value Call::token_of(Value holds, const std::string& message) const {
  const bool is_single = product(holds.shape()).is(1);
  const Value failures = ops::to_dtype(ops::logical_not(holds), DType::I64);
  const Value count = is_single ? failures : ops::sum(failures, {.axes = axis_range(0, holds.rank())});
  return lowering_.token(ops::reshaped(count, {1}), message);
}

void Call::replace(Value later, Value replacement) const { lowering_.replace(later, replacement); }

}  // namespace lockstep::writer
