//===- CudaTest.cpp - The use of the CUDA driver, on a mock ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CudaDriver.h"
#include "Fixture.h"

#include <set>
#include <utility>

using namespace vortex;
using namespace vortex::test;

namespace {
class CudaTest : public RuntimeTest {
protected:
  void failCall(const char *call, int result) {
    mock.failingCall = call;
    mock.failure = result;
  }

  /// The calls so far, but for those that switch the context.
  std::vector<std::string> takeCalls() {
    std::vector<std::string> calls;
    for (int i = 0; i < mock.numCalls; ++i)
      if (std::string(mock.calls[i]).find("Current") == std::string::npos)
        calls.emplace_back(mock.calls[i]);
    mock.numCalls = 0;
    return calls;
  }

  std::string openWithDriver(const char *path) {
    setenv("VORTEX_CUDA_DRIVER", path, 1);
    return describe(open(Backend::Gpu));
  }
};
} // namespace

TEST_F(CudaTest, ReportsAMissingDriver) {
  EXPECT_EQ(openWithDriver("/nonexistent/libcuda.so")
                .find("unavailable: cannot open the CUDA driver: "
                      "/nonexistent/libcuda.so"),
            0u);
  EXPECT_EQ(openWithDriver("libm.so.6"),
            "unavailable: the CUDA driver 'libm.so.6' has no cuGetErrorName; "
            "CUDA 11.4 or later is needed");
}

TEST_F(CudaTest, ReportsAMissingDevice) {
  EXPECT_EQ(describe(open(Backend::Mock, 2)),
            "unavailable: there is no CUDA device 2: the driver sees 2");
  mock.capability = 75;
  EXPECT_EQ(describe(open(Backend::Mock)),
            "unavailable: Mock GPU is sm_75, but sm_80 or later is needed");
  failCall("cuInit", 100);
  EXPECT_EQ(
      describe(open(Backend::Mock)),
      "unavailable: cuInit failed with CUDA_ERROR_NO_DEVICE (mock failure)");
}

TEST_F(CudaTest, PicksTheBestTarget) {
  for (auto [capability, target] :
       {std::pair(80, "sm_80"), std::pair(87, "sm_86"), std::pair(89, "sm_89"),
        std::pair(90, "sm_90a"), std::pair(100, "sm_89"),
        std::pair(120, "sm_89")}) {
    mock.capability = capability;
    vortexContextDestroy(context);
    ASSERT_OK(open(Backend::Mock));
    EXPECT_STREQ(getInfo().target, target);
    image.module.target = target;
    EXPECT_OK(load());
  }
}

TEST_F(CudaTest, RefusesAModuleForAnotherChip) {
  mock.capability = 100;
  ASSERT_OK(open(Backend::Mock));
  for (std::string target : {"sm_90a", "sm_120", "cpu"}) {
    image.module.target = target.c_str();
    EXPECT_EQ(describe(load()),
              "invalid: the module was compiled for " + target +
                  ", but Mock GPU is sm_100; compile it for sm_89");
  }
}

TEST_F(CudaTest, NamesBothVersionsForAnOldDriver) {
  mock.driverVersion = 11080;
  failCall("cuModuleLoadDataEx", 222);
  ASSERT_OK(open(Backend::Mock));
  EXPECT_EQ(describe(load()),
            "unavailable: the module needs PTX 8.0, which is too new for a "
            "CUDA 11.8 driver: cuModuleLoadDataEx failed with "
            "CUDA_ERROR_UNSUPPORTED_PTX_VERSION (mock failure)");
}

TEST_F(CudaTest, IsUnavailableIfTakenOrWithoutACompiler) {
  failCall("cuDevicePrimaryCtxRetain", cuda::kErrorDeviceUnavailable);
  EXPECT_EQ(open(Backend::Mock), VORTEX_ERROR_UNAVAILABLE);
  failCall("cuModuleLoadDataEx", cuda::kErrorJitCompilerNotFound);
  ASSERT_OK(open(Backend::Mock));
  EXPECT_EQ(load(), VORTEX_ERROR_UNAVAILABLE);
}

