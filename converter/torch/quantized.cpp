#include "converter/torch/quantized.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/_make_per_channel_quantized_tensor.h>
#include <ATen/ops/_make_per_tensor_quantized_tensor.h>
#include <ATen/ops/empty.h>
#include <torch/csrc/jit/frontend/resolver.h>

#include <algorithm>

#include "converter/torch/libtorch.h"
#include "mappings/quantized/tensor.h"

namespace lockstep::libtorch {
namespace {

namespace jit = torch::jit;
using Attributes = std::vector<std::pair<std::string, c10::IValue>>;

constexpr std::string_view kClasses = "__torch__.torch.classes.";

/// The names of the plain objects.
const std::string kLinear = "packed linear";
const std::string kConvolution = "packed convolution";
const std::string kEmbedding = "packed embedding";

constexpr const char* kWindowAttributes[] = {"stride", "padding", "output_padding", "dilation", "groups", "transpose"};

/// A layer is a tuple of its two packed weights, and whether they reduce the range. A lone cell always does.
constexpr const char* kRecurrences = R"(
def lstm_step(gates: Tensor, c: Tensor):
    i, f, g, o = torch.chunk(gates, 4, -1)
    c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(g)
    return torch.sigmoid(o) * torch.tanh(c), c

def gru_step(from_input: Tensor, from_state: Tensor, h: Tensor):
    a, b = torch.chunk(from_input, 3, -1), torch.chunk(from_state, 3, -1)
    fresh = torch.tanh(a[2] + b[2] * torch.sigmoid(b[0] + a[0]))
    return (h - fresh) * torch.sigmoid(b[1] + a[1]) + fresh

def layers(x: Tensor, h0: Tensor, c0: Tensor, cells: List[Tuple[Packed, Packed, bool]], is_lstm: bool, dropout: float,
           train: bool, bidirectional: bool, batch_first: bool):
    directions = 2 if bidirectional else 1
    x = x.transpose(0, 1) if batch_first else x
    hs, cs = [], []
    for layer in range(len(cells) // directions):
        if layer > 0:
            x = torch.dropout(x, dropout, train)
        sides = []
        for direction in range(directions):
            index = layer * directions + direction
            w_ih, w_hh, reduce_range = cells[index]
            steps = quantized.linear_dynamic(x.flip([0]) if direction == 1 else x, w_ih, reduce_range)
            h, c = h0[index], c0[index]
            outputs = []
            for step in range(steps.size(0)):
                from_state = quantized.linear_dynamic(h, w_hh, reduce_range)
                if is_lstm:
                    h, c = lstm_step(from_state + steps[step], c)
                else:
                    h = gru_step(steps[step], from_state, h)
                outputs.append(h)
            sides.append(torch.stack(outputs).flip([0]) if direction == 1 else torch.stack(outputs))
            hs.append(h)
            cs.append(c)
        x = torch.cat(sides, 2)
    return x.transpose(0, 1) if batch_first else x, torch.stack(hs), torch.stack(cs)

def quantized_lstm_input(x: Tensor, hx: List[Tensor], cells: List[Tuple[Packed, Packed, bool]], has_biases: bool,
                         num_layers: int, dropout: float, train: bool, bidirectional: bool, batch_first: bool,
                         dtype: Optional[int], use_dynamic: bool):
    return layers(x, hx[0], hx[1], cells, True, dropout, train, bidirectional, batch_first)

def quantized_gru_input(x: Tensor, hx: Tensor, cells: List[Tuple[Packed, Packed, bool]], has_biases: bool,
                        num_layers: int, dropout: float, train: bool, bidirectional: bool, batch_first: bool):
    y, h, _ = layers(x, hx, hx, cells, False, dropout, train, bidirectional, batch_first)
    return y, h

def quantized_lstm_cell_dynamic(x: Tensor, hx: List[Tensor], w_ih: Packed, w_hh: Packed, b_ih: Tensor, b_hh: Tensor):
    return lstm_step(quantized.linear_dynamic(hx[0], w_hh, True) + quantized.linear_dynamic(x, w_ih, True), hx[1])

def quantized_gru_cell_dynamic(x: Tensor, hx: Tensor, w_ih: Packed, w_hh: Packed, b_ih: Tensor, b_hh: Tensor):
    return gru_step(quantized.linear_dynamic(x, w_ih, True), quantized.linear_dynamic(hx, w_hh, True), hx)

def quantized_rnn_tanh_cell_dynamic(x: Tensor, hx: Tensor, w_ih: Packed, w_hh: Packed, b_ih: Tensor, b_hh: Tensor):
    return torch.tanh(quantized.linear_dynamic(hx, w_hh, True) + quantized.linear_dynamic(x, w_ih, True))

def quantized_rnn_relu_cell_dynamic(x: Tensor, hx: Tensor, w_ih: Packed, w_hh: Packed, b_ih: Tensor, b_hh: Tensor):
    return torch.relu(quantized.linear_dynamic(hx, w_hh, True) + quantized.linear_dynamic(x, w_ih, True))
)";

struct RecurrenceNames : jit::Resolver {
  std::shared_ptr<jit::SugaredValue> resolveValue(const std::string& name, jit::GraphFunction& /*function*/,
                                                  const jit::SourceRange& /*place*/) override {
    if (name != "torch" && name != "quantized") return nullptr;
    return std::make_shared<jit::BuiltinModule>(name == "torch" ? "aten" : name);
  }

