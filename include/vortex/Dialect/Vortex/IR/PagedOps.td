//===- PagedOps.td - Ops that formulas are made of ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_VORTEX_IR_PAGEDOPS_TD
#define VORTEX_DIALECT_VORTEX_IR_PAGEDOPS_TD

include "vortex/Dialect/Vortex/IR/VortexBase.td"
include "vortex/Dialect/Vortex/IR/VortexOpEnums.td"

def Vortex_MapOp : Vortex_ReadingOp<"map"> {
  let summary = "Computes each element from its operands' elements";
  let description = [{
    Axes of size 1 broadcast. The region sees each operand's element as an
    `f32`, and may use scalars from outside. `vortex.index` tells it where it is.

    ```mlir
    %gated = vortex.map %logits, %energy over %kv
        : !vortex.vtensor<?x1x4xf32, ragged>, !vortex.vtensor<?x1x1xbf16, paged>,
          !vortex.page_table<page_size = 16> -> !vortex.vtensor<?x1x4xf32, ragged> {
    ^bb0(%logit: f32, %gate: f32):
      %product = arith.mulf %logit, %gate : f32
      vortex.yield %product : f32
    }
    ```

    - C1: There is at least one operand.
    - C2: On each axis, an operand has the result's size or size 1, and some
      operand has the result's.
    - C3: The region takes an `f32` for each operand, and yields one.
    - C4: It holds only `vortex.index`, and `arith` and `math` ops on scalars.
  }];
  let arguments = (ins Variadic<Vortex_VTensorType>:$inputs,
                       Vortex_PageTableType:$table,
                       OptionalAttr<Vortex_ScheduleAttr>:$schedule);
  let results = (outs Vortex_VTensorType:$result);
  let regions = (region SizedRegion<1>:$body);
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
}

def Vortex_IndexOp : Vortex_Op<"index", [HasParent<"MapOp">, NoMemoryEffect]> {
  let summary = "Where a map's element is, or how long its row is";
  let description = [{
    `line` and `column` are those of the result's element, and `position` is its
    page's place in the row, from 0. `pages` and `tokens` are the row's length.

    ```mlir
    %age = vortex.index position : index
    ```

    - C1: A map with a batched result has no `position`.
  }];
  let arguments = (ins Vortex_IndexKind:$kind);
  let results = (outs Index:$result);
  let assemblyFormat = "$kind attr-dict `:` type($result)";
}

class Vortex_UnaryOp<string mnemonic, dag attributes = (ins),
                     string before = "", string after = "">
    : Vortex_ReadingOp<mnemonic> {
  let arguments = !con((ins Vortex_VTensorType:$x, Vortex_PageTableType:$table),
                       attributes,
                       (ins OptionalAttr<Vortex_ScheduleAttr>:$schedule));
  let results = (outs Vortex_VTensorType:$result);
  let assemblyFormat = before # "$x " # after # [{
    `over` $table attr-dict `:` qualified(type($x)) `,` qualified(type($table))
    `->` qualified(type($result))
  }];
}

// The pages at each end of a row that take no part in an op along it.
defvar Vortex_Skips = (ins DefaultValuedAttr<I64Attr, "0">:$skip_first,
                           DefaultValuedAttr<I64Attr, "0">:$skip_last);

def Vortex_ReduceOp : Vortex_UnaryOp<"reduce",
    !con((ins Vortex_ReduceKind:$kind, I64Attr:$axis, OptionalAttr<I64Attr>:$group),
         Vortex_Skips), "$kind ", "`axis` $axis"> {
  let summary = "Reduces an axis of each tile, or the pages of each row";
  let description = [{
    The kind is `sum`, `mean`, `max`, `min` or `l2norm`; `max` and `min` pass a
    NaN on. Axis 1 is a tile's lines and axis 2 its columns. The axis keeps size
    1 or, with `group`, an element for each run of that many.

    Axis 0 runs along the row, without its first `skip_first` and last
    `skip_last` pages. The result is batched, and zero if no page is left.

    ```mlir
    %halves = vortex.reduce max %k axis 1 over %completed {group = 16}
        : !vortex.vtensor<?x32x128xbf16, paged>, !vortex.page_table<page_size = 32>
        -> !vortex.vtensor<?x2x128xbf16, ragged>
    ```

    - C1: `axis` is 0, 1 or 2.
    - C2: `group` goes with axis 1 or 2, and divides its size.
    - C3: The skips go with axis 0, and are between 0 and 2^31 - 1.
  }];
}

