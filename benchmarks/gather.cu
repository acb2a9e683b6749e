//===- gather.cu - Reads pages through a table and computes nothing -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include <cstdint>
#include <cuda_runtime.h>

namespace {

constexpr int kThreads = 256;
// A page is 256 bytes: 16 bytes for each lane of a half-warp.
constexpr int kLanes = 16;

struct Arguments {
  const uint4 *pools[2];
  const int *indices;
  int pages;
  // If set, receives the sum of all 32-bit words that were read.
  unsigned *checksum;
  unsigned *sink;
};

template <bool EvictFirst>
__device__ uint4 load(const uint4 *address) {
  if (!EvictFirst)
    return __ldg(address);
  uint4 words;
  uint64_t policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  asm volatile("ld.global.nc.L1::no_allocate.L2::cache_hint.v4.u32 "
               "{%0, %1, %2, %3}, [%4], %5;"
               : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
               : "l"(address), "l"(policy));
  return words;
}

template <int Pools, int Unroll, bool EvictFirst, bool Listed>
__global__ void __launch_bounds__(kThreads, 1) gather(Arguments arguments) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
  int thread = blockIdx.x * kThreads + threadIdx.x;
  int stride = gridDim.x * (kThreads / kLanes) * Unroll;
  unsigned sum = 0;
  for (int first = thread / kLanes * Unroll; first < arguments.pages;
       first += stride) {
    // Clamped, so that no branch keeps the loads from being issued together.
    int64_t ids[Unroll];
#pragma unroll
    for (int i = 0; i < Unroll; ++i) {
      int position = min(first + i, arguments.pages - 1);
      ids[i] = Listed ? arguments.indices[position] : position;
    }
    uint4 words[Unroll * Pools];
#pragma unroll
    for (int i = 0; i < Unroll * Pools; ++i)
      words[i] = load<EvictFirst>(arguments.pools[i % Pools] +
                                  ids[i / Pools] * kLanes + thread % kLanes);
#pragma unroll
    for (int i = 0; i < Unroll * Pools; ++i)
      sum += (first + i / Pools < arguments.pages) *
             (words[i].x + words[i].y + words[i].z + words[i].w);
  }
  if (arguments.checksum)
    atomicAdd(arguments.checksum, sum);
  else if (sum == 0x9e3779b9) // Keeps the loads alive.
    *arguments.sink = sum;
}

using Kernel = void (*)(Arguments);

template <int Pools, bool EvictFirst, bool Listed = true>
Kernel select(int unroll) {
  switch (unroll) {
  case 2:
    return gather<Pools, 2, EvictFirst, Listed>;
  case 4:
    return gather<Pools, 4, EvictFirst, Listed>;
  case 8:
    return gather<Pools, 8, EvictFirst, Listed>;
  case 16:
    return gather<Pools, 16, EvictFirst, Listed>;
  default:
    return nullptr;
  }
}

} // namespace

/// Launches at most `maxBlocks` blocks, or with zero as many as cover the pages
/// in one step. `second` and `checksum` may be null. With null `indices`, the
/// first pool is read from end to end. Returns an error or null.
extern "C" const char *launchGather(const uint4 *first, const uint4 *second,
                                    const int *indices, unsigned *checksum,
                                    unsigned *sink, cudaStream_t stream,
                                    int pages, int unroll, int maxBlocks,
                                    int evictFirst, int dependent) {
  auto selectKernel = second
                          ? (evictFirst ? select<2, true> : select<2, false>)
                          : (evictFirst ? select<1, true> : select<1, false>);
  if (!indices)
    selectKernel = evictFirst ? select<1, true, false> : select<1, false, false>;
  int step = kThreads / kLanes * unroll;
  int blocks = (pages + step - 1) / step;

  cudaLaunchAttribute attribute = {};
  attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attribute.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config = {};
  config.gridDim = maxBlocks && maxBlocks < blocks ? maxBlocks : blocks;
  config.blockDim = kThreads;
  config.stream = stream;
  config.attrs = &attribute;
  config.numAttrs = dependent ? 1 : 0;
  cudaError_t error = cudaLaunchKernelEx(
      &config, selectKernel(unroll),
      Arguments{{first, second}, indices, pages, checksum, sink});
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}
