// Preloaded into a process, this makes the processor look as if it ended at AVX2. ONNX Runtime has no setting for that,
// but every engine asks CPUID. Linux can make that instruction fault, and the handler answers in its place.
#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>

namespace {

constexpr unsigned char kCpuid[] = {0x0F, 0xA2};
constexpr unsigned kFeatureLeaf = 7;
/// Compilers disagree on the names of these bits.
constexpr unsigned kAmxAndFloat16 = 0xFU << 22U;

bool allow_cpuid(bool allowed) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed ? 1 : 0) == 0; }

void answer(int signal, siginfo_t* info, void* context) {
  greg_t* const registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  if (info->si_code != SI_KERNEL ||
      std::memcmp(reinterpret_cast<void*>(registers[REG_RIP]), kCpuid, sizeof(kCpuid)) != 0) {
    std::signal(signal, SIG_DFL);
    return;
  }
  const auto leaf = static_cast<unsigned>(registers[REG_RAX]);
  const auto subleaf = static_cast<unsigned>(registers[REG_RCX]);
  unsigned a = 0, b = 0, c = 0, d = 0;
  allow_cpuid(true);
  __cpuid_count(leaf, subleaf, a, b, c, d);
  allow_cpuid(false);
  if (leaf == kFeatureLeaf && subleaf == 0) {
    b &= ~(bit_AVX512F | bit_AVX512DQ | bit_AVX512IFMA | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL);
    c &= ~(bit_AVX512VBMI | bit_AVX512VBMI2 | bit_AVX512VNNI | bit_AVX512BITALG | bit_AVX512VPOPCNTDQ);
    d &= ~kAmxAndFloat16;
  } else if (leaf == kFeatureLeaf && subleaf == 1) {
    a = d = 0;  // All that is newer, AVX-512's bfloat16 and AVX10 among it.
  }
  registers[REG_RAX] = a;
  registers[REG_RBX] = b;
  registers[REG_RCX] = c;
  registers[REG_RDX] = d;
  registers[REG_RIP] += sizeof(kCpuid);
}

[[gnu::constructor]] void hide() {
  struct sigaction action = {};
  action.sa_sigaction = answer;
  action.sa_flags = SA_SIGINFO;
  if (sigaction(SIGSEGV, &action, nullptr) == 0 && allow_cpuid(false)) return;
  std::perror("cannot hide AVX-512, since CPUID cannot be made to fault here");
  _exit(1);
}

}  // namespace
