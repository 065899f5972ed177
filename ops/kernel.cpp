#include "ops/kernel.h"

#include <map>
#include <mutex>

namespace lockstep {
namespace {

/// Each plan makes its own scalars, so these are told apart by their bytes rather than by their address.
constexpr int64_t kSmallBytes = 256;

std::string key_of(const std::vector<Tensor>& sources, const std::string& recipe) {
  std::string key = format_text("{}:{}", recipe.size(), recipe);
  for (const Tensor& source : sources) {
    key += to_string(source);
    if (source.byte_size() > kSmallBytes) {
      key += format_text("@{};", reinterpret_cast<uintptr_t>(source.data()));
    } else if (source.byte_size() > 0) {
      key.append(source.data<char>(), source.byte_size());
    }
  }
  return key;
}

struct Entry {
  /// Held so that no other tensor can come to have their addresses.
  std::vector<Tensor> sources;
  std::shared_ptr<const void> result;
};

}  // namespace

struct WeightCache::Entries {
  // Recursive, because making one entry may ask for another.
  std::recursive_mutex mutex;
  std::map<std::string, std::weak_ptr<const Entry>> by_key;
  size_t sweep_at = 64;
};

WeightCache::WeightCache() : entries_(std::make_unique<Entries>()) {}
WeightCache::~WeightCache() = default;

std::shared_ptr<const void> WeightCache::find_or_make(const std::vector<Tensor>& sources, const std::string& recipe,
                                                      const std::function<std::shared_ptr<const void>()>& make) {
  const std::string key = key_of(sources, recipe);
  const std::lock_guard lock(entries_->mutex);
  auto& by_key = entries_->by_key;
  std::shared_ptr<const Entry> entry = by_key[key].lock();
  if (entry == nullptr) {
    entry = std::make_shared<const Entry>(Entry{sources, make()});
    by_key[key] = entry;
  }
  if (by_key.size() >= entries_->sweep_at) {
    std::erase_if(by_key, [](const auto& item) { return item.second.expired(); });
    entries_->sweep_at = 2 * by_key.size() + 64;
  }
  return {entry, entry->result.get()};
}

DType kernel_dtype(const Node& node) {
  const int typed_by = node.op().typed_by;
  return typed_by >= 0 && node.input(typed_by) ? node.input(typed_by).dtype() : node.output().dtype();
}

}  // namespace lockstep
