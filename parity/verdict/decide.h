#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "parity/verdict/evidence.h"
#include "parity/verdict/policy.h"

// The one place where verdicts are made. All of it is pure.
namespace lockstep::parity {

inline constexpr const char* kBudgetAdvice =
    "to accept a loss, give --min-cosine, --min-sqnr, --min-top1 or a tolerance";

struct Ruling {
  /// The rule's name, and its place in the table.
  std::string_view rule;
  size_t rank = 0;
  Verdict verdict = Verdict::Exact;
  /// Why, in a phrase.
  std::string reason;
  /// What it is about, where that is one tensor or one of its samples.
  const TensorEvidence* tensor = nullptr;
  const Sample* sample = nullptr;
};

struct Decision {
  Ruling model;
  /// In the order of `Evidence::tensors`.
  std::vector<Ruling> tensors;
  /// What each trial shows by itself.
  std::vector<Verdict> trials;
};

/// The first rule of the table that applies decides. The result points into `evidence`.
Decision decide(const Evidence& evidence, const Policy& policy);

/// The same for one sample, by which a stage tells whether it has gathered enough.
Ruling decide(const Sample& sample, const Policy& policy);
bool is_mismatch(const Sample& sample, const Policy& policy);
/// Whether a difference stays in float64, which only more runs with last-bit noise could still explain.
bool stays_in_float64(const Sample& sample, const Policy& policy);

/// Whether one example is far from the budget, which holds for all of them together.
bool is_lost(const Statistics& example, const Policy& policy);

/// The trials in which a floating tensor misses the budget by far.
int64_t lost_trials(const TensorEvidence& tensor, const Policy& policy);

/// A digest of the sample where no decision would change if that took its place among the tensor's; else nothing.
std::optional<Digest> digest_of(const Sample& sample, const TensorEvidence& tensor, const Policy& policy);

/// In the order of the table.
std::vector<std::string_view> rule_names();

}  // namespace lockstep::parity