  c10::TypePtr resolveType(const std::string& name, const jit::SourceRange& /*place*/) override {
    return name == "Packed" ? torch::getCustomClass(std::string(kClasses) + "quantized.LinearPackedParamsBase")
                            : nullptr;
  }
};

c10::IValue object_of(const std::string& class_name, const Attributes& attributes) {
  const c10::IValue object = make_object(class_name);
  for (const auto& [name, value] : attributes) set_attribute(object, name, value);
  return object;
}

c10::IValue call_method(const c10::IValue& object, const std::string& name) {
  return object.toObjectRef().type()->getMethod(name)({object});
}

c10::IValue call_operator(const std::string& name, jit::Stack arguments) {
  c10::Dispatcher::singleton().findSchemaOrThrow(("quantized::" + name).c_str(), "").callBoxed(&arguments);
  return arguments.front();
}

/// The parameters are copied, since those of an unpacked table point into the packed one.
c10::IValue unpacked_tensor(const at::Tensor& tensor) {
  const bool is_uniform = tensor.qscheme() == at::kPerTensorAffine;
  return object_of(
      std::string(quantized::kTensorClass),
      {{"codes", tensor.int_repr()},
       {"scale", is_uniform ? c10::IValue(tensor.q_scale()) : tensor.q_per_channel_scales().clone()},
       {"zero_point", is_uniform ? c10::IValue(tensor.q_zero_point()) : tensor.q_per_channel_zero_points().clone()},
       {"axis", is_uniform ? c10::IValue() : tensor.q_per_channel_axis()}});
}

c10::IValue unpacked_layer(const c10::IValue& packed, bool is_convolution) {
  const auto pair = call_method(packed, "unpack").toTuple();
  at::Tensor weight = pair->elements()[0].toTensor();
  // It was packed in float16.
  if (!weight.is_quantized()) weight = weight.to(at::kHalf);
  Attributes attributes = {{"weight", weight}, {"bias", pair->elements()[1]}};
  if (!is_convolution) return object_of(kLinear, attributes);
  for (const char* name : kWindowAttributes) attributes.emplace_back(name, call_method(packed, name));
  return object_of(kConvolution, attributes);
}

/// The state is its kind, and then lists of tensors, floats, integers and packed weights.
std::optional<c10::IValue> unpacked_cell(const c10::IValue& cell) {
  const auto state = call_method(cell, "__getstate__").toTuple();
  const c10::List<c10::IValue> weights = state->elements()[4].toList();
  const std::vector<int64_t> flags = state->elements()[3].toIntVector();
  if (weights.size() != 2) return std::nullopt;
  return c10::ivalue::Tuple::create(weights.get(0), weights.get(1), !flags.empty() && flags[0] != 0);
}

c10::IValue repacked_convolution(const c10::ivalue::Object& layer) {
  const bool transposed = layer.getAttr("transpose").toBool();
  jit::Stack arguments = {layer.getAttr("weight"), layer.getAttr("bias")};
  for (const std::string name : {"stride", "padding", "output_padding", "dilation"}) {
    std::vector<int64_t> numbers;
    for (const c10::IValue& number : layer.getAttr(name).toListRef()) numbers.push_back(number.toInt());
    if (transposed || name != "output_padding") arguments.emplace_back(numbers);
  }
  arguments.push_back(layer.getAttr("groups"));
  return call_operator(
      format_text("conv{}{}d_prepack", transposed ? "_transpose" : "", arguments[0].toTensor().dim() - 2), arguments);
}

}  // namespace

std::optional<c10::IValue> unpacked(const c10::IValue& value) {
  if (value.isTensor() && value.toTensor().defined() && value.toTensor().is_quantized()) {
    const c10::ScalarType dtype = value.toTensor().scalar_type();
    if (dtype == at::kQUInt8 || dtype == at::kQInt8 || dtype == at::kQInt32) return unpacked_tensor(value.toTensor());
  }
  if (!value.isObject() || !value.toObjectRef().name().starts_with(kClasses)) return std::nullopt;
  const std::string name = value.toObjectRef().name().substr(kClasses.size());
  if (name == "quantized.LinearPackedParamsBase") return unpacked_layer(value, false);
  if (name == "quantized.Conv2dPackedParamsBase" || name == "quantized.Conv3dPackedParamsBase")
    return unpacked_layer(value, true);
  if (name == "quantized.EmbeddingPackedParamsBase")
    return object_of(kEmbedding, {{"weight", call_operator("embedding_bag_unpack", {value})}});
  return name == "rnn.CellParamsBase" ? unpacked_cell(value) : std::nullopt;
}

c10::IValue repacked(const c10::IValue& object) {
  const c10::ivalue::Object& parts = object.toObjectRef();
  const std::string name = parts.name();
  if (name == quantized::kTensorClass) {
    const at::Tensor codes = parts.getAttr("codes").toTensor();
    const c10::IValue scale = parts.getAttr("scale");
    const c10::IValue zero_point = parts.getAttr("zero_point");
    if (scale.isDouble()) return at::_make_per_tensor_quantized_tensor(codes, scale.toDouble(), zero_point.toInt());
    return at::_make_per_channel_quantized_tensor(codes, scale.toTensor(), zero_point.toTensor(),
                                                  parts.getAttr("axis").toInt());
  }
  if (name != kLinear && name != kConvolution && name != kEmbedding) return object;
  if (!parts.getAttr("weight").isTensor()) return object;
  const at::Tensor weight = parts.getAttr("weight").toTensor();
  if (name == kConvolution) return repacked_convolution(parts);
  if (name == kEmbedding) return call_operator("embedding_bag_prepack", {weight});
  return weight.is_quantized() ? call_operator("linear_prepack", {weight, parts.getAttr("bias")})
                               : call_operator("linear_prepack_fp16", {weight.to(at::kFloat), parts.getAttr("bias")});
}

at::Tensor codes_in(const at::Tensor& tensor) {
  if (!tensor.is_quantized()) return tensor;
  return at::empty({0}, c10::toUnderlying(tensor.scalar_type()))
      .set_(tensor.storage(), tensor.storage_offset(), tensor.sizes(), tensor.strides());
}

std::shared_ptr<jit::Graph> spelled_recurrence(const jit::Node& node) {
  std::string name = node.kind().toUnqualString();
  if (!name.starts_with("quantized_") || node.maybeSchema() == nullptr) return nullptr;
  if (!node.schema().overload_name().empty()) name += "_" + node.schema().overload_name();
  static const auto unit = [] {
    auto compiled = std::make_shared<jit::CompilationUnit>();
    compiled->define(std::nullopt, kRecurrences, std::make_shared<RecurrenceNames>(), nullptr);
    return compiled;
  }();
  jit::Function* function = unit->find_function(name);
  if (function == nullptr) return nullptr;
  std::shared_ptr<jit::Graph> graph = jit::toGraphFunction(*function).graph()->copy();
  if (node.outputs().size() > 1) {
    jit::Node* parts = graph->appendNode(graph->createTupleUnpack(graph->outputs()[0]));
    graph->eraseOutput(0);
    for (jit::Value* part : parts->outputs()) graph->registerOutput(part);
  }
  return graph;
}

bool is_quantized(const SourceBlock& block) {
  return std::ranges::any_of(block.instructions, [](const Instruction& instruction) {
    const std::string& op = instruction.op;
    return op.starts_with("quantized") || op.starts_with("torchao::") || op.starts_with("aten::quantize") ||
           op.starts_with("aten::_weight_int") || op == "aten::dequantize" ||
           std::ranges::any_of(instruction.blocks, is_quantized);
  });
}

}  // namespace lockstep::libtorch
