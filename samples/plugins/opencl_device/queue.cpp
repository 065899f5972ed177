#include "queue.h"

#include <array>

#include "core/error.h"

namespace samples {
namespace {

using lockstep::Error;

constexpr size_t kGroupSize = 64;

void check(cl_int status, const char* step) {
  if (status != CL_SUCCESS) throw Error::internal("OpenCL failed to {}, with the code {}", step, status);
}

std::vector<cl_device_id> all_devices() {
  std::array<cl_platform_id, 16> platforms{};
  clGetPlatformIDs(platforms.size(), platforms.data(), nullptr);
  std::vector<cl_device_id> devices;
  for (cl_platform_id platform : platforms) {
    std::array<cl_device_id, 16> found{};
    if (platform != nullptr) clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, found.size(), found.data(), nullptr);
    devices.insert(devices.end(), found.begin(), found.end());
  }
  std::erase(devices, nullptr);
  return devices;
}

}  // namespace

Queue::Queue(int index) {
  const std::vector<cl_device_id> devices = all_devices();
  if (index >= std::ssize(devices))
    throw Error::bad_input("there is no OpenCL device {}; {} were found", index, devices.size());
  device_ = devices[index];
  cl_int status = CL_SUCCESS;
  context_ = {clCreateContext(nullptr, 1, &device_, nullptr, nullptr, &status), clReleaseContext};
  check(status, "make a context");
  queue_ = {clCreateCommandQueueWithProperties(context_.get(), device_, nullptr, &status), clReleaseCommandQueue};
  check(status, "make a queue");
}

std::string Queue::device_name() const {
  std::array<char, 256> name{};
  check(clGetDeviceInfo(device_, CL_DEVICE_NAME, name.size() - 1, name.data(), nullptr), "name the device");
  return name.data();
}

std::shared_ptr<void> Queue::allocate(size_t bytes) const {
  void* memory = clSVMAlloc(context_.get(), CL_MEM_READ_WRITE, bytes, 0);
  if (memory == nullptr) throw Error::internal("OpenCL could not allocate {} bytes of shared virtual memory", bytes);
  return {memory, [context = context_, queue = queue_](void* freed) {
            clFinish(queue.get());  // A kernel may still be using it.
            clSVMFree(context.get(), freed);
          }};
}

void Queue::copy(const void* source, void* target, size_t bytes) const {
  check(clEnqueueSVMMemcpy(queue_.get(), CL_TRUE, target, source, bytes, 0, nullptr, nullptr), "copy");
}

void Queue::finish() const { check(clFinish(queue_.get()), "finish"); }

cl_program Queue::program_of(const std::string& source) {
  if (const auto known = programs_.find(source); known != programs_.end()) return known->second.get();
  const char* text = source.c_str();
  cl_int status = CL_SUCCESS;
  const Owned<cl_program> program(clCreateProgramWithSource(context_.get(), 1, &text, nullptr, &status),
                                  clReleaseProgram);
  check(status, "read a program");
  if (clBuildProgram(program.get(), 1, &device_, "", nullptr, nullptr) != CL_SUCCESS) {
    std::vector<char> log(1 << 16);
    clGetProgramBuildInfo(program.get(), device_, CL_PROGRAM_BUILD_LOG, log.size() - 1, log.data(), nullptr);
    throw Error::internal("OpenCL failed to compile a program: {}", log.data());
  }
  return programs_.emplace(source, program).first->second.get();
}

void Queue::launch(const std::string& source, const std::string& name, const std::vector<void*>& tensors,
                   const std::vector<cl_long8>& lists, cl_long count) {
  cl_int status = CL_SUCCESS;
  const Owned<cl_kernel> kernel(clCreateKernel(program_of(source), name.c_str(), &status), clReleaseKernel);
  check(status, "find a kernel");
  cl_uint position = 0;
  for (void* tensor : tensors) check(clSetKernelArgSVMPointer(kernel.get(), position++, tensor), "pass a tensor");
  for (const cl_long8& list : lists) check(clSetKernelArg(kernel.get(), position++, sizeof(list), &list), "pass sizes");
  check(clSetKernelArg(kernel.get(), position, sizeof(count), &count), "pass the count");
  const size_t items = (count + kGroupSize - 1) / kGroupSize * kGroupSize;
  check(clEnqueueNDRangeKernel(queue_.get(), kernel.get(), 1, nullptr, &items, &kGroupSize, 0, nullptr, nullptr),
        "launch");
}

}  // namespace samples
