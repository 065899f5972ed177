#pragma once

#include <functional>
#include <string>

#include "app/precision/examples.h"
#include "app/precision/report.h"

namespace lockstep::precision {

struct Request {
  Precision precision = Precision::F16;
  /// For its budget, tolerance and threads.
  VerifyOptions rule;
  SessionOptions session;
  /// Called as each step starts.
  std::function<void(const std::string& step)> announce;
};

struct Narrowed {
  /// Where no layer can be narrowed within the budget, the one with all of them narrowed.
  Model model;
  PrecisionReport report;
};

/// The model in fewer bits, with the fewest layers kept wide that meet the budget on the examples of the search. It
/// never reads those of the check. Throws bad input where the model has no layer that the precision would narrow.
Narrowed narrow(const Model& model, const Split& examples, const Request& request);

}  // namespace lockstep::precision
