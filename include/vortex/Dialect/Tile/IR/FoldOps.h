//===- FoldOps.h - Reductions along a row ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_TILE_IR_FOLDOPS_H
#define VORTEX_DIALECT_TILE_IR_FOLDOPS_H

#include "vortex/Dialect/Tile/IR/TileOps.h"

#define GET_OP_CLASSES
#include "vortex/Dialect/Tile/IR/FoldOps.h.inc"

#endif // VORTEX_DIALECT_TILE_IR_FOLDOPS_H
