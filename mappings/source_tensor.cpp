#include "mappings/source_tensor.h"

#include <algorithm>
#include <span>

#include "ops/build.h"
#include "ops/indexing/ops.h"
#include "ops/movement/ops.h"

namespace lockstep {
namespace {

bool has_gradient(Value x) { return is_floating(real_dtype(x.dtype())); }

Value whole_part(Value, Value part) { return part; }

}  // namespace

Value Storage::read() {
  for (const Share& share : shares_) {
    if (share.writes_seen == share.doubt->writes) continue;
    if (ops::decide(value_.graph(), share.doubt->condition,
                    "the model writes to a tensor that would otherwise share memory with another", true)) {
      throw Error::unsupported("this reads a tensor after a write to another with which it may share memory")
          .add_line("Give one of them memory of its own with clone().");
    }
  }
  return value_;
}

bool Storage::may_be(const Storage& other) const {
  return &other != this && std::ranges::any_of(shares_, [&](const Share& share) {
    return std::ranges::count(other.shares_, share.doubt, &Share::doubt) > 0;
  });
}

bool Storage::is_in_doubt() const {
  return std::any_of(shares_.begin(), shares_.end(),
                     [](const Share& share) { return share.writes_seen != share.doubt->writes; });
}

void Storage::write(Value value) {
  ops::decide(value.graph(), relied_on_, "the model writes to a view that would otherwise be a copy");
  value_ = value;
  for (Share& share : shares_) {
    ++share.doubt->writes;
    ++share.writes_seen;
  }
}

void Storage::may_alias(Storage& other, const Expr& condition) {
  if (&other == this || provably(!condition)) return;
  const auto is_own = [&](const Share& share) { return identical(share.doubt->condition, condition); };
  if (std::none_of(other.shares_.begin(), other.shares_.end(), is_own)) {
    other.shares_.push_back({std::make_shared<Doubt>(Doubt{condition})});
  }
  // What may alias the other may alias this one too.
  for (const Share& share : other.shares_) {
    const auto is_same = [&](const Share& own) { return own.doubt == share.doubt; };
    if (std::none_of(shares_.begin(), shares_.end(), is_same)) shares_.push_back({share.doubt, share.doubt->writes});
  }
}

struct SourceTensor::View {
  std::shared_ptr<View> parent;
  ViewRule rule;
  /// See `SourceTensor::histories`.
  std::shared_ptr<SourceTensor> history;

  /// Reading twice gives one value, which a gradient can be taken by. Values of other blocks than the current one and
  /// the view's own may be out of scope.
  struct Reading {
    const Block* block = nullptr;
    Value from;
    Value result;
  };
  Reading at_home;
  Reading elsewhere;

  Value apply(Value from) {
    if (from == at_home.from) return at_home.result;
    const Block* block = &from.graph().current_block();
    Reading& last = block == at_home.block ? at_home : elsewhere;
    if (from != last.from || block != last.block) last = {block, from, rule.read(from)};
    return last.result;
  }

  static Value read(Value value, std::span<View* const> views) {
    for (View* view : views) value = view->apply(value);
    return value;
  }

  /// `parent` with `part` in the place of what the views show of it.
  static Value written(Value parent, std::span<View* const> views, Value part) {
    Values parents = {parent};
    size_t direct = 0;
    for (; direct < views.size() && views[direct]->rule.write; ++direct) {
      if (direct + 1 < views.size()) parents.push_back(views[direct]->apply(parents.back()));
    }
    if (direct < views.size()) part = write_by_position(parents[direct], views.subspan(direct), part);
    while (direct-- > 0) part = views[direct]->rule.write(parents[direct], part);
    return part;
  }

  /// From the storage down to `last`.
  static std::vector<View*> chain(View* last) {
    std::vector<View*> views;
    for (View* view = last; view != nullptr; view = view->parent.get()) views.push_back(view);
    std::reverse(views.begin(), views.end());
    return views;
  }

