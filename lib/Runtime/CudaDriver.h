//===- CudaDriver.h - The CUDA driver, opened at run time -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_RUNTIME_CUDADRIVER_H
#define VORTEX_LIB_RUNTIME_CUDADRIVER_H

// The part of the driver's interface that the runtime uses, declared here so
// that building needs no CUDA Toolkit. Handles are plain pointers, and so are
// device addresses.

#include <cstddef>
#include <cstdint>
#include <string>

namespace vortex::cuda {

using Result = int;
constexpr Result kSuccess = 0;
constexpr Result kErrorInvalidValue = 1;
constexpr Result kErrorOutOfMemory = 2;
constexpr Result kErrorDeviceUnavailable = 46;
constexpr Result kErrorJitCompilerNotFound = 221;
constexpr Result kErrorUnsupportedPtxVersion = 222;
constexpr Result kErrorJitCompilationDisabled = 223;
constexpr Result kErrorNotReady = 600;

constexpr int kDeviceMultiprocessorCount = 16;
constexpr int kDeviceL2CacheSize = 38;
constexpr int kDeviceComputeCapabilityMajor = 75;
constexpr int kDeviceComputeCapabilityMinor = 76;
constexpr int kDeviceMaxSharedMemoryPerBlockOptIn = 97;

constexpr int kFunctionMaxDynamicSharedBytes = 8;
constexpr int kFunctionPreferredSharedCarveOut = 9;
constexpr int kCarveOutMaxShared = 100;

constexpr int kJitErrorLogBuffer = 5;
constexpr int kJitErrorLogBufferSize = 6;

constexpr int kLaunchClusterDimension = 4;
constexpr int kLaunchProgrammaticStreamSerialization = 6;
constexpr int kMemoryTypeDevice = 2;
constexpr unsigned kHostAllocDeviceMap = 2;
constexpr unsigned kStreamNonBlocking = 1;
constexpr unsigned kEventDisableTiming = 2;
constexpr int kCaptureModeThreadLocal = 1;
constexpr int kCaptureModeRelaxed = 2;

constexpr int kTensorMapUInt8 = 0;
constexpr int kTensorMapUInt16 = 1;
constexpr int kTensorMapUInt32 = 2;
constexpr int kTensorMapUInt64 = 4;
constexpr int kTensorMapTFloat32 = 11;
constexpr int kTensorMapNoInterleave = 0;
constexpr int kTensorMapZeroFill = 0;

/// CUlaunchAttribute, for an attribute whose value is up to three integers.
struct LaunchAttribute {
  int id;
  alignas(8) int value[3];
  char restOfValue[52];
};

/// CUlaunchConfig.
struct LaunchConfig {
  unsigned grid[3], block[3];
  unsigned sharedBytes;
  void *stream;
  LaunchAttribute *attributes;
  unsigned numAttributes;
};

/// CUDA_MEMCPY2D.
struct Memcpy2D {
  struct Side {
    size_t x, y;
    int memoryType;
    const void *host, *device, *array;
    size_t pitch;
  };
  Side source, destination;
  size_t width, height;
};

// X(name, the suffix of its symbol, its parameters)
// clang-format off
#define VORTEX_CUDA_FUNCTIONS(X)                                               \
  X(cuGetErrorName, , Result, const char **)                                   \
  X(cuGetErrorString, , Result, const char **)                                 \
  X(cuInit, , unsigned)                                                        \
  X(cuDriverGetVersion, , int *)                                               \
  X(cuDeviceGetCount, , int *)                                                 \
  X(cuDeviceGet, , int *, int)                                                 \
  X(cuDeviceGetName, , char *, int, int)                                       \
  X(cuDeviceGetAttribute, , int *, int, int)                                   \
  X(cuDevicePrimaryCtxRetain, , void **, int)                                  \
  X(cuDevicePrimaryCtxRelease, _v2, int)                                       \
  X(cuCtxGetCurrent, , void **)                                                \
  X(cuCtxPushCurrent, _v2, void *)                                             \
  X(cuCtxPopCurrent, _v2, void **)                                             \
  X(cuCtxSynchronize, , void)                                                  \
  X(cuMemAlloc, _v2, void **, size_t)                                          \
  X(cuMemFree, _v2, void *)                                                    \
  X(cuMemHostAlloc, , void **, size_t, unsigned)                               \
  X(cuMemHostGetDevicePointer, _v2, void **, void *, unsigned)                 \
  X(cuMemFreeHost, , void *)                                                   \
  X(cuMemsetD8Async, , void *, unsigned char, size_t, void *)                  \
  X(cuMemcpyHtoDAsync, _v2, void *, const void *, size_t, void *)              \
  X(cuMemcpyDtoHAsync, _v2, void *, const void *, size_t, void *)              \
  X(cuMemcpyDtoDAsync, _v2, void *, const void *, size_t, void *)              \
  X(cuMemcpy2DAsync, _v2, const Memcpy2D *, void *)                            \
  X(cuModuleLoadDataEx, , void **, const void *, unsigned, int *, void **)     \
  X(cuModuleUnload, , void *)                                                  \
  X(cuModuleGetFunction, , void **, void *, const char *)                      \
  X(cuFuncSetAttribute, , void *, int, int)                                    \
  X(cuLaunchKernel, , void *, unsigned, unsigned, unsigned, unsigned,          \
    unsigned, unsigned, unsigned, void *, void **, void **)                    \
  X(cuStreamCreate, , void **, unsigned)                                       \
  X(cuStreamDestroy, _v2, void *)                                              \
  X(cuStreamSynchronize, , void *)                                             \
  X(cuStreamIsCapturing, , void *, int *)                                      \
  X(cuStreamBeginCapture, _v2, void *, int)                                    \
  X(cuStreamEndCapture, , void *, void **)                                     \
  X(cuThreadExchangeStreamCaptureMode, , int *)                                \
  X(cuGraphInstantiateWithFlags, , void **, void *, unsigned long long)        \
  X(cuGraphLaunch, , void *, void *)                                           \
  X(cuGraphExecDestroy, , void *)                                              \
  X(cuGraphDestroy, , void *)                                                  \
  X(cuEventCreate, , void **, unsigned)                                        \
  X(cuEventDestroy, _v2, void *)                                               \
  X(cuEventRecord, , void *, void *)                                           \
  X(cuEventQuery, , void *)                                                    \
  X(cuEventSynchronize, , void *)                                              \
  X(cuEventElapsedTime, , float *, void *, void *)
// clang-format on

class Driver;

/// One function of the driver.
template <typename Signature>
struct Function {
  /// Calls it, and throws an error that names it if it fails.
  template <typename... Arguments>
  void operator()(Arguments... arguments) const;

