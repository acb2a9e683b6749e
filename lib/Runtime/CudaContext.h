//===- CudaContext.h - A GPU's context, and what lives in it --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_RUNTIME_CUDACONTEXT_H
#define VORTEX_LIB_RUNTIME_CUDACONTEXT_H

#include "CudaDriver.h"
#include "Support.h"

namespace vortex::cuda {

/// Until the end of the scope, lets this thread allocate, free and wait while
/// it or another thread captures a stream. Otherwise such a call would fail,
/// and spoil the capture.
class RelaxedCapture {
public:
  explicit RelaxedCapture(const Driver &driver) : driver(driver) { exchange(); }
  RelaxedCapture(const RelaxedCapture &) = delete;
  RelaxedCapture &operator=(const RelaxedCapture &) = delete;
  ~RelaxedCapture() { exchange(); }

private:
  void exchange() { driver.cuThreadExchangeStreamCaptureMode.unchecked(&mode); }

  const Driver &driver;
  int mode = kCaptureModeRelaxed;
};

/// A reference to a device's primary context.
struct PrimaryContext {
  explicit PrimaryContext(int32_t ordinal) {
    int count = 0;
    driver.cuDeviceGetCount(&count);
    if (ordinal < 0 || ordinal >= count)
      fail(VORTEX_ERROR_UNAVAILABLE, "there is no CUDA device ", ordinal,
           ": the driver sees ", count);
    driver.cuDeviceGet(&device, ordinal);
    driver.cuDevicePrimaryCtxRetain(&handle, device);
  }
  PrimaryContext(const PrimaryContext &) = delete;
  PrimaryContext &operator=(const PrimaryContext &) = delete;
  ~PrimaryContext() { driver.cuDevicePrimaryCtxRelease.unchecked(device); }

  int getAttribute(int attribute) const {
    int value = 0;
    driver.cuDeviceGetAttribute(&value, attribute, device);
    return value;
  }

  /// Calls `destroy` on a resource of this context. A failure has nowhere to
  /// go: it means that the context is broken, or that the process is ending.
  void release(const Function<Result(void *)> &destroy,
               void *resource) const noexcept {
    if (driver.cuCtxPushCurrent.unchecked(handle) != kSuccess)
      return;
    {
      RelaxedCapture relaxed(driver);
      destroy.unchecked(resource);
    }
    void *popped = nullptr;
    driver.cuCtxPopCurrent.unchecked(&popped);
  }

  Driver driver;
  int device = 0;
  void *handle = nullptr;
};

/// Makes a context current until the end of the scope.
class CurrentContext {
public:
  explicit CurrentContext(const PrimaryContext &context)
      : driver(context.driver) {
    void *current = nullptr;
    driver.cuCtxGetCurrent(&current);
    pushed = current != context.handle;
    if (pushed)
      driver.cuCtxPushCurrent(context.handle);
  }
  CurrentContext(const CurrentContext &) = delete;
  CurrentContext &operator=(const CurrentContext &) = delete;
  ~CurrentContext() {
    void *popped = nullptr;
    if (pushed)
      driver.cuCtxPopCurrent.unchecked(&popped);
  }

private:
  const Driver &driver;
  bool pushed;
};

/// Owns a handle of the driver.
struct Resource {
  Resource(const PrimaryContext &context,
           const Function<Result(void *)> &destroy)
      : context(context), destroy(destroy) {}
  Resource(const Resource &) = delete;
  Resource &operator=(const Resource &) = delete;
  ~Resource() {
    if (handle)
      context.release(destroy, handle);
  }

  const PrimaryContext &context;
  const Function<Result(void *)> &destroy;
  void *handle = nullptr;
};

} // namespace vortex::cuda

#endif // VORTEX_LIB_RUNTIME_CUDACONTEXT_H