  /// Writes through several views at once, by taking the same views of the elements' positions. One view at a
  /// time would be wrong where windows overlap, since a stale copy of an element could be written last.
  static Value write_by_position(Value parent, std::span<View* const> views, Value part) {
    const Value flat = ops::reshaped(parent, {product(parent.shape())});
    Value positions = ops::reshaped(ops::indices(parent.graph(), flat.size(0)), parent.shape());
    for (const View* view : views) {
      if (view->at_home.result.dtype() != parent.dtype()) {
        throw Error::unsupported("this writes through a strided view that is then viewed as another dtype");
      }
      positions = view->rule.read(positions);
    }
    return ops::reshaped(ops::put(flat, positions, part), parent.shape());
  }
};

SourceTensor::SourceTensor(Value value, const AxisOrder& order) : storage_(std::make_shared<Storage>(value)) {
  if (!std::is_sorted(order.begin(), order.end())) set_layout(dense_layout(value.shape(), order));
}

const TensorType& SourceTensor::type() const { return (view_ ? view_->at_home.result : storage_->contents()).type(); }

Value SourceTensor::read() const { return View::read(storage_->read(), View::chain(view_.get())); }

void SourceTensor::write(Value value, bool recorded) const {
  value = ops::broadcast_to(ops::to_dtype(value, type().dtype), type().shape);
  const std::vector<View*> views = View::chain(view_.get());
  const Value before = views.empty() ? storage_->contents() : storage_->read();
  const Value after = View::written(before, views, value);
  const auto cut = std::find_if(views.rbegin(), views.rend(), [](const View* view) { return view->history; });
  if (recorded && cut != views.rend()) {
    (*cut)->history->write(
        View::written(View::read(before, {views.begin(), cut.base()}), {cut.base(), views.end()}, value));
  }
  const bool keeps_gradient = has_gradient(before) && (!recorded || cut != views.rend());
  storage_->write(keeps_gradient ? ops::redirect(after, before) : after);
}

std::shared_ptr<SourceTensor> SourceTensor::view(ViewRule rule, std::optional<Layout> layout) const {
  const Value parent = read();
  const View::Reading first{&parent.graph().current_block(), parent, rule.read(parent)};
  auto tensor = std::make_shared<SourceTensor>(*this);
  tensor->view_ = std::make_shared<View>(View{.parent = view_, .rule = std::move(rule), .at_home = first});
  tensor->layout_ = std::move(layout);
  tensor->wrapped = false;
  return tensor;
}

std::shared_ptr<SourceTensor> SourceTensor::distinct() const {
  return view({[](Value parent) { return ops::reshape(parent, {.shape = parent.shape()}); }, whole_part}, layout_);
}

std::shared_ptr<SourceTensor> SourceTensor::detached() const {
  if (!has_gradient(read())) return view({std::identity(), whole_part}, layout_);
  const Value start = ops::detach(read());
  const auto history = std::make_shared<SourceTensor>(start);
  const auto cut = [history, start](Value parent) {
    if (!has_gradient(parent)) return parent;
    return history->read() == start ? ops::detach(parent) : ops::redirect(parent, history->read());
  };
  auto tensor = view({cut, whole_part}, layout_);
  tensor->view_->history = history;
  tensor->requires_grad = false;
  return tensor;
}

std::vector<std::shared_ptr<SourceTensor>> SourceTensor::histories() const {
  std::vector<std::shared_ptr<SourceTensor>> found;
  for (const View* view : View::chain(view_.get())) {
    if (view->history) found.push_back(view->history);
  }
  return found;
}

std::shared_ptr<SourceTensor> SourceTensor::memory() const {
  SourceTensor whole = *this;
  whole.view_ = nullptr;
  whole.layout_ = storage_layout_;
  const AxisOrder order = whole.order();
  if (whole.type().dtype != type().dtype || !provably(is_dense(whole.type().shape, whole.known_layout(), order))) {
    throw Error::unsupported("this reads memory around a tensor, which the converted model does not keep");
  }
  const auto read = [order](Value x) { return ops::reshaped(ops::permuted(x, order), {product(x.shape())}); };
  return whole.view({.read = read}, std::nullopt);
}

Layout SourceTensor::layout() const { return layout_ ? *layout_ : dense_layout(type().shape); }

Layout SourceTensor::known_layout() const {
  if (!is_layout_known) {
    throw Error::unsupported("this needs the strides of a tensor, which depend on the run or on PyTorch's kernel")
        .add_line("Settle them with contiguous().");
  }
  ops::decide(storage_->contents().graph(), layout_condition, "the strides of a tensor matter, and follow from it");
  return layout();
}

void SourceTensor::limit_layout(const Expr& condition) {
  if (condition.example().value_or(false).truth()) {
    layout_condition = layout_condition && condition;
  } else {
    is_layout_known = false;
  }
}

void SourceTensor::follow_layout_of(const SourceTensor& other) {
  limit_layout(other.is_layout_known ? other.layout_condition : false);
}

AxisOrder SourceTensor::order() const { return layout_ ? order_of(*layout_) : axis_range(0, type().rank()); }

void SourceTensor::set_layout(Layout layout) { layout_ = storage_layout_ = std::move(layout); }

}  // namespace lockstep
