#include "parity/engines/remote/peer.h"

#include <exception>

namespace lockstep::remote {

Json Message::put(const Tensor& tensor) {
  if (!tensor) return nullptr;
  tensors.push_back(tensor);
  return {{"tensor", tensors.size() - 1}};
}

Json Message::put(const std::vector<Tensor>& list) {
  Json references = Json::array();
  for (const Tensor& tensor : list) references.push_back(put(tensor));
  return references;
}

Json Message::put(const NamedTensors& named) {
  Json references = Json::array();
  for (const auto& [name, tensor] : named) references.push_back(Json::array({name, put(tensor)}));
  return references;
}

Tensor Message::tensor(const Json& reference) const {
  return reference.is_null() ? Tensor() : tensors.at(reference.at("tensor").get<size_t>());
}

std::vector<Tensor> Message::list(const Json& references) const {
  std::vector<Tensor> found;
  for (const Json& reference : references) found.push_back(tensor(reference));
  return found;
}

NamedTensors Message::named(const Json& references) const {
  NamedTensors found;
  for (const Json& pair : references) found.push_back({pair.at(0), tensor(pair.at(1))});
  return found;
}

Message Peer::request(Message message, const Listener& listener) {
  message.body["release"] = std::exchange(released_, {});
  std::exception_ptr failure;
  for (message = exchange(message); message.body.contains("ask"); message = exchange(message)) {
    try {
      if (!failure) message = listener(message);
    } catch (...) {
      failure = std::current_exception();
    }
    if (failure) message = {{{"abandon", true}}};
  }
  if (failure) std::rethrow_exception(failure);
  if (message.body.contains("error")) throw Error(message.body.at("code").get<ExitCode>(), message.body.at("error"));
  return message;
}

Packet Peer::await(const Channel& channel) {
  std::optional<Packet> packet = channel.receive();
  if (!packet) throw Error(ExitCode::Inconclusive, "the process that serves the model has ended");
  return std::move(*packet);
}

Message Peer::exchange(const Message& message) {
  channel_.send({message.body.dump(-1, ' ', false, Json::error_handler_t::replace), message.tensors});
  Packet packet = await(channel_);
  return {Json::parse(packet.text), std::move(packet.tensors)};
}

}  // namespace lockstep::remote
