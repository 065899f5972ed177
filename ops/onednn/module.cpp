#include <omp.h>

#include <oneapi/dnnl/dnnl.hpp>
#include <unordered_map>

#include "ops/convolution/geometry.h"
#include "ops/cpu/onednn.h"
#include "ops/product/ops.h"

namespace lockstep::cpu {
namespace {

using Layout = dnnl::memory::desc;

constexpr auto kFloat = dnnl::memory::data_type::f32;

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

/// oneDNN takes its number of threads from OpenMP's setting, which LibTorch shares.
class ThreadCount {
 public:
  explicit ThreadCount(int count) { omp_set_num_threads(count); }
  ThreadCount(const ThreadCount&) = delete;
  ThreadCount& operator=(const ThreadCount&) = delete;
  ~ThreadCount() { omp_set_num_threads(previous_); }

 private:
  int previous_ = omp_get_max_threads();
};

Layout dense(const Dims& dims) { return {dims, kFloat, dense_strides(dims)}; }
Layout any_layout(const Layout& layout) { return {layout.get_dims(), kFloat, dnnl::memory::format_tag::any}; }

/// Scratch memory comes from the plan, so that several threads can run one primitive.
dnnl::primitive_attr with_our_scratch() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

/// One of the node's tensors as an argument of a primitive.
struct Argument {
  int role;
  /// The position among the inputs, or `kOutput`.
  int position;
  Layout ours;
  Layout theirs;
  ScratchArray<std::byte> copy;
};
constexpr int kOutput = -1;

Kernel kernel_of(const Request& request, const dnnl::primitive_desc& description, std::vector<Argument> arguments) {
  ScratchLayout layout;
  const ScratchArray<std::byte> scratch =
      layout.add<std::byte>(static_cast<int64_t>(description.scratchpad_desc().get_size()));
  for (Argument& argument : arguments) {
    argument.theirs = description.query_md(dnnl::query::exec_arg_md, argument.role);
    if (argument.theirs != argument.ours)
      argument.copy = layout.add<std::byte>(static_cast<int64_t>(argument.theirs.get_size()));
  }
  const auto run = [=, primitive = dnnl::primitive(description),
                    threads = request.threads.count()](const KernelCall& call) {
    const ThreadCount count(threads);
    dnnl::stream stream(engine());
    const auto ours = [&](const Argument& argument) {
      return dnnl::memory(argument.ours, engine(),
                          (argument.position == kOutput ? call.output() : call.input(argument.position)).data());
    };
    const auto reorder = [&](dnnl::memory from, dnnl::memory to) {
      if (from.get_data_handle() != to.get_data_handle()) dnnl::reorder(from, to).execute(stream, from, to);
    };
    std::unordered_map<int, dnnl::memory> theirs = {
        {DNNL_ARG_SCRATCHPAD, {description.scratchpad_desc(), engine(), scratch.in(call)}}};
    for (const Argument& argument : arguments) {
      theirs[argument.role] = argument.theirs == argument.ours
                                  ? ours(argument)
                                  : dnnl::memory(argument.theirs, engine(), argument.copy.in(call));
      if (argument.position != kOutput) reorder(ours(argument), theirs[argument.role]);
    }
    primitive.execute(stream, theirs);
    for (const Argument& argument : arguments) {
      if (argument.position == kOutput) reorder(theirs[argument.role], ours(argument));
    }
    stream.wait();
  };
  return {run, layout.bytes(), "onednn"};
}

Kernel matmul(const Request& request) {
  const Node& node = request.node;
  const auto attributes = ops::MatmulAttributes::of(node);
  const auto operand = [&](Value value, bool transposed) {
    Dims dims = value.dims();
    dims.insert(dims.begin(), node.output().rank() - value.rank(), 1);
    Dims strides = dense_strides(dims);
    if (transposed) {
      std::iter_swap(dims.end() - 2, dims.end() - 1);
      std::iter_swap(strides.end() - 2, strides.end() - 1);
    }
    return Layout(dims, kFloat, strides);
  };
  const Layout a = operand(node.input(0), attributes.transpose_a);
  const Layout b = operand(node.input(1), attributes.transpose_b);
  const Layout y = dense(node.output().dims());
  return kernel_of(request, dnnl::matmul::primitive_desc(engine(), a, b, y, with_our_scratch()),
                   {{DNNL_ARG_SRC, 0, a}, {DNNL_ARG_WEIGHTS, 1, b}, {DNNL_ARG_DST, kOutput, y}});
}

/// The `conv` that a node is, or is a gradient of, in oneDNN's terms.
struct Convolution {
  Layout x;
  Layout weight;
  Layout y;
  Dims strides;
  Dims gaps;
  Dims before;
  Dims after;

