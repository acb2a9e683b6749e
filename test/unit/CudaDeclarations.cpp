//===- CudaDeclarations.cpp - Our declarations against the toolkit's ------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Compiled where the CUDA Toolkit is installed. It has no code: a mismatch
// fails the build.

#include "CudaDriver.h"

#include <string_view>
#include <type_traits>

#include <cuda.h>

using namespace vortex::cuda;

static_assert(kSuccess == CUDA_SUCCESS);
static_assert(kErrorInvalidValue == CUDA_ERROR_INVALID_VALUE);
static_assert(kErrorDeviceUnavailable == CUDA_ERROR_DEVICE_UNAVAILABLE);
static_assert(kErrorJitCompilerNotFound == CUDA_ERROR_JIT_COMPILER_NOT_FOUND);
static_assert(kErrorJitCompilationDisabled ==
              CUDA_ERROR_JIT_COMPILATION_DISABLED);
static_assert(kErrorNotReady == CUDA_ERROR_NOT_READY);
static_assert(kErrorOutOfMemory == CUDA_ERROR_OUT_OF_MEMORY);
static_assert(kErrorUnsupportedPtxVersion ==
              CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
static_assert(kDeviceMultiprocessorCount ==
              CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
static_assert(kDeviceL2CacheSize == CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
static_assert(kDeviceComputeCapabilityMajor ==
              CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(kDeviceComputeCapabilityMinor ==
              CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(kDeviceMaxSharedMemoryPerBlockOptIn ==
              CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
static_assert(kFunctionMaxDynamicSharedBytes ==
              CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
static_assert(kFunctionPreferredSharedCarveOut ==
              CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT);
static_assert(kCarveOutMaxShared == CU_SHAREDMEM_CARVEOUT_MAX_SHARED);
static_assert(kJitErrorLogBuffer == CU_JIT_ERROR_LOG_BUFFER);
static_assert(kJitErrorLogBufferSize == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
static_assert(kLaunchClusterDimension == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
static_assert(kLaunchProgrammaticStreamSerialization ==
              CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
static_assert(kMemoryTypeDevice == CU_MEMORYTYPE_DEVICE);
static_assert(kHostAllocDeviceMap == CU_MEMHOSTALLOC_DEVICEMAP);
static_assert(kStreamNonBlocking == CU_STREAM_NON_BLOCKING);
static_assert(kEventDisableTiming == CU_EVENT_DISABLE_TIMING);
static_assert(kCaptureModeThreadLocal == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
static_assert(kCaptureModeRelaxed == CU_STREAM_CAPTURE_MODE_RELAXED);

#define CHECK_FIELD(OURS, OUR_FIELD, THEIRS, THEIR_FIELD)                      \
  static_assert(sizeof(OURS) == sizeof(THEIRS) &&                              \
                offsetof(OURS, OUR_FIELD) == offsetof(THEIRS, THEIR_FIELD))

CHECK_FIELD(LaunchAttribute, id, CUlaunchAttribute, id);
CHECK_FIELD(LaunchAttribute, value, CUlaunchAttribute,
            value.programmaticStreamSerializationAllowed);
CHECK_FIELD(LaunchAttribute, value[2], CUlaunchAttribute, value.clusterDim.z);
CHECK_FIELD(LaunchConfig, grid, CUlaunchConfig, gridDimX);
CHECK_FIELD(LaunchConfig, block, CUlaunchConfig, blockDimX);
CHECK_FIELD(LaunchConfig, sharedBytes, CUlaunchConfig, sharedMemBytes);
CHECK_FIELD(LaunchConfig, stream, CUlaunchConfig, hStream);
CHECK_FIELD(LaunchConfig, attributes, CUlaunchConfig, attrs);
CHECK_FIELD(LaunchConfig, numAttributes, CUlaunchConfig, numAttrs);
CHECK_FIELD(Memcpy2D, source.memoryType, CUDA_MEMCPY2D, srcMemoryType);
CHECK_FIELD(Memcpy2D, source.device, CUDA_MEMCPY2D, srcDevice);
CHECK_FIELD(Memcpy2D, source.pitch, CUDA_MEMCPY2D, srcPitch);
CHECK_FIELD(Memcpy2D, destination.memoryType, CUDA_MEMCPY2D, dstMemoryType);
CHECK_FIELD(Memcpy2D, destination.device, CUDA_MEMCPY2D, dstDevice);
CHECK_FIELD(Memcpy2D, destination.pitch, CUDA_MEMCPY2D, dstPitch);
CHECK_FIELD(Memcpy2D, width, CUDA_MEMCPY2D, WidthInBytes);
CHECK_FIELD(Memcpy2D, height, CUDA_MEMCPY2D, Height);

/// Whether two functions take parameters of the same sizes.
template <typename... Ours, typename... Theirs>
static constexpr bool haveSameSizes(Result (*)(Ours...),
                                    CUresult (*)(Theirs...)) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): handles are pointers.
  return ((sizeof(Ours) == sizeof(Theirs)) && ...);
}

/// The header renames each function to its latest version. We keep the first
/// cuEventElapsedTime, since drivers before CUDA 12.8 have no other.
static constexpr bool isSameSymbol(std::string_view ours,
                                   std::string_view theirs) {
  return ours == theirs || ours == "cuEventElapsedTime";
}

#define SPELL(NAME) #NAME
#define CHECK_FUNCTION(NAME, SUFFIX, ...)                                      \
  static_assert(isSameSymbol(#NAME #SUFFIX, SPELL(NAME)));                     \
  static_assert(                                                               \
      haveSameSizes(static_cast<Result (*)(__VA_ARGS__)>(nullptr), &(NAME)));
VORTEX_CUDA_FUNCTIONS(CHECK_FUNCTION)
CHECK_FUNCTION(cuStreamGetId, , void *, unsigned long long *)
CHECK_FUNCTION(cuLaunchKernelEx, , const LaunchConfig *, void *, void **,
               void **)

#if CUDA_VERSION >= 12000
static_assert(kTensorMapUInt8 == CU_TENSOR_MAP_DATA_TYPE_UINT8);
static_assert(kTensorMapUInt16 == CU_TENSOR_MAP_DATA_TYPE_UINT16);
static_assert(kTensorMapUInt32 == CU_TENSOR_MAP_DATA_TYPE_UINT32);
static_assert(kTensorMapUInt64 == CU_TENSOR_MAP_DATA_TYPE_UINT64);
static_assert(kTensorMapTFloat32 == CU_TENSOR_MAP_DATA_TYPE_TFLOAT32);
static_assert(kTensorMapNoInterleave == CU_TENSOR_MAP_INTERLEAVE_NONE);
static_assert(kTensorMapZeroFill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
CHECK_FUNCTION(cuTensorMapEncodeTiled, , void *, int, unsigned, void *,
               const uint64_t *, const uint64_t *, const unsigned *,
               const unsigned *, int, int, int, int)
#endif
