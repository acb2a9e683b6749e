//===- HostProcessTest.cpp - The caller's threads and memory --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Fixture.h"

#include <atomic>
#include <chrono>
#include <pthread.h>
#include <thread>

using namespace vortex;
using namespace vortex::test;

namespace {
/// The life of a module, a profile, a table and buffers, which allocates
/// nothing but through the runtime.
struct Session {
  /// Runs `score` over two rows, and sees that it copies `value`.
  VortexStatus run(VortexContext *context, const Image &image, float value) {
    constexpr int64_t kFloats = 128;
    static constexpr int32_t kEntries[] = {0, 1, 2};
    static constexpr int64_t kShapes[][3] = {
        {2, 2, 32}, {3, 2, 4}, {2, 1, 1}, {2, 2, 32}, {2, 1, 3}};
    VortexProfileOptions options = {sizeof(options), 2, 2, 0, 0, 0, nullptr};
    VortexPageTableData data = {sizeof(data), 2,      kEntries, 2,
                                kEntries,     nullptr};
    auto info = makeStruct<VortexContextInfo>();
    VortexStatus status = vortexContextGetInfo(context, &info);
    if (!status)
      status = vortexModuleLoad(
          context, reinterpret_cast<const VortexModuleImage *>(&image.module),
          &module);
    if (!status)
      status = vortexProfileCreate(module, 0, &options, &profile);
    if (!status)
      status = vortexPageTableCreate(context, &data, 4, 0, &table);

    VortexTensor tensors[6];
    VortexOperand operands[6] = {{sizeof(VortexOperand), nullptr, table}};
    for (int i = Q; i <= Scores && !status; ++i) {
      status =
          vortexBufferCreate(context, kFloats * sizeof(float), &buffers[i]);
      tensors[i] = {sizeof(VortexTensor), vortexBufferGetData(buffers[i]),
                    info.device,          0,
                    VORTEX_TYPE_F32,      3,
                    kShapes[i - Q],       nullptr};
      operands[i] = {sizeof(VortexOperand), &tensors[i], nullptr};
    }
    float copy = 0;
    if (!status)
      status = vortexBufferWrite(buffers[Q], 0, &value, sizeof(value), nullptr);
    if (!status)
      status = vortexProfileExecute(profile, operands, 6, nullptr);
    if (!status)
      status = vortexBufferRead(buffers[Out], 0, &copy, sizeof(copy), nullptr);
    EXPECT_TRUE(status || copy == value);
    return status;
  }

  ~Session() {
    vortexModuleDestroy(module);
    vortexProfileDestroy(profile);
    vortexPageTableDestroy(table);
    for (VortexBuffer *buffer : buffers)
      vortexBufferDestroy(buffer);
  }

  VortexModule *module = nullptr;
  VortexProfile *profile = nullptr;
  VortexPageTable *table = nullptr;
  VortexBuffer *buffers[6] = {};
};
} // namespace

/// Does the work of `score` without a trace, which threads could not share.
static void enterCopy(vortex::abi::Call *call) {
  void *from = call->buffers[3].data, *to = call->buffers[6].data;
  void *status = nullptr;
  int64_t word = 0;
  void *arguments[] = {&from, &to, &status, &word};
  call->launch(call, 0, 128, 1, arguments);
}

template <typename Work>
static void runOnTwoThreads(const Work &work) {
  std::thread other(work, 1);
  work(0);
  other.join();
}

static std::atomic<int> meetings;

/// Returns once another thread has come here too.
static void meet() {
  auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  for (int both = (meetings++ | 1) + 1; meetings < both;
       std::this_thread::yield())
    ASSERT_LT(std::chrono::steady_clock::now(), deadline);
}

TEST_P(DeviceTest, TwoContextsRunAtOnce) {
  image.functions[0].entry = enterCopy;
  // Where kernels run on the host, neither can end before the other starts.
  static auto *const runCopy = image.kernel.runBlock;
  image.kernel.runBlock =
      mock.runKernel = [](void **arguments, int64_t block, int64_t blocks) {
        if (block == 0)
          meet();
        runCopy(arguments, block, blocks);
      };
  VortexContext *contexts[] = {context, nullptr};
  ASSERT_OK(createContext(GetParam(), &contexts[1]));
  runOnTwoThreads([&](int thread) {
    for (int round = 0; round < 20; ++round)
      EXPECT_OK(Session().run(contexts[thread], image, 100 * thread + round));
  });
  vortexContextDestroy(contexts[1]);
}

