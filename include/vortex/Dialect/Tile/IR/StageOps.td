//===- StageOps.td - Stages that a block shares ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_TILE_IR_STAGEOPS_TD
#define VORTEX_DIALECT_TILE_IR_STAGEOPS_TD

include "vortex/Dialect/Tile/IR/StageEnums.td"
include "vortex/Dialect/Tile/IR/TileBase.td"

def Tile_StageRing : Type<CPred<"::mlir::vortex::tile::isStageRing($_self)">,
    "ring of swizzled panels", "::mlir::MemRefType">;

def Tile_StageRingOp : Tile_Op<"stage_ring", [HasParent<"KernelOp">]> {
  let summary = "A block's ring of matrix tiles in shared memory";
  let description = [{
    The axes are slots, panels, lines and columns. A tile that is wider than 128
    bytes is cut into panels of that width. Within a panel, the 16-byte pieces
    of each line are swizzled as TMA and wgmma expect.
  }];
  let results = (outs Res<Tile_StageRing, "", [MemAlloc]>:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Tile_FillStageOp : Tile_Op<"fill_stage", [AttrSizedOperandSegments]> {
  let summary = "Copies a tile of a matrix into a slot, with the whole block";
  let description = [{
    Step s uses slot s modulo the number of slots. The tile lies on the buffer's
    last two axes, and is zero outside the buffer. The buffer's lines, also if
    their length is dynamic, and the last offset are multiples of 16 bytes.
    With `part i of n`, the op copies only the i-th of n disjoint shares of the
    tile, some of which may be empty.

    All warps of a block run the op together, and it takes effect in program
    order. A back end may make it `async`: the copy then joins the next
    `nvgpu.device_async_create_group`, and the barriers are the back end's.
  }];
  let arguments = (ins Arg<Tile_StageRing, "", [MemWrite]>:$ring, Index:$step,
                       Arg<MemRefRankOf<[BF16, F16, F32, F8E4M3FN, F8E5M2, I8], [2, 3]>, "", [MemRead]>:$buffer,
                       Variadic<Index>:$offsets, Optional<Index>:$part,
                       Optional<Index>:$num_parts, UnitAttr:$async);
  let builders = [OpBuilder<(ins "::mlir::Value":$ring, "::mlir::Value":$step,
      "::mlir::Value":$buffer, "::mlir::ValueRange":$offsets), [{
    build($_builder, $_state, ring, step, buffer, offsets, Value(), Value());
  }]>];
  let assemblyFormat = [{
    $ring `[` $step `]` `from` $buffer `at` ` ` `[` $offsets `]`
    (`part` $part^ `of` $num_parts)? attr-dict `:` type($ring) `from`
    type($buffer)
  }];
  let hasVerifier = 1;
}

def Tile_Accumulator : FixedVectorOfRankAndType<[2, 3], [F32, I32]>;

def Tile_StageMatmulOp
    : Tile_Op<"stage_matmul", [AllTypesMatch<["acc", "result"]>, NoTerminator,
                               NoRegionArguments, RecursiveMemoryEffects]> {
  let summary = "Adds the product of two slots to a warp's accumulator";
  let description = [{
    Each operand is read from a ring at a step of its own. The left slot holds
    `M x K`, and the right one `K x N`, or `N x K` with `transpose_b`. The
    accumulator covers the part of `M x N` that starts at `row` and `column`,
    which are multiples of 16; a leading axis must have size 1. The `listener`
    holds a `tile.on_event` for each point of the product at which to run code.

    Sums in `i32` take two rings of `i8`. Sums in `f32` take two of `f32`, or any
    mix of `i8`, fp8 and one 16-bit type. Products of `f32` are exact. With
    `tf32`, each factor loses its low 13 bits: it is rounded to nearest even in a
    ring that TMA fills, and is otherwise cut. `K x N` needs elements of 16 bits,
    or exact `f32`.

    With `warpgroup`, four warps run the op together as `wgmma`, each with the
    next 16 rows and all columns. It then only starts the product: the result
    may feed another `tile.stage_matmul`, or else `tile.await_matmul`. The rings
    have one type, or are both fp8. An fp8 product is complete when the op ends,
    since it adds the sums of each 128 of K in `f32`. The steps must be below the
    number of slots.
  }];
  let arguments = (ins Arg<Tile_StageRing, "", [MemRead]>:$lhs, Index:$lhs_step,
                       Arg<Tile_StageRing, "", [MemRead]>:$rhs, Index:$rhs_step,
                       Index:$row, Index:$column, Tile_Accumulator:$acc,
                       UnitAttr:$transpose_b, UnitAttr:$warpgroup,
                       UnitAttr:$tf32);
  let results = (outs Tile_Accumulator:$result);
  let regions = (region MaxSizedRegion<1>:$listener);
  let assemblyFormat = [{
    $lhs `[` $lhs_step `]` `,` $rhs `[` $rhs_step `]` `at` ` ` `[` $row `,`
    $column `]` `into` $acc attr-dict `:` type($lhs) `,` type($rhs) `into`
    type($acc) (`listener` $listener^)?
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// Whether wgmma takes these types and shapes.
    bool fitsWarpgroup();
    /// Appends an empty handler of `event` to the listener.
    OnEventOp addHandler(StageEvent event);
  }];
}

def Tile_OnEventOp : Tile_Op<"on_event", [HasParent<"StageMatmulOp">,
    NoTerminator, RecursiveMemoryEffects, SingleBlock]> {
  let summary = "Code that a stage matmul runs at each event of one kind";
  let description = [{
    The body is copied to each such event when the matmul becomes single MMAs.
    Its arguments, the event's index and the total of its kind, are then
    constants. It holds scalar code, which each lane runs, and fills.

    | Event | Comes |
    |---|---|
    | `begin` | once, before all others |
    | `left_loaded` | after each 16 rows of one MMA's depth are in registers |
    | `right_loaded` | the same, for each 16 columns |
    | `matmul_done` | after each product of 16 rows and 8 columns |
    | `finish` | once, after all others |

    ```mlir
    tile.on_event matmul_done {
    ^bb0(%index: index, %total: index):
      tile.fill_stage %left[%next] from %a at [%row, %k] part %index of %total
          : !ring from memref<?x512xbf16>
    }
    ```
  }];
  let arguments = (ins Tile_StageEvent:$event);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = "$event attr-dict-with-keyword $bodyRegion";
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    Value getIndex() { return getBody()->getArgument(0); }
    Value getTotal() { return getBody()->getArgument(1); }
  }];
}

