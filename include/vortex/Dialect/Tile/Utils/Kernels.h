//===- Kernels.h - What passes ask about a kernel -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_TILE_UTILS_KERNELS_H
#define VORTEX_DIALECT_TILE_UTILS_KERNELS_H

#include "mlir/IR/PatternMatch.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "vortex/Dialect/Tile/IR/TileOps.h"
#include "vortex/Target/Target.h"

namespace mlir::vortex::tile {

/// Marks the argument of a planned function that holds the status words.
constexpr StringLiteral kStatusAttrName = "tile.status";
/// Marks the argument that gives the number of processors.
constexpr StringLiteral kProcessorsAttrName = "tile.processors";

/// The argument of `kernel`'s function that has `marker` and `type`, or null.
Value findMarkedArgument(KernelOp kernel, StringRef marker, Type type);

/// A complete `#vortex.schedule`, and the target that it is for.
struct Schedule {
  /// Reports a kernel whose schedule is incomplete, or breaks a limit of the
  /// target that holds whatever the kernel computes.
  static FailureOr<Schedule> get(KernelOp kernel);

  const Target *target;
  SmallVector<int64_t> tile;
  int64_t lanes;
  bool mma;
  int64_t stages;
  int64_t warps;
  int64_t blocks;
};

/// Calls `transform` on each kernel in `root`, until one fails.
LogicalResult forEachKernel(
    Operation *root,
    function_ref<LogicalResult(KernelOp, const Schedule &)> transform);

/// Returns the op that defines `table`, or reports at `user` that memory has
/// not been planned.
FailureOr<TableOpInterface> getTableOp(Value table, Operation *user);

/// Where a worker stands in a kernel with `row_blocks`.
struct RowPlace {
  static RowPlace build(ImplicitLocOpBuilder &b, KernelOp kernel,
                        int64_t warps);

  /// The block is number `part` of the `2^partBits` that `row` has.
  Value row, part, partBits;
};

/// Builds the length of the tail of `row`, for an op that has `tail_rows`.
template <typename OpTy>
Value buildTail(ImplicitLocOpBuilder &b, OpTy op, Value row) {
  IndexBuilder ib(b);
  return ib.select(ib.lt(row, op.getTailRows()),
                   static_cast<int64_t>(op.getTail()), 0);
}

/// Builds memory that a block shares. `b` must point into a kernel's own body.
Value buildBlockBuffer(ImplicitLocOpBuilder &b, ArrayRef<int64_t> shape,
                       Type element);

/// Gives the kernel its own copy of each constant that it uses.
void sinkConstants(KernelOp kernel);

/// Moves `op`, which has no results, into a new `scf.if`, and returns that.
Operation *runOnlyIf(RewriterBase &rewriter, Operation *op, Value condition);

/// Builds the number of tiles in a buffer.
Value buildNumTiles(ImplicitLocOpBuilder &b, Value buffer);

/// The table of the pages whose tokens `table` lists, or else `table` itself,
/// and how many positions of `table` each of its pages has.
std::pair<TableOpInterface, int64_t> getPageTable(TableOpInterface table);

/// Follows tables that are views of another back to their source.
Value getRootTable(Value table);

} // namespace mlir::vortex::tile

#endif // VORTEX_DIALECT_TILE_UTILS_KERNELS_H
