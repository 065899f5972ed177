#include "converter/walk/result_layout.h"

#include <algorithm>
#include <ranges>

#include "mappings/table.h"

namespace lockstep::walk {
namespace {

using Handle = std::shared_ptr<SourceTensor>;
using Operands = std::vector<Handle>;

/// How PyTorch's CPU kernel of an operator chooses the strides of a result.
enum class Rule : uint8_t {
  RowMajor,
  ColumnMajor,
  /// As its first operand, which is what pointwise operators do.
  AsOperand,
  /// Channels-last where an operand looks so, and else row-major.
  AsAnyImage,
  /// The same where all operands look so.
  AsAllImages,
  /// Row-major where all operands are, and else unknown. It is the rule of every operator that is not listed.
  Usual,
  Unknown,
};

/// A name that ends in * stands for all that begin so. The first entry that matches counts.
constexpr std::pair<Rule, std::string_view> kRules[] = {
    {Rule::RowMajor,
     "_log_softmax _reshape_* _safe_softmax _softmax adaptive_avg_pool1d adaptive_avg_pool3d adaptive_max_pool1d "
     "adaptive_max_pool3d addbmm addmm all amax amin any argmax argmin as_strided_copy avg_pool1d avg_pool3d baddbmm "
     "bilinear bmm bucketize cdist cummax cummin cumprod cumsum diag_embed diagonal_copy embedding embedding_bag "
     "expand_copy flatten fractional_max_pool* gather grid_sampler* index_add index_copy index_select layer_norm "
     "linalg_cross linalg_norm linalg_vector_norm linear log_softmax logcumsumexp masked_fill masked_scatter matmul "
     "mean mm narrow_copy native_layer_norm new_* one_hot permute_copy prod repeat repeat_interleave reshape "
     "reshape_as scatter scatter_add scatter_reduce softmax std sum t_copy tensordot tile topk transpose_copy tril "
     "triu unfold_copy var view_copy"},
    {Rule::ColumnMajor, "argwhere nonzero"},
    {Rule::AsOperand,
     "_to_copy alpha_dropout argsort clone copy divide dropout empty_like feature_alpha_dropout feature_dropout flip "
     "fliplr flipud full_like hardswish index_fill index_put multiply native_dropout ones_like prelu rand_like "
     "randint_like randn_like select_scatter slice_scatter sort subtract to type_as zeros_like"},
    {Rule::AsAnyImage,
     "_adaptive_avg_pool2d _convolution _native_batch_norm_legit* _upsample_* adaptive_avg_pool2d adaptive_max_pool2d "
     "avg_pool2d batch_norm channel_shuffle constant_pad_nd conv1d conv2d conv3d conv_transpose* convolution "
     "group_norm max_pool* max_unpool2d native_batch_norm native_group_norm pad pixel_shuffle reflection_pad* "
     "replication_pad* upsample_* __interpolate __upsample*"},
    {Rule::AsAllImages, "cat concat concatenate"},
    {Rule::Unknown,
     "_fft_* _linalg_* _lu_with_info _scaled_dot_product_* cholesky* einsum fft_* geqrf gru inverse istft linalg_* "
     "lstm lu_* orgqr ormqr qr rnn_* rot90 stft svd triangular_solve"},
};

Rule rule_of(const Instruction& instruction) {
  const std::string op = functional_name(instruction.op);
  if (!op.starts_with("aten::")) return Rule::Usual;
  const std::string_view name = std::string_view(op).substr(op.rfind(':') + 1);
  for (const auto& [rule, names] : kRules) {
    for (const auto word : std::views::split(names, ' ')) {
      const std::string_view listed(word.begin(), word.end());
      if (listed.ends_with('*') ? name.starts_with(listed.substr(0, listed.size() - 1)) : name == listed) return rule;
    }
  }
  return instruction.pointwise ? Rule::AsOperand : Rule::Usual;
}

/// An argument that the walk answers for itself, and so must not mark as read.
const SourceValue* peek(const Call& call, std::string_view name) {
  const auto found = std::ranges::find(call.arguments(), name, &Call::Argument::name);
  return found == call.arguments().end() || found->value.is_none() ? nullptr : &found->value;
}

void take(SourceTensor& result, const AxisOrder& order) {
  if (!std::ranges::is_sorted(order)) result.set_layout(dense_layout(result.type().shape, order));
}

int64_t count_long_axes(const SourceTensor& x) {
  return std::ranges::count_if(x.type().shape, [](const Expr& size) { return !size.is(1); });
}

/// Where an axis of size 1 lies makes no difference.
bool is_in_row_order(const Handle& x) {
  if (x->is_plain()) return true;
  AxisOrder order = x->order();
  std::erase_if(order, [&](int64_t axis) { return x->type().size(axis).is(1); });
  return std::ranges::is_sorted(order);
}

bool is_broadcast(const SourceTensor& x) {
  const Shape strides = x.layout().strides;
  return std::ranges::any_of(axis_range(0, x.type().rank()),
                             [&](int64_t axis) { return strides[axis].is(0) && !x.type().size(axis).is(1); });
}

/// The first operand decides if it has every axis. Otherwise the later ones have a say in the order of some.
void lay_out_as_operand(SourceTensor& result, const Instruction& instruction, Operands operands) {
  std::erase_if(operands, [](const Handle& x) { return x->type().rank() == 0; });
  if (operands.empty()) return;
  if (instruction.op == "aten::rsub") std::ranges::reverse(operands);
  const int64_t rank = result.type().rank();
  const auto first = std::ranges::find_if(operands, [&](const Handle& x) { return x->type().rank() == rank; });
  if (first != operands.end()) take(result, (*first)->order());

  if (std::ranges::all_of(operands, is_in_row_order)) {
    for (const Handle& operand : operands) result.follow_layout_of(*operand);
  } else if (first == operands.begin() && !is_broadcast(**first)) {
    result.follow_layout_of(**first);
    result.limit_layout(same_shape((*first)->type().shape, result.type().shape));
  } else {
    result.is_layout_known = false;
  }
}

void lay_out_as_image(SourceTensor& result, const Call& call, const Operands& operands, bool needs_all) {
  const int64_t rank = result.type().rank();
  const SourceValue* mode = peek(call, "mode");
  if (mode != nullptr && mode->is_text() && mode->text() == "circular") return;
  if (rank != 4 && rank != 5) {
    // Without a batch axis an image is given one, but for padding. A batch norm keeps the order of any rank.
    const bool is_row_major = needs_all || call.op().ends_with("1d") || call.op().find("pad") != std::string::npos;
    if (rank == 3 && !is_row_major && !std::ranges::all_of(operands, is_in_row_order)) result.is_layout_known = false;
    return;
  }
  const auto looks_so = [&](const Handle& x) {
    return x->type().rank() == rank && !x->is_plain() && looks_channels_last(x->type().shape, x->layout());
  };
  for (const Handle& operand : operands) result.follow_layout_of(*operand);
  if (!(needs_all ? std::ranges::all_of(operands, looks_so) : std::ranges::any_of(operands, looks_so))) return;
  take(result, order_of(rank == 4 ? MemoryFormat::ChannelsLast : MemoryFormat::ChannelsLast3d, rank));
  // Only some of the back ends for volumes keep the format.
  if (rank == 5 && call.declares("weight") && call.declares("groups")) result.is_layout_known = false;
}

}  // namespace

void lay_out(SourceTensor& result, const Instruction& instruction, const Call& call, const Operands& operands) {
  if (const SourceValue* code = peek(call, "memory_format")) {
    const auto format = static_cast<MemoryFormat>(code->number().integer());
    if (format != MemoryFormat::Preserve) return take(result, order_of(format, result.type().rank()));
  }
  if (result.type().rank() < 2) return;
  switch (const Rule rule = rule_of(instruction)) {
    case Rule::RowMajor: break;
    case Rule::ColumnMajor: take(result, {1, 0}); break;
    case Rule::AsOperand: lay_out_as_operand(result, instruction, operands); break;
    case Rule::AsAnyImage:
    case Rule::AsAllImages: lay_out_as_image(result, call, operands, rule == Rule::AsAllImages); break;
    case Rule::Usual:
      for (const Handle& operand : operands) result.follow_layout_of(*operand);
      if (!std::ranges::all_of(operands, is_in_row_order)) result.is_layout_known = false;
      break;
    case Rule::Unknown: result.is_layout_known = false; break;
  }
  if (count_long_axes(result) > 1) return;
  // Along one axis there is only one order.
  result.is_layout_known = true;
  result.layout_condition = true;
}

}  // namespace lockstep::walk
