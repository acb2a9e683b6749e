//===- RowsBuilder.cpp - Builds one op as a loop over rows ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "RowsBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::vortex;

static RankedTensorType getTensorType(ArrayRef<int64_t> tile, Type elementType,
                                      bool hasPageAxis) {
  SmallVector<int64_t> shape;
  if (hasPageAxis)
    shape.push_back(ShapedType::kDynamic);
  for (int64_t size : tile)
    if (size != 1)
      shape.push_back(size);
  return RankedTensorType::get(shape, elementType);
}

RowsBuilder::RowsBuilder(Operation *anchor, Value table, Domain domain,
                         ScheduleAttr schedule)
    : ImplicitLocOpBuilder(anchor->getLoc(), anchor), table(table),
      domain(domain) {
  Value walked = table;
  if (domain == Domain::Rows)
    walked = tile::RowTableOp::create(*this, table.getType(), table);
  else if (domain == Domain::LastPages)
    walked = tile::LastPagesOp::create(*this, table.getType(), table);
  else if (domain == Domain::Tokens)
    walked =
        tile::TokenTableOp::create(*this, getType<PageTableType>(1), table);
  rows = tile::RowsOp::create(*this, walked, schedule);
  setInsertionPointToEnd(rows.getBody());
}

Format RowsBuilder::getAccessFormat(VTensorType type) const {
  // In a `tile.row_table`, a row's position is its number.
  return domain == Domain::Rows ? Format::Ragged : type.getFormat();
}

Value RowsBuilder::getBuffer(Value vtensor) {
  InsertionGuard guard(*this);
  setInsertionPoint(rows);
  return tile::ToMemRefOp::create(*this, vtensor);
}

Value RowsBuilder::gather(Value vtensor) {
  auto type = cast<VTensorType>(vtensor.getType());
  return gather(vtensor, {type.getLines(), type.getColumns()});
}

Value RowsBuilder::gather(Value vtensor, ArrayRef<int64_t> shape,
                          int64_t shift) {
  auto type = cast<VTensorType>(vtensor.getType());
  auto op = tile::GatherOp::create(
      *this, getTensorType(shape, type.getElementType(), hasPageAxis(type)),
      getAccessFormat(type), getBuffer(vtensor), rows);
  op.setShift(shift);
  return op;
}

Value RowsBuilder::createEmpty(VTensorType type, Type elementType) {
  return createEmpty({type.getLines(), type.getColumns()}, elementType);
}

Value RowsBuilder::createEmpty(ArrayRef<int64_t> shape, Type elementType) {
  if (!numPages)
    numPages = arith::SubIOp::create(*this, rows.getTo(), rows.getFrom());
  return tensor::EmptyOp::create(
      *this, getTensorType(shape, elementType, /*hasPageAxis=*/true), numPages);
}

Value RowsBuilder::createSplat(VTensorType type, FloatAttr value) {
  Value empty = createEmpty(type, value.getType());
  Value element = arith::ConstantOp::create(*this, value);
  return linalg::FillOp::create(*this, element, empty).getResult(0);
}

void RowsBuilder::storeToPool(Value tiles, Value pool, Value firstLine) {
  tile::StoreOp::create(*this, Format::Paged, tiles, getBuffer(pool), rows,
                        firstLine);
}

Value RowsBuilder::storeResult(Value tiles, VTensorType type) {
  ImplicitLocOpBuilder outside(getLoc(), rows);
  Value buffer = tile::AllocOp::create(outside, type.getMemRefType(),
                                       type.getFormat(), table);
  tile::StoreOp::create(*this, Format::Ragged, tiles, buffer, rows);
  outside.setInsertionPointAfter(rows);
  return tile::ToVTensorOp::create(outside, type, buffer);
}
