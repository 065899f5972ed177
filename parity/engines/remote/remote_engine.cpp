#include "parity/engines/remote/remote_engine.h"

#include <set>

namespace lockstep::remote {
namespace {

Origin origin_in(const Json& body) {
  return {body.value("op", ""), body.value("module", ""), body.value("source", ""), body.value("instruction", -1)};
}

Json describe(const GradientRequest& request, Message& message) {
  return {{"order", request.options.order},
          {"by_inputs", request.options.wrt != WithRespectTo::Parameters},
          {"by_parameters", request.options.wrt != WithRespectTo::Inputs},
          {"cotangents", message.put(request.cotangents)},
          {"squared", request.from ? Json(*request.from) : Json()}};
}

/// Each of these gives the tensor that the peer goes on with; none where it keeps its own.
Tensor show(const Message& question, const Observer& observer) {
  const Json& body = question.body;
  const Tensor shown = question.tensor(body.at("value"));
  Tensor value = shown;
  observer({.origin = origin_in(body),
            .result = body.value("result", 0),
            .sources = body.value("sources", std::vector<int64_t>()),
            .sorted = question.tensor(body.value("sorted", Json())),
            .handle = body.value("handle", -1),
            .is_view = body.value("is_view", false),
            .is_cast = body.value("is_cast", false),
            .is_read_out = body.value("is_read_out", false),
            .is_requantized = body.value("is_requantized", false)},
           value);
  return value.data() == shown.data() ? Tensor() : value;
}

Tensor settle_draw(const Message& question, DrawTape& tape) {
  const Json& body = question.body;
  Draw draw{origin_in(body), body.at("distribution"), question.tensor(body.at("parameters")).reals(),
            question.list(body.at("operands")), question.tensor(body.at("value"))};
  if (tape.replays()) return tape.replay(draw);
  tape.record(std::move(draw));
  return {};
}

class RemoteInstance : public Instance {
 public:
  RemoteInstance(std::shared_ptr<Peer> peer, int64_t number, std::vector<ModelInput> inputs)
      : peer_(std::move(peer)), number_(number), inputs_(std::move(inputs)) {}
  RemoteInstance(const RemoteInstance&) = delete;
  RemoteInstance& operator=(const RemoteInstance&) = delete;
  ~RemoteInstance() override { peer_->release(number_); }

  EngineResult call(const EngineCall& call) override {
    NamedTensors inputs;
    for (size_t i = 0; i < inputs_.size(); ++i) inputs.push_back({inputs_[i].name, call.inputs.at(i)});
    Message request{{{"do", "call"}, {"instance", number_}, {"seed", call.draws.seed()}}};
    request.body["inputs"] = request.put(inputs);
    request.body["observed"] = static_cast<bool>(call.observer);
    request.body["gradients"] = call.gradients ? describe(*call.gradients, request) : Json();

    const Message reply = peer_->request(std::move(request), [&](const Message& question) {
      Message answer;
      answer.body["value"] = answer.put(question.body.at("ask") == "show" ? show(question, call.observer)
                                                                          : settle_draw(question, call.draws));
      return answer;
    });
    return {.outputs = reply.named(reply.body.at("outputs")),
            .gradients = reply.named(reply.body.at("gradients")),
            .state = reply.named(reply.body.at("state")),
            .written = reply.list(reply.body.at("written")),
            .has_hidden_state = reply.body.at("has_hidden_state")};
  }

  Tensor state(const std::string& name) const override {
    const Message reply = peer_->request({{{"do", "state"}, {"instance", number_}, {"name", name}}});
    return reply.tensor(reply.body.at("value"));
  }

 private:
  std::shared_ptr<Peer> peer_;
  int64_t number_;
  std::vector<ModelInput> inputs_;
};

class RemoteEngine : public Engine {
 public:
  RemoteEngine(std::shared_ptr<Peer> peer, Json description, Subject subject)
      : Engine(std::move(subject)), peer_(std::move(peer)), description_(std::move(description)) {}

  std::string name() const override { return description_.at("name"); }

  Abilities abilities() const override {
    const std::set<std::string> can = description_.at("abilities");
    return {.draws = can.contains("draws"),
            .widens = can.contains("widens"),
            .observes = can.contains("observes"),
            .replaces = can.contains("replaces"),
            .differentiates = can.contains("differentiates")};
  }

  std::unique_ptr<Instance> start(std::optional<DType> widen_to) override {
    const Json wide = widen_to ? Json(to_string(*widen_to)) : Json();
    const Message reply = peer_->request({{{"do", "start"}, {"side", description_.at("side")}, {"widen_to", wide}}});
    return std::make_unique<RemoteInstance>(peer_, reply.body.at("instance"), subject().inputs);
  }

 private:
  std::shared_ptr<Peer> peer_;
  Json description_;
};

}  // namespace

std::unique_ptr<Engine> open_served(std::shared_ptr<Peer> peer, const Json& description, Subject subject) {
  return std::make_unique<RemoteEngine>(std::move(peer), description, std::move(subject));
}

}  // namespace lockstep::remote