TEST_F(CudaTest, ShowsTheLogOfAFailedLoad) {
  mock.jitLog = "line 3: syntax error";
  failCall("cuModuleLoadDataEx", 218);
  ASSERT_OK(open(Backend::Mock));
  EXPECT_EQ(describe(load()),
            "system: cuModuleLoadDataEx failed with CUDA_ERROR_INVALID_PTX "
            "(mock failure):\nline 3: syntax error");
}

TEST_F(CudaTest, OptsInToSharedMemoryAtLoad) {
  ASSERT_OK(open(Backend::Mock));
  ASSERT_OK(load());
  EXPECT_EQ(mock.functionAttributes[cuda::kFunctionPreferredSharedCarveOut], 0);
  image.kernel.sharedBytes = 150000;
  ASSERT_OK(load());
  EXPECT_EQ(mock.functionAttributes[cuda::kFunctionMaxDynamicSharedBytes],
            150000);
  EXPECT_EQ(mock.functionAttributes[cuda::kFunctionPreferredSharedCarveOut],
            100);
  mock.maxSharedBytes = 101376;
  EXPECT_EQ(describe(load()),
            "invalid: kernel 'copy', compiled for sm_80, needs 150000 bytes of "
            "shared memory, but the device allows 101376");
}

TEST_F(CudaTest, ExecuteOnlyEnqueues) {
  using Calls = std::vector<std::string>;
  ASSERT_OK(open(Backend::Mock));
  image.kernel.sharedBytes = 512;
  prepareScore(VORTEX_PROFILE_STRIDED_INPUTS);
  const VortexTensor *wide = makeTensor({384});
  int stream = 0;
  takeCalls();
  ASSERT_OK(execute(&stream));
  EXPECT_OK(vortexContextCheck(context));
  EXPECT_EQ(takeCalls(), Calls{"cuLaunchKernel"});

  image.kernel.dependent = 1;
  ASSERT_OK(execute(&stream));
  EXPECT_EQ(takeCalls(), Calls{"cuLaunchKernelEx"});
  MockCuda::Launch launch = mock.lastLaunch;
  EXPECT_EQ(std::tuple(launch.blocks, launch.threads, launch.sharedBytes,
                       launch.stream, launch.dependent),
            std::tuple(128u, 32u, 512u, static_cast<void *>(&stream), true));

  // The launch that follows a copy is an ordinary one.
  operands[Q].tensor = makeView(wide, 0, {2, 2, 32}, {192, 32, 1});
  trace.launches = 2;
  ASSERT_OK(execute(&stream));
  EXPECT_EQ(takeCalls(),
            (Calls{"cuMemcpy2DAsync", "cuLaunchKernel", "cuLaunchKernelEx"}));
}

TEST_F(CudaTest, LaunchesClustersWithOrWithoutOverlap) {
  ASSERT_OK(open(Backend::Mock));
  prepareScore();
  trace.cluster = 4;
  for (bool dependent : {false, true}) {
    image.kernel.dependent = dependent;
    ASSERT_OK(execute());
    EXPECT_EQ(mock.lastLaunch.cluster, 4);
    EXPECT_EQ(mock.lastLaunch.dependent, dependent);
  }
}

TEST_F(CudaTest, SkipsTheLaunchesAfterAFailure) {
  ASSERT_OK(open(Backend::Mock));
  prepareScore();
  trace.launches = 3;
  failCall("cuLaunchKernel", 719);
  takeCalls();
  EXPECT_EQ(describe(execute()), "system: cuLaunchKernel failed with "
                                 "CUDA_ERROR_LAUNCH_FAILED (mock failure)");
  EXPECT_EQ(takeCalls().size(), 1u);
}

TEST_F(CudaTest, CopiesRunByRunIfAPitchIsRefused) {
  ASSERT_OK(open(Backend::Mock));
  prepareScore(VORTEX_PROFILE_STRIDED_INPUTS);
  std::vector<float> wide(384);
  wide[63] = 1;
  wide[192] = 2;
  operands[Q].tensor =
      makeView(upload(wide, VORTEX_TYPE_F32), 0, {2, 2, 32}, {192, 32, 1});
  failCall("cuMemcpy2DAsync", cuda::kErrorInvalidValue);
  ASSERT_OK(execute());
  std::vector<float> out = download(operands[Out].tensor, 128);
  EXPECT_EQ(std::pair(out[63], out[64]), std::pair(1.0f, 2.0f));
}

