//===- VortexTypes.td - Types of the vortex dialect -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_VORTEX_IR_VORTEXTYPES_TD
#define VORTEX_DIALECT_VORTEX_IR_VORTEXTYPES_TD

include "mlir/IR/AttrTypeBase.td"
include "vortex/Dialect/Vortex/IR/VortexDialect.td"

class Vortex_Type<string name, string typeMnemonic>
    : TypeDef<Vortex_Dialect, name> {
  let mnemonic = typeMnemonic;
  let genVerifyDecl = 1;
}

def Vortex_PageTableType : Vortex_Type<"PageTable", "page_table"> {
  let summary = "page table";
  let description = [{
    Lists, for each row, the ids of its pages in token order. A row is one
    (request, KV head) pair: `row = request * kv_heads + head`.

    ```mlir
    !vortex.page_table<page_size = 16>
    ```

    At run time a table is three `i32` arrays in CSR form: `indptr[rows + 1]`,
    `indices[>= indptr[rows]]` and `last_page_len[rows]`. Without the last,
    every page is full. Row lengths are data, and never cause a recompile. A row
    may be empty, and rows may share pages. `last_page_len` is between 1 and the
    page size, and is ignored for an empty row.

    - C1: `page_size` is between 1 and 2^20.
  }];

  let parameters = (ins AttrOrTypeParameter<"int64_t",
                                            "tokens in a page">:$pageSize);
  let assemblyFormat = "`<` `page_size` `=` $pageSize `>`";

  let extraClassDeclaration = [{
    static constexpr int64_t kMaxPageSize = int64_t{1} << 20;
  }];
}

def Vortex_VTensorType : Vortex_Type<"VTensor", "vtensor"> {
  let summary = "run of tiles";
  let description = [{
    Any number of row-major tiles of `lines x columns` elements. The format says
    which tile an op sees at position `p` of row `r` of a page table:

    | Format | Tile | Typical use | Nature |
    |---|---|---|---|
    | `batched` | `r` | queries | a value |
    | `ragged` | `indptr[r] + p` | scores | a value, laid out by one table |
    | `paged` | `indices[indptr[r] + p]` | K, V, summaries | the caller's pool |

    A pool is packed unless it has `heads` and `strides`. Element (i, j) of tile
    t then lies at
    `(t / heads) * strides[0] + (t % heads) * strides[1] + i * strides[2] + j`.
    So does that of a batched argument, whose strides each call gives. It can
    then be part of a larger array.

    ```mlir
    !vortex.vtensor<?x4x128xbf16, batched>
    // A [page, token, head, dim] pool.
    !vortex.vtensor<?x16x128xbf16, paged, heads = 8, strides = [16384, 128, 1024]>
    // The queries in the result of a fused QKV projection.
    !vortex.vtensor<?x4x128xbf16, batched, heads = 8, strides = [?, ?, ?]>
    ```

    - C1: A tile has at least one line and column, and at most 2^24 elements.
    - C2: The element type is `bf16`, `f16`, `f32`, `f8E4M3FN` or `f8E5M2`.
    - C3: A `ragged` type has no `heads` and `strides`.
    - C4: `heads` is between 1 and 65536.
    - C5: There are three strides. A pool's are between 1 and 2^40, and those of
      a `batched` type are `?`.
    - C6: A pool's elements do not overlap: in order of stride, each axis steps
      over all the axes before it. If pages are not the outermost axis, the caller
      promises that the pool has no more of them than fit.
    - C7: Two pages, with all their heads, span at most 2^48 elements.
  }];

  let parameters = (ins
    AttrOrTypeParameter<"int64_t", "lines in a tile">:$lines,
    AttrOrTypeParameter<"int64_t", "elements in a line">:$columns,
    AttrOrTypeParameter<"::mlir::Type", "the type of an element">:$elementType,
    AttrOrTypeParameter<"::mlir::vortex::Format",
                        "batched, ragged or paged">:$format,
    AttrOrTypeParameter<"int64_t",
                        "tiles in a page or a request, or 0 if packed">:$heads,
    ArrayRefParameter<"int64_t",
                      "elements between pages, heads and lines">:$strides);

  let builders = [
    TypeBuilderWithInferredContext<(ins "int64_t":$lines, "int64_t":$columns,
        "::mlir::Type":$elementType, "::mlir::vortex::Format":$format), [{
      return $_get(elementType.getContext(), lines, columns, elementType,
                   format, int64_t{0}, ::llvm::ArrayRef<int64_t>());
    }]>
  ];
  let hasCustomAssemblyFormat = 1;

  let extraClassDeclaration = [{
    static constexpr int64_t kMaxTileElements = int64_t{1} << 24;
    static constexpr int64_t kMaxHeads = 65536;
    static constexpr int64_t kMaxStride = int64_t{1} << 40;
    static constexpr int64_t kMaxSpan = int64_t{1} << 48;

    bool isBatched() const { return getFormat() == Format::Batched; }
    bool isRagged() const { return getFormat() == Format::Ragged; }
    bool isPaged() const { return getFormat() == Format::Paged; }
    bool isPacked() const { return getHeads() == 0; }

    /// The memory behind this type: `memref<?xRxCxT>` if it is packed, and
    /// otherwise `memref<?xHxRxCxT, strided<[s0, s1, s2, 1]>>`.
    ::mlir::MemRefType getMemRefType() const;
  }];
}

#endif // VORTEX_DIALECT_VORTEX_IR_VORTEXTYPES_TD
