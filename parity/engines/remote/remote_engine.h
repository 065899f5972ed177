#pragma once

#include <memory>

#include "parity/engines/engine.h"
#include "parity/engines/remote/peer.h"

namespace lockstep::remote {

/// The engine of a model that `peer` serves, and has described so.
std::unique_ptr<Engine> open_served(std::shared_ptr<Peer> peer, const Json& description, Subject subject);

}  // namespace lockstep::remote
