#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "mappings/source_value.h"

namespace lockstep {

/// One use of a source operator, as its mapping sees it. Arguments go by the names in the operator's schema,
/// and those left out hold the schema's defaults.
///
/// Reading an argument marks it. One that the mapping neither read nor waived makes the operator
/// unsupported, unless it is none or at its default. The walk itself answers for `out`, `device`, `layout`,
/// `pin_memory`, `memory_format` and `non_blocking`.
class Call {
 public:
  struct Argument {
    std::string name;
    SourceValue value;
    /// Read, waived or at its default.
    bool settled = false;
  };
  using Names = std::initializer_list<std::string_view>;
  using BlockWalker = std::function<SourceValues(size_t index, const SourceValues& arguments)>;

  struct Details {
    std::string overload;
    int64_t output_count = 1;
    int64_t opset = 0;
    BlockWalker walk_block;
  };

  Call(Graph& graph, std::string op, std::vector<Argument> arguments, Details details);

  Graph& graph() const { return graph_; }
  /// As the source spells it: "aten::add_", "onnx::Relu".
  const std::string& op() const { return op_; }
  /// "Tensor", "dim_IntList", or empty. Prefer asking `has` about the arguments: `out` variants rename overloads.
  const std::string& overload() const { return details_.overload; }
  /// How many results the source takes. A mapping may return more.
  int64_t output_count() const { return details_.output_count; }
  /// The version of an ONNX operator's domain that the model imports.
  int64_t opset() const { return details_.opset; }

  // Questions, which mark nothing. An argument that this overload lacks counts as none.
  bool declares(std::string_view name) const;
  bool has(std::string_view name) const;
  bool is_none(std::string_view name) const { return !has(name); }
  bool is_tensor(std::string_view name) const;
  /// A bool, an int or a float.
  bool is_number(std::string_view name) const;
  bool is_list(std::string_view name) const;
  const std::vector<Argument>& arguments() const { return arguments_; }

  /// The argument as it is. Returning it from a mapping makes the result an alias of it.
  const SourceValue& argument(std::string_view name);
  const SourceValue& argument_at(size_t position);

  /// A number gives a tensor of rank 0: bool, i64, f64 or c128.
  Value tensor(std::string_view name);
  /// No value for none.
  Value optional_tensor(std::string_view name);
  /// A tensor or a number in `dtype`; no value for none. A number is rounded once, straight to that dtype.
  Value tensor_as(std::string_view name, DType dtype);
  /// A list of tensors, with no value for each none in it.
  Values tensors(std::string_view name);

  /// PyTorch's `result_type` of tensors, numbers and lists of them. Those that are none are left out.
  DType result_type(Names names) const;
  /// Each as `tensor_as` gives it in their `result_type`.
  Values promoted(Names names);

  // Numbers that may stay symbolic. Each also takes a tensor, through `elements_of`.
  Expr number(std::string_view name);
  std::optional<Expr> optional_number(std::string_view name);
  /// A list, a tensor's elements or one number; empty for none. Given a `count`, one number is repeated to it.
  std::vector<Expr> numbers(std::string_view name, int64_t count = -1);
  /// Like `numbers`, for sizes of a result: those read from data are known not to be negative.
  Shape sizes(std::string_view name, int64_t count = -1);

  // Numbers fixed at conversion: under a guard where they depend on sizes, and unsupported where on data.
  bool flag(std::string_view name);
  int64_t integer(std::string_view name);
  double real(std::string_view name);
  std::optional<bool> optional_flag(std::string_view name);
  std::optional<int64_t> optional_integer(std::string_view name);
  std::optional<double> optional_real(std::string_view name);
  std::vector<int64_t> integers(std::string_view name, int64_t count = -1);
  std::vector<double> reals(std::string_view name, int64_t count = -1);
  /// An axis counted from the front. As in PyTorch, rank 0 has the axes of rank 1.
  int64_t axis(std::string_view name, int64_t rank);

  /// From PyTorch's code for it. ONNX numbers its types differently: read those with `integer`.
  DType dtype(std::string_view name);
  std::optional<DType> optional_dtype(std::string_view name);
  std::string text(std::string_view name);
  std::optional<std::string> optional_text(std::string_view name);
  std::vector<std::string> texts(std::string_view name);

  /// States that these arguments cannot change the result. Names that this overload lacks are ignored.
  void waive(std::string_view name);
  void waive(Names names);

  /// Overwrites a tensor argument and all its aliases, as batch norm does its running statistics. The value
  /// is cast and broadcast to fit. The walk does this itself for `self` of in-place operators and for `out`.
  void write(std::string_view name, Value value);

  /// Another operator's result: `call.invoke("aten::softmax", {{"self", x}, {"dim", -1}}).value()`. The name
  /// may end in ".overload". No defaults are filled in, so an argument left out is none.
  SourceValue invoke(std::string_view op, std::vector<std::pair<std::string, SourceValue>> arguments) const;
  /// Another operator's result on this call's own arguments.
  SourceValue forward_to(std::string_view op);

  /// Walks one of the instruction's nested blocks into the graph's current block, and gives its results. A
  /// block may be walked any number of times, and sees the variables around it.
  SourceValues walk_block(size_t index, const SourceValues& arguments = {}) const;

  /// Throws unsupported, naming the first argument that was dropped.
  void require_all_settled() const;

 private:
  const Argument* find(std::string_view name) const;
  const SourceValue& required(std::string_view name);
  Expr fixed(const Expr& number, std::string_view name) const;

  Graph& graph_;
  std::string op_;
  std::vector<Argument> arguments_;
  Details details_;
};

}  // namespace lockstep
