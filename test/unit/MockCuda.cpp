//===- MockCuda.cpp - A stand-in for the CUDA driver ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "MockCuda.h"
#include "CudaDriver.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

using namespace vortex::cuda;

static constexpr Result kErrorInvalidContext = 201,
                        kErrorStreamCaptureUnsupported = 900;

static MockCuda mock;
static char primaryContext, anyHandle;
static thread_local int captureMode;

static void countResource(int change) {
  __atomic_fetch_add(&mock.liveResources, change, __ATOMIC_RELAXED);
}

/// Records a call, and returns the result that the test chose for it.
static Result record(const char *call) {
  if (int next = __atomic_load_n(&mock.numCalls, __ATOMIC_RELAXED);
      next < MockCuda::kMaxCalls) {
    __atomic_store_n(&mock.calls[next], call, __ATOMIC_RELAXED);
    __atomic_store_n(&mock.numCalls, next + 1, __ATOMIC_RELAXED);
  }
  return std::strcmp(call, mock.failingCall) == 0 ? mock.failure : kSuccess;
}

/// Does the work of a call that needs the primary context to be current.
template <typename Work>
static Result inContext(const char *call, const Work &work) {
  if (Result result = record(call))
    return result;
  if (MockCuda::depth == 0 ||
      MockCuda::contexts[MockCuda::depth - 1] != &primaryContext)
    return kErrorInvalidContext;
  work();
  return kSuccess;
}

static Result inContext(const char *call) {
  return inContext(call, [] {});
}

/// Whether a call that a capture cannot record would spoil one.
static bool isUnsafe(bool usesDefaultStream = false) {
  if (!mock.isCapturing ||
      (captureMode == kCaptureModeRelaxed && !usesDefaultStream))
    return false;
  ++mock.unsafeCalls;
  return true;
}

/// Fresh memory is dirty, as it may be on a device.
static Result create(const char *call, void **handle, size_t bytes = 1) {
  if (isUnsafe())
    return kErrorStreamCaptureUnsupported;
  return inContext(call, [&] {
    *handle = std::aligned_alloc(256, (bytes + 255) / 256 * 256);
    std::memset(*handle, 0xAB, bytes);
    countResource(1);
  });
}

static Result destroy(const char *call, void *handle) {
  if (isUnsafe())
    return kErrorStreamCaptureUnsupported;
  return inContext(call, [&] {
    std::free(handle);
    countResource(-1);
  });
}

static Result copy(const char *call, void *to, const void *from, size_t bytes) {
  return inContext(call, [&] { std::memcpy(to, from, bytes); });
}

static Result launch(const char *call, MockCuda::Launch launch,
                     void **arguments) {
  return inContext(call, [&] {
    mock.lastLaunch = launch;
    for (unsigned block = 0; block < launch.blocks; ++block)
      mock.runKernel(arguments, block, launch.blocks);
  });
}

