#pragma once

#include "mappings/table.h"

// Python's operations on numbers, strings, lists and dicts, as TorchScript has them.
namespace lockstep {

/// They share their names with operators on tensors, so they have a table of their own. Their schemas name
/// their arguments inconsistently, so they read them by position.
const MappingTable& python_builtins();

void add_number_builtins(MappingTable& table);
void add_container_builtins(MappingTable& table);
void add_text_builtins(MappingTable& table);

/// The condition that Python's `a == b` holds. Throws unsupported for tensors.
Expr equality(const SourceValue& a, const SourceValue& b);

/// An argument that picks or counts items, and so is fixed at conversion.
int64_t fixed_integer(Call& call, size_t position);

/// What `str` gives, with a number that is not known yet as its formula.
std::string python_text(const SourceValue& value);

}  // namespace lockstep