def Vortex_SoftmaxOp : Vortex_UnaryOp<"softmax",
    !con((ins DefaultValuedAttr<F32Attr, "1.0f">:$scale), Vortex_Skips)> {
  let summary = "Takes a softmax along the row, for each element of a tile";
  let description = [{
    Gives `exp(scale * x)` over its sum along the row, with the maximum
    subtracted first. Skipped pages take no part, and their result is zero.

    ```mlir
    %weights = vortex.softmax %logits over %kv {scale = 0.09 : f32, skip_last = 1}
        : !vortex.vtensor<?x1x4xf32, ragged>, !vortex.page_table<page_size = 16>
        -> !vortex.vtensor<?x1x4xf32, ragged>
    ```

    - C1: The result is ragged, with the tiles of `x`.
    - C2: `scale` is finite.
    - C3: The skips are between 0 and 2^31 - 1.
  }];
}

def Vortex_ShiftOp : Vortex_UnaryOp<"shift",
    !con((ins I64Attr:$distance), Vortex_Skips), "", "`by` $distance"> {
  let summary = "Moves tiles along the row";
  let description = [{
    The result at position `p` is `x` at `p - distance`. It is zero if either
    position is skipped or lies outside the row.

    ```mlir
    %previous = vortex.shift %scores by 1 over %kv {skip_first = 1}
        : !vortex.vtensor<?x1x1xf32, ragged>, !vortex.page_table<page_size = 16>
        -> !vortex.vtensor<?x1x1xf32, ragged>
    ```

    - C1: The result is ragged, with the tiles of `x`.
    - C2: The magnitude of `distance` is below 2^31.
    - C3: The skips are between 0 and 2^31 - 1.
  }];
}

def Vortex_TransposeOp : Vortex_UnaryOp<"transpose"> {
  let summary = "Swaps the lines and columns of each tile";
  let description = [{
    ```mlir
    %line = vortex.transpose %column over %kv
        : !vortex.vtensor<?x4x1xf32, ragged>, !vortex.page_table<page_size = 16>
        -> !vortex.vtensor<?x1x4xf32, ragged>
    ```
  }];
}

def Vortex_ReshapeOp : Vortex_UnaryOp<"reshape"> {
  let summary = "Regroups the elements of each tile, in row-major order";
  let description = [{
    ```mlir
    %halves = vortex.reshape %centroids over %kv
        : !vortex.vtensor<?x1x128xbf16, paged>, !vortex.page_table<page_size = 16>
        -> !vortex.vtensor<?x2x64xbf16, ragged>
    ```

    - C1: The tiles of `x` and of the result have the same number of elements.
  }];
}

def Vortex_RepeatOp : Vortex_UnaryOp<"repeat",
    (ins I64Attr:$axis, UnitAttr:$interleave), "", "`axis` $axis"> {
  let summary = "Repeats the lines or columns of each tile";
  let description = [{
    The result's type says how often. Lines `a b` become `a b a b` or, with
    `interleave`, `a a b b`. A Kronecker product is a map of one of each.

    ```mlir
    %heads = vortex.repeat %q axis 1 over %kv {interleave}
        : !vortex.vtensor<?x4x128xbf16, batched>, !vortex.page_table<page_size = 32>
        -> !vortex.vtensor<?x8x128xbf16, batched>
    ```

    - C1: `axis` is 1 or 2.
    - C2: On that axis the size of `x` divides the result's, and on the other
      they are equal.
  }];
}

def Vortex_StoreOp : Vortex_Op<"store", [Vortex_OverTable,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Writes each tile to its page";
  let description = [{
    Elements are rounded to the pool's type. Rows that share a page must write
    equal values to it.

    ```mlir
    vortex.store %mean, %centroids over %completed
        : !vortex.vtensor<?x1x128xf32, ragged>, !vortex.vtensor<?x1x128xbf16, paged>,
          !vortex.page_table<page_size = 16>
    ```

    - C1: `pool` is `paged`.
    - C2: Its tiles have the shape of those of `value`.
  }];
  let arguments = (ins Vortex_VTensorType:$value, Vortex_VTensorType:$pool,
                       Vortex_PageTableType:$table,
                       OptionalAttr<Vortex_ScheduleAttr>:$schedule);
  let assemblyFormat = [{
    $value `,` $pool `over` $table attr-dict `:` qualified(type($value)) `,`
    qualified(type($pool)) `,` qualified(type($table))
  }];
}

#endif // VORTEX_DIALECT_VORTEX_IR_PAGEDOPS_TD
