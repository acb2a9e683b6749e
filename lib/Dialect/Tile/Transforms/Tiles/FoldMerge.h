//===- FoldMerge.h - Merging the parts of a row's fold --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_TILES_FOLDMERGE_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_TILES_FOLDMERGE_H

#include "FoldStates.h"
#include "WorkLine.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "vortex/Dialect/Tile/Utils/Kernels.h"

namespace mlir::vortex::tile {

/// Builds the code that turns the teams' partial states into a fold's outputs,
/// within the same launch.
///
/// A worker that has all of a row finishes it at once. Otherwise a block first
/// merges the states of its own teams. If other blocks have a part of the row
/// too, it publishes the result and counts itself in, and whichever block
/// arrives last merges them all, in row order. No block waits for another.
class FoldMerger : FoldStates {
public:
  /// The merging that a block has to do, for as many rows as there are lanes.
  struct Round {
    /// That of the first lane.
    Value firstRow;
    /// Where this lane's row begins, and the ends for which the rest holds. A
    /// last page grows with every token, but seldom into another stretch.
    Value begin, leastEnd, mostEnd;
    /// The block's own teams that have a part of it, as `i32`.
    Value firstTeam, numTeams;
    /// The first block that does, and how many follow it, as `i32`.
    Value firstBlock, otherBlocks;
    /// Whether this block has merging to do, and whether the row goes on to
    /// later blocks or lies there altogether.
    Value needsMerge, isLast;

    static SmallVector<Type> getTypes(Builder &b) {
      SmallVector<Type> types(4, b.getIndexType());
      types.append(4, b.getI32Type());
      types.append(2, b.getI1Type());
      return types;
    }
    SmallVector<Value> pack() const {
      return {firstRow, begin,      leastEnd,    mostEnd,    firstTeam,
              numTeams, firstBlock, otherBlocks, needsMerge, isLast};
    }
    static Round unpack(ValueRange x) {
      return {x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7], x[8], x[9]};
    }
  };

  FoldMerger(ImplicitLocOpBuilder &b, KernelOp kernel, const Schedule &schedule,
             TableOpInterface table, FoldOp fold, int64_t team, Value lane);

  /// Reads only the table, so it can come before the work, and spare the worker
  /// that ends last.
  Round buildFirstRound(const WorkLine &line);

  /// Reads the table again, and builds whether this lane would plan the same.
  /// The table must have a row.
  Value buildIsCurrent(const WorkLine &line, const Round &first);

  /// Builds what comes before the work, once the kernel may read memory. `row`
  /// is that of the fold's loop.
  void start(Value row);

  /// Builds the merge, and takes from the fold what that needed.
  void finish(const Stretches &stretches, const Round &first);

private:
  SmallVector<Value> locateWord(Value worker, IndexBuilder::Operand word) {
    return {worker, ib.get(0), ib.get(word)};
  }
  scf::IfOp enterIf(Value condition, bool withElse = false);
  Value buildFirstChunk(Value row);
  Value buildParity();
  Value buildArrival(Value firstBlock);
  Value buildSlot(Value team, Value row);
  Value buildBeforeBlock(const WorkLine &line);
  Value buildSafeRow(Value row);
  Round buildRound(const Stretches &stretches, Value firstRow);
  void buildRow(Value row, const Round &parts);
  void buildOwnRows(Round round);
  void buildWholeRow();

  KernelOp kernel;
  const Schedule &schedule;
  TableOpInterface table;
  int64_t teamsPerBlock;
  int64_t numChunks;
  Value warp, block, numBlocks;
  Value counters, parity;
};

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_TILES_FOLDMERGE_H
