#pragma once

#include "ops/cuda/elements.cuh"
#include "ops/cuda/launch.cuh"
#include "ops/cuda/tensor_map.h"

// Hopper's copy engine and tensor cores, which both work while the threads go on. A block has three warpgroups: one
// thread of the first is the producer, which asks for copies into shared memory, and the other two are the consumers.
namespace lockstep::cuda::hopper {

inline constexpr int kWarpgroup = 128;
inline constexpr int kConsumers = 2;
inline constexpr int kThreads = (1 + kConsumers) * kWarpgroup;
/// The rows that one instruction multiplies, and its depth.
inline constexpr int kProductRows = 64;
inline constexpr int kProductDepth = 16;

__device__ inline uint32_t shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

/// The first lane's `value`. It tells the compiler that the warp cannot part on it.
__device__ inline int uniform(int value) { return __shfl_sync(kAllLanes, value, 0); }

template <typename Memory>
__device__ Memory& block_memory() {
  extern __shared__ __align__(1024) std::byte aligned_memory[];
  return *reinterpret_cast<Memory*>(aligned_memory);
}

/// Opens each time that so many threads have arrived, and the copies that they announced have too.
class Barrier {
 public:
  __device__ void reset(int arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address()), "r"(arrivals) : "memory");
  }
  __device__ void arrive_with_copies(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(address()), "r"(bytes) : "memory");
  }
  /// A warp counts once.
  __device__ void arrive_as_warp() {
    if (threadIdx.x % kWarp == 0) asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(address()) : "memory");
  }
  /// Waits for the opening with this number. That of -1 has always happened.
  __device__ void wait(int opening) {
    asm volatile(
        "{ .reg .pred open; again: mbarrier.try_wait.parity.shared.b64 open, [%0], %1; @!open bra again; }" ::"r"(
            address()),
        "r"(opening & 1)
        : "memory");
  }
  __device__ uint32_t address() const { return shared_address(&state_); }

 private:
  uint64_t state_;
};

/// Hands numbered items from the producer to consumers through `Stages` buffers.
template <unsigned Stages>
class Ring {
 public:
  __device__ static unsigned stage(unsigned item) { return item % Stages; }

  __device__ void reset(int consumers_of_each) {
    for (Barrier& barrier : filled_) barrier.reset(1);
    for (Barrier& barrier : emptied_) barrier.reset(consumers_of_each * kWarpgroup / kWarp);
  }
  __device__ void await_room(unsigned item) { emptied_[stage(item)].wait(item / Stages - 1); }
  /// Publishes what the producer has written to the stage, and gives the barrier that its copies must name.
  __device__ Barrier& fill(unsigned item, int bytes) {
    filled_[stage(item)].arrive_with_copies(bytes);
    return filled_[stage(item)];
  }
  __device__ void await(unsigned item) { filled_[stage(item)].wait(item / Stages); }
  __device__ void release(unsigned item) { emptied_[stage(item)].arrive_as_warp(); }

 private:
  Barrier filled_[Stages];
  Barrier emptied_[Stages];
};

/// The consumers take turns at the tensor cores, so that one's other work hides behind the other's products.
class Turns {
 public:
  __device__ void reset() {
    for (Barrier& barrier : of_) barrier.reset(kWarpgroup / kWarp);
  }
  __device__ void await(int consumer, unsigned round) { of_[consumer].wait(round - 1 + consumer); }
  __device__ void pass(int consumer) { of_[1 - consumer].arrive_as_warp(); }

 private:
  Barrier of_[kConsumers];
};

/// Orders the threads' writes to shared memory before the copy engine's accesses.
__device__ inline void fence_for_copies() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

__device__ inline void sync_consumer(int consumer) {
  asm volatile("bar.sync %0, %1;" ::"r"(consumer + 1), "n"(kWarpgroup) : "memory");
}

/// The whole of a kernel. `reset` readies the barriers. The consumers get the registers that the producer does not
/// need.
template <typename Reset, typename Produce, typename Consume>
__device__ void run_roles(Reset reset, Produce produce, Consume consume) {
  if (threadIdx.x == 0) {
    reset();
    fence_for_copies();
  }
  __syncthreads();
  await_inputs();
  const int warpgroup = uniform(threadIdx.x / kWarpgroup);
  if (warpgroup == 0) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (threadIdx.x == 0) produce();
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    consume(warpgroup - 1);
  }
}

/// Of a warpgroup's product, a thread holds two neighbouring columns of every eight, in two rows.
template <int Columns>
struct Fragment {
  static constexpr int kPairs = Columns / 4;

  float values[2 * kPairs];

  __device__ static int row(int pair) {
    return threadIdx.x % kWarpgroup / kWarp * 16 + threadIdx.x % kWarp / 4 + pair % 2 * 8;
  }
  __device__ static int column(int pair) { return pair / 2 * 8 + threadIdx.x % 4 * 2; }

  /// Keeps the compiler from moving their use across the start or the end of a product.
  __device__ void pin() {
    for (float& value : values) asm volatile("" : "+f"(value)::"memory");
  }
};

/// `kPanelColumns` columns of a matrix in shared memory. Each row's 16-byte words are shuffled, to spread a column over
/// the banks.
template <int Rows>
struct alignas(1024) Panel {
  uint32_t pairs[Rows][kPanelColumns / 2];

