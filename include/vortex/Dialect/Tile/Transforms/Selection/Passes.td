//===- Passes.td - Passes that select pages -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_TILE_TRANSFORMS_SELECTION_PASSES_TD
#define VORTEX_DIALECT_TILE_TRANSFORMS_SELECTION_PASSES_TD

include "mlir/Pass/PassBase.td"

def TileExpandSelectionsPass
    : Pass<"tile-expand-selections", "::mlir::func::FuncOp"> {
  let summary = "Turn each `tile.topk` and `tile.mark_union` into a kernel";
  let description = [{
    Selection is not a structured op, so it goes straight to the level of lanes.
    A block takes a row at a time; on the CPU a block is one thread. `tile.topk`
    is a radix select on the bits of the scores, which stops as soon as a whole
    bin is kept. On a GPU it becomes two kernels, and the host launches the one
    with smaller blocks if the rows fill the device with those.

    `test/Dialect/Tile/Transforms/expand-selections.mlir` shows the result.
  }];
  let options = [
    Option<"targetName", "target", "std::string", [{"cpu"}],
           "The target to expand for">,
  ];
  let dependentDialects = [
    "::mlir::gpu::GPUDialect",
    "::mlir::math::MathDialect",
    "::mlir::NVVM::NVVMDialect",
    "::mlir::vector::VectorDialect",
  ];
}

#endif // VORTEX_DIALECT_TILE_TRANSFORMS_SELECTION_PASSES_TD
