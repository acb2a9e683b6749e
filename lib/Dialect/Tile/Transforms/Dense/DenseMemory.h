//===- DenseMemory.h - The dense buffers of a function --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_DENSE_DENSEMEMORY_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_DENSE_DENSEMEMORY_H

#include "DenseSizes.h"
#include "vortex/Dialect/Tile/IR/TileDialect.h"

namespace mlir::vortex::tile {

/// Whether an op writes `buffer`, or a view of it.
bool isWritten(Value buffer);

/// The last op in the block of `buffer` that uses it, or a view of it.
Operation *findLastUser(Value buffer);

/// The dense half of `--tile-plan-memory`. It numbers the size symbols in the
/// order in which it is asked for shapes, and appends arguments to the
/// function.
class DenseMemory {
public:
  explicit DenseMemory(func::FuncOp function) : function(function) {}

  LogicalResult analyze();

  /// The shape of a tensor or buffer that the function held when analysed.
  AffineMapAttr getShape(Value value);
  /// The symbol of a scalar that gives K partitions, or null for any other.
  AffineMapAttr getPartitionsShape(BlockArgument scalar);

  /// Appends a memref for a tensor or memref of the given type.
  Value addBuffer(Type type);
  LogicalResult planResult(OpOperand &result, StringAttr name);
  /// Replaces the allocations that remain, and the constants.
  FailureOr<SmallVector<ScratchAttr>> planScratch();
  /// Gives the conditions on sizes, and removes their record from the function.
  SmallVector<ConditionAttr> takeConditions();

private:
  AffineExpr getSymbol(BlockArgument argument, int64_t axis);
  /// Gives a size of the analysis in the symbols of the signature.
  AffineExpr rename(AffineExpr size);
  AffineMapAttr getMap(ArrayRef<AffineExpr> axes);

  func::FuncOp function;
  DenseSizes sizes;
  /// The axis of an argument, or the scalar, that each symbol stands for.
  SmallVector<std::pair<BlockArgument, int64_t>> symbols;
};

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_DENSE_DENSEMEMORY_H
