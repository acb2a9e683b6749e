//===- TileOps.td - Ops of the tile dialect -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_TILE_IR_TILEOPS_TD
#define VORTEX_DIALECT_TILE_IR_TILEOPS_TD

include "vortex/Dialect/Tile/IR/TileBase.td"

//===----------------------------------------------------------------------===//
// Buffers
//===----------------------------------------------------------------------===//

def Tile_ToMemRefOp : Tile_Op<"to_memref", [Pure]> {
  let summary = "The memory behind a vtensor";
  let description = [{
    A packed vtensor is a `memref<?xRxCxT>`, and a strided pool a
    `memref<?xHxRxCxT, strided<...>>`. Only a pool's memory may be written.
  }];
  let arguments = (ins Vortex_VTensorType:$source);
  let results = (outs Tile_Buffer:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$source), [{
    build($_builder, $_state,
          ::llvm::cast<VTensorType>(source.getType()).getMemRefType(), source);
  }]>];
  let assemblyFormat =
      "$source attr-dict `:` qualified(type($source)) `->` type($result)";
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Tile_ToVTensorOp : Tile_Op<"to_vtensor", [Pure]> {
  let summary = "The vtensor that a filled `tile.alloc` stands for";
  let arguments = (ins Tile_Buffer:$source);
  let results = (outs Vortex_VTensorType:$result);
  let assemblyFormat =
      "$source attr-dict `:` type($source) `->` qualified(type($result))";
  let hasVerifier = 1;
}

def Tile_PerRowOp : Tile_Op<"per_row", [Pure]> {
  let summary = "The memory behind a tensor with an entry for each row";
  let description = [{
    Like a read-only `bufferization.to_buffer`. If the tensor is an argument, the
    runtime also checks that its first axis has an entry for each row of `table`,
    or exactly one for each slot of a `tile.completed_table`.
  }];
  let arguments = (ins Non0RankedTensorOf<[AnyType]>:$source,
                       Vortex_PageTableType:$table);
  let results = (outs AnyMemRef:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$source, "::mlir::Value":$table), [{
    auto type = ::llvm::cast<ShapedType>(source.getType());
    build($_builder, $_state,
          MemRefType::get(type.getShape(), type.getElementType()), source, table);
  }]>];
  let assemblyFormat = [{
    $source `over` $table attr-dict `:` type($source) `,` qualified(type($table))
    `->` type($result)
  }];
}

