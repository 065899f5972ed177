#pragma once

#include <cublasLt.h>
#include <cudnn.h>

#include "ops/cuda/gpu.h"

// What the users of cuBLASLt and cuDNN share.
namespace lockstep::cuda {

void check(cublasStatus_t status, std::string_view doing);
void check(cudnnStatus_t status, std::string_view doing);

/// `create(&handle, arguments...)`, checked and tied to `destroy`.
template <typename Status, typename Handle, typename Destroy, typename... Parameters>
Owned<Handle> make_handle(Status (*create)(Handle*, Parameters...), Destroy destroy,
                          std::type_identity_t<Parameters>... arguments) {
  Handle handle = nullptr;
  check(create(&handle, arguments...), "creating a handle");
  return {handle, destroy};
}

/// The factors that both libraries scale by: doubles for f64 and floats for the rest.
class Factor {
 public:
  Factor(DType dtype, double value) : is_wide_(dtype == DType::F64), wide_(value), narrow_(static_cast<float>(value)) {}

  const void* address() const { return is_wide_ ? static_cast<const void*>(&wide_) : &narrow_; }

 private:
  bool is_wide_;
  double wide_;
  float narrow_;
};

}  // namespace lockstep::cuda
