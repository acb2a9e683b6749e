//===- TableOps.cpp - The scalar code that reads each kind of table -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "vortex/Dialect/Tile/IR/TileOps.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

static Value buildSize(ImplicitLocOpBuilder &b, Value array) {
  return b.createOrFold<memref::DimOp>(array, 0);
}

static Value buildLoad(ImplicitLocOpBuilder &b, Value array, Value index) {
  return IndexBuilder(b).fromInteger(memref::LoadOp::create(b, array, index));
}

//===----------------------------------------------------------------------===//
// CsrTableOp
//===----------------------------------------------------------------------===//

Value CsrTableOp::buildNumRows(ImplicitLocOpBuilder &b) {
  return IndexBuilder(b).sub(buildSize(b, getIndptr()), 1);
}

Value CsrTableOp::buildCapacity(ImplicitLocOpBuilder &b) {
  return buildSize(b, getIndices());
}

bool CsrTableOp::hasOnePositionPerRow() { return false; }

// A GPU compares words in a quarter of the instructions.
Value CsrTableOp::buildRowBegin(ImplicitLocOpBuilder &b, Value row) {
  IndexBuilder ib(b);
  Value stored = memref::LoadOp::create(b, getIndptr(), row);
  Type word = stored.getType();
  Value most = ib.cast(ib.min(buildCapacity(b), INT32_MAX), word);
  return ib.fromInteger(ib.max(ib.min(stored, most), ib.cast(0, word)));
}

Value CsrTableOp::buildRowEnd(ImplicitLocOpBuilder &b, Value row) {
  return buildRowBegin(b, IndexBuilder(b).add(row, 1));
}

Type CsrTableOp::getPageIdType() {
  return getIndices().getType().getElementType();
}

Value CsrTableOp::buildPageId(ImplicitLocOpBuilder &b, Value row,
                              Value position) {
  return memref::LoadOp::create(b, getIndices(), position);
}

