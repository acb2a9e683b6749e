//===- WorkLine.h - The rows of a table, laid end to end ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_TILES_WORKLINE_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_TILES_WORKLINE_H

#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "vortex/Dialect/Tile/Utils/Kernels.h"

namespace mlir::vortex::tile {

/// How a `WorkLine` is cut.
struct Stretches {
  /// The length of each.
  Value size;
  /// What lies between one row and the next.
  Value gap;
};

/// The rows of a table laid end to end, with a gap between them for the cost of
/// starting one, and cut into equal stretches. A *team* of workers takes each.
/// Every worker builds the same line for itself.
class WorkLine {
public:
  /// Reads the table. With a `unit`, so many teams, or a power of two fewer,
  /// are best kept within one row.
  WorkLine(ImplicitLocOpBuilder &b, const Schedule &schedule,
           TableOpInterface table, Value lane, Value teams,
           std::optional<int64_t> unit);

  /// Starting a row takes two trips to memory: for ids, and for pages.
  static constexpr int64_t kStepsPerRowStart = 2;

  /// Finds the last row that starts at or before `point`, or else the first.
  Value buildSearch(Value point) const;

  /// Reads the table again, and builds whether this lane finds the same line.
  Value buildIsCurrent() const;

  /// Whether a walk from `row` on misses nothing from `point` on.
  Value buildReaches(Value row, Value point) const;

  /// Loads some of the first page ids from `point` on, which lies in `row`, and
  /// builds whether this lane's is not negative.
  Value buildHasIds(Value row, Value point) const;

  Stretches stretches;

private:
  Value buildProbedRow(Value row, Value stride) const;
  Value buildStart(Value row) const;

  ImplicitLocOpBuilder &b;
  const Target &target;
  mutable TableOpInterface table;
  Value lane;
  int64_t step;
  Value numRows, positions;
  /// The first round of any search.
  Value firstStride, probed, probedBegin;
};

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_TILES_WORKLINE_H