def Tile_AllocOp : Tile_Op<"alloc"> {
  let summary = "Memory for a batched or ragged value";
  let description = [{
    Has a tile for each row (`batched`) or each position (`ragged`) of a table.
    `--tile-plan-memory` makes it a result buffer or a part of the workspace.
    With an `extent` it has that many tiles instead, and cannot be a result.
  }];
  let arguments = (ins Tile_FormatAttr:$format, Vortex_PageTableType:$table,
                       OptionalAttr<Tile_ExtentAttr>:$extent);
  let results = (outs Res<Tile_Buffer, "", [MemAlloc]>:$result);
  let builders = [OpBuilder<(ins "::mlir::MemRefType":$type,
      "::mlir::vortex::Format":$format, "::mlir::Value":$table), [{
    build($_builder, $_state, type, format, table, ExtentAttr());
  }]>];
  let assemblyFormat = [{
    `` $format $table attr-dict `:` qualified(type($table)) `->` type($result)
  }];
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Tables
//===----------------------------------------------------------------------===//

class Tile_TableOp<string mnemonic, list<string> overrides = [],
                   list<Trait> traits = []>
    : Tile_Op<mnemonic, !listconcat(traits, [Pure,
        DeclareOpInterfaceMethods<Tile_TableOpInterface, overrides>])> {
  let results = (outs Vortex_PageTableType:$result);
}

def Tile_TableArray : MemRefRankOf<[I32], [1]>;

def Tile_CsrTableOp : Tile_TableOp<"csr_table", ["buildCapacity",
    "hasOnePositionPerRow", "buildRowBegin"]> {
  let summary = "A table in CSR form";
  let description = [{
    The size of `indices` is the table's capacity. If `last_page_len` is empty,
    every page is full.
  }];
  let arguments = (ins Tile_TableArray:$indptr, Tile_TableArray:$indices,
                       Tile_TableArray:$last_page_len);
  let assemblyFormat =
      "operands attr-dict `:` type(operands) `->` qualified(type($result))";
}

def Tile_CompletedTableOp : Tile_TableOp<"completed_table"> {
  let summary = "The table of `vortex.completed_pages`, computed on demand";
  let description = [{
    `slots` is a tensor until memory is planned, and a memref from then on.
  }];
  let arguments = (ins
    AnyTypeOf<[1DTensorOf<[I32, I64]>, MemRefRankOf<[I32, I64], [1]>]>:$slots,
    ConfinedAttr<I64Attr, [IntPositive]>:$kv_heads);
  let assemblyFormat =
      "$slots attr-dict `:` type($slots) `->` qualified(type($result))";
}

class Tile_DerivedTableOp<string mnemonic>
    : Tile_TableOp<mnemonic, [], [SameOperandsAndResultType]> {
  let arguments = (ins Vortex_PageTableType:$source);
  let assemblyFormat = "$source attr-dict `:` qualified(type($source))";
}

def Tile_RowTableOp : Tile_DerivedTableOp<"row_table"> {
  let summary = "A table with one position for each row of another";
  let description = [{
    Work that runs once for each row runs over this table, where a `ragged`
    access to a batched buffer reaches the row's own tile. It lists no pages.
  }];
}

def Tile_LastPagesOp : Tile_DerivedTableOp<"last_pages"> {
  let summary = "A table of the last page of each row of another";
}

def Tile_SlotLinesOp : Tile_TableOp<"slot_lines",
    ["buildCapacity", "hasOnePositionPerRow", "buildRowBegin"]> {
  let summary = "A table of the lines that new tokens go to";
  let description = [{
    Takes a `tile.completed_table`, and has a single row with a position for each
    (token, head). Its ids number the lines of a pool. A padding slot has the
    lowest `i64` for an id, to which a write is dropped without a report.
  }];
  let arguments = (ins Vortex_PageTableType:$source);
  let assemblyFormat = [{
    $source attr-dict `:` qualified(type($source)) `->` qualified(type($result))
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    static constexpr int64_t kPadding = std::numeric_limits<int64_t>::min();
  }];
}

def Tile_TokenTableOp : Tile_TableOp<"token_table", ["buildCapacity",
    "hasOnePositionPerRow", "buildRowBegin"]> {
  let summary = "A table of the tokens that another lists";
  let description = [{
    Has a position for each used line of each page, whose id numbers that line
    in the pool: `page id * page size + line`. Its own page size is 1.
  }];
  let arguments = (ins Vortex_PageTableType:$source);
  let assemblyFormat = [{
    $source attr-dict `:` qualified(type($source)) `->` qualified(type($result))
  }];
}

def Tile_BlockTableOp : Tile_TableOp<"block_table", ["buildCapacity",
    "hasOnePositionPerRow", "buildRowBegin"],
    [AllTypesMatch<["source", "result"]>, HasParent<"KernelOp">]> {
  let summary = "The pages that a block has selected from its row";
  let description = [{
    Has the rows of `source`, but holds only the one that the block works on,
    from position 0 on. `sizes` has the number of its pages, and then the used
    lines of the last. A `tile.topk` in the same kernel fills both arrays.
  }];
  let arguments = (ins Vortex_PageTableType:$source, Tile_TableArray:$indices,
                       Tile_TableArray:$sizes);
  let assemblyFormat = [{
    operands attr-dict `:` qualified(type($source)) `,` type($indices) `,`
    type($sizes)
  }];
  let extraClassDeclaration = [{
    static constexpr int64_t kCountWord = 0, kLastPageLenWord = 1;
  }];
}

class Tile_RowQueryOp<string mnemonic> : Tile_Op<mnemonic, [Pure]> {
  let arguments = (ins Vortex_PageTableType:$table, Index:$row);
  let results = (outs Index:$result);
  let assemblyFormat =
      "$table `[` $row `]` attr-dict `:` qualified(type($table))";
}

def Tile_RowBeginOp : Tile_RowQueryOp<"row_begin"> {
  let summary = "A row's first position";
}

def Tile_RowEndOp : Tile_RowQueryOp<"row_end"> {
  let summary = "The position after a row's last";
  let description = [{
    In a table that is not valid, it may lie before the row's first.
  }];
}

def Tile_LastPageLenOp : Tile_RowQueryOp<"last_page_len"> {
  let summary = "The number of used lines in a row's last page";
  let description = [{
    A stored length outside 1 to the page size reads as the page size.
  }];
}

def Tile_ExportTableOp : Tile_Op<"export_table", [HasParent<"KernelOp">]> {
  let summary = "Writes a table out in CSR form";
  let arguments = (ins Vortex_PageTableType:$table,
                       Arg<Tile_TableArray, "", [MemWrite]>:$indptr,
                       Arg<Tile_TableArray, "", [MemWrite]>:$indices,
                       Arg<Tile_TableArray, "", [MemWrite]>:$last_page_len);
  let assemblyFormat = [{
    $table `to` $indptr `,` $indices `,` $last_page_len attr-dict `:`
    qualified(type($table)) `to` type($indptr) `,` type($indices) `,`
    type($last_page_len)
  }];
}

//===----------------------------------------------------------------------===//
// Level 2: rows
//===----------------------------------------------------------------------===//

def Tile_RowsOp : Tile_Op<"rows",
    [NoTerminator, RecursiveMemoryEffects, SingleBlock]> {
  let summary = "Runs its body over the rows of a table";
  let description = [{
    The body takes a row and a non-empty range `[from, to)` of its positions.
    Between them the runs cover every position once; how rows are cut, and in
    what order the runs happen, is left open. Gathers and stores take the op's
    own table, row and range, and all gathers come before the first store.

    With a `tail`, two copies of the op share the work. One in a kernel with
    `row_blocks` covers that many positions at the end of each of the first
    `tail_rows`, and one in any other kernel covers the rest.

    ```mlir
    tile.rows %kv : !table {
    ^bb0(%row: index, %from: index, %to: index):
      %page = tile.gather paged %pool[%kv, %row, %from, %to]
          : memref<?x1x128xf32>, !table -> tensor<?x128xf32>
      tile.store ragged %page, %copy[%kv, %row, %from, %to]
          : tensor<?x128xf32>, memref<?x1x128xf32>, !table
    }
    ```
  }];
  let arguments = (ins Vortex_PageTableType:$table,
                       Optional<Index>:$tail_rows,
                       DefaultValuedOptionalAttr<Tile_Count, "0">:$tail,
                       OptionalAttr<Vortex_ScheduleAttr>:$schedule);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<(ins "::mlir::Value":$table,
      CArg<"::mlir::vortex::ScheduleAttr", "{}">:$schedule)>];
  let assemblyFormat = [{
    $table (`tail_rows` $tail_rows^)? attr-dict `:` qualified(type($table))
    $bodyRegion
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    Value getRow() { return getBody()->getArgument(0); }
    Value getFrom() { return getBody()->getArgument(1); }
    Value getTo() { return getBody()->getArgument(2); }
  }];
}

