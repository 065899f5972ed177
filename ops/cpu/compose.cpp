#include <cstring>

#include "ops/build.h"
#include "ops/cpu/kernels.h"
#include "ops/fused/expansion.h"

namespace lockstep::cpu {
namespace {

/// Where a value's elements are during a run.
struct Place {
  enum class Kind : uint8_t { Unknown, Constant, Input, Output, Scratch };

  Kind kind = Kind::Unknown;
  /// The input's or output's position, or the offset in bytes.
  int64_t index = 0;
  std::shared_ptr<const Tensor> constant;
};

std::string recipe_of(const Node& node) {
  std::string recipe = node.op().name;
  for (const Attribute& attribute : node.attributes()) recipe += to_string(attribute.items) + attribute.text;
  return recipe;
}

/// The value whose memory `value` is a view of.
Value storage_of(Value value) {
  while (value.producer() != nullptr && value.producer()->op().view) value = value.producer()->input();
  return value;
}

class Composition {
 public:
  Composition(const Request& request, const std::function<Values(const Values&)>& build) {
    Values inputs;
    for (const Value input : request.node.inputs()) inputs.push_back(stand_in_for(input));
    const Values results = build(inputs);
    places_.resize(graph_.value_count());
    for (int64_t i = 0; i < std::ssize(inputs); ++i) {
      if (inputs[i] && !inputs[i].constant()) places_[inputs[i].id()] = {Place::Kind::Input, i};
    }
    std::vector<bool> used = place_results(request, results);
    for (const Node* node : graph_.main().nodes) {
      for (const Value input : node->inputs()) {
        if (input) used[input.id()] = true;
      }
    }
    // Copied, since preparing a step adds to the graph.
    for (const Node* node : std::vector(graph_.main().nodes)) {
      if (!node->op().view) add_step(request, *node, used);
    }
  }

  int64_t scratch_bytes() const { return layout_.bytes() + step_scratch_bytes_; }

  std::string name() const {
    std::vector<std::string> names;
    for (const Step& step : steps_) {
      if (std::ranges::find(names, step.kernel.name) == names.end()) names.push_back(step.kernel.name);
    }
    return join(names, "+");
  }

  void run(const KernelCall& call) const {
    void* const step_scratch = static_cast<std::byte*>(call.scratch()) + layout_.bytes();
    for (const Step& step : steps_) {
      step.kernel.run({*step.node, tensors_of(step.source->inputs(), call), tensors_of(step.source->outputs(), call),
                       step_scratch});
    }
    for (const auto& [result, position] : copies_) {
      std::memcpy(call.output(position).data(), address_of(result, call), call.output(position).byte_size());
    }
  }

 private:
  struct Step {
    const Node* source;
    /// The same node on operands that are constants where they have been computed already.
    const Node* node;
    Kernel kernel;
  };

  Value stand_in_for(Value input) {
    if (!input) return {};
    return input.constant() ? graph_.constant(input.constant()) : graph_.parameter(input.type());
  }

  /// Lets steps write straight into the outputs where they can. Gives, by id, which values the results need.
  std::vector<bool> place_results(const Request& request, const Values& results) {
    std::vector<bool> used(graph_.value_count());
    for (int64_t i = 0; i < std::ssize(results); ++i) {
      if (!request.used_outputs[i]) continue;
      const Value storage = storage_of(results[i]);
      if (storage.producer() != nullptr && !used[storage.id()]) {
        places_[storage.id()] = {Place::Kind::Output, i};
      } else {
        copies_.emplace_back(results[i], i);
      }
      used[storage.id()] = true;
    }
    return used;
  }

  Tensor known_elements(Value value) const {
    const Value storage = storage_of(value);
    const std::shared_ptr<const Tensor>& folded = places_[storage.id()].constant;
    const Tensor& elements = folded ? *folded : storage.constant();
    return elements ? Tensor(value.dtype(), value.dims(), elements.data(), elements.owner()) : Tensor();
  }

