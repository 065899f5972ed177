#include "mappings/aten/views.h"
#include "ops/build.h"
#include "ops/movement/ops.h"

// Operators that keep a tensor's shape, and either alias it or copy it.
namespace lockstep::views {
namespace {

MemoryFormat format_of(Call& call, MemoryFormat otherwise) {
  const std::optional<int64_t> code = call.optional_integer("memory_format");
  return code ? static_cast<MemoryFormat>(*code) : otherwise;
}

Handle copy_as(Call& call, DType dtype) {
  const Handle x = self_of(call);
  const MemoryFormat format = format_of(call, MemoryFormat::Preserve);
  const AxisOrder order = format == MemoryFormat::Preserve ? x->order() : order_of(format, x->type().rank());
  return std::make_shared<SourceTensor>(ops::to_dtype(x->read(), dtype), order);
}

Handle in_format(const Handle& x, MemoryFormat format) {
  if (format == MemoryFormat::Preserve || (format == MemoryFormat::Contiguous && x->is_plain())) return x;
  const AxisOrder order = order_of(format, x->type().rank());
  const Expr already = is_dense(x->type().shape, x->layout(), order);
  return provably(already) ? x : copied_unless(already, x, x->read(), order);
}

DType target_dtype(Call& call) {
  if (call.has("other")) return call.argument("other").tensor()->type().dtype;
  return call.optional_dtype("dtype").value_or(self_of(call)->type().dtype);
}

/// A converted model has one device, so only a new dtype or a request makes a copy.
Handle to(Call& call) {
  const DType dtype = target_dtype(call);
  if (call.optional_flag("copy").value_or(false) || dtype != self_of(call)->type().dtype) return copy_as(call, dtype);
  return in_format(self_of(call), format_of(call, MemoryFormat::Preserve));
}

Handle same_elements(const Handle& x, ViewRule rule) {
  return x->view(std::move(rule), x->is_plain() ? std::nullopt : std::optional(x->layout()));
}

/// Autograd does not see a write through the result, so the original keeps its gradient.
Handle detach(Call& call) {
  const Handle original = call.argument_at(0).tensor();
  const bool tracked = is_floating(real_dtype(original->type().dtype));
  const Handle x =
      same_elements(original, {[=](Value parent) { return tracked ? ops::detach(parent) : parent; },
                               [=](Value parent, Value part) { return tracked ? ops::redirect(part, parent) : part; }});
  x->requires_grad = false;
  return x;
}

/// Gives the tensor a value of its own, so that `aten::grad` can tell it from others with the same elements.
Handle require_grad(Call& call) {
  const bool required = call.flag("requires_grad");
  if (required && self_of(call)->requires_grad) return self_of(call);
  if (!required) return detach(call);
  const Handle x =
      same_elements(self_of(call), {[](Value parent) { return ops::reshape(parent, {.shape = parent.shape()}); },
                                    [](Value, Value part) { return part; }});
  x->requires_grad = true;
  return x;
}

Value copy(Call& call) {
  const TensorType& type = self_of(call)->type();
  Value source = call.tensor_as(call.declares("src") ? "src" : "other", type.dtype);
  while (source.rank() > type.rank()) source = ops::squeezed(source, 0);
  return ops::broadcast_to(source, type.shape);
}

void add_copies(MappingTable& table) {
  table.add({"aten::to", "aten::type_as", "aten::cpu", "aten::cuda", "aten::pin_memory"}, to);
  table.add({"aten::clone", "aten::_to_copy"}, [](Call& call) { return copy_as(call, target_dtype(call)); });
  table.add("aten::contiguous",
            [](Call& call) { return in_format(self_of(call), format_of(call, MemoryFormat::Contiguous)); });
  table.add("aten::copy", copy);
  add_view(table, "aten::detach", detach);
  table.add("prim::data", detach);
  table.add("aten::requires_grad_", require_grad);
  for (const std::string_view name : {"aten::alias", "aten::lift_fresh"}) {
    add_view(table, name, [](Call& call) { return std::make_shared<SourceTensor>(*self_of(call)); });
  }
  table.add("aten::lift", self_of);
  for (const auto& [name, dtype] : {std::pair{"Byte", DType::U8},
                                    {"Char", DType::I8},
                                    {"Short", DType::I16},
                                    {"Int", DType::I32},
                                    {"Long", DType::I64},
                                    {"Half", DType::F16},
                                    {"Float", DType::F32},
                                    {"Double", DType::F64}}) {
    table.add(format_text("aten::_cast_{}", name), [dtype](Call& call) {
      return self_of(call)->type().dtype == dtype ? self_of(call) : copy_as(call, dtype);
    });
  }
}

const MappingGroup kCopies(add_copies);

}  // namespace
}  // namespace lockstep::views
