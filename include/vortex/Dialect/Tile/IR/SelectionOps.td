//===- SelectionOps.td - Tables made on the device ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_TILE_IR_SELECTIONOPS_TD
#define VORTEX_DIALECT_TILE_IR_SELECTIONOPS_TD

include "vortex/Dialect/Tile/IR/TileBase.td"

def Tile_AllocTableOp
    : Tile_Op<"alloc_table", [AllTypesMatch<["source", "result"]>]> {
  let summary = "Memory for a selection from a table";
  let description = [{
    The new table has the rows of `source`, and one `tile.topk` fills it. Its
    *root* is the table that a chain of selections starts from. It has room for
    `per_row` pages for each row plus `share` 65536ths of the root's capacity,
    but never for more than the root. `--tile-plan-memory` makes it a
    `tile.csr_table`, whose arrays are a result's or lie in the workspace.

    ```mlir
    %kept = tile.alloc_table %kv {per_row = 32, share = 0} : !table
    ```
  }];
  let arguments = (ins Vortex_PageTableType:$source,
      Tile_Count:$per_row,
      ConfinedAttr<I64Attr, [IntNonNegative, IntMaxValue<65536>]>:$share);
  let results = (outs Res<Vortex_PageTableType, "", [MemAlloc]>:$result);
  let assemblyFormat = "$source attr-dict `:` qualified(type($source))";
}

class Tile_Numbers<list<Type> types, string name> : Type<
    And<[Tile_Buffer.predicate, MemRefOf<types>.predicate,
         CPred<"::mlir::vortex::tile::holdsNumbers($_self)">]>,
    "buffer of 1x1 tiles of " # name, "::mlir::MemRefType">;

def Tile_Scores : Tile_Numbers<[AnyFloat], "floats">;
def Tile_Integers : Tile_Numbers<[I32], "i32">;

def Tile_TopKOp : Tile_Op<"topk", [AttrSizedOperandSegments,
    AllTypesMatch<["table", "kept"]>,
    ParentOneOf<["::mlir::func::FuncOp", "KernelOp"]>]> {
  let summary = "Fills a table with the best pages of each row of another";
  let description = [{
    A `vortex.topk` on ragged scores, and a launch of its own. `positions` is
    ragged over `kept`, and receives each page's position in its row of `table`.
    `pools` are read next, over `kept`, so some of their pages may be prefetched.
    A schedule may give the `warps` of a block, and the `blocks`. A `temporary`
    table is no result of the function.

    In a kernel with `row_blocks`, it fills a `tile.block_table` instead, and also
    waits for the kernel before. With `tail_rows`, it needs that kernel only for
    scores, and not for those in the `tail` of a `tile.rows`, which it has stored.

    ```mlir
    tile.topk %scores over %kv into %kept {k = 30, keep_last = 2}
        : memref<?x1x1xf32>, !table
    ```
  }];
  let arguments = (ins Arg<Tile_Scores, "", [MemRead]>:$scores,
      Arg<Optional<AnyTypeOf<[MemRefRankOf<[I32], [1]>, Tile_Integers]>>, "",
          [MemRead]>:$budgets,
      Vortex_PageTableType:$table,
      Arg<Vortex_PageTableType, "", [MemWrite]>:$kept,
      Arg<Optional<Tile_Integers>, "", [MemWrite]>:$positions,
      Variadic<Tile_Buffer>:$pools, Optional<Index>:$tail_rows, Tile_Count:$k,
      DefaultValuedAttr<F32Attr, "0.0f">:$ratio,
      DefaultValuedAttr<Tile_Count, "0">:$keep_first,
      DefaultValuedAttr<Tile_Count, "0">:$keep_last,
      OptionalAttr<Vortex_ScheduleAttr>:$schedule, UnitAttr:$temporary,
      DefaultValuedOptionalAttr<Tile_Count, "0">:$tail);
  let assemblyFormat = [{
    $scores (`budgets` `(` $budgets^ `:` type($budgets) `)`)? `over` $table
    `into` $kept (`positions` `(` $positions^ `:` type($positions) `)`)?
    (`prefetch` `(` $pools^ `:` type($pools) `)`)?
    (`tail_rows` $tail_rows^)? attr-dict `:` type($scores) `,`
    qualified(type($table))
  }];
  let hasVerifier = 1;
}

def Tile_MarkUnionOp : Tile_Op<"mark_union",
    [AttrSizedOperandSegments, HasParent<"::mlir::func::FuncOp">]> {
  let summary = "Marks the pages of a table that either of two others lists";
  let description = [{
    Sets the ragged `marks` to 1 for those pages and to 0 for the rest, and the
    batched `counts` to each row's number of marks. It is a launch of its own.

    Each side lists a selection, then the table that this was made from, and so
    on up to the one that was made from `table`, with the `positions` that
    `tile.topk` wrote for each. A side that is one table without positions is
    matched by page id: each page is the first with its id after the one before,
    except that a partly used page is the row's last.

    ```mlir
    tile.mark_union (%best : !table at %places : memref<?x1x1xi32>), (%given : !table)
        over %kv into %marks, %counts : !table, memref<?x1x1xf32>, memref<?x1x1xi32>
    ```
  }];
  let arguments = (ins Variadic<Vortex_PageTableType>:$a,
      Arg<Variadic<Tile_Integers>, "", [MemRead]>:$a_positions,
      Variadic<Vortex_PageTableType>:$b,
      Arg<Variadic<Tile_Integers>, "", [MemRead]>:$b_positions,
      Vortex_PageTableType:$table,
      Arg<Tile_Numbers<[F32], "f32">, "", [MemWrite]>:$marks,
      Arg<Tile_Integers, "", [MemWrite]>:$counts);
  let assemblyFormat = [{
    ` ` `(` $a `:` type($a) (`at` $a_positions^ `:` type($a_positions))? `)` `,`
    ` ` `(` $b `:` type($b) (`at` $b_positions^ `:` type($b_positions))? `)`
    `over` $table `into` $marks `,` $counts attr-dict `:`
    qualified(type($table)) `,` type($marks) `,` type($counts)
  }];
  let hasVerifier = 1;
}

def Tile_BlockBufferOp : Tile_Op<"block_buffer", [HasParent<"KernelOp">]> {
  let summary = "Shared memory that all the workers of a block see";
  let results = (outs Res<StaticShapeMemRefOf<[I16, I32, F32]>, "", [MemAlloc]>:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

#endif // VORTEX_DIALECT_TILE_IR_SELECTIONOPS_TD
