#pragma once

#include "mappings/source_value.h"

// Values that exist only during the walk. Each is an object of a class that no script can name, and never changes.
namespace lockstep::walk {

bool is_marker(const SourceValue& value);

/// What an unsupported operator gives, and whatever is computed from that.
SourceValue unknown();
bool is_unknown(const SourceValue& value);

/// What `prim::Uninitialized` gives, on a path where the variable is never read.
SourceValue unset();
bool is_unset(const SourceValue& value);

/// An optional value, where the run decides whether it is None.
struct Maybe {
  Expr present;
  SourceValue value;
};
/// None or the value itself where `present` is a constant.
SourceValue to_value(const Maybe& maybe);
bool is_maybe(const SourceValue& value);
/// Any value as an optional one.
Maybe as_maybe(const SourceValue& value);

/// One of two strings, where the run decides which. Each may be such a choice itself. Also a tensor of a module's state
/// or the empty one, of another rank, that it starts as.
struct Either {
  Expr condition;
  SourceValue when_true;
  SourceValue when_false;
};
SourceValue to_value(const Either& either);
bool is_either(const SourceValue& value);
Either as_either(const SourceValue& value);

}  // namespace lockstep::walk
