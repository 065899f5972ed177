#include "writer/operators.h"

#include <algorithm>
#include <map>

namespace lockstep::writer {
namespace {

using enum DType;

constexpr std::string_view kFamily = "onnx";

/// ONNX Runtime itself runs float16 through a float32 kernel, and other runtimes have kernels for it.
const std::map<std::string_view, DTypeSet>& kernel_dtypes() {
  static const auto table = [] {
    std::map<std::string_view, DTypeSet> dtypes;
    const auto add = [&](DTypeSet set, std::initializer_list<std::string_view> types) {
      for (const std::string_view type : types) dtypes.emplace(type, set);
    };
    add({F16, F32}, {"Acos",
                     "Acosh",
                     "Asin",
                     "Asinh",
                     "Atan",
                     "Atanh",
                     "Attention",
                     "AveragePool",
                     "Conv",
                     "ConvTranspose",
                     "Cos",
                     "Cosh",
                     "Erf",
                     "Gelu",
                     "GlobalAveragePool",
                     "GRU",
                     "HardSigmoid",
                     "HardSwish",
                     "InstanceNormalization",
                     "LayerNormalization",
                     "LSTM",
                     "MaxRoiPool",
                     "Resize",
                     "RMSNormalization",
                     "RNN",
                     "Sinh",
                     "Tan"});
    add({F16, F32, F64}, {"BatchNormalization", "Ceil", "Exp", "Floor", "Gemm", "IsNaN", "Log", "LogSoftmax", "Pow",
                          "Reciprocal", "ReduceMean", "Relu", "Round", "Sigmoid", "Sin", "Softmax", "Sqrt", "Tanh"});
    add({F32}, {"Multinomial", "NonMaxSuppression"});
    add({F32, F64}, {"DFT"});
    add({F16, F32, F64, I32, I64}, {"Clip", "CumSum", "MatMul", "Neg", "ReduceProd", "ReduceSum", "TopK"});
    add({F16, F32, F64, I32, I64, U8}, {"ArgMax", "ArgMin", "ReduceMax", "ReduceMin", "Where"});
    add({F16, F32, F64, I32, I64, U32, U64}, {"Max", "Min"});
    add({F16, F32, F64, I8, U8}, {"MaxPool"});
    add({F16, F32, F64, I32, I64, U32, U64, U8, I8, Bool}, {"Pad"});
    add({F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64},
        {"Abs", "Add", "Div", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Mod", "Mul", "Sub"});
    add({F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Bool}, {"Equal", "Expand"});
    return dtypes;
  }();
  return table;
}

std::vector<DType> wider_dtypes(DType dtype) {
  if (is_half(dtype)) return {F32};
  if (dtype == Bool) return {U8, I32};
  if (dtype == U32) return {I64};
  return is_integer(dtype) && size_of(dtype) < size_of(I32) ? std::vector{I32} : std::vector<DType>();
}

}  // namespace

Operator::Operator(std::string_view type, OnnxAttributes given) : settings(std::move(given)), label(type) {
  name = type;
  family = kFamily;
  inputs = {{.name = "inputs", .optional = true, .variadic = true}};
}

const Operator* Operator::of(const Node& node) {
  const bool is_operator = node.op().family == kFamily && node.op().shape_rule == nullptr;
  return is_operator ? static_cast<const Operator*>(&node.op()) : nullptr;
}

std::optional<DType> kernel_dtype(std::string_view type, DType dtype) {
  const auto entry = kernel_dtypes().find(type);
  if (entry == kernel_dtypes().end() || entry->second.contains(dtype)) return dtype;
  const std::vector<DType> wider = wider_dtypes(dtype);
  const auto found = std::ranges::find_if(wider, [&](DType candidate) { return entry->second.contains(candidate); });
  return found == wider.end() ? std::nullopt : std::optional(*found);
}

std::optional<int64_t> last_opset_of(std::string_view type) {
  const bool is_behind = type.starts_with("Random") || type == "Multinomial" || type == "MaxRoiPool";
  return is_behind ? std::optional(21) : std::nullopt;
}

bool is_optional_output(std::string_view type, int position) {
  return position > 0 && (type == "MaxPool" || type == "LSTM" || type == "GRU" || type == "RNN");
}

}  // namespace lockstep::writer
