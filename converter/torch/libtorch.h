#pragma once

#include <ATen/core/ivalue.h>
#include <torch/csrc/jit/api/module.h>

#include <functional>
#include <string>

#include "converter/program.h"

// Between LibTorch's types and Lockstep's. Only the `torch` module may include this.
namespace lockstep::libtorch {

/// A fresh copy of a TorchScript file on the CPU, with its `cuda` device constants rewritten.
/// `read_program` has checked the file and loaded the libraries that it needs.
torch::jit::Module load_module(const std::string& path);

/// A dense tensor on the host, which shares the elements where they already are so.
Tensor from_aten(const at::Tensor& tensor);
/// A copy, which PyTorch may write to.
at::Tensor to_aten(const Tensor& tensor);

/// Tensors become `Stored`.
SourceValue from_ivalue(const c10::IValue& value);
/// A list, a tuple, a dict or an object, whose parts `convert` is given with their positions, keys or names.
using PartConverter = std::function<SourceValue(const std::string& step, const c10::IValue& part)>;
SourceValue from_container(const c10::IValue& value, const PartConverter& convert);
/// A deep copy of a value that holds no object. `type` decides the element types of containers, and whether an
/// int is taken as a float. Where it is null, they follow from the value.
c10::IValue to_ivalue(const SourceValue& value, const c10::TypePtr& type = nullptr);

/// The cause in a LibTorch exception, without its stack traces.
std::string cause_of(const std::exception& error);

/// An object with a class of its own, which gains each attribute as it is set.
c10::IValue make_object(const std::string& class_name);
void set_attribute(const c10::IValue& object, const std::string& name, c10::IValue value);
/// The attribute under a path such as "layer1.0.weight"; None where there is none.
c10::IValue attribute_at(c10::IValue value, const std::string& path);

}  // namespace lockstep::libtorch
