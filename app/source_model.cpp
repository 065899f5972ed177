#include "app/source_model.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "converter/read.h"
#include "core/files/tensor_file.h"
#include "parity/trials/sides.h"
#include "parity/verdict/statistics.h"

namespace lockstep {
namespace {

NamedTensors find_varying_axes(const TensorFiles& files, const NamedTensors& first) {
  std::vector<std::vector<int64_t>> numbers;
  for (const NamedTensor& named : first) numbers.emplace_back(named.tensor.rank(), 0);
  for (size_t index = 1; index < files.size(); ++index) {
    const NamedTensors tensors = files.read(index).tensors;
    // Axes go on sharing a number while they share their sizes.
    std::map<std::pair<int64_t, int64_t>, int64_t> renumbered;
    for (size_t i = 0; i < first.size(); ++i) {
      const Dims& usual = first[i].tensor.dims();
      const Tensor tensor = parity::find_tensor(tensors, first[i].name);
      const Dims& dims = tensor && tensor.dims().size() == usual.size() ? tensor.dims() : usual;
      for (size_t axis = 0; axis < dims.size(); ++axis) {
        int64_t& number = numbers[i][axis];
        if (number == 0 && dims[axis] == usual[axis]) continue;
        const std::pair history(number == 0 ? -usual[axis] : number, dims[axis]);
        number = renumbered.try_emplace(history, std::ssize(renumbered) + 1).first->second;
      }
    }
  }
  NamedTensors axes;
  for (size_t i = 0; i < first.size(); ++i)
    axes.push_back({first[i].name, Tensor::from_integers(DType::I64, {std::ssize(numbers[i])}, numbers[i])});
  return axes;
}

/// A model that states no sizes of its own takes any that its files of inputs have.
Signature bind_to(const Program& program, const GivenInputs& inputs) {
  const NamedTensors first = inputs.files.empty() ? NamedTensors() : inputs.files.front().tensors;
  Signature signature = bind_signature(program, inputs.specs, first);
  const auto varies = [](const NamedTensor& axes) { return largest_magnitude(axes.tensor) > 0; };
  if (!inputs.specs.empty() || (!program.traced && !program.stated_inputs.empty()) ||
      std::ranges::none_of(inputs.varying_axes, varies))
    return signature;

  std::vector<std::string> names;
  for (const ModelInput& input : signature.inputs) names.push_back(input.name);
  const std::vector<Tensor> axes = match_by_key(inputs.varying_axes, names, "input");
  InputSpecs specs;
  std::map<int64_t, Expr> symbols;
  for (size_t i = 0; i < names.size(); ++i) {
    TensorType type = signature.inputs[i].type;
    const std::vector<int64_t> numbers = axes[i].integers();
    for (int64_t axis = 0; axis < std::min(type.rank(), std::ssize(numbers)); ++axis) {
      if (numbers[axis] == 0 || !type.shape[axis].is_constant()) continue;
      const Expr symbol = Expr::size_symbol(format_text("size{}", numbers[axis]), type.shape[axis].integer());
      type.shape[axis] = symbols.try_emplace(numbers[axis], symbol).first->second;
    }
    specs.push_back({names[i], TensorSpec{type, signature.inputs[i].range}});
  }
  return bind_signature(program, specs, first);
}

}  // namespace

GivenInputs::GivenInputs(const ModelOptions& options)
    : specs(parse_input_specs(options.input_specs)), all(std::make_shared<const TensorFiles>(options.input_files)) {
  if (all->size() == 0) return;
  files = {all->read(0)};
  varying_axes = find_varying_axes(*all, files.front().tensors);
}

SourceModel::SourceModel(Program read, const GivenInputs& inputs)
    : program(std::move(read)), signature(bind_to(program, inputs)) {}

Subject SourceModel::subject() const {
  return {program.path, signature.inputs, signature.size_conditions, program.example_inputs, program.traced};
}

Program read_source(const ModelOptions& options) {
  return read_program(options.path, {.method = options.method, .torch_libraries = options.torch_libraries});
}

bool is_lks_file(const std::string& path) {
  if (std::error_code ignored; std::filesystem::is_fifo(path, ignored)) {
    throw Error::bad_input("{} is a pipe, but a model is read more than once; save it as a file", path);
  }
  return detect_format(path) == SourceFormat::Lockstep;
}

}  // namespace lockstep
