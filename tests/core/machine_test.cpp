#include "core/system/machine.h"

#include <gtest/gtest.h>

#include <map>

#include "core/files/output_file.h"
#include "tests/support/scratch_folder.h"

namespace lockstep {
namespace {

ContainerLimits limits_of(const std::string& membership, const std::map<std::string, std::string>& files) {
  const ScratchFolder folder;
  write_file(folder / "membership", membership);
  for (const auto& [name, content] : files) {
    std::filesystem::create_directories(std::filesystem::path(folder / name).parent_path());
    write_file(folder / name, content);
  }
  return read_container_limits(folder / "membership", folder.path());
}

TEST(ContainerLimits, AreTheTightestOnTheWayToTheRoot) {
  const ContainerLimits limits = limits_of("0::/pod/job\n", {{"pod/job/cpu.max", "max 100000\n"},
                                                             {"pod/cpu.max", "150000 100000\n"},
                                                             {"pod/job/memory.max", "1000\n"},
                                                             {"pod/memory.max", "2000\n"},
                                                             {"other/memory.max", "5\n"}});
  EXPECT_EQ(limits.cores, 1.5);
  EXPECT_EQ(limits.memory_bytes, 1000);
}

TEST(ContainerLimits, AreFoundInVersionOneWhereTheGroupIsMountedAsTheRoot) {
  const ContainerLimits limits = limits_of("4:memory:/docker/a\n3:cpuset:/docker/a\n2:cpu,cpuacct:/docker/a\n",
                                           {{"cpu,cpuacct/cpu.cfs_quota_us", "50000\n"},
                                            {"cpu,cpuacct/cpu.cfs_period_us", "100000\n"},
                                            {"memory/memory.limit_in_bytes", "4096\n"}});
  EXPECT_EQ(limits.cores, 0.5);
  EXPECT_EQ(limits.memory_bytes, 4096);
}

TEST(ContainerLimits, AreAbsentWhereNoneIsSet) {
  const ContainerLimits limits =
      limits_of("1:cpu:/\n0::/\n",
                {{"cpu/cpu.cfs_quota_us", "-1\n"}, {"cpu/cpu.cfs_period_us", "100000\n"}, {"memory.max", "max\n"}});
  EXPECT_FALSE(limits.cores);
  EXPECT_FALSE(limits.memory_bytes);
}

}  // namespace
}  // namespace lockstep
