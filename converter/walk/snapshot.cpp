#include "converter/walk/snapshot.h"

#include <algorithm>

#include "mappings/source_tensor.h"

namespace lockstep::walk {
namespace {

using Kind = SourceValue::Kind;

/// Lists with equal items are not the same list, and 1 is not 1.0.
bool is_unchanged(const SourceValue& a, const SourceValue& b) {
  if (a.is_number() && b.is_number()) return identical(a.number(), b.number());
  return a.kind() == Kind::List ? a.identity() == b.identity() : same_value(a, b);
}

bool are_unchanged(const SourceValues& a, const SourceValues& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), is_unchanged);
}

}  // namespace

SourceValues parts_of(const SourceValue& value) {
  if (value.is_sequence()) return value.items();
  SourceValues parts;
  if (value.kind() == Kind::Dict) {
    for (const auto& entry : value.entries()) parts.push_back(entry.second);
  } else if (value.kind() == Kind::Object) {
    for (const auto& attribute : value.object().attributes) parts.push_back(attribute.second);
  }
  return parts;
}

SourceValues keys_of(const SourceValue& value) {
  SourceValues keys;
  if (value.is_sequence()) {
    for (size_t i = 0; i < value.items().size(); ++i) keys.emplace_back(i);
  } else if (value.kind() == Kind::Dict) {
    for (const auto& entry : value.entries()) keys.push_back(entry.first);
  } else if (value.kind() == Kind::Object) {
    for (const auto& attribute : value.object().attributes) keys.emplace_back(attribute.first);
  }
  return keys;
}

SourceValue with_parts(const SourceValue& like, const SourceValues& parts) {
  if (like.is_sequence()) return like.kind() == Kind::List ? SourceValue::list(parts) : SourceValue::tuple(parts);
  if (like.kind() == Kind::Dict) {
    SourceEntries entries = like.entries();
    for (size_t i = 0; i < parts.size(); ++i) entries[i].second = parts[i];
    return SourceValue::dict(std::move(entries));
  }
  SourceObject object = like.object();
  for (size_t i = 0; i < parts.size(); ++i) object.attributes[i].second = parts[i];
  return SourceValue::object(std::move(object));
}

bool has_same_parts(const SourceValue& a, const SourceValue& b) {
  return are_unchanged(parts_of(a), parts_of(b)) && are_unchanged(keys_of(a), keys_of(b));
}

Snapshot::Snapshot(const SourceValues& roots, bool keeps_sizes) : keeps_sizes_(keeps_sizes) {
  for (const SourceValue& root : roots) add(root);
  initial_ = capture();
}

void Snapshot::add(const SourceValue& value) {
  if (value.is_number()) add_symbols(value.number());
  if (value.kind() < Kind::Tensor || !seen_.insert(value.identity()).second) return;
  if (value.kind() != Kind::Tuple) cells_.push_back({value});
  if (value.is_tensor()) {
    Storage& storage = *value.tensor()->storage();
    if (seen_.insert(&storage).second) cells_.push_back({value, true});
    for (const Expr& size : value.tensor()->type().shape) add_symbols(size);
    for (const Expr& size : storage.contents().shape()) add_symbols(size);
    for (const auto& history : value.tensor()->histories()) add(history);
  }
  for (const SourceValue& part : parts_of(value)) add(part);
}

void Snapshot::add_symbols(const Expr& number) {
  if (number.example()) return;
  for (const Expr& symbol : symbols_in(number)) symbols_.insert(*symbol.symbol_name());
}

bool Snapshot::existed(const Expr& number) const {
  if (!keeps_sizes_) return number.is_constant();
  const std::vector<Expr> symbols = symbols_in(number);
  return std::all_of(symbols.begin(), symbols.end(),
                     [&](const Expr& symbol) { return symbol.example() || symbols_.contains(*symbol.symbol_name()); });
}

int64_t Snapshot::count_in_doubt() const {
  return std::count_if(cells_.begin(), cells_.end(), [](const Cell& cell) {
    return cell.is_storage && cell.owner.tensor()->storage()->is_in_doubt();
  });
}

const void* Snapshot::identity(size_t cell) const {
  const auto& [owner, is_storage] = cells_[cell];
  return is_storage ? owner.tensor()->storage().get() : owner.identity();
}

Snapshot::Contents Snapshot::capture() const {
  Contents contents;
  for (const auto& [owner, is_storage] : cells_) {
    if (is_storage) {
      contents.emplace_back(owner.tensor()->storage()->contents());
    } else if (owner.is_tensor()) {
      contents.emplace_back(std::make_shared<SourceTensor>(*owner.tensor()));
    } else {
      contents.push_back(with_parts(owner, parts_of(owner)));
    }
  }
  return contents;
}

void Snapshot::restore(size_t cell, const SourceValue& content) const {
  const auto& [owner, is_storage] = cells_[cell];
  if (is_storage) {
    owner.tensor()->storage()->contents() = content.tensor()->storage()->contents();
  } else if (owner.is_tensor()) {
    *owner.tensor() = *content.tensor();
  } else if (owner.is_sequence()) {
    owner.items() = content.items();
  } else if (owner.kind() == Kind::Dict) {
    owner.entries() = content.entries();
  } else {
    owner.object() = content.object();
  }
}

void Snapshot::restore(const Contents& contents) const {
  for (size_t cell = 0; cell < cells_.size(); ++cell) restore(cell, contents[cell]);
}

void Snapshot::add_changes(const Contents& contents, std::set<size_t>& cells) const {
  for (size_t cell = 0; cell < cells_.size(); ++cell) {
    const SourceValue& before = initial_[cell];
    const SourceValue& after = contents[cell];
    if (cells_[cell].is_storage) {
      if (before.tensor()->storage()->contents() != after.tensor()->storage()->contents()) cells.insert(cell);
    } else if (!before.is_tensor()) {
      if (!has_same_parts(before, after)) cells.insert(cell);
    } else if (!before.tensor()->same_view(*after.tensor())) {
      const SourceTensor& was = *before.tensor();
      const SourceTensor& is = *after.tensor();
      // Such as `detach_` and `requires_grad_`, which leave the elements where they are.
      if (was.storage() == is.storage() && identical(was.type().shape, is.type().shape) &&
          identical(was.layout().strides, is.layout().strides) && identical(was.layout().offset, is.layout().offset)) {
        continue;
      }
      throw Error::unsupported("{} becomes {} in place, in a branch, a loop or a module's state", before, after);
    }
  }
}

}  // namespace lockstep::walk
