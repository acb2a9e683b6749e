//===- Lowerings.h - What each vortex op becomes --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_CONVERSION_VORTEXTOTILE_LOWERINGS_H
#define VORTEX_LIB_CONVERSION_VORTEXTOTILE_LOWERINGS_H

#include "mlir/IR/Operation.h"

namespace mlir::vortex {

/// Replaces an op of the vortex dialect by level-2 IR.
LogicalResult lowerToTile(Operation *op);

/// Makes `use` take a copy of its batched or ragged value, made over `table`.
void replaceByCopy(OpOperand &use, Value table);

} // namespace mlir::vortex

#endif // VORTEX_LIB_CONVERSION_VORTEXTOTILE_LOWERINGS_H
