#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <vector>

#include "parity/engines/engine.h"

namespace lockstep::parity {

/// A few elements of a tensor, from places that depend on its count alone, to find its like by.
class Fingerprint {
 public:
  explicit Fingerprint(const Tensor& tensor);

  /// Roughly the RMS difference of the two tensors, which have one count, over this one's RMS.
  double distance_to(const Fingerprint& other) const;
  /// Whether the elements seem to be all alike.
  bool is_uniform() const;

 private:
  std::vector<double> sample_;
};

struct StoredValue {
  Intermediate intermediate;
  DType dtype = DType::F32;
  Dims dims;
  Fingerprint fingerprint;
};

/// The intermediates of one run. Past a few megabytes they go to a temporary file, so that memory stays near that of
/// the run itself.
class ValueStore {
 public:
  void add(const Intermediate& intermediate, const Tensor& value);

  size_t size() const { return values_.size(); }
  const StoredValue& operator[](size_t position) const { return values_.at(position); }
  Tensor load(size_t position) const;

 private:
  struct Place {
    Tensor in_memory;
    int64_t offset = 0;
  };
  struct CloseFile {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  std::vector<StoredValue> values_;
  std::vector<Place> places_;
  std::unique_ptr<std::FILE, CloseFile> file_;
  int64_t memory_bytes_ = 0;
  int64_t file_bytes_ = 0;
};

}  // namespace lockstep::parity
