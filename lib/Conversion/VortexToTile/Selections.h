//===- Selections.h - What the ops that select pages become ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_CONVERSION_VORTEXTOTILE_SELECTIONS_H
#define VORTEX_LIB_CONVERSION_VORTEXTOTILE_SELECTIONS_H

#include "vortex/Dialect/Vortex/IR/VortexOps.h"

namespace mlir::vortex {

/// These replace the uses of an op by a table that is filled on the device.
void lowerTopK(TopKOp op);
void lowerUnion(UnionOp op);

} // namespace mlir::vortex

#endif // VORTEX_LIB_CONVERSION_VORTEXTOTILE_SELECTIONS_H
