#pragma once

#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>

#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

namespace samples {

/// One OpenCL device and its commands in order. Memory is shared virtual memory, whose addresses take the byte
/// offsets that Lockstep's arena needs.
class Queue {
 public:
  /// Throws bad input where there is no such device.
  explicit Queue(int index);

  std::string device_name() const;
  std::shared_ptr<void> allocate(size_t bytes) const;
  /// Between any two of the host's and the device's memory. Waits for it.
  void copy(const void* source, void* target, size_t bytes) const;
  void finish() const;

  /// Runs `count` work items of a kernel that takes the tensors, the lists of sizes, then `count`. Each source is
  /// compiled once.
  void launch(const std::string& source, const std::string& name, const std::vector<void*>& tensors,
              const std::vector<cl_long8>& lists, cl_long count);

 private:
  template <typename Handle>
  using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

  cl_program program_of(const std::string& source);

  cl_device_id device_ = nullptr;
  Owned<cl_context> context_;
  Owned<cl_command_queue> queue_;
  std::map<std::string, Owned<cl_program>> programs_;
};

}  // namespace samples
