//===- Passes.td - Passes that select pages -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_TILE_TRANSFORMS_SELECTION_PASSES_TD
#define VORTEX_DIALECT_TILE_TRANSFORMS_SELECTION_PASSES_TD

include "mlir/Pass/PassBase.td"

def TileJoinSelectionsPass
    : Pass<"tile-join-selections", "::mlir::func::FuncOp"> {
  let summary = "Move a `tile.topk` into the fold that reads its pages";
  let description = [{
    A selection bounds the length of every row, so the fold after it can give each
    row a block, or a cluster if rows are few. The block selects for itself, and
    neither the table nor the partial states leave shared memory. It also takes
    over the end of its row from the kernel that scores, and so has work while
    that one drains. Kernels in between that read only a few numbers for each
    page, such as those of a softmax along the row, move into the blocks whole.
    The host picks smaller blocks if there are many rows.

    This needs a target with clusters, a scheduled fold that is the table's only
    reader, and a `topk` with no `ratio` or schedule whose `k` is not huge.

    `test/Dialect/Tile/Transforms/Selection/join-selections.mlir` shows the
    result.
  }];
  let options = [
    Option<"anyGpu", "any-gpu", "bool", "false",
           "Also join without clusters, which is slow for few rows">,
  ];
  let dependentDialects = [
    "::mlir::gpu::GPUDialect",
    "::mlir::memref::MemRefDialect",
    "::mlir::scf::SCFDialect",
  ];
}

def TileExpandSelectionsPass
    : Pass<"tile-expand-selections", "::mlir::func::FuncOp"> {
  let summary = "Turn each `tile.topk` and `tile.mark_union` into a kernel";
  let description = [{
    Selection is not a structured op, so it goes straight to the level of lanes.
    A block takes a row at a time; on the CPU a block is one thread. `tile.topk`
    is a radix select on the bits of the scores, which stops as soon as a whole
    bin is kept. On a GPU it becomes two kernels, and the host launches the one
    with smaller blocks if the rows fill the device with those. One that stands
    in a kernel is written out there, for the block's own row.

    `test/Dialect/Tile/Transforms/Selection/expand-selections.mlir` shows the
    result.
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
