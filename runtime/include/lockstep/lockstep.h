/* The C API: load a .lks file and run it. Every function may be called from any thread. */
#ifndef LOCKSTEP_LOCKSTEP_H
#define LOCKSTEP_LOCKSTEP_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The numbers are the exit codes of the lockstep program. */
typedef enum lockstep_status {
  LOCKSTEP_OK = 0,
  LOCKSTEP_BAD_INPUT = 2,
  LOCKSTEP_UNSUPPORTED = 3,
  LOCKSTEP_INTERNAL = 5
} lockstep_status;

typedef enum lockstep_dtype {
  LOCKSTEP_BOOL,
  LOCKSTEP_U8,
  LOCKSTEP_U16,
  LOCKSTEP_U32,
  LOCKSTEP_U64,
  LOCKSTEP_I8,
  LOCKSTEP_I16,
  LOCKSTEP_I32,
  LOCKSTEP_I64,
  LOCKSTEP_F16,
  LOCKSTEP_BF16,
  LOCKSTEP_F32,
  LOCKSTEP_F64,
  LOCKSTEP_C64,
  LOCKSTEP_C128
} lockstep_dtype;

/* A dense row-major array, which this struct does not own. */
typedef struct lockstep_tensor {
  lockstep_dtype dtype;
  size_t rank;
  const int64_t* dims;
  const void* data;
} lockstep_tensor;

/* A loaded model, with its state and its random stream. Calls of a model without state run side by side; calls of
 * one with state take turns. */
typedef struct lockstep_runner lockstep_runner;

/* The outputs of one call. They may outlive their runner. */
typedef struct lockstep_outputs lockstep_outputs;

const char* lockstep_version(void);

/* Why this thread's latest failed call failed. The text lasts until its next failure. */
const char* lockstep_last_error(void);

/* `device` is "cpu", "cuda" or "cuda:N"; null is the CPU. `threads` is 0 for all cores. */
lockstep_status lockstep_load(const char* path, const char* device, int threads, lockstep_runner** runner);

/* A runner that shares the weights and plans of `runner`, starts from its present state, and then goes its own way. */
lockstep_status lockstep_fork(const lockstep_runner* runner, uint64_t seed, lockstep_runner** fork);

/* An output that comes back as an input of the next call. An input that names itself stays as the call leaves it. */
typedef struct lockstep_feedback {
  const char* output;
  const char* input;
} lockstep_feedback;

/* A fork that keeps these outputs where they are made, such as a decoder's cache, and feeds them to its next call.
 * After the first call, pass a lockstep_tensor of all zeros for their inputs. */
lockstep_status lockstep_carry(const lockstep_runner* runner, const lockstep_feedback* feedback, size_t count,
                               uint64_t seed, lockstep_runner** fork);

/* Goes back to the saved state with nothing carried, and to the start of this seed's random stream. */
lockstep_status lockstep_reset(lockstep_runner* runner, uint64_t seed);

/* Null is allowed. No other call may be using the runner. */
void lockstep_free_runner(lockstep_runner* runner);

/* The texts last as long as the runner, and are null for an index out of range. A type reads "f32[batch,3]". */
size_t lockstep_input_count(const lockstep_runner* runner);
const char* lockstep_input_name(const lockstep_runner* runner, size_t index);
const char* lockstep_input_type(const lockstep_runner* runner, size_t index);
size_t lockstep_output_count(const lockstep_runner* runner);
const char* lockstep_output_name(const lockstep_runner* runner, size_t index);

/* 1 where a call changes this input's elements, and else 0. */
int lockstep_input_is_written(const lockstep_runner* runner, size_t index);

/* Runs the model on `count` inputs in host memory, in its order. They are read in place, and only during the call. One
 * that the model writes is changed in place, so its memory must be writable and no part of another input. On failure
 * `*outputs` is null, and the state and the inputs are as they were. */
lockstep_status lockstep_run(lockstep_runner* runner, const lockstep_tensor* inputs, size_t count,
                             lockstep_outputs** outputs);

/* The same with the elements of inputs and outputs in the memory of the runner's device. On a GPU the call follows the
 * work in CUDA's default stream, and the outputs are complete when it returns. Work in other streams must have
 * finished with the inputs before the call, and with the outputs before they are freed. */
lockstep_status lockstep_run_on_device(lockstep_runner* runner, const lockstep_tensor* inputs, size_t count,
                                       lockstep_outputs** outputs);

/* It lasts as long as `outputs`. Null for an index out of range, and for an output that is carried. */
const lockstep_tensor* lockstep_output(const lockstep_outputs* outputs, size_t index);

/* Null is allowed. */
void lockstep_free_outputs(lockstep_outputs* outputs);

#ifdef __cplusplus
}
#endif

#endif
