#include "mappings/aten/views.h"
#include "ops/build.h"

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
  const Handle copy = std::make_shared<SourceTensor>(ops::to_dtype(x->read(), dtype), order);
  if (format == MemoryFormat::Preserve) copy->follow_layout_of(*x);
  return copy;
}

Handle in_format(const Handle& x, MemoryFormat format) {
  if (format == MemoryFormat::Preserve) return x;
  const AxisOrder order = order_of(format, x->type().rank());
  if (!x->is_layout_known) return copied_unless(true, x, x->read(), order);
  const Expr already =
      format == MemoryFormat::Contiguous && x->is_plain() ? true : is_dense(x->type().shape, x->layout(), order);
  if (!provably(already)) return copied_unless(already || !x->layout_condition, x, x->read(), order);
  if (provably(x->layout_condition)) return x;
  x->storage()->rely_on(x->layout_condition);
  const Handle same = std::make_shared<SourceTensor>(*x);
  same->layout_condition = true;
  return same;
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

Handle detach(Call& call) { return call.argument_at(0).tensor()->detached(); }

/// What was computed from the tensor before has no part in a gradient by it.
Handle require_grad(Call& call) {
  if (!call.flag("requires_grad")) return detach(call);
  if (self_of(call)->requires_grad) return self_of(call);
  const Handle x = self_of(call)->distinct();
  x->requires_grad = true;
  return x;
}

/// The casts that TorchScript puts in the place of `torch.autocast`. A converted model runs as on the CPU.
Handle autocast(Call& call) {
  call.waive({"cuda_enabled", "cuda_dtype"});
  const DType own = self_of(call)->type().dtype;
  const std::optional<DType> reduced = call.optional_dtype("cpu_dtype");
  const bool casts = call.flag("cpu_enabled") && (reduced ? own == DType::F32 : is_half(own));
  return casts ? copy_as(call, reduced.value_or(DType::F32)) : self_of(call);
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
  table.add({"aten::_autocast_to_reduced_precision", "aten::_autocast_to_full_precision"}, autocast);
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
