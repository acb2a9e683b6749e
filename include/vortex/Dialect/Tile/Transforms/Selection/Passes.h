//===- Passes.h - Passes that select pages --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_TILE_TRANSFORMS_SELECTION_PASSES_H
#define VORTEX_DIALECT_TILE_TRANSFORMS_SELECTION_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::vortex::tile {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "vortex/Dialect/Tile/Transforms/Selection/Passes.h.inc"

} // namespace mlir::vortex::tile

#endif // VORTEX_DIALECT_TILE_TRANSFORMS_SELECTION_PASSES_H
