// Into and out of quantized tensors, and PyTorch's ordinary operators on them.
#include "mappings/quantized/tensor.h"
#include "mappings/source_tensor.h"
#include "ops/build.h"
#include "ops/elementwise/ops.h"

namespace lockstep::quantized {
namespace {

constexpr std::pair<int64_t, DType> kCodeTypes[] = {{12, DType::I8}, {13, DType::U8}, {14, DType::I32}};

DType code_dtype(Call& call) {
  const int64_t code = call.integer("dtype");
  for (const auto& [known, dtype] : kCodeTypes) {
    if (known == code) return dtype;
  }
  throw Error::unsupported("of the quantized dtypes only qint8, quint8 and qint32 are supported, and not number {}",
                           code);
}

/// Here PyTorch adds the zero point before it rounds, so an odd one sends each tie the other way.
SourceValue rounded_with_zero(Value steps, const Grid& grid) {
  return grid.holding(part(Grid{grid.dtype, 1.0, 0}.quantize(steps + grid.zero_point), "codes"));
}

SourceValue quantize_per_tensor(Call& call) {
  const Value x = call.tensor("self");
  const Grid grid = Grid{code_dtype(call)}.given(call, "scale", "zero_point");
  if (mod(grid.zero_point, 2).is(0) || !ops::is_byte(grid.dtype)) return grid.quantize(x);
  return rounded_with_zero(x * ops::reciprocal(ops::scalar_like(x, grid.scale)), grid);
}

SourceValue quantize_per_channel(Call& call) {
  const Value x = call.tensor("self");
  const DType dtype = code_dtype(call);
  const int64_t axis = call.axis("axis", x.rank());
  if (is_floating(call.tensor("zero_points").dtype())) throw Error::unsupported("its zero points must be integers");
  const auto spread = [&](Value parameter) { return ops::spread_over(parameter, x, axis, 0); };
  const Value level = x * spread(ops::reciprocal(call.tensor_as("scales", x.dtype()))) +
                      spread(call.tensor_as("zero_points", x.dtype()));
  const Value codes = ops::quantize(level, ops::scalar_like(x, 1), Value(), {.dtype = dtype});
  return SourceValue::object({.class_name = std::string(kTensorClass),
                              .attributes = {{"codes", codes},
                                             {"scale", call.tensor("scales")},
                                             {"zero_point", call.tensor("zero_points")},
                                             {"axis", axis}}});
}

SourceValue dequantize(Call& call) {
  const SourceValue& x = call.argument_at(0);
  if (!x.is_sequence()) return ops::to_dtype(dequantized(x), DType::F32);
  Values values;
  for (const SourceValue& item : x.items()) values.push_back(dequantized(item));
  return values;
}

SourceValue codes_of(const SourceValue& tensor) { return part(tensor, "codes"); }

/// An operator that asks about the codes' sizes.
SourceValue query(Call& call) { return redirected(call, call.op(), {}, codes_of); }

/// An operator that only moves codes about.
SourceValue rearrangement(Call& call) {
  const Grid grid = Grid::of(call.argument_at(0));
  if (functional_name(call.op()) != call.op() || call.has("dtype") || call.has("out"))
    throw Error::unsupported("this form of it is not supported on a quantized tensor");
  const SourceValue codes = query(call);
  if (!codes.is_sequence()) return grid.holding(codes);
  SourceValues parts;
  for (const SourceValue& piece : codes.items()) parts.push_back(grid.holding(piece));
  return SourceValue::list(parts);
}

/// The result, which an in-place operator leaves in its operand.
SourceValue delivered(Call& call, const SourceValue& result) {
  if (call.has("out")) throw Error::unsupported("`out` is not supported on a quantized tensor");
  if (functional_name(call.op()) == call.op()) return result;
  const SourceValue& self = call.argument_at(0);
  codes_of(self).tensor()->write(codes_of(result).value());
  for (const char* name : {"scale", "zero_point"}) *self.object().find(name) = part(result, name);
  return self;
}

Value on_values(Call& call) {
  const auto values = [](const SourceValue& tensor) { return SourceValue(dequantized(tensor)); };
  const SourceValue result = redirected(call, functional_name(call.op()), {}, values);
  if (!result.is_tensor()) throw Error::unsupported("this form of it is not supported on a quantized tensor");
  return result.value();
}

SourceValue on_same_grid(Call& call) {
  return delivered(call, Grid::of(call.argument_at(0)).quantize(on_values(call)));
}

/// A function whose results lie from `lowest` to 1, which PyTorch spreads over all codes.
Mapping on_fixed_grid(double lowest) {
  return [lowest](Call& call) {
    const DType dtype = Grid::of(call.argument_at(0)).dtype;
    if (!ops::is_byte(dtype)) throw Error::unsupported("it is not supported on codes of {}", dtype);
    const Grid grid = {dtype, (1 - lowest) / 256, integer_limits(dtype).lowest + (lowest < 0 ? 128 : 0)};
    return delivered(call, grid.quantize(on_values(call)));
  };
}

/// Averages often fall exactly between two codes, so they are taken of whole numbers, as PyTorch takes them.
SourceValue average(Call& call) {
  const Grid grid = Grid::of(call.argument_at(0));
  const Grid steps = {grid.dtype, 1.0, grid.zero_point};
  const auto offsets = [&](const SourceValue& tensor) {
    return SourceValue(dequantized(steps.holding(codes_of(tensor))));
  };
  const SourceTensor& codes = *codes_of(call.argument_at(0)).tensor();
  const Value means = redirected(call, call.op(), {}, offsets).value();
  // The vectorised pooling of many channels that come last rounds first.
  const bool rounds_first = call.op() == "aten::avg_pool2d" && provably(ge(means.size(-3), 8)) &&
                            (!codes.is_layout_known || codes.order().back() == 1);
  return delivered(call, rounds_first ? grid.holding(codes_of(steps.quantize(means))) : rounded_with_zero(means, grid));
}

/// The result has the first operand's grid.
Mapping joining(const std::string& op) {
  return [op](Call& call) {
    const SourceValues& tensors = call.argument("tensors").items();
    const auto join = [&](const Values& parts) {
      return call.invoke(op, {{"tensors", parts}, {"dim", call.argument("dim")}}).value();
    };
    return delivered(call, Grid::of(tensors.at(0)).joined(tensors, join));
  };
}

SourceValue dropout(Call& call) {
  call.waive("p");
  if (call.flag("train")) throw Error::unsupported("it is not supported on a quantized tensor in training mode");
  return call.argument_at(0);
}

SourceValue dtype_code(Call& call) {
  const DType dtype = codes_of(call.argument_at(0)).value().dtype();
  return std::ranges::find(kCodeTypes, dtype, &std::pair<int64_t, DType>::second)->first;
}

void add_overloads(MappingTable& ordinary) {
  ordinary.add("aten::quantize_per_tensor", quantize_per_tensor);
  ordinary.add("aten::quantize_per_channel", quantize_per_channel);
  ordinary.add("aten::_make_per_tensor_quantized_tensor", [](Call& call) {
    return Grid{call.tensor("self").dtype()}.given(call, "scale", "zero_point").holding(call.tensor("self"));
  });
  MappingTable& table = overloads();
  for (MappingTable* either : {&ordinary, &table}) {
    either->add("aten::dequantize", dequantize);
    either->add("aten::int_repr", [](Call& call) { return codes_of(call.argument_at(0)).value(); });
    either->add("aten::q_scale", [](Call& call) { return Grid::of(call.argument_at(0)).scale; });
    either->add("aten::q_zero_point", [](Call& call) { return Grid::of(call.argument_at(0)).zero_point; });
  }
  table.add("prim::is_quantized", [](Call& call) { return is_quantized(call.argument_at(0)); });
  table.add("prim::dtype", dtype_code);
  table.add({"aten::size", "aten::dim", "aten::numel", "aten::len", "prim::shape", "prim::device", "prim::is_cuda",
             "prim::is_nested"},
            query);
  table.add({"aten::view",          "aten::reshape",        "aten::flatten",
             "aten::unflatten",     "aten::squeeze",        "aten::unsqueeze",
             "aten::permute",       "aten::transpose",      "aten::t",
             "aten::expand",        "aten::contiguous",     "aten::clone",
             "aten::detach",        "aten::slice",          "aten::select",
             "aten::narrow",        "aten::split",          "aten::split_with_sizes",
             "aten::chunk",         "aten::unbind",         "aten::index_select",
             "aten::repeat",        "aten::flip",           "aten::channel_shuffle",
             "aten::pixel_shuffle", "aten::pixel_unshuffle"},
            rearrangement);
  table.add({"aten::relu", "aten::relu6", "aten::hardtanh", "aten::clamp", "aten::threshold", "aten::leaky_relu",
             "aten::gelu", "aten::max_pool1d", "aten::max_pool2d", "aten::max_pool3d", "aten::pad",
             "aten::constant_pad_nd", "aten::reflection_pad1d", "aten::reflection_pad2d", "aten::upsample_nearest1d",
             "aten::upsample_nearest2d", "aten::upsample_nearest3d"},
            on_same_grid);
  table.add({"aten::avg_pool1d", "aten::avg_pool2d", "aten::avg_pool3d", "aten::adaptive_avg_pool1d",
             "aten::adaptive_avg_pool2d", "aten::adaptive_avg_pool3d", "aten::mean", "aten::upsample_bilinear2d",
             "aten::__interpolate"},
            average);
  table.add({"aten::sigmoid", "aten::hardsigmoid"}, on_fixed_grid(0));
  table.add("aten::tanh", on_fixed_grid(-1));
  table.add("aten::cat", joining("aten::cat"));
  table.add("aten::stack", joining("aten::stack"));
  table.add({"aten::dropout", "aten::feature_dropout"}, dropout);
}

const MappingGroup kOverloads(add_overloads);

}  // namespace
}  // namespace lockstep::quantized
