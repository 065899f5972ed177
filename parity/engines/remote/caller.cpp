#include "parity/engines/remote/caller.h"

#include <sstream>

#include "core/graph/input_spec.h"
#include "parity/engines/remote/remote_engine.h"

namespace lockstep {
namespace {

using remote::Json;
using remote::Message;
using remote::Peer;

Channel inherited_channel(const std::string& descriptors) {
  std::istringstream words(descriptors);
  int socket = -1;
  int memory = -1;
  if (char comma = 0;
      !(words >> socket >> comma >> memory) || comma != ',' || std::min(socket, memory) <= STDERR_FILENO)
    throw Error::bad_input("--caller takes two inherited descriptors, as 3,4, and not {}", descriptors);
  return {Descriptor(socket), Descriptor(memory)};
}

std::optional<LiveModel> live_model(const std::shared_ptr<Peer>& peer, const Json& description) {
  if (description.is_null()) return std::nullopt;
  LiveModel model{.label = description.at("label"), .capture = description.at("capture")};
  for (const Json& input : description.at("inputs"))
    model.inputs.push_back({input.at(0), parse_input_specs({input.at(1).get<std::string>()}).front().tensor()->type});
  model.open = [peer, description](Subject subject) { return open_served(peer, description, std::move(subject)); };
  return model;
}

GivenTensors example_in(const Message& message, const Json& example) {
  return {example.at("name"), message.named(example.at("tensors"))};
}

LiveGeneration live_generation(const std::shared_ptr<Peer>& peer, const Message& offer) {
  const Json& description = offer.body.at("generation");
  LiveGeneration generation{.model = live_model(peer, description).value(), .settings = description.at("settings")};
  for (const Json& example : description.at("examples")) generation.examples.push_back(example_in(offer, example));
  return generation;
}

}  // namespace

Caller meet_caller(const std::string& descriptors) {
  const auto peer = std::make_shared<Peer>(inherited_channel(descriptors));
  return caller_of(peer, peer->request({{{"do", "describe"}}}));
}

Caller caller_of(const std::shared_ptr<Peer>& peer, const Message& offer) {
  const Json& body = offer.body;
  Caller caller{.reference = live_model(peer, body.at("reference")),
                .other = live_model(peer, body.at("other")),
                .leaves_axes_open = body.at("leaves_axes_open"),
                .specs = body.value("specs", std::vector<std::string>()),
                .warnings = body.value("warnings", std::vector<std::string>())};
  if (body.contains("generation")) caller.generation = live_generation(peer, offer);
  if (body.at("example_count").is_null()) return caller;
  caller.example_count = body.at("example_count");
  caller.rewind = [peer] { peer->request({{{"do", "rewind"}}}); };
  caller.next_example = [peer]() -> std::optional<GivenTensors> {
    const Message reply = peer->request({{{"do", "example"}}});
    if (!reply.body.contains("tensors")) return std::nullopt;
    return example_in(reply, reply.body);
  };
  return caller;
}

}  // namespace lockstep
