#include "mappings/elements.h"
#include "mappings/promotion.h"
#include "mappings/source_tensor.h"
#include "mappings/table.h"
#include "ops/build.h"

// Questions about tensors, conversions between tensors and numbers, and assertions.
namespace lockstep {
namespace {

/// The nested tensor inside `nn.TransformerEncoder` is a list of its padded form and its mask.
bool is_nested(Call& call) { return call.argument_at(0).is_sequence(); }

const SourceTensor& subject(Call& call) {
  return *(is_nested(call) ? call.argument_at(0).items().at(0) : call.argument_at(0)).tensor();
}

const TensorType& subject_type(Call& call) { return subject(call).type(); }

/// The whole list, or its entry for `dim`.
SourceValue per_axis(Call& call, const Shape& numbers) {
  if (!call.has("dim")) return numbers;
  return numbers[normalize_axis(call.integer("dim"), std::ssize(numbers))];
}

Expr is_contiguous(Call& call) {
  const auto format = static_cast<MemoryFormat>(call.optional_integer("memory_format").value_or(0));
  const int64_t rank = subject_type(call).rank();
  if (format == MemoryFormat::ChannelsLast ? rank != 4 : format == MemoryFormat::ChannelsLast3d && rank != 5) {
    return false;
  }
  return is_dense(subject_type(call).shape, subject(call).known_layout(), order_of(format, rank));
}

Expr item(Call& call) { return element_of(subject(call).read()); }

SourceValue nested(const Dims& dims, size_t axis, std::vector<Expr>::const_iterator& next) {
  if (axis == dims.size()) return *next++;
  SourceValues items;
  for (int64_t i = 0; i < dims[axis]; ++i) items.push_back(nested(dims, axis + 1, next));
  return SourceValue::list(items);
}

SourceValue to_list(Call& call) {
  const Value x = subject(call).read();
  // The other arguments restate the rank and the element type that the script has annotated.
  for (size_t i = 1; i < call.arguments().size(); ++i) call.argument_at(i);
  Dims dims;
  for (const Expr& size : x.shape())
    dims.push_back(ops::fix_size(call.graph(), size, "tolist gives that many numbers"));
  const std::vector<Expr> elements = elements_of(ops::reshaped(x, to_shape(dims)));
  auto next = elements.cbegin();
  return nested(dims, 0, next);
}

SourceValue tensor_from_data(Call& call) {
  const SourceValue& data = call.argument_at(0);
  const std::optional<DType> asked = call.optional_dtype("dtype");
  if (data.is_tensor()) {
    return !asked || *asked == data.tensor()->type().dtype ? data : ops::to_dtype(data.value(), *asked);
  }
  if (!data.is_sequence()) return value_as(call.graph(), data, asked.value_or(result_type({data})));
  Shape shape;
  for (const SourceValue* level = &data; level->is_sequence(); level = &level->items().front()) {
    shape.emplace_back(level->items().size());
    if (level->items().empty()) break;
  }
  const std::vector<Expr> numbers = call.numbers(call.arguments().front().name);
  if (!product(shape).is(std::ssize(numbers))) throw Error::bad_input("the rows of {} differ in length", data);
  const DType dtype = asked ? *asked : numbers.empty() ? DType::F32 : result_type({data});
  return ops::reshaped(ops::to_dtype(ops::vector_of(call.graph(), numbers, real_dtype(dtype)), dtype), shape);
}

SourceValue new_tensor(Call& call) {
  SourceValue tensor = tensor_from_data(call);
  if (call.declares("requires_grad") && call.flag("requires_grad")) tensor.tensor()->requires_grad = true;
  return tensor;
}

SourceValue assert_metadata(Call& call) {
  call.waive("stride");
  const TensorType& type = subject_type(call);
  if (const std::optional<DType> dtype = call.optional_dtype("dtype"); dtype && *dtype != type.dtype) {
    throw Error::bad_input("the model was exported for {} here, but gets {}", *dtype, type);
  }
  if (call.has("size")) {
    const Shape shape = call.sizes("size");
    ops::check_that(call.graph(), same_shape(type.shape, shape),
                    format_text("expected the shape {}, not {}", shape, type));
  }
  return {};
}

SourceValue assert_true(Call& call) {
  const std::string message = call.optional_text("assert_msg").value_or("an assertion of the model fails");
  if (call.is_tensor("self")) {
    ops::check_all(call.tensor_as("self", DType::Bool), message);
  } else {
    ops::check_that(call.graph(), to_bool(call.number("self")), message);
  }
  return {};
}

SourceValue constrain_range(Call& call) {
  const Expr size = call.number("size");
  const Expr low = call.optional_number("min").value_or(call.op().ends_with("for_size") ? 0 : INT64_MIN);
  const Expr high = call.optional_number("max").value_or(INT64_MAX);
  ops::check_that(call.graph(), le(low, size) && le(size, high),
                  format_text("{} must be from {} to {}", size, low, high));
  return {};
}

Shape broadcast_shapes(Call& call) {
  Shape shape = call.numbers("a");
  Shape other = call.numbers("b");
  if (other.size() > shape.size()) std::swap(shape, other);
  auto size = shape.end() - std::ssize(other);
  for (const Expr& second : other) {
    ops::check_that(call.graph(), eq(*size, second) || eq(*size, 1) || eq(second, 1),
                    format_text("the sizes {} and {} do not broadcast", *size, second));
    *size = broadcast_size(*size, second);
    ++size;
  }
  return shape;
}

/// Answers the same whatever its arguments are.
Mapping always(SourceValue answer) {
  return [answer = std::move(answer)](Call& call) {
    for (size_t i = 0; i < call.arguments().size(); ++i) call.argument_at(i);
    return answer;
  };
}

void add_tensor_facts(MappingTable& table) {
  table.add({"aten::size", "aten::sym_size", "prim::shape"},
            [](Call& call) { return per_axis(call, subject_type(call).shape); });
  table.add({"aten::stride", "aten::sym_stride"},
            [](Call& call) { return per_axis(call, subject(call).known_layout().strides); });
  table.add({"aten::storage_offset", "aten::sym_storage_offset"},
            [](Call& call) { return subject(call).known_layout().offset; });
  table.add({"aten::is_contiguous", "aten::sym_is_contiguous"}, is_contiguous);
  table.add({"aten::dim", "aten::dense_dim"}, [](Call& call) { return subject_type(call).rank(); });
  table.add({"aten::numel", "aten::sym_numel"}, [](Call& call) { return product(subject_type(call).shape); });
  table.add("aten::len", [](Call& call) { return subject_type(call).size(0); });
  table.add("prim::dtype", [](Call& call) { return subject_type(call).dtype; });
  table.add({"aten::element_size", "prim::itemsize"}, [](Call& call) { return size_of(subject_type(call).dtype); });
  table.add("aten::is_floating_point", [](Call& call) { return is_floating(subject_type(call).dtype); });
  table.add("aten::is_complex", [](Call& call) { return is_complex(subject_type(call).dtype); });
  table.add("aten::is_signed", [](Call& call) { return subject_type(call).dtype > DType::U64; });
  table.add("prim::is_nested", is_nested);
  table.add("prim::requires_grad", [](Call& call) { return subject(call).requires_grad; });
  table.add("aten::is_same_size", [](Call& call) {
    return same_shape(subject_type(call).shape, call.argument("other").tensor()->type().shape);
  });
  table.add("aten::_shape_as_tensor",
            [](Call& call) { return ops::vector_of(call.graph(), subject_type(call).shape); });
  table.add("aten::result_type", [](Call& call) { return result_type({call.argument_at(0), call.argument_at(1)}); });
  table.add("aten::promote_types", [](Call& call) { return promote_types(call.dtype("type1"), call.dtype("type2")); });
  table.add("aten::can_cast", [](Call& call) { return can_cast(call.dtype("from_"), call.dtype("to")); });
}

/// The model is converted as it runs on the CPU, with dense tensors and without autocasting.
void add_environment(MappingTable& table) {
  table.add({"prim::device", "aten::device"}, always(SourceValue::device("cpu")));
  table.add("prim::type", always("cpu"));
  table.add("prim::layout", always(0));
  table.add("aten::get_device", always(-1));
  table.add("aten::get_default_dtype", always(DType::F32));
  table.add("aten::get_autocast_dtype", always(DType::BF16));
  table.add({"prim::is_cpu", "aten::is_scripting"}, always(true));
  table.add(
      {"prim::is_cuda", "prim::is_xla", "prim::is_xpu", "prim::is_mps", "prim::is_meta", "prim::is_mkldnn",
       "prim::is_sparse", "prim::is_sparse_csr", "prim::is_quantized", "aten::is_pinned", "aten::is_autocast_enabled",
       "aten::is_autocast_cpu_enabled", "aten::has_torch_function", "aten::_get_tracing_state"},
      always(false));
  table.add({"prim::index", "aten::warn", "prim::Print", "aten::_print", "aten::retain_grad",
             "profiler::_record_function_exit"},
            always({}));
  // A script asserts that it has got a record, so any value but None serves.
  table.add({"profiler::_record_function_enter", "profiler::_record_function_enter_new"}, always("record"));
}

void add_queries(MappingTable& table) {
  add_tensor_facts(table);
  add_environment(table);
  table.add({"aten::item", "aten::_local_scalar_dense", "aten::ScalarImplicit"}, item);
  table.add({"aten::Int", "aten::IntImplicit"}, [](Call& call) { return to_int(item(call)); });
  table.add({"aten::Float", "aten::FloatImplicit"}, [](Call& call) { return to_real(item(call)); });
  table.add({"aten::Bool", "aten::is_nonzero"},
            [](Call& call) { return element_of(ops::to_dtype(subject(call).read(), DType::Bool)); });
  table.add({"aten::_infer_size", "aten::broadcast_shapes"}, broadcast_shapes);
  table.add("prim::tolist", to_list);
  table.add("prim::NumToTensor", [](Call& call) { return call.tensor("a"); });
  table.add({"aten::tensor", "aten::as_tensor"}, new_tensor);
  table.add("aten::_assert_tensor_metadata", assert_metadata);
  table.add({"aten::_assert_scalar", "aten::_assert_async"}, assert_true);
  table.add({"aten::sym_constrain_range", "aten::sym_constrain_range_for_size"}, constrain_range);
}

const MappingGroup kQueries(add_queries);

}  // namespace
}  // namespace lockstep