  void add_step(const Request& request, const Node& source, const std::vector<bool>& used) {
    std::vector<bool> used_outputs;
    for (const Value output : source.outputs()) used_outputs.push_back(used[output.id()]);
    Values operands;
    std::vector<Tensor> known;
    bool folds = source.outputs().size() == 1 && places_[source.output().id()].kind == Place::Kind::Unknown;
    for (const Value input : source.inputs()) {
      known.push_back(input ? known_elements(input) : Tensor());
      operands.push_back(known.back() ? graph_.constant(known.back()) : input);
      folds = folds && (!input || known.back());
    }
    const Node& node = graph_.add(source.op(), operands, source.attributes());
    const auto prepare = [&] { return request.device.prepare({node, request.weights, used_outputs}); };
    if (folds) {
      const auto compute = [&] { return run_once(prepare(), node, known); };
      places_[source.output().id()] = {Place::Kind::Constant, 0,
                                       request.weights.get<Tensor>(known, recipe_of(node), compute)};
      return;
    }
    for (const Value output : source.outputs()) {
      if (places_[output.id()].kind != Place::Kind::Unknown) continue;
      const int64_t bytes = output.byte_size();
      places_[output.id()] = {Place::Kind::Scratch, layout_.add<std::byte>(bytes).offset};
    }
    steps_.push_back({&source, &node, prepare()});
    step_scratch_bytes_ = std::max(step_scratch_bytes_, steps_.back().kernel.scratch_bytes);
  }

  static Tensor run_once(const Kernel& kernel, const Node& node, const std::vector<Tensor>& inputs) {
    Tensor output(node.output().dtype(), node.output().dims());
    kernel.run({node, inputs, {&output, 1}, allocate_host(kernel.scratch_bytes).get()});
    return output;
  }

  const void* address_of(Value value, const KernelCall& call) const {
    const Value storage = storage_of(value);
    const Place& place = places_[storage.id()];
    switch (place.kind) {
      case Place::Kind::Constant: return place.constant->data();
      case Place::Kind::Input: return call.input(place.index).data();
      case Place::Kind::Output: return call.output(place.index).data();
      case Place::Kind::Scratch: return static_cast<std::byte*>(call.scratch()) + place.index;
      default: return storage.constant().data();
    }
  }

  std::vector<Tensor> tensors_of(const Values& values, const KernelCall& call) const {
    std::vector<Tensor> tensors;
    tensors.reserve(values.size());
    for (const Value value : values) {
      tensors.push_back(value ? Tensor(value.dtype(), value.dims(), address_of(value, call)) : Tensor());
    }
    return tensors;
  }

  Graph graph_;
  /// By value id.
  std::vector<Place> places_;
  std::vector<Step> steps_;
  std::vector<std::pair<Value, int64_t>> copies_;
  ScratchLayout layout_;
  int64_t step_scratch_bytes_ = 0;
};

}  // namespace

Kernel compose(const Request& request, const std::function<Values(const Values& inputs)>& build) {
  const auto composition = std::make_shared<const Composition>(request, build);
  return {[composition](const KernelCall& call) { composition->run(call); }, composition->scratch_bytes(),
          composition->name()};
}

Kernel in_float32(const Request& request) {
  if (!is_half(request.dtype())) return {};
  const Node& node = request.node;
  return compose(request, [&](Values inputs) {
    for (Value& input : inputs) {
      if (input && is_half(input.dtype())) input = ops::to_dtype(input, DType::F32);
    }
    Values outputs = inputs[0].graph().add(node.op(), inputs, node.attributes()).outputs();
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (request.used_outputs[i]) outputs[i] = ops::to_dtype(outputs[i], node.output(i).dtype());
    }
    return outputs;
  });
}

Kernel unfused(const Request& request) {
  return compose(request, [&](const Values& inputs) { return Values{ops::expand(request.node, inputs)}; });
}

}  // namespace lockstep::cpu
