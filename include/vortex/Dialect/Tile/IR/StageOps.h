//===- StageOps.h - Stages that a block shares ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_TILE_IR_STAGEOPS_H
#define VORTEX_DIALECT_TILE_IR_STAGEOPS_H

#include "vortex/Dialect/Tile/IR/StageRing.h"
#include "vortex/Dialect/Tile/IR/TileOps.h"

#include "vortex/Dialect/Tile/IR/StageEnums.h.inc"

#define GET_OP_CLASSES
#include "vortex/Dialect/Tile/IR/StageOps.h.inc"

namespace mlir::vortex::tile {

/// Whether `kernel` fills or multiplies stages that a block shares.
bool hasStages(KernelOp kernel);

} // namespace mlir::vortex::tile

#endif // VORTEX_DIALECT_TILE_IR_STAGEOPS_H
