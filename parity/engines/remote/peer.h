#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "core/error.h"
#include "parity/engines/remote/channel.h"

// python/lockstep/_server.py lists the requests, and answers them.
namespace lockstep::remote {

using Json = nlohmann::json;

struct Message {
  Json body = Json::object();
  std::vector<Tensor> tensors;

  /// What stands for `tensor` in the body; null for no tensor.
  Json put(const Tensor& tensor);
  Json put(const std::vector<Tensor>& list);
  Json put(const NamedTensors& named);

  Tensor tensor(const Json& reference) const;
  std::vector<Tensor> list(const Json& references) const;
  NamedTensors named(const Json& references) const;
};

/// A process that serves models.
class Peer {
 public:
  /// Answers what the process asks while it works on a request.
  using Listener = std::function<Message(const Message& question)>;

  explicit Peer(Channel channel) : channel_(std::move(channel)) {}
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  virtual ~Peer() = default;

  /// Throws the error that the process replies with. Where `listener` throws, the process gives the request up.
  Message request(Message message, const Listener& listener = {});

  /// Lets an instance go, with the next request.
  void release(int64_t instance) { released_.push_back(instance); }

 protected:
  /// Throws inconclusive where the process will say no more.
  virtual Packet await(const Channel& channel);

 private:
  Message exchange(const Message& message);

  Channel channel_;
  std::vector<int64_t> released_;
};

}  // namespace lockstep::remote
