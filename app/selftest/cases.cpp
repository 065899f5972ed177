#include "app/selftest/cases.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <nlohmann/json.hpp>

#include "core/hash.h"
#include "ops/registry.h"

namespace lockstep {
namespace {

using Json = nlohmann::json;

struct Tables {
  std::mutex mutex;
  Json by_op = Json::parse(ops::cases_json());
};

Tables& tables() {
  static Tables instance;
  return instance;
}

std::vector<std::string> split(std::string_view text, std::string_view separator) {
  std::vector<std::string> parts;
  while (!text.empty()) {
    const size_t end = text.find(separator);
    parts.emplace_back(text.substr(0, end));
    text.remove_prefix(end == std::string_view::npos ? text.size() : end + separator.size());
  }
  return parts;
}

DType dtype_named(const std::string& name, DType under_test) {
  const std::optional<DType> dtype = name == "T" || name.empty() ? under_test : parse_dtype(name);
  if (!dtype) throw Error::internal("a case names the dtype '{}'", name);
  return *dtype;
}

/// JSON has no infinities, so the generator writes them as text.
Expr number_of(const Json& entry) {
  if (entry.is_boolean()) return entry.get<bool>();
  if (entry.is_number_integer()) return entry.get<int64_t>();
  return entry.is_string() ? std::strtod(entry.get<std::string>().c_str(), nullptr) : entry.get<double>();
}

Attribute attribute_of(const Json& entry) {
  if (entry.is_string() && entry != "inf" && entry != "-inf" && entry != "nan") return {.text = entry};
  Attribute attribute;
  for (const Json& item : entry) attribute.items.push_back(number_of(item));
  return attribute;
}

OpCase case_of(const Json& row) {
  using Texts = std::vector<std::string>;
  OpCase parsed{.name = row.at("name"),
                .inputs = row.value("inputs", Texts()),
                .expect = row.value("expect", Texts()),
                .error = row.value("error", ""),
                .check_gradient = row.value("gradient", true),
                .fixed = row.value("fixed", std::vector<size_t>())};
  for (const std::string& name : row.value("dtypes", Texts())) parsed.dtypes.push_back(dtype_named(name, DType::F32));
  const Json attributes = row.value("attributes", Json::object());
  for (const auto& [name, value] : attributes.items()) parsed.attributes.emplace_back(name, attribute_of(value));
  return parsed;
}

Tensor listed_tensor(DType dtype, const Dims& dims, const std::vector<std::string>& words) {
  std::vector<double> reals;
  std::vector<int64_t> integers;
  for (const std::string& word : words) {
    reals.push_back(std::strtod(word.c_str(), nullptr));
    // A double would round the largest integers.
    integers.push_back(std::abs(reals.back()) < 0x1p53
                           ? static_cast<int64_t>(reals.back())
                           : static_cast<int64_t>(std::strtoull(word.c_str(), nullptr, 10)));
  }
  return is_integer(dtype) ? Tensor::from_integers(dtype, dims, integers) : Tensor::from_reals(dtype, dims, reals);
}

template <typename Distribution>
Tensor drawn_tensor(DType dtype, const Dims& dims, Distribution distribution, std::mt19937& random) {
  const Tensor tensor(dtype, dims);
  std::vector<double> values(tensor.count() * (is_complex(dtype) ? 2 : 1));
  for (double& value : values)
    value = is_floating(real_dtype(dtype)) ? distribution(random) : std::floor(distribution(random));
  convert_elements(DType::F64, values.data(), real_dtype(dtype), tensor.data(), std::ssize(values));
  return tensor;
}

/// "T[2,3]", "i64[4]:0..5" or "T[2]=1,0".
Tensor tensor_of(const std::string& text, DType under_test, std::mt19937& random) {
  const size_t open = text.find('[');
  const size_t close = text.find(']');
  if (open == std::string::npos || close == std::string::npos)
    throw Error::internal("a case has the tensor '{}'", text);
  const DType dtype = dtype_named(text.substr(0, open), under_test);
  Dims dims;
  for (const std::string& size : split(text.substr(open + 1, close - open - 1), ",")) dims.push_back(std::stoll(size));
  if (close + 1 == text.size()) return random_tensor(dtype, dims, random);
  if (text[close + 1] == '=') return listed_tensor(dtype, dims, split(text.substr(close + 2), ","));
  const std::vector<std::string> ends = split(text.substr(close + 2), "..");
  return drawn_tensor(dtype, dims, std::uniform_real_distribution(std::stod(ends.at(0)), std::stod(ends.at(1))),
                      random);
}

}  // namespace

bool OpCase::covers(DType dtype) const { return dtypes.empty() || std::count(dtypes.begin(), dtypes.end(), dtype) > 0; }

std::vector<OpCase> cases_of(const std::string& op) {
  const std::lock_guard lock(tables().mutex);
  std::vector<OpCase> cases;
  for (const Json& row : tables().by_op[op]) cases.push_back(case_of(row));
  return cases;
}

void add_cases(const std::string& op, std::string_view json) {
  try {
    Json rows = Json::parse(json);
    for (const Json& row : rows) case_of(row);
    const std::lock_guard lock(tables().mutex);
    tables().by_op[op] = std::move(rows);
  } catch (const Json::exception& error) {
    throw Error::bad_input("the cases of the op {} are malformed: {}", op, error.what());
  }
}

CaseInstance instantiate(const OpDef& op, const OpCase& row, DType dtype) {
  constexpr std::string_view kConstant = "const ";
  std::mt19937 random(hash_bytes(row.name.data(), row.name.size()));
  CaseInstance instance;
  for (const std::string& text : row.inputs) {
    instance.is_constant.push_back(text.starts_with(kConstant));
    const std::string tensor = text.substr(instance.is_constant.back() ? kConstant.size() : 0);
    instance.inputs.push_back(tensor == "none" ? Tensor() : tensor_of(tensor, dtype, random));
  }
  NamedAttributes attributes = row.attributes;
  for (auto& [name, attribute] : attributes) {
    if (attribute.text == "T") attribute.text = to_string(dtype);
  }
  instance.attributes = resolve_attributes(op, attributes);
  return instance;
}

Tensor expected_tensor(const std::string& text, DType dtype) {
  std::mt19937 unused;
  return tensor_of(text, dtype, unused);
}

Tensor random_tensor(DType dtype, const Dims& dims, std::mt19937& random) {
  if (is_floating(real_dtype(dtype))) return drawn_tensor(dtype, dims, std::normal_distribution(), random);
  const double low = dtype == DType::Bool || is_unsigned(dtype) ? 0 : -4;
  return drawn_tensor(dtype, dims, std::uniform_real_distribution(low, dtype == DType::Bool ? 2.0 : 5.0), random);
}

}  // namespace lockstep
