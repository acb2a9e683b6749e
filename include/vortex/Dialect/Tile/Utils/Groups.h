//===- Groups.h - Ops that work on groups of columns ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_TILE_UTILS_GROUPS_H
#define VORTEX_DIALECT_TILE_UTILS_GROUPS_H

#include "vortex/Dialect/Tile/IR/TileOps.h"

namespace mlir::vortex::tile {

/// Marks a store beside a `tile.group_max` by which all points of a group write
/// one value to one place, so that only the first need run it.
constexpr StringLiteral kOncePerGroupAttrName = "tile.once_per_group";

/// The size of the groups of a `tile.group_max` in `root`, or zero.
inline int64_t getGroupSize(Operation *root) {
  int64_t size = 0;
  root->walk([&](GroupMaxOp op) { size = op.getSizeAttr().getInt(); });
  return size;
}

} // namespace mlir::vortex::tile

#endif // VORTEX_DIALECT_TILE_UTILS_GROUPS_H
