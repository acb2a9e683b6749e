//===- WarpgroupMma.h - A warpgroup's products of stages, by wgmma --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_WARPGROUPMMA_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_WARPGROUPMMA_H

#include "vortex/Dialect/Tile/IR/StageOps.h"

namespace mlir::vortex::tile {

/// Builds one lane's part of a `tile.stage_matmul` with `warpgroup`. `sums` are
/// in the instruction's order, four for each eight columns.
void buildWarpgroupMmas(ImplicitLocOpBuilder &b, StageMatmulOp op,
                        MutableArrayRef<Value> sums);

/// Waits for all of the warpgroup's products, and ties `sums` to the wait.
void buildWarpgroupWait(ImplicitLocOpBuilder &b, MutableArrayRef<Value> sums);

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_WARPGROUPMMA_H