TEST_P(DeviceTest, TwoThreadsShareAContext) {
  image.functions[0].entry = enterCopy;
  runOnTwoThreads([&](int thread) {
    for (int round = 0; round < 20; ++round)
      EXPECT_OK(Session().run(context, image, 100 * thread + round));
  });
  EXPECT_EQ(getInfo().heldBytes, 0);
}

TEST_P(DeviceTest, TwoThreadsTakeTurnsWithAProfile) {
  image.functions[0].entry = enterCopy;
  prepareScore();
  std::vector<VortexOperand> own[] = {operands, operands};
  for (int thread : {0, 1}) {
    std::vector<float> values(128, thread + 1.0f);
    own[thread][Q].tensor =
        makeView(upload(values, VORTEX_TYPE_F32), 0, {2, 2, 32}, {});
    own[thread][Out].tensor = makeTensor({2, 2, 32});
  }
  runOnTwoThreads([&](int thread) {
    for (int round = 0; round < 200; ++round) {
      ASSERT_OK(vortexProfileExecute(profile, own[thread].data(), 6, nullptr));
      ASSERT_EQ(download(own[thread][Out].tensor, 128),
                std::vector<float>(128, thread + 1.0f));
    }
  });
}

TEST_F(CpuTest, EachThreadHasItsOwnMessage) {
  ASSERT_OK(load());
  runOnTwoThreads([&](int thread) {
    std::string name = std::to_string(thread);
    int64_t index = 0;
    VortexStatus status =
        vortexModuleFindFunction(module, name.c_str(), &index);
    meet();
    EXPECT_EQ(describe(status), "invalid: there is no function '" + name +
                                    "'; the module has 'score', 'reset'");
  });
}

TEST_F(CpuTest, CutsALongMessageBetweenCharacters) {
  ASSERT_OK(load());
  std::string name;
  for (int i = 0; i < 5000; ++i)
    name += "é";
  int64_t index = 0;
  EXPECT_EQ(describe(vortexModuleFindFunction(module, name.c_str(), &index)),
            "invalid: there is no function '" + name.substr(0, 4072));
}

TEST_F(CpuTest, ReportsErrorsWhileAThreadEnds) {
  struct Late {
    ~Late() { *message = describe(vortexContextCheck(nullptr)); }
    std::string *message;
  };
  std::string message;
  std::thread([&] {
    // Made first, so it is destroyed after anything of the runtime's.
    thread_local Late late{&message};
    EXPECT_NE(vortexProfileExecute(nullptr, nullptr, 0, nullptr),
              VORTEX_SUCCESS);
  }).join();
  EXPECT_EQ(message, "invalid: 'context' is null");
}

TEST_F(CpuTest, PostponesACancellation) {
  // Creating a context reads files, and destroying it joins threads.
  static VortexStatus status;
  status = -1;
  auto work = [](void *) -> void * {
    VortexContextOptions options = {sizeof(options), VORTEX_DEVICE_CPU, 0, 3};
    VortexContext *own = nullptr;
    pthread_cancel(pthread_self());
    VortexStatus created = vortexContextCreate(&options, &own);
    vortexContextDestroy(own);
    status = created;
    pthread_testcancel();
    return nullptr;
  };
  pthread_t thread = {};
  void *result = nullptr;
  ASSERT_EQ(pthread_create(&thread, nullptr, work, nullptr), 0);
  pthread_join(thread, &result);
  EXPECT_EQ(status, VORTEX_SUCCESS);
  EXPECT_EQ(result, PTHREAD_CANCELED);
}

TEST_F(RuntimeTest, SurvivesEachFailedAllocationOnTheHost) {
  for (Backend backend : {Backend::Cpu, Backend::Mock}) {
    vortexContextDestroy(context);
    ASSERT_OK(open(backend));
    int failures = 0;
    for (int64_t later = 1;; ++later) {
      int64_t failing = getNumAllocations() + later;
      failAllocation(failing);
      VortexContext *another = nullptr;
      VortexStatus status = createContext(backend, &another);
      vortexContextDestroy(another);
      if (!status)
        status = Session().run(context, image, 1);
      failAllocation(0);
      if (getNumAllocations() < failing)
        break;
      // A stream that fails to read the processor's name only goes without it.
      if (status) {
        ASSERT_EQ(describe(status), "no memory: out of memory on the host");
        ++failures;
      }
      ASSERT_EQ(getInfo().heldBytes, 0);
      ASSERT_OK(Session().run(context, image, 2));
    }
    EXPECT_GT(failures, 25);
  }
}