// NOLINTBEGIN(readability-identifier-naming): the names are the driver's.
extern "C" {
MockCuda *getMockCuda() { return &mock; }

Result cuGetErrorName(Result result, const char **name) {
  switch (result) {
  case 2:
    *name = "CUDA_ERROR_OUT_OF_MEMORY";
    return kSuccess;
  case 100:
    *name = "CUDA_ERROR_NO_DEVICE";
    return kSuccess;
  case 218:
    *name = "CUDA_ERROR_INVALID_PTX";
    return kSuccess;
  case 222:
    *name = "CUDA_ERROR_UNSUPPORTED_PTX_VERSION";
    return kSuccess;
  case 719:
    *name = "CUDA_ERROR_LAUNCH_FAILED";
    return kSuccess;
  default:
    return kErrorInvalidValue;
  }
}
Result cuGetErrorString(Result, const char **text) {
  *text = "mock failure";
  return kSuccess;
}

Result cuInit(unsigned) { return record("cuInit"); }
Result cuDriverGetVersion(int *version) {
  *version = mock.driverVersion;
  return record("cuDriverGetVersion");
}
Result cuDeviceGetCount(int *count) {
  *count = 2;
  return record("cuDeviceGetCount");
}
Result cuDeviceGet(int *device, int ordinal) {
  *device = ordinal;
  return record("cuDeviceGet");
}
Result cuDeviceGetName(char *name, int length, int) {
  std::snprintf(name, length, "Mock GPU");
  return record("cuDeviceGetName");
}
Result cuDeviceGetAttribute(int *value, int attribute, int) {
  switch (attribute) {
  case kDeviceMultiprocessorCount:
    *value = 132;
    break;
  case kDeviceL2CacheSize:
    *value = 50 << 20;
    break;
  case kDeviceComputeCapabilityMajor:
    *value = mock.capability / 10;
    break;
  case kDeviceComputeCapabilityMinor:
    *value = mock.capability % 10;
    break;
  case kDeviceMaxSharedMemoryPerBlockOptIn:
    *value = mock.maxSharedBytes;
    break;
  default:
    return kErrorInvalidValue;
  }
  return record("cuDeviceGetAttribute");
}

Result cuDevicePrimaryCtxRetain(void **context, int) {
  if (Result result = record("cuDevicePrimaryCtxRetain"))
    return result;
  *context = &primaryContext;
  countResource(1);
  return kSuccess;
}
Result cuDevicePrimaryCtxRelease_v2(int) {
  countResource(-1);
  return record("cuDevicePrimaryCtxRelease");
}
Result cuCtxGetCurrent(void **context) {
  *context =
      MockCuda::depth ? MockCuda::contexts[MockCuda::depth - 1] : nullptr;
  return record("cuCtxGetCurrent");
}
Result cuCtxPushCurrent_v2(void *context) {
  MockCuda::contexts[MockCuda::depth++] = context;
  return record("cuCtxPushCurrent");
}
Result cuCtxPopCurrent_v2(void **context) {
  *context = MockCuda::contexts[--MockCuda::depth];
  return record("cuCtxPopCurrent");
}
Result cuCtxSynchronize() { return inContext("cuCtxSynchronize"); }

Result cuMemAlloc_v2(void **data, size_t bytes) {
  return create("cuMemAlloc", data, bytes);
}
Result cuMemFree_v2(void *data) { return destroy("cuMemFree", data); }
Result cuMemHostAlloc(void **data, size_t bytes, unsigned) {
  return create("cuMemHostAlloc", data, bytes);
}
Result cuMemHostGetDevicePointer_v2(void **device, void *host, unsigned) {
  return inContext("cuMemHostGetDevicePointer", [&] { *device = host; });
}
Result cuMemFreeHost(void *data) { return destroy("cuMemFreeHost", data); }
Result cuMemsetD8Async(void *data, unsigned char value, size_t bytes, void *) {
  return inContext("cuMemsetD8Async", [&] { std::memset(data, value, bytes); });
}
Result cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t bytes, void *) {
  return copy("cuMemcpyHtoDAsync", to, from, bytes);
}
Result cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t bytes, void *) {
  return copy("cuMemcpyDtoHAsync", to, from, bytes);
}
Result cuMemcpyDtoDAsync_v2(void *to, const void *from, size_t bytes, void *) {
  return copy("cuMemcpyDtoDAsync", to, from, bytes);
}
Result cuMemcpy2DAsync_v2(const Memcpy2D *request, void *) {
  const Memcpy2D::Side &from = request->source, &to = request->destination;
  for (size_t pitch : {from.pitch, to.pitch})
    if (pitch < request->width || pitch > INT32_MAX)
      return kErrorInvalidValue;
  return inContext("cuMemcpy2DAsync", [&] {
    for (size_t y = 0; y < request->height; ++y)
      std::memcpy(static_cast<char *>(const_cast<void *>(to.device)) +
                      y * to.pitch,
                  static_cast<const char *>(from.device) + y * from.pitch,
                  request->width);
  });
}

