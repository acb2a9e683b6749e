//===- Prefetch.h - Keeps memory busy during a selection ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_SELECTION_PREFETCH_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_SELECTION_PREFETCH_H

#include "BlockBuilder.h"
#include "vortex/Dialect/Tile/IR/SelectionOps.h"

namespace mlir::vortex::tile {

/// Memory would be idle from the last score until the next kernel has found its
/// pages. But the best page of a long enough run is nearly always kept. So
/// before anything is selected, each group of lanes looks at one run, and
/// brings its best page into L2. A wrong guess changes no result.
///
/// Warps may take turns at that, since the selection's later loads would queue
/// behind so many requests at once.
class Prefetcher {
public:
  using Word = BlockBuilder::Word;
  /// Builds how many pages a row keeps.
  using CountFn = function_ref<Value(BlockBuilder::Row)>;

  /// Whether `op` names pools, and their pages are small enough.
  static bool isWorthwhile(TopKOp op);

  /// The block is number `part` of the `parts` that look at `row`, which is
  /// idle unless it is one of the first `rows`. These are words.
  struct Team {
    Value row, part, parts, rows;
  };

  /// The team in a kernel whose blocks take rows in turn.
  static Team buildTeam(BlockBuilder &block);

  /// Finds this lane's run, of which a warp has enough for about `warpBytes`.
  /// Reads no score.
  Prefetcher(BlockBuilder &block, TopKOp op, const Team &team,
             int64_t warpBytes, CountFn buildCount);

  /// Loads the ids of the pages that this lane looks at. Reads no score.
  BlockBuilder::Values buildIds();

  /// Loads the bits of their scores.
  BlockBuilder::Values buildScores();

  /// Builds which of them this lane is to ask for, or else -1.
  Value buildGuess(ValueRange ids, ValueRange bits);

  /// Builds which of the `kTurns` is this warp's.
  static Value buildOwnTurn(BlockBuilder &block);

  /// Asks for the page `guess`. The whole warp must come here.
  void buildRequest(Value guess);

  static constexpr int64_t kTurns = 6;

private:
  /// Loads something for each position that this lane looks at.
  BlockBuilder::Values buildSlots(Value otherwise,
                                  function_ref<Value(Value position)> load);

  BlockBuilder &block;
  TopKOp op;
  int64_t groupLanes;
  /// The run. Its length is a word, and zero if the group has nothing to do.
  Value row, first, length;
};

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_SELECTION_PREFETCH_H