  explicit Convolution(const ops::ConvGeometry& geometry) {
    Dims inputs = {geometry.batch, geometry.input_channels};
    Dims outputs = {geometry.batch, geometry.output_channels};
    Dims weights = {geometry.groups, geometry.output_channels / geometry.groups,
                    geometry.input_channels / geometry.groups};
    for (const ops::WindowAxis& axis : std::span(geometry.axes).last(geometry.rank)) {
      inputs.push_back(axis.input);
      outputs.push_back(axis.output);
      weights.push_back(axis.kernel);
      strides.push_back(axis.stride);
      gaps.push_back(axis.dilation - 1);
      before.push_back(axis.before);
      after.push_back(axis.after);
    }
    if (geometry.groups == 1) weights.erase(weights.begin());
    x = image(inputs, geometry.channels_last);
    y = image(outputs, geometry.channels_last);
    weight = dense(weights);
  }

  static Layout image(const Dims& dims, bool channels_last) {
    if (!channels_last) return dense(dims);
    Dims stored = dims;
    std::rotate(stored.begin() + 1, stored.begin() + 2, stored.end());
    Dims strides = dense_strides(stored);
    std::rotate(strides.begin() + 1, strides.end() - 1, strides.end());
    return {dims, kFloat, strides};
  }
};

Kernel convolution(const Request& request) {
  const Node& node = request.node;
  const auto geometry = ops::ConvGeometry::of(node);
  const auto pads_within_window = [](const ops::WindowAxis& axis) {
    return std::min(axis.before, axis.after) >= 0 &&
           std::max(axis.before, axis.after) <= (axis.kernel - 1) * axis.dilation;
  };
  // Its gradient of the input adds no bias.
  if (!std::ranges::all_of(geometry.axes, pads_within_window) || (node.is("conv_transpose") && node.input(2)))
    return {};

  const auto [x, weight, y, strides, gaps, before, after] = Convolution(geometry);
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  const Layout bias = node.input(2) ? dense({geometry.output_channels}) : Layout();
  const auto kind = node.is("conv") ? dnnl::prop_kind::forward_inference : dnnl::prop_kind::forward_training;
  const dnnl::convolution_forward::primitive_desc forward(engine(), kind, kDirect, any_layout(x), any_layout(weight),
                                                          bias, any_layout(y), strides, gaps, before, after,
                                                          with_our_scratch());
  if (node.is("conv")) {
    std::vector<Argument> arguments = {{DNNL_ARG_SRC, 0, x}, {DNNL_ARG_WEIGHTS, 1, weight}, {DNNL_ARG_DST, kOutput, y}};
    if (node.input(2)) arguments.push_back({DNNL_ARG_BIAS, 2, bias});
    return kernel_of(request, forward, arguments);
  }
  if (node.is("conv_transpose")) {
    const dnnl::convolution_backward_data::primitive_desc backward(engine(), kDirect, any_layout(x), any_layout(weight),
                                                                   any_layout(y), strides, gaps, before, after, forward,
                                                                   with_our_scratch());
    return kernel_of(request, backward,
                     {{DNNL_ARG_DIFF_DST, 0, y}, {DNNL_ARG_WEIGHTS, 1, weight}, {DNNL_ARG_DIFF_SRC, kOutput, x}});
  }
  const dnnl::convolution_backward_weights::primitive_desc backward(engine(), kDirect, any_layout(x),
                                                                    any_layout(weight), any_layout(y), strides, gaps,
                                                                    before, after, forward, with_our_scratch());
  return kernel_of(request, backward,
                   {{DNNL_ARG_SRC, 0, x}, {DNNL_ARG_DIFF_DST, 1, y}, {DNNL_ARG_DIFF_WEIGHTS, kOutput, weight}});
}

}  // namespace

extern "C" PrepareOnednn lockstep_prepare_onednn;

void lockstep_prepare_onednn(const Request& request, Kernel& kernel) {
  const ThreadCount count(request.threads.count());
  try {
    kernel = request.node.is("matmul") ? matmul(request) : convolution(request);
  } catch (const dnnl::error& error) {
    if (error.status != dnnl_unimplemented && error.status != dnnl_invalid_arguments)
      throw Error::internal("oneDNN: {}", error.what());
  }
}

}  // namespace lockstep::cpu
