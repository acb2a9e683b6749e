//===- Passes.td - Passes of levels 3 to 6 --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_TILE_TRANSFORMS_PASSES_TD
#define VORTEX_DIALECT_TILE_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

class Tile_Pass<string name> : Pass<name, "::mlir::func::FuncOp">;

def TileSplitAxesPass : Tile_Pass<"tile-split-axes"> {
  let summary = "Make loops agree on the shape of the tiles that they pass on";
  let description = [{
    Where one `tile.rows` stores tiles in one shape and another gathers them in a
    second, splits the axes of both loops until the shapes are the same, so that
    the loops can be fused. 8 x 6 and 2 x 24 both become 2 x 4 x 6. A remark says
    when there is no such shape, as for 4 x 6 and 3 x 8.

    `test/Dialect/Tile/Transforms/Fusion/split-axes.mlir` shows the result.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def TileFormKernelsPass : Tile_Pass<"tile-form-kernels"> {
  let summary = "Decide which work shares a kernel";
  let description = [{
    Gives each `tile.rows` a `tile.kernel`, which takes over its schedule.
    Kernels run in program order, which orders the reads and writes of a pool.

    A function of `linalg` ops on builtin tensors is cut into kernels that each
    save one tensor and hold at most one reduction. A reduction takes its
    elementwise consumers as its epilogue, and a remark says why a contraction
    could not. Cheap elementwise producers are recomputed by each consumer, but
    a contraction reads its inputs from memory. Sums of floats narrower than
    `f32` are taken in `f32` and rounded once, so bits may change.

    `test/Dialect/Tile/Transforms/Dense/form-dense-kernels.mlir` shows the
    result.
  }];
  let dependentDialects = [
    "::mlir::bufferization::BufferizationDialect",
    "::mlir::cf::ControlFlowDialect",
    "::mlir::linalg::LinalgDialect",
    "TileDialect",
  ];
}

def TileFuseChainsPass : Tile_Pass<"tile-fuse-chains"> {
  let summary = "Merge loops over one table, and drop their temporaries";
  let description = [{
    Merges each `tile.rows` into the first earlier one over the same table that it
    can join without changing the order of any pool's reads and writes. A gather
    of what that loop stores takes the stored tensor, which is already rounded,
    and a temporary that nothing else reads is dropped. A loop whose temporaries
    are large first joins their user, so that cuts fall on small values.

    Work over a `tile.row_table` is repeated inside the loops over pages that read
    it, without an axis of pages, unless it is large.

    A loop starts a new kernel, with a remark, if it reads a fold's result or
    another page's value, would be a second fold, has a schedule with tile sizes,
    or would make the kernel too large. A function with the attribute
    `vortex.unfused` is left alone.

    `test/Dialect/Tile/Transforms/Fusion/fuse-chains.mlir` shows the result.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def TilePlanMemoryPass : Tile_Pass<"tile-plan-memory"> {
  let summary = "Make every value a buffer that the caller owns";
  let description = [{
    Rewrites a function to take its arguments and results as memrefs, followed
    by the workspace, the status words and the number of processors. A table
    becomes its three arrays, and a scalar stays as it is. Values that cross from one kernel to another get a
    place in the workspace, shared between values that are never live together.
    What the user declared is kept in the attribute `tile.signature`. There, the
    axes of dense tensors that must have one size share a symbol.
  }];
  let dependentDialects = ["TileDialect"];
}

def TileConfigureMatmulPass : Tile_Pass<"tile-configure-matmul"> {
  let summary = "Complete and check the config of each dense contraction";
  let description = [{
    Gives a contraction whose operands can be staged in shared memory a full
    `#vortex.matmul_config`, chosen by a cost model, and the schedule of one of
    its warps. A remark says why any other is not staged. With more than one K
    partition, a second kernel adds the partial sums and runs the epilogue,
    which changes the order of the sum.
  }];
  let options = [
    Option<"targetName", "target", "std::string", [{"cpu"}],
           "The target to configure for">,
  ];
  let dependentDialects = ["::mlir::linalg::LinalgDialect"];
}

def TileSchedulePass : Tile_Pass<"tile-schedule"> {
  let summary = "Choose what each kernel's schedule leaves open";
  let description = [{
    The only pass that makes choices. It takes the largest step that fits a
    worker's registers, up to a few kilobytes of pages, and as many workers as
    fit the shared memory. A remark says why a contraction misses the tensor
    cores.

    On the CPU, `lanes`, `mma` and `warps` have no meaning and are replaced, so
    that a program tuned for a GPU still runs, and a `config` is dropped. On a
    GPU, a kernel with a `config` keeps the schedule that goes with it.
  }];
  let options = [
    Option<"targetName", "target", "std::string", [{"cpu"}],
           "The target to schedule for">,
  ];
}

def TileVerifySchedulePass : Tile_Pass<"tile-verify-schedule"> {
  let summary = "Check each schedule against its kernel and its target";
}

def TileSplitWorkPass : Tile_Pass<"tile-split-work"> {
  let summary = "Give each worker an equal share of the positions";
  let description = [{
    Replaces `tile.rows` by a loop over the part of each row that falls in the
    worker's share. Row lengths are read by the kernel, never by the host. The
    start of a row weighs as much as two steps, so that short rows are spread as
    evenly as long ones. The workers also check the table between them. Over a
    `tile.token_table`, each run starts at a multiple of the step or the page
    size, if one of these divides the other.

    Where the target has dependent launch, a kernel starts while the one before
    it still runs. It then finds its share from the table as it stands, and
    prefetches the first pages into L2. Once that kernel has finished, it checks
    the share against the table, and finds it again if the rows have changed.

    With a `tile.fold`, a worker leaves a partial state for each row that it
    meets. Each block then merges those of its own workers. A row that several
    blocks share is finished by the last of them to arrive, always in row order.

    In a kernel with `row_blocks`, the workers of a cluster share one row instead,
    and their states meet in shared memory.
  }];
  let dependentDialects = [
    "::mlir::LLVM::LLVMDialect",
    "::mlir::gpu::GPUDialect",
    "::mlir::math::MathDialect",
    "::mlir::nvgpu::NVGPUDialect",
    "::mlir::NVVM::NVVMDialect",
  ];
}

def TileAndFusePass : Tile_Pass<"tile-and-fuse"> {
  let summary = "Tile the stores, and fuse all that they depend on";
  let description = [{
    Every tile is static, and may reach past the end of its axis. Gathers and
    stores mask the excess, and reductions see their identity there. Tiling a
    summed axis changes the order of the sum.

    The tiles of a `tile.save` are the iterations of an `scf.forall`. The loop
    over pages carries the state of a `tile.fold`, as vectors.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect",
    "::mlir::linalg::LinalgDialect",
    "::mlir::vector::VectorDialect",
  ];
}

def TileVectorizePass : Tile_Pass<"tile-vectorize"> {
  let summary = "Turn tiles into vectors";
  let description = [{
    No tensor is left, so a kernel needs no bufferization. Contractions that the
    schedule sends to the tensor cores become `vector.contract`. Work on batched
    values alone moves out of the loop over pages.
  }];
  let dependentDialects = [
    "::mlir::ub::UBDialect",
    "::mlir::vector::VectorDialect",
  ];
}

def TileBlockForCachePass : Tile_Pass<"tile-block-for-cache"> {
  let summary = "Let the register tiles of a CPU matmul share packed operands";
  let description = [{
    Groups the tiles of an `scf.forall` into blocks. A block widens and packs a
    stretch of each operand on the stack, runs outer products over the packed
    copies, and ends with each tile's epilogue. So the innermost loop is the
    same for every layout and input type, and has no masks.
  }];
  let dependentDialects = ["::mlir::vector::VectorDialect"];
}

def TileAssignTilesPass : Tile_Pass<"tile-assign-tiles"> {
  let summary = "Deal the tiles of each `scf.forall` to the workers";
  let description = [{
    Tiles are numbered in row-major order. Warps take them in turn, so that
    neighbours share cache lines; a CPU task takes a run of them. In a kernel
    with stages, a whole block takes each tile.
  }];
  let dependentDialects = ["::mlir::NVVM::NVVMDialect"];
}

def TileStageMatmulPass : Tile_Pass<"tile-stage-matmul"> {
  let summary = "Let the warps of a block share a matmul's operands";
  let description = [{
    Turns the loop over the tiles of a kernel with a config into a persistent
    loop over block tiles, and the contraction and its loads into
    `tile.fill_stage` and `tile.stage_matmul`. Both back ends start from this.
  }];
  let dependentDialects = ["::mlir::gpu::GPUDialect"];
}

def TileSpecializeWarpsPass : Tile_Pass<"tile-specialize-warps"> {
  let summary = "Split a `wgmma` matmul into a producer and its consumers";
  let description = [{
    Adds a warpgroup, one lane of which fills the stages by TMA and runs ahead
    into the next tile. The other warpgroups multiply, run the epilogue, and save
    by TMA where the result's lines are aligned. They meet at two mbarriers a
    slot. The blocks of a cluster multicast the tiles that they have in common.
    A remark says why a kernel without a config is left to `mma.sync`.
  }];
  let dependentDialects = [
    "::mlir::gpu::GPUDialect",
    "::mlir::nvgpu::NVGPUDialect",
    "::mlir::NVVM::NVVMDialect",
  ];
}

def TilePipelinePass : Tile_Pass<"tile-pipeline"> {
  let summary = "Fetch data several steps before it is used";
  let description = [{
    On a GPU, each read of pages in a loop becomes an asynchronous copy into a
    ring of `stages` slots and a read of the oldest slot, which is refilled at
    once. Page ids are loaded a step before their copy. Each warp has its own
    ring, so no loop holds a block-wide barrier. On the CPU the copy is a
    prefetch.

    The fills of a ring that a block shares run ahead in the same way, with one
    barrier in each step.
  }];
  let dependentDialects = [
    "::mlir::gpu::GPUDialect",
    "::mlir::nvgpu::NVGPUDialect",
    "::mlir::NVVM::NVVMDialect",
  ];
}

def TileDistributePass : Tile_Pass<"tile-distribute"> {
  let summary = "Spread the vectors of GPU kernels over the lanes of a warp";
  let description = [{
    Gives each vector a layout, and replaces it by the scalars that one lane
    holds. Reads become wide loads, reductions become FMAs and shuffles, and
    `vector.contract` becomes `nvgpu.mma.sync`. A vector that is wanted in two
    layouts is computed in both. Only the result of a contraction has to move
    between lanes, which a remark points out.
  }];
  let dependentDialects = [
    "::mlir::gpu::GPUDialect",
    "::mlir::math::MathDialect",
    "::mlir::nvgpu::NVGPUDialect",
    "::mlir::NVVM::NVVMDialect",
    "::mlir::vector::VectorDialect",
  ];
}

def TileLowerToSimdPass : Tile_Pass<"tile-lower-to-simd"> {
  let summary = "Lower the reads, writes and sums of CPU kernels";
  let description = [{
    The CPU's counterpart of `--tile-distribute`. Vectors stay whole, and reads
    and writes become guarded loads and stores. A reduction computes its terms
    a few registers at a time, along the lines of what it reads, and sums
    products by `vector.fma`.
  }];
  let dependentDialects = ["::mlir::vector::VectorDialect"];
}

#endif // VORTEX_DIALECT_TILE_TRANSFORMS_PASSES_TD