  __device__ uint32_t& pair_at(int row, int column) { return pairs[row][(column / 8 ^ row % 8) * 4 + column % 8 / 2]; }

  /// Names the part from this element on to the tensor cores. The row is a multiple of 8. A panel that was loaded with
  /// fewer `columns` has its rows closer together.
  __device__ uint64_t operand(int row, int column, int columns = kPanelColumns) const {
    constexpr uint32_t kToNextPanel = sizeof(pairs) / 16 << 16;
    const uint32_t start = shared_address(pairs) / 16 + (row * columns + column) / 8;
    const uint32_t shuffle = columns == 64 ? 1 : columns == 32 ? 2 : 3;
    const uint32_t to_next_eight_rows = columns;
    return uint64_t{shuffle << 30 | to_next_eight_rows} << 32 | (kToNextPanel + start);
  }

  /// Coordinates run from the map's last axis to its first. Maps have four axes.
  __device__ void load(const CUtensorMap& map, Barrier& done, int4 at) {
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%3, %4, %5, %6}], [%2];" ::"r"(shared_address(pairs)),
        "l"(&map), "r"(done.address()), "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w)
        : "memory");
  }

  /// `at` is the first window's corner, and the tap lies so far to the right of it and below it.
  __device__ void load_windows(const CUtensorMap& map, Barrier& done, int4 at, uint16_t right, uint16_t down) {
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(shared_address(pairs)),
        "l"(&map), "r"(done.address()), "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w), "h"(right), "h"(down)
        : "memory");
  }

  __device__ void store(const CUtensorMap& map, int4 at) const {
    asm volatile(
        "cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%1, {%2, %3, %4, %5}], [%0];"
        "cp.async.bulk.commit_group;" ::"r"(shared_address(pairs)),
        "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w)
        : "memory");
  }
};

/// Waits until the panels that this thread has stored may be written again.
__device__ inline void await_stores() { asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory"); }

__device__ inline void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Waits for all but the latest `Pending` commits.
template <int Pending>
__device__ void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// An instruction's text and its list of operands must be literals, which only a macro can share.
#define LOCKSTEP_SUMS_4(i) \
  "+f"(sums.values[i]), "+f"(sums.values[i + 1]), "+f"(sums.values[i + 2]), "+f"(sums.values[i + 3])
#define LOCKSTEP_SUMS_16(i) LOCKSTEP_SUMS_4(i), LOCKSTEP_SUMS_4(i + 4), LOCKSTEP_SUMS_4(i + 8), LOCKSTEP_SUMS_4(i + 12)
#define LOCKSTEP_SUMS_N64 LOCKSTEP_SUMS_16(0), LOCKSTEP_SUMS_16(16)
#define LOCKSTEP_SUMS_N128 LOCKSTEP_SUMS_N64, LOCKSTEP_SUMS_16(32), LOCKSTEP_SUMS_16(48)
#define LOCKSTEP_NAMES_N64                                                                                             \
  "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30," \
  "%31"
#define LOCKSTEP_NAMES_N128                                                                                        \
  LOCKSTEP_NAMES_N64                                                                                               \
  ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%" \
  "59,%60,%61,%62,%63"
#define LOCKSTEP_PRODUCT_OF(type, n, adds, rest, ...)                                                   \
  asm volatile("{ .reg .pred adds; setp.ne.b32 adds, " adds ", 0; wgmma.mma_async.sync.aligned.m64n" #n \
               "k16.f32." type "." type " {" LOCKSTEP_NAMES_N##n "}, " rest "; }"                       \
               : LOCKSTEP_SUMS_N##n                                                                     \
               : __VA_ARGS__)
#define LOCKSTEP_PRODUCT(...)                     \
  if constexpr (std::is_same_v<Stored, __half>) { \
    LOCKSTEP_PRODUCT_OF("f16", __VA_ARGS__);      \
  } else {                                        \
    LOCKSTEP_PRODUCT_OF("bf16", __VA_ARGS__);     \
  }

/// Starts `sums = a @ b^T`, or `+=` with `adds`, for operands in panels.
template <typename Stored, int Columns>
__device__ void multiply(Fragment<Columns>& sums, uint64_t a, uint64_t b, int adds) {
  if constexpr (Columns == 64) {
    LOCKSTEP_PRODUCT(64, "%34", "%32, %33, adds, 1, 1, 0, 0", "l"(a), "l"(b), "r"(adds))
  } else {
    LOCKSTEP_PRODUCT(128, "%66", "%64, %65, adds, 1, 1, 0, 0", "l"(a), "l"(b), "r"(adds))
  }
}

/// Starts `sums += a @ b`, where `a` is four rounded pairs of a fragment, and `b` runs across neighbouring panels.
template <typename Stored, int Columns>
__device__ void multiply_add(Fragment<Columns>& sums, const uint32_t* a, uint64_t b) {
  if constexpr (Columns == 64) {
    LOCKSTEP_PRODUCT(64, "1", "{%32,%33,%34,%35}, %36, adds, 1, 1, 1", "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]),
                     "l"(b))
  } else {
    LOCKSTEP_PRODUCT(128, "1", "{%64,%65,%66,%67}, %68, adds, 1, 1, 1", "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]),
                     "l"(b))
  }
}

}  // namespace lockstep::cuda::hopper