TEST_F(CudaTest, HandlesComeAndGoDuringACapture) {
  mock.isCapturing = true;
  ASSERT_OK(open(Backend::Mock));
  prepareScore();
  int stream = 0;
  EXPECT_OK(execute(&stream));
  EXPECT_OK(vortexContextSynchronize(context, &stream));
  // These replace the first module and profile.
  EXPECT_OK(createProfile(0, 4, 8, 0));
  EXPECT_EQ(mock.unsafeCalls, 0);
}

/// Uploads `bytes` to `destination`, and gives the memory that was filled.
static VortexStatus send(VortexContext *context, void *destination,
                         int64_t bytes, void *stream, void *&filled) {
  auto fill = [](void *memory, void *place) {
    *static_cast<char *>(memory) = 7;
    *static_cast<void **>(place) = memory;
  };
  return vortexContextUpload(context, destination, bytes, fill,
                             static_cast<void *>(&filled), stream);
}

TEST_F(CudaTest, AnUploadReusesOnlyMemoryThatHasBeenCopied) {
  ASSERT_OK(open(Backend::Mock));
  char destination = 0;
  std::set<void *> blocks;
  auto sendMany = [&] {
    for (int i = 0; i < 20; ++i) {
      void *filled = nullptr;
      ASSERT_OK(send(context, &destination, 1, nullptr, filled));
      blocks.insert(filled);
    }
  };
  sendMany();
  EXPECT_EQ(destination, 7);
  EXPECT_LE(blocks.size(), 6U);
  std::vector<std::string> calls = takeCalls();
  EXPECT_LE(std::count(calls.begin(), calls.end(), "cuEventQuery"), 5);

  // That left a block idle, so nothing is asked. The event follows the copy.
  void *filled = nullptr;
  ASSERT_OK(send(context, &destination, 1, nullptr, filled));
  EXPECT_EQ(takeCalls(), (std::vector<std::string>{
                             "cuStreamIsCapturing", "cuMemcpyHtoDAsync",
                             "cuStreamGetId", "cuEventRecord"}));

  mock.isBusy = true;
  blocks.clear();
  sendMany();
  EXPECT_EQ(blocks.size(), 20U);
}

TEST_F(CudaTest, AnUploadFreesNoMemoryOfAnotherStream) {
  ASSERT_OK(open(Backend::Mock));
  char destination = 0, stalled = 0;
  void *first = nullptr, *next = nullptr;
  ASSERT_OK(send(context, &destination, 1, &stalled, first));
  for (int i = 0; i < 20; ++i) {
    ASSERT_OK(send(context, &destination, 1, nullptr, next));
    EXPECT_NE(next, first);
  }
}

TEST_F(CudaTest, LargeUploadsHoldOneBlock) {
  ASSERT_OK(open(Backend::Mock));
  constexpr int64_t kBytes = 4 << 20;
  std::vector<char> destination(kBytes);
  void *first = nullptr, *next = nullptr;
  ASSERT_OK(send(context, destination.data(), kBytes, nullptr, first));
  ASSERT_OK(send(context, destination.data(), kBytes, nullptr, next));
  EXPECT_EQ(next, first);
}

TEST_F(CudaTest, StagedMemoryLastsPastWhatItsUserEnqueues) {
  ASSERT_OK(open(Backend::Mock));
  // The user calls the runtime, which must not give it the same block again.
  auto use = [](void *memory, void *context) {
    char destination = 0;
    void *filled = nullptr;
    EXPECT_OK(send(static_cast<VortexContext *>(context), &destination, 1,
                   nullptr, filled));
    EXPECT_NE(filled, memory);
  };
  ASSERT_OK(vortexContextStage(context, 8, use, context, nullptr));
  std::vector<std::string> calls = takeCalls();
  EXPECT_EQ(std::count(calls.begin(), calls.end(), "cuEventRecord"), 2);
  EXPECT_EQ(calls.back(), "cuEventRecord");

  EXPECT_EQ(describe(vortexContextStage(context, 8, nullptr, nullptr, nullptr)),
            "invalid: 'use' must not be null");
  EXPECT_EQ(vortexContextStage(context, 0, use, context, nullptr),
            VORTEX_ERROR_INVALID_ARGUMENT);
}

