#include "mappings/onnx/extensions/signature.h"

#include <algorithm>

namespace lockstep::onnx {
namespace {

using Arguments = std::vector<Call::Argument>;

Arguments named_inputs(const Call& call, const std::vector<std::string>& formals, SourceValues given) {
  Arguments inputs;
  for (const std::string& formal : formals) {
    const std::string name = formal.substr(0, formal.find_first_of("?."));
    if (formal.ends_with("...")) {
      inputs.push_back({name, SourceValue::list(std::exchange(given, {}))});
      continue;
    }
    inputs.push_back({name, given.empty() ? SourceValue() : given.front()});
    if (!given.empty()) given.erase(given.begin());
    if (inputs.back().value.is_none() && name == formal) {
      throw Error::bad_input("{} needs its input '{}'", call.op(), name);
    }
  }
  if (!std::ranges::all_of(given, &SourceValue::is_none)) {
    throw Error::unsupported("its inputs behind '{}' are not supported", inputs.back().name);
  }
  return inputs;
}

bool is_default(const SourceValue& value, const SourceValue& usual) {
  if (usual.is_text()) return value.is_text() && value.text() == usual.text();
  return value.is_number() && provably(eq(value.number(), usual.number()));
}

}  // namespace

Mapping with_signature(Signature signature, Mapping mapping) {
  return [signature = std::move(signature), mapping = std::move(mapping)](Call& call) {
    SourceValues inputs;
    Arguments attributes;
    for (size_t i = 0; i < call.arguments().size(); ++i) {
      const std::string& name = call.arguments()[i].name;
      if (name.empty()) {
        inputs.push_back(call.argument_at(i));
      } else {
        attributes.push_back({name, call.argument_at(i)});
      }
    }
    for (const auto& [name, usual] : signature.defaults) {
      const auto given = std::ranges::find(attributes, name, &Call::Argument::name);
      if (given == attributes.end()) {
        attributes.push_back({name, usual, true});
      } else {
        given->settled = is_default(given->value, usual);
      }
    }
    Arguments arguments = named_inputs(call, signature.inputs, std::move(inputs));
    arguments.insert(arguments.end(), attributes.begin(), attributes.end());
    Call named(call.graph(), call.op(), std::move(arguments),
               {.output_count = call.output_count(), .opset = call.opset()});
    SourceValue result = mapping(named);
    named.require_all_settled();
    return result;
  };
}

Mapping same_as(std::string op) {
  return [op = std::move(op)](Call& call) { return call.forward_to(op); };
}

}  // namespace lockstep::onnx
