//===- VortexOps.td - Ops of the vortex dialect ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_VORTEX_IR_VORTEXOPS_TD
#define VORTEX_DIALECT_VORTEX_IR_VORTEXOPS_TD

include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "vortex/Dialect/Vortex/IR/VortexAttrs.td"
include "vortex/Dialect/Vortex/IR/VortexTypes.td"

class Vortex_Op<string mnemonic, list<Trait> traits = []>
    : Op<Vortex_Dialect, mnemonic, traits> {
  let hasVerifier = 1;
}

// An op that is written `... over %table`.
def Vortex_OverTable : NativeOpTrait<"OverTable"> {
  let cppNamespace = "::mlir::vortex";
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

// Reads the operands that are pools, and is pure if there are none.
class Vortex_ProductOp<string mnemonic> : Vortex_Op<mnemonic, [
    Vortex_OverTable,
    DeclareOpInterfaceMethods<ConditionallySpeculatable>,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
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

#endif // VORTEX_DIALECT_VORTEX_IR_VORTEXOPS_TD
