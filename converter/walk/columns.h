#pragma once

#include "mappings/call.h"

// A list of tuples whose length the run decides is held as one list for each place of the tuple, its columns.
// Like `Rows`, it has one marker in the place of its items.
namespace lockstep::walk {

bool is_held_as_columns(const SourceValue& value);
SourceValue list_of_columns(const SourceValues& columns);

/// Whether the list is held so, or is an ordinary one of tuples.
bool has_columns(const SourceValue& list);
size_t count_columns(const SourceValue& list);
/// A new list with one place of each tuple.
SourceValue column_of(const SourceValue& list, size_t place);

/// Applies an operator that moves a list's items to each column. Throws unsupported for any other.
SourceValue apply_to_columns(Call& call);

}  // namespace lockstep::walk
