//===- Scratch.h - Workspace for a matmul's own temporaries ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_SCRATCH_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_SCRATCH_H

#include "mlir/IR/Builders.h"
#include "vortex/Dialect/Tile/IR/TileOps.h"

namespace mlir::vortex::tile {

/// The shape of a buffer of `kernel` in its function's size symbols, or null if
/// the signature does not tell.
AffineMap getSymbolicShape(KernelOp kernel, TypedValue<MemRefType> buffer);

/// The number of K partitions of a kernel with a `partitions_parameter`: the
/// function's argument, and its symbol.
std::pair<Value, AffineExpr> getRunTimePartitions(KernelOp kernel);

/// Views `buffer` as a packed memref of `sizes`.
Value buildPackedView(ImplicitLocOpBuilder &b, Value buffer,
                      ArrayRef<OpFoldResult> sizes);

/// Gives a scratch buffer of the planned function that holds `kernel`, for a
/// value that only this matmul's kernels use. Variants share such buffers.
Value addScratch(KernelOp kernel, MemRefType type, AffineMap shape);

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_SCRATCH_H
