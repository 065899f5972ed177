#pragma once

#include <map>
#include <string>
#include <vector>

#include "parity/verify.h"

namespace lockstep {

/// `paths` with each folder replaced by the files in it that are not hidden, "2" coming before "10". Throws bad input
/// where a folder has none.
std::vector<std::string> files_in(const std::vector<std::string>& paths);

/// Files of tensors, each of which is read when it is asked for. Only what comes through a pipe is kept.
class TensorFiles {
 public:
  /// Of files and folders.
  explicit TensorFiles(const std::vector<std::string>& paths);

  size_t size() const { return paths_.size(); }
  GivenTensors read(size_t index) const;

 private:
  std::vector<std::string> paths_;
  std::map<size_t, NamedTensors> piped_;
};

}  // namespace lockstep
