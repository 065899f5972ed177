#pragma once

#include <complex>
#include <concepts>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/graph/graph.h"

namespace lockstep {

class SourceTensor;
class SourceValue;
struct SourceObject;
using SourceValues = std::vector<SourceValue>;
using SourceEntries = std::vector<std::pair<SourceValue, SourceValue>>;

/// A tensor as a file holds it: a weight, a constant or a given input.
struct StoredTensor {
  Tensor tensor;
  /// "layer1.0.conv1.weight"; empty for a constant.
  std::string name;
  /// PyTorch's strides, where it is not contiguous there. `tensor` is dense all the same.
  Dims strides;
  /// A parameter, as against a buffer or a constant.
  bool trained = false;
  /// A Python number that PyTorch has put into a tensor, and that promotes as a number does.
  bool wrapped = false;
  /// Names the storage that the file keeps it in, which other tensors may share; empty where none can.
  std::string storage;
  /// Where its first element lies in that storage, in bytes.
  int64_t storage_offset = 0;
};

/// Anything that a variable of the source model can hold. Copies share tensors, lists, dicts and objects,
/// as in Python. As in TorchScript, a dtype, a layout or a memory format is PyTorch's integer code for it.
class SourceValue {
 public:
  enum class Kind : uint8_t {
    None,
    Number,  ///< A bool, int or float, which may depend on sizes or data.
    Complex,
    Text,
    Device,
    Stored,  ///< A tensor in a program. The walk turns it into a `Tensor` before any mapping sees it.
    Tensor,
    List,
    Tuple,
    Dict,
    Object,
  };

  SourceValue() = default;
  SourceValue(Expr number) : kind_(Kind::Number), number_(std::move(number)) {}
  template <typename T>
    requires std::integral<T> || std::floating_point<T>
  SourceValue(T number) : SourceValue(Expr(number)) {}
  SourceValue(std::complex<double> number);
  SourceValue(std::string text);
  SourceValue(const char* text) : SourceValue(std::string(text)) {}
  SourceValue(DType dtype);
  /// A new tensor that aliases no other. No value gives none.
  SourceValue(Value value);
  /// A tuple of new tensors.
  SourceValue(const Values& values);
  /// A list of numbers.
  SourceValue(const std::vector<Expr>& numbers);
  SourceValue(const std::vector<int64_t>& numbers);
  SourceValue(std::shared_ptr<SourceTensor> tensor);
  explicit SourceValue(StoredTensor tensor);

  static SourceValue device(std::string name);
  static SourceValue list(SourceValues items);
  static SourceValue tuple(SourceValues items);
  static SourceValue dict(SourceEntries entries);
  static SourceValue object(SourceObject object);

  Kind kind() const { return kind_; }
  bool is_none() const { return kind_ == Kind::None; }
  bool is_number() const { return kind_ == Kind::Number; }
  bool is_text() const { return kind_ == Kind::Text; }
  bool is_tensor() const { return kind_ == Kind::Tensor; }
  bool is_sequence() const { return kind_ == Kind::List || kind_ == Kind::Tuple; }

  // Each of these throws bad input where the value is of another kind.
  const Expr& number() const;
  std::complex<double> complex_number() const;
  /// Of a text or a device.
  const std::string& text() const;
  const StoredTensor& stored() const;
  /// The tensor's present elements.
  Value value() const;
  /// The present elements of each tensor in a list or a tuple; none gives no value.
  Values values() const;
  std::shared_ptr<SourceTensor> tensor() const;
  /// Of a list or a tuple.
  SourceValues& items() const;
  /// In the order of insertion.
  SourceEntries& entries() const;
  SourceObject& object() const;

  /// Equal for copies of one tensor, list, dict or object, as Python's `id` is.
  const void* identity() const { return payload_.get(); }

 private:
  SourceValue(Kind kind, std::shared_ptr<void> payload) : kind_(kind), payload_(std::move(payload)) {}
  void expect(bool holds, std::string_view expected) const;

  Kind kind_ = Kind::None;
  Expr number_;
  std::shared_ptr<void> payload_;
};

/// A module, or an instance of a script class.
struct SourceObject {
  std::string class_name;
  /// "layer1.0"; empty for the root, and for an object that a call makes.
  std::string path;
  std::vector<std::pair<std::string, SourceValue>> attributes;

  /// Null where there is no such attribute.
  SourceValue* find(std::string_view name);
};

/// Whether both are known to be one value: equal numbers and texts, sequences of such, or the same object.
bool same_value(const SourceValue& a, const SourceValue& b);

/// As Python would show it, with a tensor as its type.
std::string to_string(const SourceValue& value);

/// PyTorch's `ScalarType` codes. Throws unsupported for a dtype that Lockstep lacks.
DType dtype_from_torch(int64_t code);
int64_t torch_code_of(DType dtype);

}  // namespace lockstep