/// Builds the length as the caller gave it, which may be out of range.
static Value buildStoredLastPageLen(ImplicitLocOpBuilder &b, CsrTableOp table,
                                    Value row) {
  IndexBuilder ib(b);
  Value lengths = table.getLastPageLen();
  Value isGiven = ib.isInside(row, buildSize(b, lengths));
  auto choice = scf::IfOp::create(b, b.getIndexType(), isGiven,
                                  /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(choice.thenBlock());
  scf::YieldOp::create(b, buildLoad(b, lengths, row));
  b.setInsertionPointToStart(choice.elseBlock());
  scf::YieldOp::create(b, ib.get(table.getType().getPageSize()));
  return choice.getResult(0);
}

Value CsrTableOp::buildLastPageLen(ImplicitLocOpBuilder &b, Value row) {
  IndexBuilder ib(b);
  int64_t pageSize = getType().getPageSize();
  Value length = buildStoredLastPageLen(b, *this, row);
  return ib.select(ib.isInside(ib.sub(length, 1), pageSize), length, pageSize);
}

// Page ids are checked where they are used.
void CsrTableOp::buildRowCheck(ImplicitLocOpBuilder &b, Value row,
                               Value poolTiles) {
  IndexBuilder ib(b);
  Value begin = buildLoad(b, getIndptr(), row);
  Value end = buildLoad(b, getIndptr(), ib.add(row, 1));
  Value length = buildStoredLastPageLen(b, *this, row);

  Value isNegative = ib.lt(begin, 0);
  ReportOp::create(b, Fault::FallingIndptr, row,
                   ib.bitOr(isNegative, ib.lt(end, begin)));
  Value overflows = ib.lt(buildCapacity(b), end);
  ReportOp::create(b, Fault::PastCapacity, ib.sub(end, 1), overflows);
  Value isBad = ib.isOutside(ib.sub(length, 1), getType().getPageSize());
  ReportOp::create(b, Fault::BadLastPageLen, row,
                   ib.bitAnd(isBad, ib.lt(begin, end)));
}

//===----------------------------------------------------------------------===//
// CompletedTableOp
//===----------------------------------------------------------------------===//

static Value buildSlot(ImplicitLocOpBuilder &b, CompletedTableOp table,
                       Value row) {
  int64_t heads = table.getKvHeads();
  return buildLoad(b, table.getSlots(), IndexBuilder(b).div(row, heads));
}

Value CompletedTableOp::buildNumRows(ImplicitLocOpBuilder &b) {
  int64_t heads = getKvHeads();
  return IndexBuilder(b).mul(buildSize(b, getSlots()), heads);
}

Value CompletedTableOp::buildRowEnd(ImplicitLocOpBuilder &b, Value row) {
  IndexBuilder ib(b);
  int64_t pageSize = getType().getPageSize();
  Value slot = buildSlot(b, *this, row);
  Value isLastLine = ib.eq(ib.rem(slot, pageSize), pageSize - 1);
  Value completes = ib.bitAnd(isLastLine, ib.le(0, slot));
  return ib.select(completes, ib.add(row, 1), row);
}

Type CompletedTableOp::getPageIdType() {
  return IntegerType::get(getContext(), 64);
}

Value CompletedTableOp::buildPageId(ImplicitLocOpBuilder &b, Value row,
                                    Value position) {
  IndexBuilder ib(b);
  int64_t heads = getKvHeads();
  Value page = ib.div(buildSlot(b, *this, row), getType().getPageSize());
  // Saturate, so that a huge slot cannot wrap round into the pool.
  page = ib.min(page, std::numeric_limits<int64_t>::max() / heads - 1);
  Value first = ib.mul(page, heads);
  return ib.cast(ib.add(first, ib.rem(row, heads)), getPageIdType());
}

Value CompletedTableOp::buildLastPageLen(ImplicitLocOpBuilder &b, Value row) {
  return IndexBuilder(b).get(getType().getPageSize());
}

// A slot must lie in the pool even if it completes no page.
void CompletedTableOp::buildRowCheck(ImplicitLocOpBuilder &b, Value row,
                                     Value poolTiles) {
  if (!poolTiles)
    return;
  IndexBuilder ib(b);
  Value isPadding = ib.lt(buildSlot(b, *this, row), 0);
  Value id = ib.fromInteger(buildPageId(b, row, row));
  ReportOp::create(b, Fault::PageOutsidePool, id,
                   ib.le(poolTiles, ib.select(isPadding, -1, id)));
}

//===----------------------------------------------------------------------===//
// SlotLinesOp
//===----------------------------------------------------------------------===//

static CompletedTableOp getSlotTable(SlotLinesOp op) {
  return op.getSource().getDefiningOp<CompletedTableOp>();
}

LogicalResult SlotLinesOp::verify() {
  if (!getSlotTable(*this))
    return emitOpError() << "expected the result of a 'tile.completed_table'";
  return success();
}

Value SlotLinesOp::buildNumRows(ImplicitLocOpBuilder &b) {
  return IndexBuilder(b).get(1);
}

Value SlotLinesOp::buildCapacity(ImplicitLocOpBuilder &b) {
  return getSlotTable(*this).buildNumRows(b);
}

bool SlotLinesOp::hasOnePositionPerRow() { return false; }

Value SlotLinesOp::buildRowBegin(ImplicitLocOpBuilder &b, Value row) {
  return IndexBuilder(b).mul(row, buildCapacity(b));
}

Value SlotLinesOp::buildRowEnd(ImplicitLocOpBuilder &b, Value row) {
  return buildCapacity(b);
}

Type SlotLinesOp::getPageIdType() { return IntegerType::get(getContext(), 64); }

Value SlotLinesOp::buildPageId(ImplicitLocOpBuilder &b, Value row,
                               Value position) {
  IndexBuilder ib(b);
  CompletedTableOp table = getSlotTable(*this);
  int64_t heads = table.getKvHeads(), lines = table.getType().getPageSize();
  Value slot = buildSlot(b, table, position);
  // Saturate, so that a huge slot cannot wrap round into the pool.
  Value page = ib.min(ib.div(slot, lines),
                      std::numeric_limits<int64_t>::max() / heads / lines - 1);
  Value tile = ib.add(ib.mul(page, heads), ib.rem(position, heads));
  Value line = ib.add(ib.mul(tile, lines), ib.rem(slot, lines));
  return ib.cast(ib.select(ib.lt(slot, 0), kPadding, line), getPageIdType());
}

Value SlotLinesOp::buildLastPageLen(ImplicitLocOpBuilder &b, Value row) {
  return IndexBuilder(b).get(1);
}

// Every slot is checked where it is written to.
void SlotLinesOp::buildRowCheck(ImplicitLocOpBuilder &b, Value row,
                                Value poolTiles) {}

//===----------------------------------------------------------------------===//
// RowTableOp
//===----------------------------------------------------------------------===//

template <typename OpTy>
static TableOpInterface getSourceTable(OpTy op) {
  return cast<TableOpInterface>(op.getSource().getDefiningOp());
}

Value RowTableOp::buildNumRows(ImplicitLocOpBuilder &b) {
  return getSourceTable(*this).buildNumRows(b);
}

Value RowTableOp::buildRowEnd(ImplicitLocOpBuilder &b, Value row) {
  return IndexBuilder(b).add(row, 1);
}

Type RowTableOp::getPageIdType() { return IntegerType::get(getContext(), 32); }

Value RowTableOp::buildPageId(ImplicitLocOpBuilder &b, Value row,
                              Value position) {
  return arith::ConstantIntOp::create(b, getPageIdType(), -1);
}

Value RowTableOp::buildLastPageLen(ImplicitLocOpBuilder &b, Value row) {
  return getSourceTable(*this).buildLastPageLen(b, row);
}

void RowTableOp::buildRowCheck(ImplicitLocOpBuilder &b, Value row,
                               Value poolTiles) {
  getSourceTable(*this).buildRowCheck(b, row, poolTiles);
}

//===----------------------------------------------------------------------===//
// LastPagesOp
//===----------------------------------------------------------------------===//

Value LastPagesOp::buildNumRows(ImplicitLocOpBuilder &b) {
  return getSourceTable(*this).buildNumRows(b);
}

Value LastPagesOp::buildRowEnd(ImplicitLocOpBuilder &b, Value row) {
  IndexBuilder ib(b);
  TableOpInterface source = getSourceTable(*this);
  Value begin = source.buildRowBegin(b, row);
  Value hasPages = ib.lt(begin, source.buildRowEnd(b, row));
  return ib.select(hasPages, ib.add(row, 1), row);
}

Type LastPagesOp::getPageIdType() {
  return getSourceTable(*this).getPageIdType();
}

Value LastPagesOp::buildPageId(ImplicitLocOpBuilder &b, Value row,
                               Value position) {
  TableOpInterface source = getSourceTable(*this);
  Value last = IndexBuilder(b).sub(source.buildRowEnd(b, row), 1);
  return source.buildPageId(b, row, last);
}

Value LastPagesOp::buildLastPageLen(ImplicitLocOpBuilder &b, Value row) {
  return getSourceTable(*this).buildLastPageLen(b, row);
}

void LastPagesOp::buildRowCheck(ImplicitLocOpBuilder &b, Value row,
                                Value poolTiles) {
  getSourceTable(*this).buildRowCheck(b, row, poolTiles);
}

//===----------------------------------------------------------------------===//
// BlockTableOp
//===----------------------------------------------------------------------===//

Value BlockTableOp::buildNumRows(ImplicitLocOpBuilder &b) {
  return getSourceTable(*this).buildNumRows(b);
}

Value BlockTableOp::buildCapacity(ImplicitLocOpBuilder &b) {
  return buildSize(b, getIndices());
}

bool BlockTableOp::hasOnePositionPerRow() { return false; }

Value BlockTableOp::buildRowBegin(ImplicitLocOpBuilder &b, Value row) {
  return IndexBuilder(b).get(0);
}

Value BlockTableOp::buildRowEnd(ImplicitLocOpBuilder &b, Value row) {
  return buildLoad(b, getSizes(), IndexBuilder(b).get(kCountWord));
}

Type BlockTableOp::getPageIdType() {
  return getIndices().getType().getElementType();
}

Value BlockTableOp::buildPageId(ImplicitLocOpBuilder &b, Value row,
                                Value position) {
  return memref::LoadOp::create(b, getIndices(), position);
}

Value BlockTableOp::buildLastPageLen(ImplicitLocOpBuilder &b, Value row) {
  return buildLoad(b, getSizes(), IndexBuilder(b).get(kLastPageLenWord));
}

// The selection checks the row that it selects from.
void BlockTableOp::buildRowCheck(ImplicitLocOpBuilder &b, Value row,
                                 Value poolTiles) {}

//===----------------------------------------------------------------------===//
// TokenTableOp
//===----------------------------------------------------------------------===//

static int64_t getTokensPerPage(TokenTableOp op) {
  return op.getSource().getType().getPageSize();
}

Value TokenTableOp::buildNumRows(ImplicitLocOpBuilder &b) {
  return getSourceTable(*this).buildNumRows(b);
}

Value TokenTableOp::buildCapacity(ImplicitLocOpBuilder &b) {
  Value pages = getSourceTable(*this).buildCapacity(b);
  return IndexBuilder(b).mul(pages, getTokensPerPage(*this));
}

bool TokenTableOp::hasOnePositionPerRow() { return false; }

Value TokenTableOp::buildRowBegin(ImplicitLocOpBuilder &b, Value row) {
  Value page = getSourceTable(*this).buildRowBegin(b, row);
  return IndexBuilder(b).mul(page, getTokensPerPage(*this));
}

// An empty row ends at or before its beginning, whatever its last page holds.
Value TokenTableOp::buildRowEnd(ImplicitLocOpBuilder &b, Value row) {
  IndexBuilder ib(b);
  TableOpInterface source = getSourceTable(*this);
  Value last = ib.sub(source.buildRowEnd(b, row), 1);
  Value used = source.buildLastPageLen(b, row);
  return ib.add(ib.mul(last, getTokensPerPage(*this)), used);
}

Type TokenTableOp::getPageIdType() {
  return IntegerType::get(getContext(), 64);
}

Value TokenTableOp::buildPageId(ImplicitLocOpBuilder &b, Value row,
                                Value position) {
  IndexBuilder ib(b);
  int64_t size = getTokensPerPage(*this);
  TableOpInterface source = getSourceTable(*this);
  Value page =
      ib.fromInteger(source.buildPageId(b, row, ib.div(position, size)));
  // Saturate, so that a huge id cannot wrap round into the pool.
  if (source.getPageIdType() == getPageIdType())
    page = ib.min(page, std::numeric_limits<int64_t>::max() / size - 1);
  Value first = ib.mul(page, size);
  return ib.cast(ib.add(first, ib.rem(position, size)), getPageIdType());
}

Value TokenTableOp::buildLastPageLen(ImplicitLocOpBuilder &b, Value row) {
  return IndexBuilder(b).get(1);
}

void TokenTableOp::buildRowCheck(ImplicitLocOpBuilder &b, Value row,
                                 Value poolTiles) {
  getSourceTable(*this).buildRowCheck(b, row, poolTiles);
}
