#pragma once

#include "app/job_setup.h"

namespace lockstep {

/// Converts as `convert` does with a store, but hands that store the model in the job's precision. The examples that
/// choose it are taken out of those that `setup` checks.
JobResult convert_to_fewer_bits(const ConvertJob& job, JobSetup& setup, const Progress& progress, const Store& store,
                                const std::function<JobResult(const Store&)>& convert);

}  // namespace lockstep
