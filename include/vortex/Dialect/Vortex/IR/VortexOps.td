//===- VortexOps.td - Ops of the vortex dialect ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_VORTEX_IR_VORTEXOPS_TD
#define VORTEX_DIALECT_VORTEX_IR_VORTEXOPS_TD

include "vortex/Dialect/Vortex/IR/PagedOps.td"
include "vortex/Dialect/Vortex/IR/StepOps.td"
include "vortex/Dialect/Vortex/IR/VortexBase.td"

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

class Vortex_ProductOp<string mnemonic> : Vortex_ReadingOp<mnemonic> {
  let arguments = (ins Vortex_VTensorType:$x, Vortex_VTensorType:$y,
                       Vortex_PageTableType:$table,
                       OptionalAttr<Vortex_ScheduleAttr>:$schedule);
  let results = (outs Vortex_VTensorType:$result);
  let assemblyFormat = [{
    $x `,` $y `over` $table attr-dict `:` qualified(type($x)) `,`
    qualified(type($y)) `,` qualified(type($table)) `->`
    qualified(type($result))
  }];
}

def Vortex_GemvOp : Vortex_ProductOp<"gemv"> {
  let summary = "Takes the dot product of two lines, for each page";
  let description = [{
    The operands and the result may each have any element type.

    ```mlir
    %scores = vortex.gemv %q, %centroids over %kv
        : !vortex.vtensor<?x1x128xbf16, batched>,
          !vortex.vtensor<?x1x128xbf16, paged>,
          !vortex.page_table<page_size = 16> -> !vortex.vtensor<?x1x1xf32, ragged>
    ```

    - C1: The tiles of `x` and `y` have one line.
    - C2: They have the same number of columns.
    - C3: The result has 1x1 tiles.
  }];
}

def Vortex_GemmOp : Vortex_ProductOp<"gemm"> {
  let summary = "Multiplies a tile by the transpose of another, for each page";
  let description = [{
    With `Nx x K` tiles in `x` and `Ny x K` tiles in `y`, the result is
    `y * transpose(x)`: the **first** operand is the transposed one. The
    operands and the result may each have any element type.

    ```mlir
    %logits = vortex.gemm %q, %k over %kv {schedule = #vortex.schedule<stages = 2>}
        : !vortex.vtensor<?x4x128xbf16, batched>,
          !vortex.vtensor<?x16x128xbf16, paged>,
          !vortex.page_table<page_size = 16> -> !vortex.vtensor<?x16x4xf32, ragged>
    ```

    - C1: The tiles of `x` and `y` have the same number of columns.
    - C2: The result has `Ny x Nx` tiles.
  }];
}

//===----------------------------------------------------------------------===//
// Fills
//===----------------------------------------------------------------------===//

class Vortex_FillOpBase<string mnemonic>
    : Vortex_Op<mnemonic, [Vortex_OverTable]> {
  let arguments = (ins Arg<Vortex_VTensorType, "the pool", [MemWrite]>:$pool,
                       F32Attr:$value, Vortex_PageTableType:$table,
                       OptionalAttr<Vortex_ScheduleAttr>:$schedule);
  let assemblyFormat = [{
    $pool `with` custom<F32Literal>($value) `over` $table attr-dict `:`
    qualified(type($pool)) `,` qualified(type($table))
  }];
}

def Vortex_FillOp : Vortex_FillOpBase<"fill"> {
  let summary = "Sets every element of every listed page";
  let description = [{
    Works in place. The value is an `f32`, which is rounded to the pool's
    element type. Write it as a decimal number, or as its bits in hexadecimal:
    `0xFF800000` is minus infinity.

    ```mlir
    vortex.fill %state with 0.5 over %completed
        : !vortex.vtensor<?x2x3xf32, paged>, !vortex.page_table<page_size = 4>
    ```

    - C1: `pool` is `paged`.
  }];
}

def Vortex_FillTailOp : Vortex_FillOpBase<"fill_tail"> {
  let summary = "Sets the unused lines of each row's last page";
  let description = [{
    Sets lines `last_page_len[r]` and up of the last page of each row `r`, in
    place. An empty row, or one whose last page is full, changes nothing. The
    value is as for `vortex.fill`.

    ```mlir
    vortex.fill_tail %k with 0.0 over %kv
        : !vortex.vtensor<?x16x128xbf16, paged>, !vortex.page_table<page_size = 16>
    ```

    - C1: `pool` is `paged`.
    - C2: Its tiles have one line for each token of a page.
  }];
}

//===----------------------------------------------------------------------===//
// Tables
//===----------------------------------------------------------------------===//

def Vortex_CompletedPagesOp : Vortex_Op<"completed_pages", [Pure]> {
  let summary = "Lists the pages that new tokens complete";
  let description = [{
    `slots` holds the pool slots of the new tokens. The result has one row for
    each (token, head). The row holds page `(slot / page_size) * kv_heads + head`
    if `(slot + 1) % page_size == 0`. It is empty otherwise, and for a negative
    slot, which stands for padding.

    The op costs no launch of its own. A ragged value over its result has one
    tile for each row.

    ```mlir
    %completed = vortex.completed_pages %slots {kv_heads = 2}
        : tensor<?xi64> -> !vortex.page_table<page_size = 4>
    ```

    - C1: `slots` is a `tensor<?xi32>` or a `tensor<?xi64>`.
    - C2: `kv_heads` is between 1 and 65536.
  }];

  let arguments = (ins AnyRankedTensor:$slots, I64Attr:$kv_heads);
  let results = (outs Vortex_PageTableType:$result);
  let assemblyFormat = [{
    $slots attr-dict `:` type($slots) `->` qualified(type($result))
  }];
}

