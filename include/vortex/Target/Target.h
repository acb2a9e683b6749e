//===- Target.h - Facts about each chip -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_TARGET_TARGET_H
#define VORTEX_TARGET_TARGET_H

#include "mlir/IR/Diagnostics.h"
#include "mlir/Support/LLVM.h"

namespace mlir::vortex {

/// What the passes know about the machine that they compile for.
struct Target {
  /// Shared memory that the driver keeps for each block.
  static constexpr int64_t kReservedSharedBytes = 1024;

  StringRef name;
  /// 80 for sm_80, and zero for the CPU.
  int computeCapability;
  /// The lowest PTX version that has every instruction we use, times ten.
  int ptxVersion;
  /// The lanes of one worker: a warp on a GPU, a single thread on the CPU.
  int64_t lanes;
  /// The widest load of one lane.
  int64_t accessBytes;
  /// What one prefetch brings in.
  int64_t cacheLineBytes;
  int64_t maxWarpsPerBlock;
  int64_t maxSharedBytesPerBlock;
  int64_t sharedBytesPerProcessor;
  /// For cost models only; a launch asks the device.
  int64_t typicalProcessors;

  bool isGpu() const { return computeCapability != 0; }
  bool hasFp8Conversions() const { return computeCapability >= 89; }
  bool hasWgmma() const { return computeCapability == 90; }
  bool hasClusters() const { return computeCapability >= 90; }
  bool hasDependentLaunch() const { return computeCapability >= 90; }
};

ArrayRef<Target> getTargets();

/// Returns the target of that name, or null.
const Target *lookupTarget(StringRef name);

/// As above, but reports an unknown name together with the known ones.
const Target *lookupTarget(StringRef name,
                           function_ref<InFlightDiagnostic()> emitError);

} // namespace mlir::vortex

#endif // VORTEX_TARGET_TARGET_H
