//===- Emulator.h - Runs the lanes of a GPU on the host -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_EMULATOR_EMULATOR_H
#define VORTEX_EMULATOR_EMULATOR_H

// The lane emulator lets tests run GPU kernels without a GPU. Each lane is a
// fibre that runs alone until it meets a collective, so a missing barrier gives
// a wrong result, and the same one on every run. Shared memory that holds no
// data yet is all ones, which is NaN in every float type.
//
// What would fault or hang on a GPU is a bug in the compiler: it is printed,
// and the process exits with status 1. --vortex-emulate-lanes emits the calls.

#include <cstdint>

namespace vortex::emulator {

constexpr int kLanes = 32;

/// What `mma.sync` multiplies. Integers sum in `i32`, and the others in `f32`.
enum class MmaType : uint8_t { F16, BF16, TF32, I8 };

/// One lane's registers for an m16n8 `mma.sync` whose K is 32 bytes. The result
/// replaces `c`.
struct MmaFragments {
  uint32_t a[4];
  uint32_t b[2];
  uint32_t c[4];
};

} // namespace vortex::emulator

extern "C" {

/// Runs `lane` once for each thread of a block. Any host thread may call it.
void vortexEmulatorRunBlock(void (*lane)(void **, int64_t, int64_t),
                            void **arguments, int64_t block, int64_t blocks,
                            int64_t threads, int64_t sharedBytes);

int64_t vortexEmulatorThreadId();
void *vortexEmulatorSharedMemory();

/// Checks that an access is aligned and within [begin, end), unless it is
/// empty.
void vortexEmulatorCheckAccess(const char *address, int64_t bytes,
                               int64_t alignment, const char *begin,
                               const char *end, int64_t isShared);

/// Poisons `to`. The first `fromBytes` of `from`, and zeros after them, arrive
/// only when this lane waits for the copy's group.
void vortexEmulatorCopyAsync(char *to, const char *from, int64_t bytes,
                             int64_t fromBytes);
void vortexEmulatorCommitGroup();
/// Completes all but the latest `pending` groups.
void vortexEmulatorWaitGroups(int64_t pending);

// The collectives. All lanes of a warp must meet at the same `site`, and masks
// and widths must cover the whole warp.
void vortexEmulatorSyncBlock(int64_t site);
void vortexEmulatorSyncWarp(int64_t site, uint32_t mask);
uint32_t vortexEmulatorBallot(int64_t site, uint32_t mask, uint32_t vote);
uint32_t vortexEmulatorSum(int64_t site, uint32_t mask, uint32_t value);
uint32_t vortexEmulatorShuffle(int64_t site, uint32_t width, uint32_t value,
                               uint32_t sourceLane);
void vortexEmulatorMma(int64_t site, vortex::emulator::MmaFragments *fragments,
                       int64_t type);
/// Does `ldmatrix.x4`, to which this lane gives one row of 16 bytes.
void vortexEmulatorLoadMatrices(int64_t site, const uint16_t *row,
                                uint16_t *fragments, int64_t transpose);
}

#endif // VORTEX_EMULATOR_EMULATOR_H