//===----------------------------------------------------------------------===//
// Dense matmul
//===----------------------------------------------------------------------===//

def Vortex_MatmulOp : Vortex_Op<"matmul",
    [AttrSizedOperandSegments, RecursiveMemoryEffects]> {
  let summary = "Multiplies two dense matrices";
  let description = [{
    `a` is `M x K`, and `b` is `K x N`, or `N x K` with `transpose_b`. Both may
    have a leading batch axis. Sizes are static or dynamic, and may be zero.
    Each element of the result is `sum * scale_a * scale_b + start`, passed
    through the epilogue, and then rounded once or requantised.

    ```mlir
    %y = vortex.matmul %x, %w scale_b(%scales : tensor<50xf32>)
        start(%bias : tensor<50xf32>) {transpose_b}
        : tensor<?x72xbf16>, tensor<50x72xi8> -> tensor<?x50xbf16> epilogue {
    ^bb0(%row: index, %column: index, %sum: f32):
      %activated = math.tanh %sum : f32
      vortex.yield %activated : f32
    }
    ```

    Two `i8` inputs are summed in `i32`, and all others in `f32`. With a
    `stage_type`, floating-point inputs are first rounded to it, to nearest
    even; without one, `f32` inputs stay exact. A scale makes an `i32` sum `f32`.

    The epilogue runs once for each element inside `M x N`, in no set order, and
    may read values from outside. It yields the element. If the op has no
    result, it yields nothing and stores to `memref`s instead. A read outside a
    tensor gives zero, and a store outside a `memref` is dropped. A dynamic axis
    that is read plainly by row or column must have that axis's size.

    The `k_partitions` operand stands for the config's field of that name. It is
    a constant or an integer argument of the function.

    With a second result, the first is requantised. Each row has one scale for
    each 128 columns: the largest magnitude there over the largest value of the
    result's type, or 1 if all are zero. Elements are divided by their scale and
    rounded to nearest even. fp8 results always saturate.

    - C1: `a` and `b` both have rank 2, or both rank 3. No tensor has an
      encoding.
    - C2: Sizes that stand for one axis are equal. The runtime checks those that
      are dynamic.
    - C3: The inputs are both `bf16`, `f16`, `f32`, `f8E4M3FN` or `f8E5M2`, in any
      mix; or both `i8`; or one is `i8` and the other `bf16` or `f16`.
    - C4: `stage_type` is the type of both inputs or, unless both are `i8`, one
      of `bf16`, `f16`, `tf32` and `f32`.
    - C5: `accumulator_type` is the type in which the inputs are summed.
    - C6: Scales are `f32`. `scale_a` has the shape `[]`, `[M]` or `[batch, M]`,
      and `scale_b` the shape `[]`, `[N]` or `[batch, N]`.
    - C7: `start` has the shape `[N]`, `[M, N]` or `[batch, M, N]`. It is `i32` if
      the scaled sum is, and has one of the floating-point types otherwise.
    - C8: `k_partitions` is not given both as an operand and in `config`.
    - C9: The epilogue takes the row, the column and the scaled sum. If there is
      a batch axis, it may take that index first.
    - C10: The epilogue yields one value if the op has a result. An op without a
      result has an epilogue, which yields nothing.
    - C11: The result has the shape `[M, N]` or `[batch, M, N]`. Its elements have
      a floating-point type of C3, to which an `f32` or `i32` value is rounded; or
      they have the value's own type, which may also be `i8` or `i32`.
    - C12: A requantised result is `i8` or fp8, and is made from `f32` or `i32`
      values. Its scales are `f32`, with `ceil(N / 128)` in the place of N.
  }];

  let arguments = (ins AnyRankedTensor:$a, AnyRankedTensor:$b,
                       Optional<AnyRankedTensor>:$scale_a,
                       Optional<AnyRankedTensor>:$scale_b,
                       Optional<AnyRankedTensor>:$start,
                       Optional<Index>:$k_partitions,
                       UnitAttr:$transpose_b,
                       OptionalAttr<TypeAttr>:$stage_type,
                       OptionalAttr<TypeAttr>:$accumulator_type,
                       OptionalAttr<Vortex_MatmulConfigAttr>:$config);
  let results = (outs Variadic<AnyRankedTensor>:$outputs);
  let regions = (region MaxSizedRegion<1>:$epilogue);
  let assemblyFormat = [{
    $a `,` $b
    oilist(`scale_a` `(` $scale_a `:` type($scale_a) `)`
         | `scale_b` `(` $scale_b `:` type($scale_b) `)`
         | `start` `(` $start `:` type($start) `)`
         | `k_partitions` `(` $k_partitions `)`)
    attr-dict `:` type($a) `,` type($b) (`->` type($outputs)^)?
    (`epilogue` $epilogue^)?
  }];
  let hasRegionVerifier = 1;

  let extraClassDeclaration = [{
    /// How many columns of a requantised result share a scale.
    static constexpr int64_t kScaleGroupSize = 128;

    bool isBatched() { return getA().getType().getRank() == 3; }
    bool isRequantised() { return getNumResults() == 2; }

    /// The type in which products are summed.
    ::mlir::Type getSumType();
    /// The type of `sum * scale_a * scale_b + start`.
    ::mlir::Type getScaledSumType();
  }];
}

def Vortex_YieldOp : Op<Vortex_Dialect, "yield",
    [ParentOneOf<["MapOp", "MatmulOp"]>, Pure, Terminator]> {
  let summary = "Ends a region, and gives its value";
  let description = [{
    ```mlir
    vortex.yield %element : f32
    ```
  }];

  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

#endif // VORTEX_DIALECT_VORTEX_IR_VORTEXOPS_TD
