//===- Fusion.h - The parts of --tile-fuse-chains -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_FUSION_FUSION_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_FUSION_FUSION_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "vortex/Dialect/Tile/IR/TileOps.h"

namespace mlir::vortex::tile {

/// Builds, just before `first`, a loop that does the work of both. It stores no
/// temporary that only they use. If the two cannot share a kernel, gives null
/// and sets `reason`.
///
/// The caller sees to it that nothing has to happen between them, and that the
/// new loop ends up after what `second` uses.
RowsOp buildMergedRows(RowsOp first, RowsOp second, std::string &reason);

/// Has each loop over pages compute the batched temporaries that it reads, and
/// erases the loops that are left with nothing to do.
void inlineBatchedWork(func::FuncOp function);

/// Whether the user has chosen tile sizes, which hold for this loop's own axes.
bool hasFixedTile(RowsOp rows);

/// Erases the stores of `rows` to temporaries that no op uses but those for
/// which `isGone` holds, and then whatever is unused or repeated.
void simplifyRows(RowsOp rows,
                  function_ref<bool(Operation *)> isGone = nullptr);

/// The number of points in the static loops of a linalg op.
double countPoints(Operation *op);

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_FUSION_FUSION_H
