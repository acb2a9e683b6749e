//===- CudaDriver.cpp - The CUDA driver, opened at run time ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CudaDriver.h"
#include "Support.h"

#include <cstdlib>
#include <dlfcn.h>

using namespace vortex;
using namespace vortex::cuda;

template <typename Signature>
static bool resolve(void *library, const char *symbol,
                    Function<Signature> &function) {
  function.unchecked = reinterpret_cast<Signature *>(dlsym(library, symbol));
  return function.unchecked != nullptr;
}

Driver::Driver() {
  const char *path = secure_getenv("VORTEX_CUDA_DRIVER");
  if (!path || !*path)
    path = "libcuda.so.1";
  // The driver starts threads of its own, so it is never closed.
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library)
    vortex::fail(VORTEX_ERROR_UNAVAILABLE,
                 "cannot open the CUDA driver: ", dlerror());

  auto need = [&](const char *symbol, auto &function) {
    if (!resolve(library, symbol, function))
      vortex::fail(VORTEX_ERROR_UNAVAILABLE, "the CUDA driver '", path,
                   "' has no ", symbol, "; CUDA 11.4 or later is needed");
  };
#define VORTEX_RESOLVE(NAME, SUFFIX, ...) need(#NAME #SUFFIX, NAME);
  VORTEX_CUDA_FUNCTIONS(VORTEX_RESOLVE)
#undef VORTEX_RESOLVE
  resolve(library, "cuLaunchKernelEx", cuLaunchKernelEx);
  resolve(library, "cuStreamGetId", cuStreamGetId);
  resolve(library, "cuTensorMapEncodeTiled", cuTensorMapEncodeTiled);

  if (Result result = cuInit.unchecked(0))
    vortex::fail(VORTEX_ERROR_UNAVAILABLE, describe("cuInit", result));
}

std::string Driver::getVersion() const {
  int version = 0;
  cuDriverGetVersion(&version);
  return concat(version / 1000, ".", version % 1000 / 10);
}

std::string Driver::describe(const char *call, Result result) const {
  const char *name = nullptr, *text = nullptr;
  if (cuGetErrorName.unchecked(result, &name) != kSuccess ||
      cuGetErrorString.unchecked(result, &text) != kSuccess)
    return concat(call, " failed with CUDA error ", result);
  return concat(call, " failed with ", name, " (", text, ")");
}

static VortexStatus getStatus(Result result) {
  switch (result) {
  case kErrorOutOfMemory:
    return VORTEX_ERROR_OUT_OF_MEMORY;
  case kErrorDeviceUnavailable:
  case kErrorJitCompilerNotFound:
  case kErrorJitCompilationDisabled:
    return VORTEX_ERROR_UNAVAILABLE;
  default:
    return VORTEX_ERROR_SYSTEM;
  }
}

void Driver::fail(const char *call, Result result, const char *details) const {
  vortex::fail(getStatus(result), describe(call, result), *details ? ":\n" : "",
               details);
}
