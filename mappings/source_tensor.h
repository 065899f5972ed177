#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "core/graph/graph.h"
#include "mappings/layout.h"

namespace lockstep {

/// How a view follows from the tensor that it is taken of.
struct ViewRule {
  std::function<Value(Value parent)> read;
  /// The parent with the view's elements replaced. A view that only selects elements may leave this out, and is
  /// then written through their positions.
  std::function<Value(Value parent, Value part)> write;
};

/// The memory that a tensor and its views share. A write puts a new value in the place of the old.
class Storage {
 public:
  explicit Storage(Value value) : value_(value) {}

  /// Throws unsupported where a write to another storage may have changed this one.
  Value read();
  void write(Value value);

  /// For saving and restoring, which are not reads and writes of the model's.
  Value& contents() { return value_; }

  /// Records that PyTorch would have this be the same memory as `other` where `condition` holds. The two are
  /// converted as copies, which is right until one is written and the other read after.
  void may_alias(Storage& other, const Expr& condition);
  bool may_be(const Storage& other) const;
  bool may_be_another() const { return !shares_.empty(); }
  /// Whether such a write has happened.
  bool is_in_doubt() const;

  /// Records that a view of this would be a copy in PyTorch unless `condition` holds, which a write then guards.
  void rely_on(const Expr& condition) { relied_on_ = relied_on_ && condition; }

 private:
  struct Doubt {
    Expr condition;
    int64_t writes = 0;
  };
  struct Share {
    std::shared_ptr<Doubt> doubt;
    int64_t writes_seen = 0;
  };

  Value value_;
  std::vector<Share> shares_;
  Expr relied_on_ = true;
};

/// A tensor of the source model: its storage, the views that lead to it, and the strides that PyTorch gives it.
/// In-place operators become pure ops here.
class SourceTensor {
 public:
  /// With a storage of its own, row-major unless `order` says otherwise.
  explicit SourceTensor(Value value, const AxisOrder& order = {});

  const TensorType& type() const;
  Value read() const;
  /// `value` is cast and broadcast to fit. A write that autograd has not `recorded` changes the elements, and leaves
  /// their gradient going where it went.
  void write(Value value, bool recorded = true) const;

  /// Without a `layout` the view is row-major, from the storage's start.
  std::shared_ptr<SourceTensor> view(ViewRule rule, std::optional<Layout> layout) const;
  /// An alias that is a value of its own in the graph, so that a gradient can be taken by it alone.
  std::shared_ptr<SourceTensor> distinct() const;
  /// An alias that autograd takes for a new tensor: a write through either of the two is recorded for that one only.
  std::shared_ptr<SourceTensor> detached() const;
  /// For each `detached` that leads here, a tensor that holds what has been recorded for it.
  std::vector<std::shared_ptr<SourceTensor>> histories() const;
  /// The whole storage as a vector in memory order, from which `as_strided` reads.
  std::shared_ptr<SourceTensor> memory() const;

  Layout layout() const;
  /// Known to be row-major from the storage's start, which saves computing with its strides.
  bool is_plain() const { return !layout_.has_value(); }
  AxisOrder order() const;
  /// `layout`, for an operator whose values depend on it. Guards `layout_condition`, and throws
  /// unsupported where it is not known.
  Layout known_layout() const;
  /// For a tensor that has no views yet.
  void set_layout(Layout layout);
  /// Says that `layout` is right only where `condition` holds. Unless the example meets that, it is not known.
  void limit_layout(const Expr& condition);
  /// Says that `layout` is right only where that of `other` is.
  void follow_layout_of(const SourceTensor& other);

  bool is_view() const { return view_ != nullptr; }
  const std::shared_ptr<Storage>& storage() const { return storage_; }
  /// Whether both show the same elements of one storage, by the same views.
  bool same_view(const SourceTensor& other) const { return storage_ == other.storage_ && view_ == other.view_; }

  /// See `StoredTensor::wrapped`.
  bool wrapped = false;
  bool requires_grad = false;
  /// False where `layout` is a guess: paths with other strides meet in this tensor or in one that it follows, or
  /// PyTorch's kernel lays it out in a way of its own.
  bool is_layout_known = true;
  /// The sizes at which a known `layout` is right. The example's are among them.
  Expr layout_condition = true;

 private:
  struct View;

  std::shared_ptr<Storage> storage_;
  std::shared_ptr<View> view_;
  std::optional<Layout> layout_;
  std::optional<Layout> storage_layout_;
};

}  // namespace lockstep
