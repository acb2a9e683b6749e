//===- Lowerings.h - What each vortex op becomes --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_CONVERSION_VORTEXTOTILE_LOWERINGS_H
#define VORTEX_LIB_CONVERSION_VORTEXTOTILE_LOWERINGS_H

#include "mlir/IR/Builders.h"

namespace mlir::vortex {

class MatmulOp;

/// Rounds an `f32` to a narrower `type`, to nearest even. fp8 saturates.
Value roundElement(OpBuilder &b, Location loc, Value element, FloatType type);

/// Replaces a dense matmul by linalg ops.
LogicalResult lowerToLinalg(MatmulOp op);

/// Replaces an op of the vortex dialect by level-2 IR.
LogicalResult lowerToTile(Operation *op);

/// Makes `use` take a copy of its batched or ragged value, made over `table`.
void replaceByCopy(OpOperand &use, Value table);

} // namespace mlir::vortex

#endif // VORTEX_LIB_CONVERSION_VORTEXTOTILE_LOWERINGS_H