  const Driver *driver;
  const char *name;
  Signature *unchecked = nullptr;
};

class Driver {
public:
  /// Opens and initialises the driver, which then stays in the process.
  Driver();
  Driver(const Driver &) = delete;
  Driver &operator=(const Driver &) = delete;

  /// Such as "12.4".
  std::string getVersion() const;

  /// Says that `call` failed with `result`.
  std::string describe(const char *call, Result result) const;
  /// Throws that description, followed by any `details`.
  [[noreturn]] void fail(const char *call, Result result,
                         const char *details = "") const;

#define VORTEX_DECLARE(NAME, SUFFIX, ...)                                      \
  Function<Result(__VA_ARGS__)> NAME{this, #NAME};
  VORTEX_CUDA_FUNCTIONS(VORTEX_DECLARE)
  /// Null before CUDA 11.8, whose chips have no dependent launch or clusters.
  VORTEX_DECLARE(cuLaunchKernelEx, , const LaunchConfig *, void *, void **,
                 void **)
  /// These are null before CUDA 12.0.
  VORTEX_DECLARE(cuStreamGetId, , void *, unsigned long long *)
  VORTEX_DECLARE(cuTensorMapEncodeTiled, , void *, int, unsigned, void *,
                 const uint64_t *, const uint64_t *, const unsigned *,
                 const unsigned *, int, int, int, int)
#undef VORTEX_DECLARE
};

template <typename Signature>
template <typename... Arguments>
void Function<Signature>::operator()(Arguments... arguments) const {
  if (Result result = unchecked(arguments...))
    driver->fail(name, result);
}

} // namespace vortex::cuda

#endif // VORTEX_LIB_RUNTIME_CUDADRIVER_H
