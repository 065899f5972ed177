#include "parity/trials/tensor_files.h"

#include <string.h>

#include <algorithm>
#include <filesystem>

#include "converter/read.h"

namespace lockstep {

namespace fs = std::filesystem;

std::vector<std::string> files_in(const std::vector<std::string>& paths) {
  std::vector<std::string> files;
  for (const std::string& path : paths) {
    std::error_code failure;
    if (!fs::is_directory(path, failure)) {
      files.push_back(path);
      continue;
    }
    const auto first = std::ssize(files);
    for (const fs::directory_entry& entry : fs::directory_iterator(path, failure)) {
      if (!entry.path().filename().string().starts_with('.')) files.push_back(entry.path());
    }
    if (failure) throw Error::bad_input("cannot read the folder {}: {}", path, failure.message());
    if (std::ssize(files) == first) throw Error::bad_input("there are no files in the folder {}", path);
    std::sort(files.begin() + first, files.end(),
              [](const std::string& a, const std::string& b) { return strverscmp(a.c_str(), b.c_str()) < 0; });
  }
  return files;
}

TensorFiles::TensorFiles(const std::vector<std::string>& paths) : paths_(files_in(paths)) {
  for (size_t i = 0; i < paths_.size(); ++i) {
    if (std::error_code ignored; !fs::is_regular_file(paths_[i], ignored)) piped_[i] = read_any_tensor_file(paths_[i]);
  }
}

GivenTensors TensorFiles::read(size_t index) const {
  const auto piped = piped_.find(index);
  return {paths_.at(index), piped != piped_.end() ? piped->second : read_any_tensor_file(paths_[index])};
}

}  // namespace lockstep