// The shape in which an access with offsets sees a tile, unless that is its own.
defvar Tile_View = (ins DefaultValuedOptionalAttr<DenseI64ArrayAttr, "{}">:$view);

def Tile_GatherOp : Tile_Op<"gather", [AttrSizedOperandSegments,
    DeclareOpInterfaceMethods<TilingInterface,
        ["getIterationDomain", "getLoopIteratorTypes", "getResultTilePosition",
         "getTiledImplementation", "generateResultTileValue"]>]> {
  let summary = "Reads the tiles of a range of positions as a tensor";
  let description = [{
    The result's first axis runs over positions, starting at `from`; a `batched`
    gather reads the row's one tile and has no such axis, nor `from` and `to`.
    The tile's axes follow, and those of size 1 may be left out. `offsets`, if
    present, say where the result starts on each of them.

    The result may also regroup a tile's elements, in row-major order, into any
    other shape. Once there are offsets, `view` gives that shape.

    With a `shift`, position p reads the tile of position `p - shift`, or of the
    nearest one that the row has.

    A gather that leaves out the axis of lines, though tiles have several, reads one
    line for each position. A `ragged` one numbers lines by position, and a `paged`
    one by the table's ids, as those of a `tile.token_table` do.

    Elements at or past `to`, past the tile's edge, or of a page outside the
    pool read as zero.
  }];
  let arguments = !con((ins Tile_FormatAttr:$format,
                            Arg<Tile_Buffer, "", [MemRead]>:$buffer,
                            Vortex_PageTableType:$table, Index:$row,
                            Optional<Index>:$from, Optional<Index>:$to,
                            Variadic<Index>:$offsets), Tile_View,
                       (ins DefaultValuedOptionalAttr<SI64Attr, "0">:$shift));
  let results = (outs AnyRankedTensor:$result);
  let builders = [OpBuilder<(ins "::mlir::RankedTensorType":$type,
      "::mlir::vortex::Format":$format, "::mlir::Value":$buffer,
      "RowsOp":$rows)>];
  let assemblyFormat = [{
    `` $format $buffer `[` $table `,` $row (`,` $from^ `,` $to)? `]`
    (`at` ` ` `[` $offsets^ `]`)? attr-dict `:` type($buffer) `,`
    qualified(type($table)) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_StoreOp : Tile_Op<"store", [AttrSizedOperandSegments,
    DeclareOpInterfaceMethods<TilingInterface,
        ["getIterationDomain", "getLoopIteratorTypes",
         "getTiledImplementation"]>]> {
  let summary = "Writes a tensor to the tiles of a range of positions";
  let description = [{
    The inverse of a `ragged` or `paged` `tile.gather`. What that would read as
    zero is not written, nor are the lines before `first_line`.
  }];
  let arguments = !con((ins Tile_FormatAttr:$format, AnyRankedTensor:$value,
                            Arg<Tile_Buffer, "", [MemWrite]>:$buffer,
                            Vortex_PageTableType:$table, Index:$row, Index:$from,
                            Index:$to, Variadic<Index>:$offsets,
                            Optional<Index>:$first_line), Tile_View);
  let builders = [OpBuilder<(ins "::mlir::vortex::Format":$format,
      "::mlir::Value":$value, "::mlir::Value":$buffer, "RowsOp":$rows,
      CArg<"::mlir::Value", "{}">:$firstLine)>];
  let assemblyFormat = [{
    `` $format $value `,` $buffer `[` $table `,` $row `,` $from `,` $to `]`
    (`at` ` ` `[` $offsets^ `]`)? (`first_line` $first_line^)? attr-dict `:`
    type($value) `,` type($buffer) `,` qualified(type($table))
  }];
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Level 3: kernels
//===----------------------------------------------------------------------===//

def Tile_KernelOp : Tile_Op<"kernel",
    [AttrSizedOperandSegments, NoTerminator, RecursiveMemoryEffects,
     SingleBlock]> {
  let summary = "One launch";
  let description = [{
    The body runs once for each *worker*, and takes the worker's number and the
    number of workers. A worker is a warp on a GPU and a task of a thread on the
    CPU. The launch has enough workers to fill the device, but need not have
    more than `max_workers`.

    With `row_blocks` it has exactly `max_workers`, and each row of its table has
    a cluster of that many blocks: 1, 2, 4 or 8. A kernel that is `continued` has
    no launch of its own. The blocks of the next kernel run it first, and then
    meet at a barrier. Unless it covers only a `tail`, it first waits for the
    launch before, and the barrier is the whole cluster's.

    `--tile-schedule` sets `target` and completes `schedule`. A kernel with a
    `config` is a matmul whose workers share a block's tile. With `k_partitions`,
    the first axis of what it saves numbers the partitions, and the contraction
    sums only that partition's part of K. `partitions_parameter` names the scalar
    parameter that gives their number at run time.
  }];
  let arguments = (ins Optional<Index>:$max_workers,
                       Optional<Index>:$row_blocks, UnitAttr:$continued,
                       OptionalAttr<StrAttr>:$target,
                       OptionalAttr<Vortex_ScheduleAttr>:$schedule,
                       OptionalAttr<Vortex_MatmulConfigAttr>:$config,
                       OptionalAttr<I64Attr>:$partitions_parameter);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<(ins
      CArg<"::mlir::vortex::ScheduleAttr", "{}">:$schedule)>];
  let assemblyFormat = [{
    (`max_workers` $max_workers^)? (`row_blocks` $row_blocks^)?
    (`continued` $continued^)? attr-dict-with-keyword $bodyRegion
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// Stands for `partitions_parameter` on a linalg contraction.
    static constexpr ::llvm::StringLiteral kPartitionsAttrName =
        "tile.partitions_parameter";

    /// The most blocks that every chip with clusters allows in one.
    static constexpr int64_t kMaxRowBlocks = 8;

    /// The next kernel in the same block, or null.
    KernelOp getNextKernel();

    Value getWorker() { return getBody()->getArgument(0); }
    Value getNumWorkers() { return getBody()->getArgument(1); }
  }];
}

def Tile_ReportOp : Tile_Op<"report", [MemoryEffects<[MemWrite]>]> {
  let summary = "Sets the error flag if a condition holds";
  let arguments = (ins Tile_FaultAttr:$fault, Index:$value,
                       I1:$condition);
  let assemblyFormat = "`` $fault `(` $value `)` `if` $condition attr-dict";
}

//===----------------------------------------------------------------------===//
// Levels 3 and 4: dense buffers
//===----------------------------------------------------------------------===//

def Tile_DenseBuffer
    : Type<CPred<"::mlir::vortex::tile::isDenseBuffer($_self)">,
           "packed memref of whole-byte numbers", "::mlir::MemRefType">;

def Tile_DenseValue : AnyTypeOf<[AnyRankedTensor, AnyVectorOfAnyRank],
                                "tensor or vector", "::mlir::ShapedType">;

def Tile_LoadOp : Tile_Op<"load", [DeclareOpInterfaceMethods<TilingInterface,
    ["getIterationDomain", "getLoopIteratorTypes", "getResultTilePosition",
     "getTiledImplementation", "generateResultTileValue"]>]> {
  let summary = "Reads a dense buffer, or a window of it";
  let description = [{
    Without `offsets` the result is the whole buffer. With them it is a static
    window, which reads as zero past the buffer's edges. Each offset is a
    multiple of the window's size on its axis. The buffer is aligned to 16
    bytes.

    ```mlir
    %all = tile.load %a : memref<?x72xbf16> -> tensor<?x72xbf16>
    %part = tile.load %a at [%i, %k] : memref<?x72xbf16> -> vector<16x64xbf16>
    ```
  }];
  let arguments = (ins Arg<Tile_DenseBuffer, "", [MemRead]>:$buffer,
                       Variadic<Index>:$offsets);
  let results = (outs Tile_DenseValue:$value);
  let builders = [OpBuilder<(ins "::mlir::Value":$buffer), [{
    auto type = ::llvm::cast<MemRefType>(buffer.getType());
    build($_builder, $_state,
          RankedTensorType::get(type.getShape(), type.getElementType()), buffer,
          ValueRange());
  }]>];
  let assemblyFormat = [{
    $buffer (`at` ` ` `[` $offsets^ `]`)? attr-dict `:` type($buffer) `->`
    type($value)
  }];
  let hasVerifier = 1;
}

def Tile_SaveOp : Tile_Op<"save", [DeclareOpInterfaceMethods<TilingInterface,
    ["getIterationDomain", "getLoopIteratorTypes", "getTiledImplementation"]>]> {
  let summary = "Writes a dense buffer, or a window of it";
  let description = [{
    The inverse of `tile.load`. What lies past the buffer's edges is dropped.
  }];
  let arguments = (ins Tile_DenseValue:$value,
                       Arg<Tile_DenseBuffer, "", [MemWrite]>:$buffer,
                       Variadic<Index>:$offsets);
  let builders = [OpBuilder<(ins "::mlir::Value":$value,
                                 "::mlir::Value":$buffer), [{
    build($_builder, $_state, value, buffer, ValueRange());
  }]>];
  let assemblyFormat = [{
    $value `,` $buffer (`at` ` ` `[` $offsets^ `]`)? attr-dict `:` type($value)
    `,` type($buffer)
  }];
  let hasVerifier = 1;
}

def Tile_PeekOp : Tile_Op<"peek", [TypesMatchWith<
    "the value is an element of the buffer", "buffer", "value",
    "::llvm::cast<MemRefType>($_self).getElementType()">]> {
  let summary = "Reads one element of a dense buffer, or zero outside it";
  let arguments = (ins Arg<Tile_DenseBuffer, "", [MemRead]>:$buffer,
                       Variadic<Index>:$indices);
  let results = (outs AnyType:$value);
  let assemblyFormat = "$buffer `[` $indices `]` attr-dict `:` type($buffer)";
  let hasVerifier = 1;
}

def Tile_GroupMaxOp : Tile_Op<"group_max",
    [NoMemoryEffect, SameOperandsAndResultType]> {
  let summary = "The largest value in a group of neighbouring points";
  let description = [{
    Stands in the body of an elementwise `linalg.generic`, whose last loop is cut
    into groups of `size` points; the last group may be short. Each point gets
    the maximum of `value` over its group, or NaN if any is NaN. A schedule's
    tile covers exactly one group on that axis.
  }];
  let arguments = (ins F32:$value, ConfinedAttr<I64Attr, [IntPositive]>:$size);
  let results = (outs F32:$result);
  let assemblyFormat = "$value `of` $size attr-dict";
}

def Tile_PokeOp : Tile_Op<"poke", [TypesMatchWith<
    "the value is an element of the buffer", "buffer", "value",
    "::llvm::cast<MemRefType>($_self).getElementType()">]> {
  let summary = "Writes one element of a dense buffer, or nothing outside it";
  let description = [{
    In a `linalg` body, it runs only for elements inside the iteration space.
  }];
  let arguments = (ins AnyType:$value,
                       Arg<Tile_DenseBuffer, "", [MemWrite]>:$buffer,
                       Variadic<Index>:$indices);
  let assemblyFormat =
      "$value `,` $buffer `[` $indices `]` attr-dict `:` type($buffer)";
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Level 4: vectors
//===----------------------------------------------------------------------===//

def Tile_TileNumbers
    : AnyTypeOf<[Index, FixedVectorOfRankAndType<[1], [I32, I64, Index]>]>;

def Tile_PageIdsOp : Tile_Op<"page_ids", [NoMemoryEffect]> {
  let summary = "The page ids of a step's positions";
  let description = [{
    Element i is the id at position `min(from + i, to - 1)`, or at `lowest` if
    that is greater. `row` must hold position `to - 1`, unless the table is in
    CSR form. No kernel writes a table that it reads.
  }];
  let arguments = (ins Vortex_PageTableType:$table, Index:$row, Index:$from,
                       Index:$to, Optional<Index>:$lowest);
  let results = (outs FixedVectorOfRankAndType<[1], [I32, I64]>:$result);
  let builders = [OpBuilder<(ins "::mlir::VectorType":$type,
      "::mlir::Value":$table, "::mlir::Value":$row, "::mlir::Value":$from,
      "::mlir::Value":$to), [{
    build($_builder, $_state, type, table, row, from, to, Value());
  }]>];
  let assemblyFormat = [{
    $table `[` $row `,` $from `,` $to `]` (`lowest` $lowest^)? attr-dict `:`
    qualified(type($table)) `->` type($result)
  }];
}

class Tile_TransferOp<string mnemonic, list<Trait> traits = []>
    : Tile_Op<mnemonic, !listconcat(traits,
        [AttrSizedOperandSegments, Tile_TransferOpInterface])> {
  dag source = (ins Tile_FormatAttr:$format,
                    Arg<Tile_Buffer, "", [MemRead]>:$buffer,
                    Tile_TileNumbers:$tiles, Optional<Index>:$live,
                    Variadic<Index>:$offsets);
  string address = [{
    $buffer `[` $tiles `]` (`live` $live^)? (`at` ` ` `[` $offsets^ `]`)?
  }];
  let hasVerifier = 1;
}

def Tile_ReadOp : Tile_TransferOp<"read"> {
  let summary = "Reads numbered tiles as a vector";
  let description = [{
    A vectorised `tile.gather`, which no longer knows about tables. Given a
    vector of tile numbers, the result's first axis runs over them, and only the
    first `live` are read. What is not read, or lies past the tile's edge, is
    zero. A number outside the buffer reads as zeros and is reported. Each
    offset is a multiple of the vector's size on its axis.

    Lines of a pool may have fewer numbers than the first axis is long. Each is
    then the first of an equal run of lines, which all lie in one page.
  }];
  let arguments = !con(source, Tile_View);
  let results = (outs AnyVectorOfAnyRank:$result);
  let assemblyFormat = "`` $format" # address # [{
    attr-dict `:` type($buffer) `,` type($tiles) `->` type($result)
  }];
  let extraClassDeclaration = [{
    VectorType getVectorType() { return getType(); }
  }];
}

def Tile_WriteOp : Tile_TransferOp<"write"> {
  let summary = "Writes a vector to numbered tiles";
  let description = [{
    A vectorised `tile.store`, masked like `tile.read`.
  }];
  let arguments = !con((ins Tile_FormatAttr:$format, AnyVectorOfAnyRank:$value,
                            Arg<Tile_Buffer, "", [MemWrite]>:$buffer,
                            Tile_TileNumbers:$tiles, Optional<Index>:$live,
                            Variadic<Index>:$offsets,
                            Optional<Index>:$first_line), Tile_View);
  let assemblyFormat = "`` $format $value `,`" # address # [{
    (`first_line` $first_line^)? attr-dict `:` type($value) `,` type($buffer)
    `,` type($tiles)
  }];
  let extraClassDeclaration = [{
    VectorType getVectorType() { return getValue().getType(); }
  }];
}

