#pragma once

#include "mappings/plugin.h"
#include "ops/kernel.h"

namespace samples {

void add_tanh(lockstep::PluginHost& host);
void add_axis_sum(lockstep::PluginHost& host);

void axis_sum_on_cuda(const lockstep::KernelCall& call, void* stream);

}  // namespace samples