TEST_F(CudaTest, AnUploadWaitsOnlyIfMuchIsInFlight) {
  ASSERT_OK(open(Backend::Mock));
  mock.isBusy = true;
  failCall("cuEventSynchronize", 100);
  constexpr int64_t kBytes = 1 << 20;
  std::vector<char> destination(kBytes);
  void *filled = nullptr;
  for (int i = 0; i < 256; ++i)
    ASSERT_OK(send(context, destination.data(), kBytes, nullptr, filled));
  EXPECT_EQ(send(context, destination.data(), kBytes, nullptr, filled),
            VORTEX_ERROR_SYSTEM);
}

TEST_F(CudaTest, AnUploadStaysOutOfACapture) {
  ASSERT_OK(open(Backend::Mock));
  int captured = 0, other = 0;
  mock.isCapturing = true;
  mock.capturedStream = &captured;
  char destination = 0;
  void *filled = nullptr;
  EXPECT_EQ(send(context, &destination, 1, &captured, filled),
            VORTEX_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(filled, nullptr);
  for (int i = 0; i < 2; ++i)
    EXPECT_OK(send(context, &destination, 1, &other, filled));
  EXPECT_EQ(mock.unsafeCalls, 0);
}

TEST_F(CudaTest, SurvivesAFailedAllocation) {
  ASSERT_OK(open(Backend::Mock));
  failCall("cuMemAlloc", 2);
  EXPECT_EQ(describe(createProfile(0, 4, 8, 0)),
            "no memory: cannot allocate 768 bytes on cuda:0: cuMemAlloc failed "
            "with CUDA_ERROR_OUT_OF_MEMORY (mock failure)");
  EXPECT_EQ(getInfo().heldBytes, 0);
  failCall("", 0);
  prepareScore();
  EXPECT_OK(execute());
}

TEST_F(CudaTest, NamesEachFailedCallAndLeavesTheContextAsItWas) {
  int callersContext = 0;
  MockCuda::contexts[MockCuda::depth++] = &callersContext;
  ASSERT_OK(open(Backend::Mock));
  prepareScore();
  int resources = mock.liveResources;

  auto runSession = [&] {
    VortexContext *first = context;
    VortexBuffer *buffer = nullptr;
    double sample = 0;
    VortexStatus status = open(Backend::Mock);
    if (!status)
      status = vortexBufferCreate(context, 8, &buffer);
    if (!status)
      status = vortexBufferWrite(buffer, 0, &sample, 8, nullptr);
    if (!status)
      status = vortexBufferRead(buffer, 0, &sample, 8, nullptr);
    if (!status)
      status = vortexProfileTime(profile, operands.data(), 6, 1, &sample, 1);
    vortexBufferDestroy(buffer);
    vortexContextDestroy(std::exchange(context, first));
    return describe(status);
  };
  takeCalls();
  ASSERT_EQ(runSession(), "ok");
  std::vector<std::string> calls = takeCalls();
  EXPECT_GT(calls.size(), 25u);

  for (const std::string &call : std::set(calls.begin(), calls.end())) {
    if (call.find("Destroy") != std::string::npos ||
        call.find("Free") != std::string::npos ||
        call.find("Release") != std::string::npos)
      continue;
    failCall(call.c_str(), 999);
    std::string result = runSession();
    failCall("", 0);
    EXPECT_EQ(result.substr(result.find(": ") + 2),
              call + " failed with CUDA error 999");
    EXPECT_EQ(mock.liveResources, resources) << call;
    EXPECT_EQ(MockCuda::depth, 1) << call;
  }
  EXPECT_EQ(MockCuda::contexts[0], &callersContext);
}
