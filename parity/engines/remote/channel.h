#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/files/descriptor.h"
#include "core/tensors/tensor.h"

namespace lockstep {

/// JSON, and the tensors that it refers to by position.
struct Packet {
  std::string text;
  std::vector<Tensor> tensors;
};

/// One end of a conversation between two processes, which take turns. A packet lies in memory that they share, and a
/// word on a socket says that it is there. The Python package holds the other end with this same class.
class Channel {
 public:
  /// Takes over one of a pair of stream sockets, and a file in memory.
  Channel(Descriptor socket, Descriptor memory);

  /// Where the other process is gone, the next `receive` says so.
  void send(const Packet& packet) const;
  /// Whether `receive` has something to say within that time.
  bool ready(double seconds) const;
  /// Nothing once the other process is gone. The tensors are the caller's own.
  std::optional<Packet> receive() const;

 private:
  Descriptor socket_;
  Descriptor memory_;
};

}  // namespace lockstep
