//===- SelectionOps.h - Tables made on the device -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_TILE_IR_SELECTIONOPS_H
#define VORTEX_DIALECT_TILE_IR_SELECTIONOPS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "vortex/Dialect/Tile/IR/TileOps.h"

namespace mlir::vortex::tile {
/// Whether a type is a buffer of 1x1 tiles.
bool holdsNumbers(Type type);
} // namespace mlir::vortex::tile

#define GET_OP_CLASSES
#include "vortex/Dialect/Tile/IR/SelectionOps.h.inc"

#endif // VORTEX_DIALECT_TILE_IR_SELECTIONOPS_H
