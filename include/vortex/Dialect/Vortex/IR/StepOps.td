//===- StepOps.td - Ops that append, select and attend --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_VORTEX_IR_STEPOPS_TD
#define VORTEX_DIALECT_VORTEX_IR_STEPOPS_TD

include "vortex/Dialect/Vortex/IR/VortexBase.td"

def Vortex_AppendOp : Vortex_Op<"append"> {
  let summary = "Writes new tokens to their slots";
  let description = [{
    `tokens` is `tokens x heads x D`, and a page has a token for each line of the
    pool's tiles. Each goes to line `slot % page_size` of page
    `(slot / page_size) * heads + head`, divided by `scale` if there is one. A
    negative slot stands for padding, and is skipped. Other slots must be distinct.

    Tokens that are part of a larger array are a strided batched vtensor, with a
    1xD tile for each (token, head).

    ```mlir
    vortex.append %new_k, %k, %slots scale(%k_scale : f32)
        : tensor<?x8x128xbf16>, !vortex.vtensor<?x16x128xf8E4M3FN, paged>, tensor<?xi64>
    ```

    - C1: `pool` is `paged`.
    - C2: `tokens` has a dynamic axis, between 1 and 65536 heads, the pool's
      number of columns, and an element type that a vtensor may have. Or it is
      a `batched` vtensor with `heads`, and tiles of one such line.
    - C3: `slots` is a `tensor<?xi32>` or a `tensor<?xi64>`.
  }];
  let arguments = (ins AnyTypeOf<[AnyRankedTensor, Vortex_VTensorType]>:$tokens,
                       Arg<Vortex_VTensorType, "the pool", [MemWrite]>:$pool,
                       AnyRankedTensor:$slots, Optional<Vortex_Scale>:$scale,
                       OptionalAttr<Vortex_ScheduleAttr>:$schedule);
  let assemblyFormat = [{
    $tokens `,` $pool `,` $slots (`scale` `(` $scale^ `:` type($scale) `)`)?
    attr-dict `:` type($tokens) `,` qualified(type($pool)) `,` type($slots)
  }];
}

def Vortex_TopKOp : Vortex_ReadingOp<"topk"> {
  let summary = "Keeps the best-scoring pages of each row";
  let description = [{
    A row of n pages keeps
    `min(n, max(k + keep_first + keep_last, trunc(f32(n) * ratio)))` of them: the
    first `keep_first`, the last `keep_last`, and the best of the rest. Equal
    scores go to the earlier position, -0 equals +0, and NaN ranks below minus
    infinity. The result lists its pages in position order. A row's last page
    keeps its length if it is kept; any other is full.

    `budgets` gives each row its own k, which is clamped to between 0 and `k`.

    ```mlir
    %kept = vortex.topk %scores budgets(%each : tensor<?xi32>) over %kv {k = 30, keep_last = 1}
        : !vortex.vtensor<?x1x1xf32, ragged>, !vortex.page_table<page_size = 16>
        -> !vortex.page_table<page_size = 16>
    ```

    - C1: `scores` has 1x1 tiles.
    - C2: `k`, `keep_first` and `keep_last` are between 0 and 2^31 - 1.
    - C3: `ratio` is between 0 and 1.
    - C4: `budgets` is a `tensor<?xi32>`.
    - C5: The result has the table's page size.
  }];
  let arguments = (ins Vortex_VTensorType:$scores,
                       Optional<AnyRankedTensor>:$budgets,
                       Vortex_PageTableType:$table, I64Attr:$k,
                       DefaultValuedAttr<F32Attr, "0.0f">:$ratio,
                       DefaultValuedAttr<I64Attr, "0">:$keep_first,
                       DefaultValuedAttr<I64Attr, "0">:$keep_last,
                       OptionalAttr<Vortex_ScheduleAttr>:$schedule);
  let results = (outs Vortex_PageTableType:$result);
  let assemblyFormat = [{
    $scores (`budgets` `(` $budgets^ `:` type($budgets) `)`)? `over` $table
    attr-dict `:` qualified(type($scores)) `,` qualified(type($table)) `->`
    qualified(type($result))
  }];
}

def Vortex_UnionOp : Vortex_Op<"union", [Pure, Vortex_OverTable]> {
  let summary = "Lists the pages that either of two selections lists";
  let description = [{
    `a` and `b` are selections from the table. The result lists each of their
    pages once, in position order.

    ```mlir
    %kept = vortex.union %near, %best over %kv : !table, !table, !table -> !table
    ```

    - C1: The operands and the result have one page size.
  }];
  let arguments = (ins Vortex_PageTableType:$a, Vortex_PageTableType:$b,
                       Vortex_PageTableType:$table);
  let results = (outs Vortex_PageTableType:$result);
  let assemblyFormat = [{
    $a `,` $b `over` $table attr-dict `:` qualified(type($a)) `,`
    qualified(type($b)) `,` qualified(type($table)) `->` qualified(type($result))
  }];
}

def Vortex_AttentionOp
    : Vortex_ReadingOp<"attention", [AttrSizedOperandSegments]> {
  let summary = "Attends to the tokens of each row";
  let description = [{
    Each line of `q` is a head, whose result is
    `softmax(scale * k_scale * q * transpose(k)) * v * v_scale` over the tokens
    that the row lists. An empty row gives zeros. Unused lines of a last page are
    never read. The weights are rounded to 16 bits, unless `v` is `f32`. `scale`
    defaults to one over the square root of the head size.

    A second result holds each head's natural log-sum-exp, which is minus
    infinity for an empty row.

    ```mlir
    %out, %lse = vortex.attention %q, %k, %v k_scale(%ks : f32) v_scale(%vs : f32)
        over %kept {scale = 0.125 : f32} : !queries, !tokens, !tokens, !table
        -> !queries, !vortex.vtensor<?x4x1xf32, batched>
    ```

    - C1: `q` is `batched`, and `k` and `v` are `paged`.
    - C2: `k` and `v` have a line for each token of a page.
    - C3: `q` and `k` have the same number of columns.
    - C4: The results are `batched`, with a line for each head. The first has the
      columns of `v`, and the second one column.
    - C5: `scale` is finite.
  }];
  let arguments = (ins Vortex_VTensorType:$q, Vortex_VTensorType:$k,
                       Vortex_VTensorType:$v, Optional<Vortex_Scale>:$k_scale,
                       Optional<Vortex_Scale>:$v_scale,
                       Vortex_PageTableType:$table, OptionalAttr<F32Attr>:$scale,
                       OptionalAttr<Vortex_ScheduleAttr>:$schedule);
  let results = (outs Vortex_VTensorType:$result,
                      Optional<Vortex_VTensorType>:$log_sum_exp);
  let assemblyFormat = [{
    $q `,` $k `,` $v
    oilist(`k_scale` `(` $k_scale `:` type($k_scale) `)`
         | `v_scale` `(` $v_scale `:` type($v_scale) `)`)
    `over` $table attr-dict `:` qualified(type($q)) `,` qualified(type($k)) `,`
    qualified(type($v)) `,` qualified(type($table)) `->` qualified(type($result))
    (`,` qualified(type($log_sum_exp))^)?
  }];
}

#endif // VORTEX_DIALECT_VORTEX_IR_STEPOPS_TD
