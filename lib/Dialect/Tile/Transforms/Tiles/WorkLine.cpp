//===- WorkLine.cpp - The rows of a table, laid end to end ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "WorkLine.h"

#include "Lanes/Lanes.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

/// With one team in this many idle, the rest still keep the memory busy.
static constexpr int64_t kIdleShare = 8;
/// But it is then about 1% slower, which outweighs a merge once each team takes
/// this many steps.
static constexpr int64_t kManySteps = 128;
/// A worker needs the ids of this many steps to fill its pipeline.
static constexpr int64_t kFirstSteps = 4;

WorkLine::WorkLine(ImplicitLocOpBuilder &b, const Schedule &schedule,
                   TableOpInterface table, Value lane, Value teams,
                   std::optional<int64_t> unit)
    : b(b), target(*schedule.target), table(table), lane(lane),
      step(schedule.tile.front()), numRows(table.buildNumRows(b)) {
  IndexBuilder ib(b);
  // The first probe does not depend on the length, so both load together.
  firstStride = ib.ceilDiv(numRows, target.lanes + 1);
  probed = buildProbedRow(ib.get(0), firstStride);
  probedBegin = table.buildRowBegin(b, probed);
  positions = table.buildRowBegin(b, numRows);

  auto &[size, gap] = stretches;
  gap = ib.get(kStepsPerRowStart * step);
  Value steps = ib.ceilDiv(ib.add(positions, ib.mul(numRows, gap)), step);
  if (!unit) {
    size = ib.mul(ib.ceilDiv(steps, teams), step);
    return;
  }

  // Rows of one length, such as a selection gives, can begin where stretches
  // do. The gaps then only make up for rounding.
  Value rows = ib.max(numRows, 1), length = ib.div(positions, rows);
  Value rowsPerTeam = ib.ceilDiv(rows, teams);
  Value most = ib.max(ib.div(teams, rows), 1), teamsPerRow = ib.get(0);
  Value idle = ib.select(ib.lt(steps, ib.mul(teams, kManySteps)),
                         ib.div(teams, kIdleShare), 0);
  Value enough = ib.mul(ib.sub(teams, idle), rowsPerTeam);
  for (int64_t group = 1; group <= *unit; group *= 2) {
    Value rounded = ib.bitAnd(most, -group);
    teamsPerRow = ib.select(ib.le(enough, ib.mul(rounded, numRows)), rounded,
                            teamsPerRow);
  }
  Value fits = ib.bitAnd(ib.eq(probedBegin, ib.mul(probed, length)),
                         ib.lt(0, ib.min(teamsPerRow, length)));
  // Otherwise such gaps would put the start of a step anywhere in a page.
  fits = ib.bitAnd(fits, ib.eq(ib.rem(length, getPageTable(table).second), 0));
  Value isEven = ib.bitAnd(buildVoteAll(b, target, fits),
                           ib.eq(positions, ib.mul(numRows, length)));

  steps = ib.select(isEven, ib.ceilDiv(length, step), steps);
  size = ib.mul(ib.ceilDiv(steps, ib.select(isEven, teamsPerRow, teams)), step);
  gap = ib.select(isEven, ib.sub(ib.mul(size, teamsPerRow), length), gap);
  size = ib.mul(size, ib.select(isEven, rowsPerTeam, 1));
}

/// The row that this lane tries in a round of a search.
Value WorkLine::buildProbedRow(Value row, Value stride) const {
  IndexBuilder ib(b);
  return ib.min(ib.add(row, ib.mul(ib.add(lane, 1), stride)), numRows);
}

/// Where `row` starts on the line.
Value WorkLine::buildStart(Value row) const {
  IndexBuilder ib(b);
  Value begin = table.buildRowBegin(b, row);
  return ib.add(begin, ib.mul(row, stretches.gap));
}

// Each lane tries one row in a round, so a warp needs two rounds for a thousand
// rows.
Value WorkLine::buildSearch(Value point) const {
  IndexBuilder ib(b);
  SmallVector<Value> state{ib.get(0), firstStride,
                           ib.add(probedBegin, ib.mul(probed, stretches.gap))};
  SmallVector<Type> results(2, b.getIndexType());
  auto loop = scf::WhileOp::create(
      b, results, state,
      [&](OpBuilder &inner, Location, ValueRange args) {
        OpBuilder::InsertionGuard guard(b);
        b.setInsertionPointToEnd(inner.getBlock());
        Value passed = buildVoteCount(b, target, ib.le(args[2], point));
        Value row = ib.add(args[0], ib.mul(passed, args[1]));
        scf::ConditionOp::create(b, ib.lt(1, args[1]),
                                 ValueRange{row, args[1]});
      },
      [&](OpBuilder &inner, Location, ValueRange args) {
        OpBuilder::InsertionGuard guard(b);
        b.setInsertionPointToEnd(inner.getBlock());
        Value finer = ib.ceilDiv(args[1], target.lanes + 1);
        Value start = buildStart(buildProbedRow(args[0], finer));
        scf::YieldOp::create(b, ValueRange{args[0], finer, start});
      });
  return ib.min(loop.getResult(0), numRows);
}

Value WorkLine::buildIsCurrent() const {
  IndexBuilder ib(b);
  Value begin = table.buildRowBegin(b, probed);
  Value end = table.buildRowBegin(b, numRows);
  return ib.bitAnd(ib.eq(begin, probedBegin), ib.eq(end, positions));
}

Value WorkLine::buildReaches(Value row, Value point) const {
  IndexBuilder ib(b);
  Value start = buildStart(row);
  return ib.bitOr(ib.eq(row, 0), ib.le(start, point));
}

Value WorkLine::buildHasIds(Value row, Value point) const {
  IndexBuilder ib(b);
  Value yes = arith::ConstantIntOp::create(b, 1, 1);
  // In any other table, a position means nothing outside its own row.
  if (!isa<CsrTableOp>(getPageTable(table).first))
    return yes;
  Value from = ib.max(ib.sub(point, ib.mul(row, stretches.gap)), 0);
  int64_t stride = llvm::divideCeilSigned(kFirstSteps * step, target.lanes);
  Value position = ib.add(from, ib.mul(lane, stride));
  Value zero = ib.cast(0, table.getPageIdType());
  return ib.le(zero, buildIfOrElse(b, ib.lt(position, positions), zero, [&] {
                 return table.buildPageId(b, row, position);
               }));
}
