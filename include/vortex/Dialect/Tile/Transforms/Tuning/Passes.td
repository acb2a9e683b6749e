//===- Passes.td - Passes for tuned schedules -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_TILE_TRANSFORMS_TUNING_PASSES_TD
#define VORTEX_DIALECT_TILE_TRANSFORMS_TUNING_PASSES_TD

include "mlir/Pass/PassBase.td"

def TileApplyTuningPass : Pass<"tile-apply-tuning", "::mlir::ModuleOp"> {
  let summary = "Give kernels the schedules and configs that tuning chose";
  let description = [{
    The compiler copies a function's entry in a tuning file to its attribute
    `tile.tuning`. This pass tries each choice on a copy of its kernel. If the
    verifiers accept them all, it puts them on the kernels, as if a user had.
    Otherwise the entry is stale: it is skipped whole, with a warning.

    `test/Dialect/Tile/Transforms/Tuning/apply-tuning.mlir` shows both.
  }];
  let options = [
    Option<"targetName", "target", "std::string", [{"cpu"}],
           "The target to verify for">,
  ];
}

#endif // VORTEX_DIALECT_TILE_TRANSFORMS_TUNING_PASSES_TD
