//===- Lowerings.h - What each vortex op becomes --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_CONVERSION_VORTEXTOTILE_LOWERINGS_H
#define VORTEX_LIB_CONVERSION_VORTEXTOTILE_LOWERINGS_H

#include "mlir/IR/Builders.h"
#include "vortex/Dialect/Vortex/IR/VortexOps.h"

namespace mlir::vortex {

class RowsBuilder;

/// Widens an element to `f32`.
Value widen(OpBuilder &b, Location loc, Value element);

/// Rounds an `f32` to a narrower `type`, to nearest even. fp8 saturates.
Value roundElement(OpBuilder &b, Location loc, Value element, FloatType type);

/// Widens an element and rounds it to `type`, unless that would change nothing.
Value convertElement(OpBuilder &b, Location loc, Value element, FloatType type);

/// Gives the `f32` that a scale holds, in the body of a loop. Null stays null.
Value buildScale(ImplicitLocOpBuilder &b, Value scale);

/// Where a reduction starts, and how it joins two values. For `l2norm` those
/// are squares.
float getIdentity(ReduceKind kind);
Value buildCombination(OpBuilder &b, Location loc, ReduceKind kind, Value sum,
                       Value term);

/// Reduces a `dimension` of a tensor with an axis of pages, or else each of its
/// elements alone, to rounded tiles of type `result`.
Value buildTileReduction(RowsBuilder &b, ReduceKind kind, Value tiles,
                         std::optional<unsigned> dimension, VTensorType result);

/// These build a loop in place of `op`, which they leave without uses.
void lowerMap(MapOp op);
void lowerStore(StoreOp op);
/// For a whole axis of the tile.
void lowerTileReduction(ReduceOp op);
void lowerGroupReduction(ReduceOp op);
void lowerTranspose(TransposeOp op);
void lowerReshape(ReshapeOp op);
void lowerRepeat(RepeatOp op);
void lowerShift(ShiftOp op);
void lowerAppend(AppendOp op);
void lowerRowReduction(ReduceOp op);
void lowerSoftmax(SoftmaxOp op);
void lowerAttention(AttentionOp op);

/// Replaces a dense matmul by linalg ops.
LogicalResult lowerToLinalg(MatmulOp op);

/// Replaces an op of the vortex dialect by level-2 IR.
LogicalResult lowerToTile(Operation *op);

/// Makes `use` take a copy of its batched or ragged value, made over `table`.
void replaceByCopy(OpOperand &use, Value table);

} // namespace mlir::vortex

#endif // VORTEX_LIB_CONVERSION_VORTEXTOTILE_LOWERINGS_H