//===----------------------------------------------------------------------===//
// Level 5: stages
//===----------------------------------------------------------------------===//

def Tile_Ring : Type<CPred<"::mlir::vortex::tile::isRing($_self)">,
    "ring of static slots", "::mlir::MemRefType">;

def Tile_RingOp : Tile_Op<"ring", [HasParent<"KernelOp">]> {
  let summary = "A worker's own ring of slots in shared memory";
  let description = [{
    The first axis numbers the slots. With `swizzle = n`, each 128 bytes of a
    line are permuted in pieces of n bytes by the line's number, so that lanes
    which read n bytes from each of several lines meet in no bank.
  }];
  let arguments = (ins OptionalAttr<I64Attr>:$swizzle);
  let results = (outs Res<Tile_Ring, "", [MemAlloc]>:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Tile_CopyAsyncOp : Tile_TransferOp<"copy_async"> {
  let summary = "Starts to copy what a `tile.read` would give into a slot";
  let description = [{
    The copy joins the next `nvgpu.device_async_create_group`. The slot may be
    read after a wait for that group and then a `tile.sync`.
  }];
  let arguments = !con(source, (ins Arg<Tile_Ring, "", [MemWrite]>:$ring,
                                    Index:$slot), Tile_View);
  let assemblyFormat = "`` $format" # address # [{
    `to` $ring `[` $slot `]` attr-dict `:` type($buffer) `,` type($tiles) `to`
    type($ring)
  }];
  let extraClassDeclaration = [{
    VectorType getVectorType() { return getSlotType(getRing().getType()); }
  }];
}

