#pragma once

// The arithmetic of every elementwise op on one element, for the kernels of all devices. "ops/formula_list.h"
// leads from an op to its formula.
#include "ops/elementwise/formulas_analysis.h"
#include "ops/elementwise/formulas_arithmetic.h"
#include "ops/elementwise/formulas_logic.h"
