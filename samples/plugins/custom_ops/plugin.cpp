#include "custom_ops.h"

lockstep::Plugin lockstep_plugin() {
  return {.name = "custom_ops", .install = [](lockstep::PluginHost& host) {
            samples::add_tanh(host);
            samples::add_axis_sum(host);
          }};
}
