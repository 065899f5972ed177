#include "parity/locate/value_store.h"

#include <stdlib.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <filesystem>
#include <string>
#include <system_error>

namespace lockstep::parity {
namespace {

constexpr int64_t kSampleSize = 64;
constexpr int64_t kMemoryBytes = int64_t{16} << 20;

Error storage_error() {
  return Error::internal("cannot keep the intermediate values in a temporary file: {}",
                         std::generic_category().message(errno))
      .add_line("Set TMPDIR to a folder with more room.");
}

/// Unlike `std::tmpfile`, it honours TMPDIR.
std::FILE* open_nameless_file() {
  std::error_code ignored;
  std::string path = std::filesystem::temp_directory_path(ignored) / "lockstep-XXXXXX";
  const int descriptor = mkstemp(path.data());
  if (descriptor < 0) throw storage_error();
  unlink(path.c_str());
  std::FILE* file = fdopen(descriptor, "w+b");
  if (file != nullptr) return file;
  close(descriptor);
  throw storage_error();
}

}  // namespace

Fingerprint::Fingerprint(const Tensor& tensor) : sample_(std::min(tensor.count(), kSampleSize)) {
  for (int64_t i = 0; i < std::ssize(sample_); ++i) {
    // Steps of the golden ratio fall in with no row or channel, as even steps would.
    const double share = std::fmod(static_cast<double>(i) * 0.6180339887498949, 1.0);
    const int64_t place =
        tensor.count() <= kSampleSize ? i : static_cast<int64_t>(share * static_cast<double>(tensor.count()));
    convert_elements(tensor.dtype(), tensor.data() + (place * size_of(tensor.dtype())), DType::F64, &sample_[i], 1);
    if (!std::isfinite(sample_[i])) sample_[i] = 0;
  }
}

double Fingerprint::distance_to(const Fingerprint& other) const {
  long double errors = 0;
  long double squares = 0;
  for (size_t i = 0; i < std::min(sample_.size(), other.sample_.size()); ++i) {
    const long double error = sample_[i] - other.sample_[i];
    errors += error * error;
    squares += static_cast<long double>(sample_[i]) * sample_[i];
  }
  return errors == 0 ? 0 : static_cast<double>(std::sqrt(errors / squares));
}

bool Fingerprint::is_uniform() const {
  return std::ranges::adjacent_find(sample_, std::not_equal_to()) == sample_.end();
}

void ValueStore::add(const Intermediate& intermediate, const Tensor& value) {
  Place place{.offset = file_bytes_};
  if (memory_bytes_ + value.byte_size() <= kMemoryBytes) {
    place.in_memory = value.clone();
    memory_bytes_ += value.byte_size();
  } else {
    if (!file_) file_.reset(open_nameless_file());
    const auto bytes = static_cast<size_t>(value.byte_size());
    if (fseeko(file_.get(), file_bytes_, SEEK_SET) != 0 || std::fwrite(value.data(), 1, bytes, file_.get()) != bytes)
      throw storage_error();
    file_bytes_ += value.byte_size();
  }
  places_.push_back(std::move(place));
  values_.push_back({intermediate, value.dtype(), value.dims(), Fingerprint(value)});
  Tensor& sorted = values_.back().intermediate.sorted;
  if (sorted) sorted = sorted.clone();
}

Tensor ValueStore::load(size_t position) const {
  const Place& place = places_.at(position);
  if (place.in_memory) return place.in_memory;
  Tensor value(values_[position].dtype, values_[position].dims);
  const auto bytes = static_cast<size_t>(value.byte_size());
  if (fseeko(file_.get(), place.offset, SEEK_SET) != 0 || std::fread(value.data(), 1, bytes, file_.get()) != bytes)
    throw storage_error();
  return value;
}

}  // namespace lockstep::parity
