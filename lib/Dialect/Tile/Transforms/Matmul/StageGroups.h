//===- StageGroups.h - What the back ends ask about a kernel's stages -----===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_STAGEGROUPS_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_STAGEGROUPS_H

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "vortex/Dialect/Tile/IR/StageOps.h"
#include "vortex/Dialect/Tile/Utils/Kernels.h"
#include "llvm/Support/Error.h"

namespace mlir::vortex::tile {

/// Fills of different rings, and the matmuls after them in their block. These
/// read nothing else, and nothing else reads what the fills wrote. So a back
/// end may choose the slot, and fill it early.
struct StageGroup {
  Block *getBlock() const { return fills.front()->getBlock(); }
  void setStep(Value step);

  SmallVector<FillStageOp, 2> fills;
  SmallVector<StageMatmulOp, 1> matmuls;
};

/// Puts all fills and matmuls of `kernel` into groups, in program order, or
/// says why that cannot be done.
llvm::Expected<SmallVector<StageGroup>> findStageGroups(KernelOp kernel);

/// The shared memory that the rings of `kernel` take.
int64_t countRingBytes(KernelOp kernel);

/// Adds to `slice` the ops inside `scope` that compute `value`. Fails unless
/// they are scalar arithmetic on induction variables and values from outside,
/// which can run at any time and in any warp.
LogicalResult collectArithmetic(Value value, Region &scope,
                                DenseSet<Operation *> &slice);

/// The integers that are constants to one warp of a block, as they follow from
/// `worker % warps`.
class WarpConstants {
public:
  WarpConstants(KernelOp kernel, int64_t warps, int64_t warp);

  std::optional<int64_t> lookup(Value value) const;

private:
  Attribute getAttribute(Value value) const;

  DenseMap<Value, Attribute> known;
};

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_STAGEGROUPS_H