def Tile_AwaitMatmulOp : Tile_Op<"await_matmul", [SameOperandsAndResultType]> {
  let summary = "Waits for the warpgroup's products, and gives the accumulator";
  let arguments = (ins Tile_Accumulator:$acc);
  let results = (outs Tile_Accumulator:$result);
  let assemblyFormat = "$acc attr-dict `:` type($acc)";
  let hasVerifier = 1;
}

def Tile_SaveAsyncOp : Tile_Op<"save_async"> {
  let summary = "A `tile.save` through a warp's two slots";
  let description = [{
    The value has 16 lines, and leaves in pieces that are 128 bytes wide. The
    last may overlap the one before. The warp uses slots `first_slot` and the
    one after.

    `destination` is a tensor map whose box is a slot, or else a buffer that TMA
    cannot address. The lanes then store each line of a slot side by side.
  }];
  let arguments = (ins FixedVectorOfRankAndType<[2, 3],
                           [BF16, F16, F32, F8E4M3FN, F8E5M2, I8, I32]>:$value,
                       AnyType:$destination, Variadic<Index>:$offsets,
                       Tile_StageRing:$ring, Index:$first_slot);
  let assemblyFormat = [{
    $value `,` $destination `at` ` ` `[` $offsets `]`
    `via` $ring `[` $first_slot `]`
    attr-dict `:` type($value) `,` type($destination) `via` type($ring)
  }];
  let hasVerifier = 1;
}

#endif // VORTEX_DIALECT_TILE_IR_STAGEOPS_TD