def Tile_ReadStageOp : Tile_Op<"read_stage"> {
  let summary = "Reads a slot of a ring";
  let arguments = (ins Arg<Tile_Ring, "", [MemRead]>:$ring, Index:$slot);
  let results = (outs AnyVectorOfNonZeroRank:$result);
  let assemblyFormat =
      "$ring `[` $slot `]` attr-dict `:` type($ring) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_SyncOp : Tile_Op<"sync"> {
  let summary = "Orders the memory accesses of a worker's lanes";
  let assemblyFormat = "attr-dict";
}

def Tile_PrefetchOp : Tile_TransferOp<"prefetch", [MemoryEffects<[MemWrite]>]> {
  let summary = "Asks the caches for what a `tile.read` would give";
  let arguments = !con((ins Tile_FormatAttr:$format, Tile_Buffer:$buffer,
                            Tile_TileNumbers:$tiles, Optional<Index>:$live,
                            Variadic<Index>:$offsets,
                            TypeAttrOf<AnyVectorOfNonZeroRank>:$vector_type),
                       Tile_View);
  let assemblyFormat = "`` $format" # address # [{
    `as` $vector_type attr-dict `:` type($buffer) `,` type($tiles)
  }];
}

#endif // VORTEX_DIALECT_TILE_IR_TILEOPS_TD
