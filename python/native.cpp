// The part of the Python package that runs in Python's own process: loading and calling a `.lks` file, and its end of
// the channel to the program.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "app/plugins.h"
#include "core/files/safetensors.h"
#include "core/files/tensor_file.h"
#include "core/graph/input_spec.h"
#include "core/version.h"
#include "parity/engines/remote/channel.h"
#include "parity/trials/inputs.h"
#include "runtime/api/runner.h"
#include "runtime/execution/devices.h"
#include "runtime/generation/decoder.h"
#include "runtime/storage/lks_file.h"

namespace lockstep {
namespace {

namespace nb = nanobind;

using Array = nb::ndarray<nb::ro, nb::device::cpu>;
using NamedArrays = std::vector<std::pair<std::string, Array>>;
using CardArray = nb::ndarray<nb::ro, nb::device::cuda>;
using NamedTypes = std::vector<std::pair<std::string, std::string>>;

nb::dlpack::dtype dlpack_dtype(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  const Code code = dtype == DType::Bool   ? Code::Bool
                    : dtype == DType::BF16 ? Code::Bfloat
                    : is_complex(dtype)    ? Code::Complex
                    : is_floating(dtype)   ? Code::Float
                    : is_unsigned(dtype)   ? Code::UInt
                                           : Code::Int;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

template <typename AnyArray>
DType dtype_of_array(const std::string& name, const AnyArray& array) {
  for (const DType dtype : kAllDTypes) {
    if (dlpack_dtype(dtype) == array.dtype()) return dtype;
  }
  throw Error::bad_input("the dtype of {} is not one that Lockstep has", name);
}

template <typename AnyArray>
Dims dims_of(const AnyArray& array) {
  return {array.shape_ptr(), array.shape_ptr() + array.ndim()};
}

template <typename AnyArray>
bool is_dense(const AnyArray& array) {
  const Dims dense = dense_strides(dims_of(array));
  for (size_t axis = 0; axis < dense.size() && array.size() > 0; ++axis) {
    if (array.shape(axis) > 1 && array.stride(axis) != dense[axis]) return false;
  }
  return true;
}

/// The array's own memory where it is dense and row-major, and else a copy.
Tensor borrow(const std::string& name, const Array& array) {
  const DType dtype = dtype_of_array(name, array);
  if (!is_dense(array))
    return dense_copy(dtype, dims_of(array), Dims(array.stride_ptr(), array.stride_ptr() + array.ndim()), array.data());
  return SharedBytes{{static_cast<const char*>(array.data()), array.nbytes()}, nullptr}.as_tensor(dtype,
                                                                                                  dims_of(array));
}

NamedTensors borrow(const NamedArrays& arrays) {
  NamedTensors tensors;
  for (const auto& [name, array] : arrays) tensors.push_back({name, borrow(name, array)});
  return tensors;
}

template <typename Framework>
nb::object lend(const Tensor& tensor, std::optional<int> card = std::nullopt) {
  const nb::capsule owner(new Tensor(tensor), [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  const std::vector<size_t> dims(tensor.dims().begin(), tensor.dims().end());
  return nb::ndarray<Framework>(tensor.data(), dims.size(), dims.data(), owner, nullptr, dlpack_dtype(tensor.dtype()),
                                card ? nb::device::cuda::value : nb::device::cpu::value, card.value_or(0))
      .cast(nb::rv_policy::reference);
}

/// NumPy has no bfloat16 and no GPU, so such a tensor comes as a bare DLPack object.
nb::dict lend(const NamedTensors& tensors, bool as_torch, std::optional<int> card = std::nullopt) {
  nb::dict arrays;
  for (const auto& [name, tensor] : tensors) {
    arrays[nb::cast(name)] = as_torch                                ? lend<nb::pytorch>(tensor, card)
                             : card || tensor.dtype() == DType::BF16 ? lend<nb::array_api>(tensor, card)
                                                                     : lend<nb::numpy>(tensor);
  }
  return arrays;
}

template <typename Work>
auto without_gil(Work work) {
  const nb::gil_scoped_release release;
  return work();
}

/// With its generation config.
std::pair<Runner, std::optional<std::string>> load(const std::string& path, const std::string& device, int threads,
                                                   uint64_t seed, bool philox, bool tf32) {
  const MappedFile file = MappedFile::watched(path);
  Runner runner(read_lks(file), {device, threads, tf32, seed, philox ? RandomStream::Philox : RandomStream::Mt19937});
  return {std::move(runner), read_generation(file)};
}

void make_decoder(Decoder* self, const Runner& runner, const std::string& device, int threads, bool tf32) {
  new (self) Decoder(runner.model(), {.device = open_device(device, {.threads = threads, .allow_tf32 = tf32})});
}

std::vector<std::string> source_names(const Decoder& decoder) {
  std::vector<std::string> names;
  for (const ModelInput& input : decoder.source()) names.push_back(input.name);
  return names;
}

/// For each spec its name, a generated PyTorch tensor or the plain value, and the names of its dynamic axes.
nb::list example_of(const std::vector<std::string>& specs) {
  nb::list arguments;
  for (const InputSpec& spec : parse_input_specs(specs)) {
    std::map<int64_t, std::string> axes;
    const TensorSpec* const tensor = spec.tensor();
    if (tensor == nullptr) {
      arguments.append(nb::make_tuple(spec.name, *spec.plain(), axes));
      continue;
    }
    for (int64_t axis = 0; axis < tensor->type.rank(); ++axis) {
      if (const std::string* name = tensor->type.size(axis).symbol_name()) axes[axis] = *name;
    }
    InputGenerator generator({{spec.name, tensor->type, tensor->range}}, 0);
    const Tensor value = generator.generate(generator.example_sizes()).value().front();
    arguments.append(nb::make_tuple(spec.name, lend<nb::pytorch>(value), axes));
  }
  return arguments;
}

NamedTypes input_types(const Runner& runner) {
  NamedTypes types;
  for (const ModelInput& input : runner.model().inputs) types.emplace_back(input.name, to_string(input.type));
  return types;
}

NamedTypes output_types(const Runner& runner) {
  NamedTypes types;
  for (const std::string& name : runner.model().outputs) {
    types.emplace_back(name, to_string(runner.model().graph->main().results[types.size()].type()));
  }
  return types;
}

/// For each of the model's inputs, its place among `keys`, which are names or positions; none for a carried one that is
/// left out.
std::vector<std::optional<size_t>> places_among(const Runner& runner, const std::vector<std::string>& keys) {
  NamedTensors numbered;
  for (const std::string& key : keys)
    numbered.push_back({key, Tensor::from_integers(DType::I64, {}, {std::ssize(numbered)})});
  std::vector<std::optional<size_t>> places;
  for (const Tensor& place : runner.ordered(numbered))
    places.push_back(place ? std::optional<size_t>(place.integers().front()) : std::nullopt);
  return places;
}

std::vector<size_t> written_among(const Runner& runner, const std::vector<std::string>& keys) {
  const std::vector<std::optional<size_t>> places = places_among(runner, keys);
  std::vector<size_t> written;
  for (const size_t input : runner.written()) written.push_back(*places[input]);
  return written;
}

/// A decoder's empty cache is no default for one that is carried.
NamedTensors with_defaults(const Runner& runner, NamedTensors inputs) {
  const auto given = std::ssize(inputs);
  inputs = with_step_defaults(runner.model(), std::move(inputs));
  const auto is_carried = [&](const NamedTensor& input) { return runner.carries(input.name); };
  inputs.erase(std::remove_if(inputs.begin() + given, inputs.end(), is_carried), inputs.end());
  return inputs;
}

NamedTensors run_in_place(Runner& runner, const NamedArrays& inputs) {
  if (runner.written().empty()) return runner.run_named(with_defaults(runner, borrow(inputs)));
  std::vector<std::string> keys;
  for (const auto& [key, array] : inputs) keys.push_back(key);
  std::vector<StridedArray> originals;
  for (const std::optional<size_t> place : places_among(runner, keys)) {
    StridedArray& original = originals.emplace_back();
    if (!place) continue;
    const Array& array = inputs[*place].second;
    original = {reinterpret_cast<intptr_t>(array.data()), static_cast<int64_t>(array.itemsize()),
                Dims(array.shape_ptr(), array.shape_ptr() + array.ndim()),
                Dims(array.stride_ptr(), array.stride_ptr() + array.ndim())};
  }
  return runner.named(runner.run(runner.ordered(borrow(inputs)), originals));
}

Runner carrying(const Runner& runner, const std::vector<std::pair<std::string, std::string>>& pairs, uint64_t seed) {
  std::vector<Feedback> feedback;
  for (const auto& [output, input] : pairs) feedback.push_back({output, input});
  return runner.carrying(feedback, seed);
}

nb::dict carried(const Runner& runner) {
  return lend(without_gil([&] { return runner.carried(); }), false);
}

nb::dict run(Runner& runner, const NamedArrays& inputs, bool as_torch) {
  return lend(without_gil([&] { return run_in_place(runner, inputs); }), as_torch);
}

nb::dict run_on_card(Runner& runner, const std::vector<std::pair<std::string, CardArray>>& inputs, bool as_torch) {
  NamedTensors tensors;
  for (const auto& [name, array] : inputs) {
    if (!is_dense(array)) throw Error::bad_input("{} is on a GPU, where it must be dense and row-major", name);
    tensors.push_back({name, Tensor(dtype_of_array(name, array), dims_of(array), array.data())});
  }
  const NamedTensors outputs = without_gil([&] {
    tensors = with_step_defaults(runner.model(), tensors);
    for (size_t i = inputs.size(); i < tensors.size(); ++i)
      tensors[i].tensor = runner.device().to_device(tensors[i].tensor);
    return runner.named(runner.run_on_device(runner.ordered(tensors)));
  });
  return lend(outputs, as_torch, inputs.at(0).second.device_id());
}

nb::dict state(const Runner& runner) {
  return lend(without_gil([&] { return runner.state(); }), false);
}

bool same_bits(const Array& first, const Array& second) {
  const Tensor a = borrow("a tensor", first);
  const Tensor b = borrow("a tensor", second);
  return a.dtype() == b.dtype() && a.dims() == b.dims() && std::equal(a.data(), a.data() + a.byte_size(), b.data());
}

void send(const Channel& channel, std::string text, const std::vector<Array>& arrays) {
  Packet packet{std::move(text)};
  for (const Array& array : arrays) packet.tensors.push_back(borrow("a result", array));
  channel.send(packet);
}

std::optional<std::pair<std::string, nb::list>> receive(const Channel& channel) {
  const std::optional<Packet> packet = without_gil([&] { return channel.receive(); });
  if (!packet) return std::nullopt;
  nb::list arrays;
  for (const Tensor& tensor : packet->tensors) arrays.append(lend<nb::array_api>(tensor));
  return std::pair(packet->text, arrays);
}

void raise_in_python(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object raised = nb::module_::import_("lockstep._errors")
                                  .attr("error_for")(static_cast<int>(error.code()),
                                                     nb::bytes(error.what()).attr("decode")("utf-8", "replace"));
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
  }
}

void define(nb::module_& module) {
  using Unlocked = nb::call_guard<nb::gil_scoped_release>;
  nb::register_exception_translator(raise_in_python);
  module.def("version", [] { return std::string(version()); });
  module.def("load", load, Unlocked());
  module.def("load_plugin", [](const std::string& path) { load_plugin(path); });
  module.def(
      "save", [](const std::string& path, const NamedArrays& arrays) { write_safetensors(path, borrow(arrays)); },
      Unlocked());
  module.def("same_bits", same_bits);
  module.def("example_of", example_of);
  nb::class_<Decoder>(module, "Decoder")
      .def("__init__", make_decoder)
      .def("source", source_names)
      .def(
          "start",
          [](const Decoder& decoder, const NamedArrays& source, int64_t batch, int64_t copies) {
            return decoder.start(borrow(source), batch, copies);
          },
          Unlocked());
  nb::class_<Generation>(module, "Generation")
      .def("feed",
           [](Generation& generation, const NamedArrays& tokens) {
             return lend<nb::numpy>(without_gil([&] { return generation.feed(borrow(tokens)); }));
           })
      .def("branch", &Generation::branch, Unlocked());
  nb::class_<Channel>(module, "Channel")
      .def("__init__",
           [](Channel* self, int socket, int memory) { new (self) Channel(Descriptor(socket), Descriptor(memory)); })
      .def("send", send)
      .def("receive", receive);
  nb::class_<Runner>(module, "Runner")
      .def("inputs", input_types)
      .def("outputs", output_types)
      .def("written_among", written_among)
      .def("run", run)
      .def("run_on_card", run_on_card)
      .def("device", [](const Runner& runner) { return runner.device().name(); })
      .def("state", state)
      .def("carrying", carrying, Unlocked())
      .def("carried", carried)
      .def(
          "set_state", [](Runner& runner, const NamedArrays& arrays) { runner.set_state(borrow(arrays)); }, Unlocked())
      .def("reset", &Runner::reset, Unlocked())
      .def("fork", &Runner::fork, Unlocked());
}

}  // namespace
}  // namespace lockstep

NB_MODULE(_native, module) { lockstep::define(module); }
