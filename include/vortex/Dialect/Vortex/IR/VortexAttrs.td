//===- VortexAttrs.td - Attributes of the vortex dialect ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_VORTEX_IR_VORTEXATTRS_TD
#define VORTEX_DIALECT_VORTEX_IR_VORTEXATTRS_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "vortex/Dialect/Vortex/IR/VortexDialect.td"

def Vortex_Format : I32Enum<"Format", "which tile a page of a row stands for", [
    I32EnumCase<"Batched", 0, "batched">,
    I32EnumCase<"Ragged", 1, "ragged">,
    I32EnumCase<"Paged", 2, "paged">]> {
  let cppNamespace = "::mlir::vortex";
}

def Vortex_ScheduleAttr : AttrDef<Vortex_Dialect, "Schedule"> {
  let mnemonic = "schedule";
  let summary = "How an op's work is laid out on the device";
  let description = [{
    Every field is optional, and they may come in any order. The compiler
    chooses the fields that are left out. It obeys the others, or refuses them
    if the op or the target cannot.

    ```mlir
    #vortex.schedule<tile = [16, 8, 128], lanes = 8, mma = true, stages = 2,
                     warps = 8, blocks = 2>
    ```

    `tile` is how much of each axis one step of a worker covers: pages first,
    then the lines and columns of the stored tile, then the summed axes. Axes of
    size 1 are left out. A size may pass its axis, which is then padded.

    Where a `topk` is joined with the op that reads its pages, the number of rows
    sets that op's blocks and may halve its `warps`, and those blocks also score
    a few pages. A schedule on the `topk` keeps the ops apart.

    - C1: Each `tile` size is between 1 and 65536.
    - C2: `lanes` is a power of two.
    - C3: `stages` is not negative.
    - C4: `warps` and `blocks` are positive.
  }];

  let parameters = (ins
    OptionalArrayRefParameter<"int64_t",
      "the extent of one step along each axis">:$tile,
    OptionalParameter<"std::optional<int64_t>",
      "how many lanes share one line of a load">:$lanes,
    OptionalParameter<"std::optional<bool>",
      "whether contractions go to the tensor cores">:$mma,
    OptionalParameter<"std::optional<int64_t>",
      "slots in each warp's shared-memory ring, or 0 for direct loads; on the "
      "CPU, how many steps ahead pages are prefetched">:$stages,
    OptionalParameter<"std::optional<int64_t>", "warps in a block">:$warps,
    OptionalParameter<"std::optional<int64_t>",
      "blocks for each multiprocessor; on the CPU, for each thread">:$blocks);

  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;

  let extraClassDeclaration = [{
    static constexpr int64_t kMaxTileSize = 65536;
  }];
}

def Vortex_MatmulConfigAttr : AttrDef<Vortex_Dialect, "MatmulConfig"> {
  let mnemonic = "matmul_config";
  let summary = "How a dense matmul is laid out on the device";
  let description = [{
    Every field is optional, and they may come in any order. The compiler
    chooses the fields that are left out. It obeys the others, or refuses them
    if the target cannot. The CPU accepts any config that is well formed.

    ```mlir
    #vortex.matmul_config<block = [128, 128, 32], warp = [64, 64, 32],
                          mma = [16, 8, 16], stages = 3, k_partitions = 2,
                          cluster = [1, 1], tile_order = 8>
    ```

    - C1: `block`, `warp` and `mma` have three sizes (M, N, K), each between 1
      and 4096.
    - C2: Along each axis, `mma` divides `warp`, and both divide `block`.
    - C3: `stages` is between 1 and 64.
    - C4: `k_partitions` is between 1 and 1024.
    - C5: `cluster` has two sizes (M, N), each between 1 and 16.
    - C6: `tile_order` is between 1 and 65536.
  }];

  let parameters = (ins
    OptionalArrayRefParameter<"int64_t",
      "what one block multiplies in one stage">:$block,
    OptionalArrayRefParameter<"int64_t", "one warp's part of that">:$warp,
    OptionalArrayRefParameter<"int64_t",
      "the shape of one tensor-core instruction">:$mma,
    OptionalParameter<"std::optional<int64_t>",
      "slots in the shared-memory ring">:$stages,
    OptionalParameter<"std::optional<int64_t>",
      "into how many parts the sum is split">:$k_partitions,
    OptionalArrayRefParameter<"int64_t", "blocks in a cluster">:$cluster,
    OptionalParameter<"std::optional<int64_t>",
      "block rows in a group of tiles">:$tile_order);

  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;

  let extraClassDeclaration = [{
    /// The attribute that holds a config on a linalg contraction.
    static constexpr ::llvm::StringLiteral kAttrName = "vortex.config";

    static constexpr int64_t kMaxTileSize = 4096;
    static constexpr int64_t kMaxStages = 64;
    static constexpr int64_t kMaxKPartitions = 1024;
    static constexpr int64_t kMaxClusterSize = 16;
    static constexpr int64_t kMaxTileOrder = 65536;
  }];
}

#endif // VORTEX_DIALECT_VORTEX_IR_VORTEXATTRS_TD
