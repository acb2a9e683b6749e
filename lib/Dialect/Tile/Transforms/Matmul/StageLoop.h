//===- StageLoop.h - The loop that a matmul back end rewrites -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_STAGELOOP_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_STAGELOOP_H

#include "MatmulConfig.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "vortex/Dialect/Tile/IR/StageOps.h"
#include "vortex/Dialect/Tile/Utils/Kernels.h"

namespace mlir::vortex::tile {

/// A loop along K whose body fills stages and multiplies them, inside a loop
/// over tiles that stands directly in the kernel.
struct StageLoop {
  /// Reports stage ops that stand anywhere else.
  static FailureOr<StageLoop> get(StageMatmulOp matmul);

  scf::ForOp tileLoop;
  scf::ForOp depthLoop;
  SmallVector<FillStageOp, 2> fills;
  StageMatmulOp matmul;
};

/// Calls `transform` on the loop of each kernel in `root`
/// whose config does or does not use wgmma.
LogicalResult
forEachStageLoop(Operation *root, bool wgmma,
                 function_ref<LogicalResult(KernelOp, const Schedule &,
                                            const MatmulConfig &, StageLoop)>
                     transform);

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_STAGELOOP_H