Result cuModuleLoadDataEx(void **module, const void *, unsigned count,
                          int *options, void **values) {
  if (count == 2 && options[0] == kJitErrorLogBuffer &&
      options[1] == kJitErrorLogBufferSize)
    std::snprintf(static_cast<char *>(values[0]),
                  reinterpret_cast<size_t>(values[1]), "%s", mock.jitLog);
  return create("cuModuleLoadDataEx", module);
}
Result cuModuleUnload(void *module) {
  return destroy("cuModuleUnload", module);
}
Result cuModuleGetFunction(void **function, void *, const char *) {
  return inContext("cuModuleGetFunction", [&] { *function = &anyHandle; });
}
Result cuFuncSetAttribute(void *, int attribute, int value) {
  return inContext("cuFuncSetAttribute",
                   [&] { mock.functionAttributes[attribute] = value; });
}
Result cuLaunchKernel(void *, unsigned blocks, unsigned, unsigned,
                      unsigned threads, unsigned, unsigned,
                      unsigned sharedBytes, void *stream, void **arguments,
                      void **) {
  return launch("cuLaunchKernel", {blocks, threads, sharedBytes, stream, false},
                arguments);
}
Result cuLaunchKernelEx(const LaunchConfig *config, void *, void **arguments,
                        void **) {
  MockCuda::Launch shape = {config->grid[0], config->block[0],
                            config->sharedBytes, config->stream, false};
  for (unsigned i = 0; i < config->numAttributes; ++i) {
    const LaunchAttribute &attribute = config->attributes[i];
    if (attribute.id == kLaunchProgrammaticStreamSerialization)
      shape.dependent = attribute.value[0] == 1;
    if (attribute.id == kLaunchClusterDimension)
      shape.cluster =
          attribute.value[0] * attribute.value[1] * attribute.value[2];
  }
  return launch("cuLaunchKernelEx", shape, arguments);
}

Result cuTensorMapEncodeTiled(void *, int type, unsigned rank, void *data,
                              const uint64_t *shape, const uint64_t *pitches,
                              const unsigned *box, const unsigned *, int,
                              int swizzle, int, int) {
  if (!data || std::count(shape, shape + rank, 0) != 0)
    return kErrorInvalidValue;
  return inContext("cuTensorMapEncodeTiled", [&] {
    MockCuda::TensorMap &map = mock.lastTensorMap;
    map = {type, swizzle, data, {}, {}, {}};
    std::copy_n(shape, rank, map.shape);
    std::copy_n(pitches, rank - 1, map.pitches);
    std::copy_n(box, rank, map.box);
  });
}

Result cuStreamCreate(void **stream, unsigned) {
  return create("cuStreamCreate", stream);
}
Result cuStreamDestroy_v2(void *stream) {
  return destroy("cuStreamDestroy", stream);
}
Result cuStreamSynchronize(void *stream) {
  if (isUnsafe(/*usesDefaultStream=*/!stream))
    return kErrorStreamCaptureUnsupported;
  return inContext("cuStreamSynchronize");
}
Result cuStreamGetId(void *stream, unsigned long long *id) {
  return inContext("cuStreamGetId",
                   [&] { *id = reinterpret_cast<uintptr_t>(stream); });
}
Result cuStreamIsCapturing(void *stream, int *status) {
  return inContext("cuStreamIsCapturing",
                   [&] { *status = stream && stream == mock.capturedStream; });
}
Result cuStreamBeginCapture_v2(void *, int) {
  return inContext("cuStreamBeginCapture");
}
Result cuStreamEndCapture(void *, void **graph) {
  return create("cuStreamEndCapture", graph);
}
Result cuThreadExchangeStreamCaptureMode(int *mode) {
  std::swap(*mode, captureMode);
  return kSuccess;
}
Result cuGraphInstantiateWithFlags(void **replay, void *, unsigned long long) {
  return create("cuGraphInstantiateWithFlags", replay);
}
Result cuGraphLaunch(void *, void *) { return inContext("cuGraphLaunch"); }
Result cuGraphExecDestroy(void *replay) {
  return destroy("cuGraphExecDestroy", replay);
}
Result cuGraphDestroy(void *graph) { return destroy("cuGraphDestroy", graph); }
Result cuEventCreate(void **event, unsigned) {
  return create("cuEventCreate", event);
}
Result cuEventDestroy_v2(void *event) {
  return destroy("cuEventDestroy", event);
}
Result cuEventRecord(void *, void *) { return inContext("cuEventRecord"); }
Result cuEventQuery(void *) {
  if (isUnsafe())
    return kErrorStreamCaptureUnsupported;
  Result result = inContext("cuEventQuery");
  return result == kSuccess && mock.isBusy ? kErrorNotReady : result;
}
Result cuEventSynchronize(void *) { return inContext("cuEventSynchronize"); }
Result cuEventElapsedTime(float *milliseconds, void *, void *) {
  return inContext("cuEventElapsedTime", [&] { *milliseconds = 2; });
}
}
// NOLINTEND(readability-identifier-naming)
