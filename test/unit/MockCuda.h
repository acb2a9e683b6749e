//===- MockCuda.h - A stand-in for the CUDA driver ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_TEST_UNIT_MOCKCUDA_H
#define VORTEX_TEST_UNIT_MOCKCUDA_H

#include <cstdint>

/// What the mock driver pretends, and what it has seen. Its device memory is
/// host memory, and it does all work at once. While several threads use it, the
/// record of calls and launches is not to be trusted.
struct MockCuda {
  int capability = 90;
  int driverVersion = 12040;
  int maxSharedBytes = 232448;
  /// The call that fails, by the name without its version, and its result.
  const char *failingCall = "";
  int failure = 0;
  /// Whether a blocking stream is being captured, in the strictest mode.
  bool isCapturing = false;
  void *capturedStream = nullptr;
  /// Whether events stay unfinished until they are waited for.
  bool isBusy = false;
  const char *jitLog = "";
  /// Stands in for every kernel.
  void (*runKernel)(void **arguments, int64_t block, int64_t blocks) = nullptr;

  static constexpr int kMaxCalls = 256;
  const char *calls[kMaxCalls] = {};
  int numCalls = 0;

  /// Each thread's stack of contexts.
  static inline thread_local void *contexts[8];
  static inline thread_local int depth;
  /// The calls that would have spoiled the capture.
  int unsafeCalls = 0;
  /// Contexts, memory, modules, streams, graphs and events not yet released.
  int liveResources = 0;

  int functionAttributes[16] = {};
  struct Launch {
    unsigned blocks, threads, sharedBytes;
    void *stream;
    bool dependent;
    int cluster = 1;
  } lastLaunch = {};
  /// Axes are listed innermost first.
  struct TensorMap {
    int type, swizzle;
    void *data;
    uint64_t shape[5], pitches[4];
    unsigned box[5];
  } lastTensorMap = {};
};

extern "C" MockCuda *getMockCuda();

#endif // VORTEX_TEST_UNIT_MOCKCUDA_H
