//===- CpuTest.cpp - The CPU's threads and memory -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Fixture.h"
#include "vortex/Runtime/HostLevels.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <sched.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

using namespace vortex;
using namespace vortex::test;

static std::atomic<int> runs[128], arrivals;

static void countRun(void **, int64_t block, int64_t) { ++runs[block]; }

/// Returns the threads of a default context, or the reason for its failure.
static std::string getDefaultThreads() {
  auto options = makeStruct<VortexContextOptions>();
  auto info = makeStruct<VortexContextInfo>();
  VortexContext *context = nullptr;
  if (VortexStatus status = vortexContextCreate(&options, &context))
    return describe(status);
  EXPECT_OK(vortexContextGetInfo(context, &info));
  vortexContextDestroy(context);
  return std::to_string(info.processors);
}

TEST_F(CpuTest, LoadsOnlyTheLevelsThatTheProcessorHas) {
  std::string highest = vortex::abi::kHostLevels[vortex::abi::getHostLevel()];
  for (const char *target : {"x86-64", highest.c_str()}) {
    image.module.target = target;
    EXPECT_OK(load());
  }
  image.module.target = "x86-64-v5";
  EXPECT_EQ(
      describe(load()),
      "invalid: the module was compiled for x86-64-v5, but this processor is " +
          highest + "; compile it for that");
}

TEST_F(CpuTest, RunsEachBlockOnce) {
  image.kernel.runBlock = countRun;
  prepareScore();
  std::fill(std::begin(runs), std::end(runs), 0);
  for (int round = 1; round <= 2000; ++round) {
    ASSERT_OK(execute());
    ASSERT_EQ(std::count(std::begin(runs), std::end(runs), round), 128);
    // Now and then the workers fall asleep.
    if (round % 200 == 0)
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

TEST_F(CpuTest, WakesEveryWorker) {
  // No block ends before three have started.
  image.kernel.runBlock = [](void **, int64_t, int64_t) {
    auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
    for (++arrivals; arrivals < 3; std::this_thread::yield())
      ASSERT_LT(std::chrono::steady_clock::now(), deadline);
  };
  prepareScore();
  arrivals = 0;
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  ASSERT_OK(execute());
  EXPECT_EQ(arrivals, 128);
}

TEST_F(CpuTest, ProfilesOnTwoThreadsShareTheWorkers) {
  image.kernel.runBlock = countRun;
  image.functions[0].entry = [](vortex::abi::Call *call) {
    call->launch(call, 0, 128, 1, nullptr);
  };
  prepareScore();
  VortexProfileOptions options = {sizeof(options), 4, 8, 0, 0, 0, nullptr};
  VortexProfile *second = nullptr;
  ASSERT_OK(vortexProfileCreate(module, 0, &options, &second));
  std::fill(std::begin(runs), std::end(runs), 0);
  auto repeat = [&](VortexProfile *own) {
    for (int i = 0; i < 300; ++i)
      EXPECT_OK(vortexProfileExecute(own, operands.data(), 6, nullptr));
  };
  std::thread other(repeat, second);
  repeat(profile);
  other.join();
  vortexProfileDestroy(second);
  EXPECT_EQ(std::count(std::begin(runs), std::end(runs), 600), 128);
}

TEST_F(CpuTest, WorksInTheChildOfAFork) {
  prepareScore();
  ASSERT_OK(execute());
  pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    alarm(20);
    VortexStatus status = execute();
    TearDown();
    _exit(status);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(CpuThreads, FollowTheVariableThenTheAffinityMask) {
  setenv("VORTEX_NUM_THREADS", "5", 1);
  EXPECT_EQ(getDefaultThreads(), "5");
  for (std::string text : {"0", "-2", "3x", "99999999999999999999"}) {
    setenv("VORTEX_NUM_THREADS", text.c_str(), 1);
    EXPECT_EQ(getDefaultThreads(), "invalid: VORTEX_NUM_THREADS must be a "
                                   "number between 1 and 1024, but is '" +
                                       text + "'");
  }
  unsetenv("VORTEX_NUM_THREADS");

  std::thread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(getDefaultThreads(), "1");
  }).join();
}

TEST_F(CpuTest, AlignsLargeBuffersToHugePages) {
  constexpr int64_t kFloats = (3 << 18) + 1;
  const VortexTensor *large = makeTensor({kFloats});
  EXPECT_EQ(reinterpret_cast<uintptr_t>(large->data) % (2 << 20), 0u);
  EXPECT_EQ(static_cast<float *>(large->data)[kFloats - 1], 0);
}

TEST_F(CpuTest, SurvivesAFailedAllocation) {
  VortexBuffer *buffer = nullptr;
  EXPECT_EQ(describe(vortexBufferCreate(context, int64_t{1} << 62, &buffer)),
            "no memory: out of memory: cannot allocate 4611686018427387904 "
            "bytes on the CPU");
  EXPECT_EQ(vortexBufferCreate(context, INT64_MAX, &buffer),
            VORTEX_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(vortexBufferCreate(context, -1, &buffer),
            VORTEX_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(getInfo().heldBytes, 0);
  prepareScore();
  EXPECT_OK(execute());
}
