//===- FoldOps.td - Reductions along a row --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_TILE_IR_FOLDOPS_TD
#define VORTEX_DIALECT_TILE_IR_FOLDOPS_TD

include "vortex/Dialect/Tile/IR/TileBase.td"

def Tile_State : StaticShapeTensorOf<[F32]>;

def Tile_RunningOp : Tile_Op<"running", [NoMemoryEffect]> {
  let summary = "The state of a `tile.fold` before a range of positions";
  let description = [{
    It is the fold's identity, or what the fold took for some positions that
    come just before `from` in the same row.
  }];
  let arguments = (ins Index:$from);
  let results = (outs Variadic<Tile_State>:$state);
  let assemblyFormat = "$from attr-dict `:` type($state)";
}

def Tile_FoldOp : Tile_Op<"fold", [AttrSizedOperandSegments]> {
  let summary = "Reduces each row to a state, and stores what follows from it";
  let description = [{
    Takes the state after the positions `[from, to)`, which the body computes from
    `tile.running` by linalg ops that may reduce along the pages. A row may be cut
    anywhere. `merge` joins the states of two neighbouring parts, and `finish`
    takes a whole row's state and its number, and gives an element of each
    batched output. An empty row has the state `identity`.

    Both regions work on single elements. The shape of each state is a prefix of
    the last one's, along whose other axes it is broadcast. Each output has as
    many elements as such a prefix, and must not vary along the other axes.

    ```mlir
    %sum = tile.running %from : tensor<4xf32>
    %next = linalg.reduce { arith.addf } ins(%x : tensor<?x4xf32>)
        outs(%sum : tensor<4xf32>) dimensions = [0]
    tile.fold %next over %kv[%row, %from, %to] identity [0.0]
        into(%totals : memref<?x1x4xf32>) : !table, tensor<4xf32>
    merge {
    ^bb0(%left: f32, %right: f32):
      %both = arith.addf %left, %right : f32
      tile.yield %both : f32
    } finish {
    ^bb0(%total: f32, %finished: index):
      tile.yield %total : f32
    }
    ```

    `--tile-plan-memory` adds `partials`: a buffer for each state, with a slot for
    each row and `slots` more for each processor, and then the workers' counters.
    `--tile-split-work` expands the regions, and leaves a fold that only writes
    its state to one `slot`.
  }];
  let arguments = (ins Variadic<Tile_State>:$state,
                       Arg<Variadic<Tile_Buffer>, "", [MemWrite]>:$outputs,
                       Vortex_PageTableType:$table, Index:$row, Index:$from,
                       Index:$to, DenseF32ArrayAttr:$identity,
                       Arg<Variadic<AnyMemRef>, "", [MemRead, MemWrite]>:$partials,
                       Optional<Index>:$slot, OptionalAttr<I64Attr>:$slots);
  let regions = (region MaxSizedRegion<1>:$merge, MaxSizedRegion<1>:$finish);
  let assemblyFormat = [{
    $state `over` $table `[` $row `,` $from `,` $to `]` `identity` $identity
    (`into` `(` $outputs^ `:` type($outputs) `)`)?
    (`via` `(` $partials^ `:` type($partials) `)`)?
    (`slot` $slot^)? attr-dict `:` qualified(type($table)) `,`
    type($state) (`merge` $merge^ `finish` $finish)?
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// The shape of the last and largest state.
    ArrayRef<int64_t> getShape() {
      return ::llvm::cast<ShapedType>(getState().back().getType()).getShape();
    }
    /// The op that gives the state so far, or null if nothing needs that.
    RunningOp getRunning();
    /// The type of the buffer that holds partial results of a state.
    static MemRefType getPartialsType(Type state);
    /// The type of the counters, which have a tile for each worker.
    static MemRefType getCountersType(MLIRContext *context);
  }];
}

def Tile_YieldOp : Tile_Op<"yield", [HasParent<"FoldOp">, Pure, Terminator]> {
  let summary = "Ends a region of a `tile.fold`";
  let arguments = (ins Variadic<AnyFloat>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

#endif // VORTEX_DIALECT_TILE_IR_FOLDOPS_TD
