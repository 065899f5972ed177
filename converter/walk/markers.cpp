#include "converter/walk/markers.h"

namespace lockstep::walk {
namespace {

constexpr const char* kUnknown = "?unknown";
constexpr const char* kUnset = "?unset";
constexpr const char* kEither = "?either";
constexpr const char* kMaybe = "?optional";

bool has_class(const SourceValue& value, std::string_view name) {
  return value.kind() == SourceValue::Kind::Object && value.object().class_name == name;
}

}  // namespace

bool is_marker(const SourceValue& value) {
  return value.kind() == SourceValue::Kind::Object && value.object().class_name.starts_with('?');
}

SourceValue unknown() { return SourceValue::object({.class_name = kUnknown}); }
bool is_unknown(const SourceValue& value) { return has_class(value, kUnknown); }

SourceValue unset() { return SourceValue::object({.class_name = kUnset}); }
bool is_unset(const SourceValue& value) { return has_class(value, kUnset); }

SourceValue to_value(const Maybe& maybe) {
  if (maybe.present.is_constant()) return maybe.present.truth() ? maybe.value : SourceValue();
  return SourceValue::object(
      {.class_name = kMaybe, .attributes = {{"present", maybe.present}, {"value", maybe.value}}});
}

bool is_maybe(const SourceValue& value) { return has_class(value, kMaybe); }

Maybe as_maybe(const SourceValue& value) {
  if (value.is_none()) return {false, unset()};
  if (!is_maybe(value)) return {true, value};
  return {value.object().find("present")->number(), *value.object().find("value")};
}

SourceValue to_value(const Either& either) {
  return SourceValue::object(
      {.class_name = kEither,
       .attributes = {{"condition", either.condition}, {"true", either.when_true}, {"false", either.when_false}}});
}

bool is_either(const SourceValue& value) { return has_class(value, kEither); }

Either as_either(const SourceValue& value) {
  SourceObject& marker = value.object();
  return {marker.find("condition")->number(), *marker.find("true"), *marker.find("false")};
}

}  // namespace lockstep::walk
