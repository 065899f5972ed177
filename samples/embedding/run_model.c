/* Runs the model of build_model.cpp twice through the C API. The runner keeps the state between the calls. */

#include <lockstep/lockstep.h>
#include <stdio.h>

static lockstep_status feed(lockstep_runner* runner) {
  const float rows[] = {1, 2, 3, 4, 5, 6};
  const int64_t dims[] = {2, 3};
  const lockstep_tensor x = {LOCKSTEP_F32, 2, dims, rows};
  lockstep_outputs* outputs = NULL;
  const lockstep_status status = lockstep_run(runner, &x, 1, &outputs);
  if (status != LOCKSTEP_OK) return status;

  const float* total = lockstep_output(outputs, 0)->data;
  printf("%s: %g %g\n", lockstep_output_name(runner, 0), total[0], total[1]);
  lockstep_free_outputs(outputs);
  return LOCKSTEP_OK;
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: run_model MODEL.lks\n");
    return LOCKSTEP_BAD_INPUT;
  }
  lockstep_runner* runner = NULL;
  lockstep_status status = lockstep_load(argv[1], "cpu", 0, &runner);
  for (int call = 0; call < 2 && status == LOCKSTEP_OK; ++call) status = feed(runner);
  if (status != LOCKSTEP_OK) fprintf(stderr, "%s\n", lockstep_last_error());
  lockstep_free_runner(runner);
  return (int)status;
}
