#include <numeric>

#include "ops/structure/numbers.h"
#include "ops/structure/rules.h"

namespace lockstep::ops {
namespace {

void write_numbers(const std::vector<Expr>& numbers, const Tensor& tensor) {
  std::byte* target = tensor.data();
  for (const Expr& number : numbers) {
    if (number.type() == Expr::Type::Real) {
      const double real = number.real();
      convert_elements(DType::F64, &real, tensor.dtype(), target, 1);
    } else {
      const int64_t integer = number.integer();
      convert_elements(DType::I64, &integer, tensor.dtype(), target, 1);
    }
    target += size_of(tensor.dtype());
  }
}

}  // namespace

Tensor tensor_of(const std::vector<Expr>& numbers, DType dtype, Dims dims) {
  Tensor tensor(dtype, std::move(dims));
  if (tensor.count() != std::ssize(numbers)) throw Error::internal("{} numbers cannot fill {}", numbers.size(), tensor);
  write_numbers(numbers, tensor);
  return tensor;
}

void literal_plain(const KernelCall& call, const LiteralAttributes& attributes) {
  write_numbers(attributes.values, call.output());
}

void iota_plain(const KernelCall& call, const IotaAttributes&) {
  auto* first = call.output().data<int64_t>();
  std::iota(first, first + call.output().count(), int64_t{0});
}

}  // namespace lockstep::ops
