#include "converter/walk/stated_types.h"

#include "mappings/source_tensor.h"

namespace lockstep::walk {
namespace {

constexpr int64_t kFromData = -1;

bool sizes_agree(const StatedType& stated, const TensorType& type) {
  for (int64_t axis = 0; axis < type.rank(); ++axis) {
    const std::optional<Expr> size = type.size(axis).example();
    if (size && stated.dims.at(axis) != kFromData && !size->is(stated.dims[axis])) return false;
  }
  return true;
}

/// "f32[2,?]"
std::string describe(DType dtype, const std::vector<std::optional<Expr>>& sizes) {
  std::vector<std::string> texts;
  for (const std::optional<Expr>& size : sizes) texts.push_back(size && !size->is(kFromData) ? to_string(*size) : "?");
  return format_text("{}[{}]", dtype, join(texts, ","));
}

}  // namespace

bool has_stated_sizes(const Program& program, const SourceValues& arguments) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (program.parameters.at(i).fixed) continue;
    const std::optional<StatedType>& stated = program.variables[program.main.parameters[i]].stated;
    if (!stated || !arguments[i].is_tensor()) return false;
    const TensorType& type = arguments[i].tensor()->type();
    if (type.rank() != std::ssize(stated->dims) || !sizes_agree(*stated, type)) return false;
  }
  return true;
}

void require_as_stated(const StatedType& stated, const SourceValue& value, bool with_sizes) {
  if (!value.is_tensor()) return;
  const TensorType& type = value.tensor()->type();
  if (type.dtype == stated.dtype && type.rank() == std::ssize(stated.dims) &&
      (!with_sizes || sizes_agree(stated, type))) {
    return;
  }
  std::vector<std::optional<Expr>> own;
  for (const Expr& size : type.shape) own.push_back(size.example());
  throw Error::unsupported("the file says that its result is {}, but here it would be {}",
                           describe(stated.dtype, {stated.dims.begin(), stated.dims.end()}), describe(type.dtype, own));
}

}  // namespace lockstep::walk
