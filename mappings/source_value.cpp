#include "mappings/source_value.h"

#include <algorithm>
#include <array>

#include "mappings/source_tensor.h"

namespace lockstep {
namespace {

constexpr std::array<std::pair<int64_t, DType>, 15> kTorchCodes = {{
    {0, DType::U8},
    {1, DType::I8},
    {2, DType::I16},
    {3, DType::I32},
    {4, DType::I64},
    {5, DType::F16},
    {6, DType::F32},
    {7, DType::F64},
    {9, DType::C64},
    {10, DType::C128},
    {11, DType::Bool},
    {15, DType::BF16},
    {27, DType::U16},
    {28, DType::U32},
    {29, DType::U64},
}};

std::string number_text(const Expr& number) {
  if (!number.is_constant()) return to_string(number);
  if (number.type() == Expr::Type::Bool) return number.truth() ? "True" : "False";
  return to_string(number);
}

}  // namespace

SourceValue::SourceValue(std::complex<double> number)
    : SourceValue(Kind::Complex, std::make_shared<std::complex<double>>(number)) {}

SourceValue::SourceValue(std::string text) : SourceValue(Kind::Text, std::make_shared<std::string>(std::move(text))) {}

SourceValue::SourceValue(DType dtype) : SourceValue(torch_code_of(dtype)) {}

SourceValue::SourceValue(Value value) {
  if (value) *this = SourceValue(std::make_shared<SourceTensor>(value));
}

SourceValue::SourceValue(const Values& values) : SourceValue(tuple({values.begin(), values.end()})) {}

SourceValue::SourceValue(const std::vector<Expr>& numbers) : SourceValue(list({numbers.begin(), numbers.end()})) {}

SourceValue::SourceValue(const std::vector<int64_t>& numbers) : SourceValue(list({numbers.begin(), numbers.end()})) {}

SourceValue::SourceValue(std::shared_ptr<SourceTensor> tensor) : SourceValue(Kind::Tensor, std::move(tensor)) {}

SourceValue::SourceValue(StoredTensor tensor)
    : SourceValue(Kind::Stored, std::make_shared<StoredTensor>(std::move(tensor))) {}

SourceValue SourceValue::device(std::string name) {
  return {Kind::Device, std::make_shared<std::string>(std::move(name))};
}

SourceValue SourceValue::list(SourceValues items) {
  return {Kind::List, std::make_shared<SourceValues>(std::move(items))};
}

SourceValue SourceValue::tuple(SourceValues items) {
  return {Kind::Tuple, std::make_shared<SourceValues>(std::move(items))};
}

SourceValue SourceValue::dict(SourceEntries entries) {
  return {Kind::Dict, std::make_shared<SourceEntries>(std::move(entries))};
}

SourceValue SourceValue::object(SourceObject object) {
  return {Kind::Object, std::make_shared<SourceObject>(std::move(object))};
}

void SourceValue::expect(bool holds, std::string_view expected) const {
  if (holds) return;
  // An object stands in for whatever Lockstep cannot represent, such as a sparse tensor.
  const ExitCode code = kind_ == Kind::Object ? ExitCode::Unsupported : ExitCode::BadInput;
  throw Error(code, format_text("expected {}, but found {}", expected, *this));
}

const Expr& SourceValue::number() const {
  expect(is_number(), "a real number");
  return number_;
}

std::complex<double> SourceValue::complex_number() const {
  if (is_number()) return to_real(number_).real();
  expect(kind_ == Kind::Complex, "a number");
  return *static_cast<const std::complex<double>*>(payload_.get());
}

const std::string& SourceValue::text() const {
  expect(is_text() || kind_ == Kind::Device, "a string");
  return *static_cast<const std::string*>(payload_.get());
}

const StoredTensor& SourceValue::stored() const {
  expect(kind_ == Kind::Stored, "a stored tensor");
  return *static_cast<const StoredTensor*>(payload_.get());
}

Value SourceValue::value() const { return tensor()->read(); }

Values SourceValue::values() const {
  Values values;
  for (const SourceValue& item : items()) values.push_back(item.is_none() ? Value() : item.value());
  return values;
}

std::shared_ptr<SourceTensor> SourceValue::tensor() const {
  expect(is_tensor(), "a tensor");
  return std::static_pointer_cast<SourceTensor>(payload_);
}

SourceValues& SourceValue::items() const {
  expect(is_sequence(), "a list or a tuple");
  return *static_cast<SourceValues*>(payload_.get());
}

SourceEntries& SourceValue::entries() const {
  expect(kind_ == Kind::Dict, "a dict");
  return *static_cast<SourceEntries*>(payload_.get());
}

SourceObject& SourceValue::object() const {
  expect(kind_ == Kind::Object, "an object");
  return *static_cast<SourceObject*>(payload_.get());
}

SourceValue* SourceObject::find(std::string_view name) {
  for (auto& [key, value] : attributes) {
    if (key == name) return &value;
  }
  return nullptr;
}

bool same_value(const SourceValue& a, const SourceValue& b) {
  using Kind = SourceValue::Kind;
  if (a.kind() != b.kind()) return false;
  switch (a.kind()) {
    case Kind::None: return true;
    case Kind::Number:
      return identical(a.number(), b.number()) ||
             (a.number().is_constant() && b.number().is_constant() && eq(a.number(), b.number()).truth());
    case Kind::Complex: return a.complex_number() == b.complex_number();
    case Kind::Text:
    case Kind::Device: return a.text() == b.text();
    case Kind::List:
    case Kind::Tuple:
      return a.identity() == b.identity() ||
             std::equal(a.items().begin(), a.items().end(), b.items().begin(), b.items().end(), same_value);
    default: return a.identity() == b.identity();
  }
}

std::string to_string(const SourceValue& value) {
  using Kind = SourceValue::Kind;
  switch (value.kind()) {
    case Kind::None: return "None";
    case Kind::Number: return number_text(value.number());
    case Kind::Complex: return format_text("({}+{}j)", value.complex_number().real(), value.complex_number().imag());
    case Kind::Text: return "'" + value.text() + "'";
    case Kind::Device: return value.text();
    case Kind::Stored: return value.stored().tensor ? to_string(value.stored().tensor) : "a tensor";
    case Kind::Tensor: return to_string(value.tensor()->type());
    case Kind::List: return "[" + join(value.items(), ", ") + "]";
    case Kind::Tuple: return "(" + join(value.items(), ", ") + ")";
    case Kind::Dict: {
      std::vector<std::string> entries;
      for (const auto& [key, item] : value.entries()) entries.push_back(format_text("{}: {}", key, item));
      return "{" + join(entries, ", ") + "}";
    }
    case Kind::Object: return "<" + value.object().class_name + ">";
  }
  return {};
}

DType dtype_from_torch(int64_t code) {
  for (const auto& [known, dtype] : kTorchCodes) {
    if (known == code) return dtype;
  }
  if (code >= 12 && code <= 17)
    throw Error::unsupported("a quantized tensor cannot be an input, an output or a part of an export");
  throw Error::unsupported("PyTorch's dtype number {}, a complex32, float8 or sub-byte type, is not supported", code);
}

int64_t torch_code_of(DType dtype) {
  return std::find_if(kTorchCodes.begin(), kTorchCodes.end(), [&](const auto& row) { return row.second == dtype; })
      ->first;
}

}  // namespace lockstep
