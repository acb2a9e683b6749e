//===- PoolWrites.cpp - Ops that write to a pool --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Lowerings.h"

#include "Elements.h"
#include "RowsBuilder.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::vortex;
using Domain = RowsBuilder::Domain;
using Named = RowsBuilder::Named;

/// Builds a loop over the tiles of an op's pool.
template <typename OpTy>
static RowsBuilder buildLoop(OpTy op, Domain domain) {
  return {op, op.getTable(), domain,
          RowsBuilder::getAxesOf(op.getPool().getType()), op.getScheduleAttr()};
}

void mlir::vortex::lower(StoreOp op) {
  RowsBuilder b = buildLoop(op, Domain::Pages);
  Named tiles = b.map("pij", b.readBroadcast(op.getValue()), takeFirst,
                      op.getPool().getType().getElementType());
  b.storeToPool(tiles, op.getPool());
}

template <typename OpTy>
static void buildFill(RowsBuilder &b, OpTy op, Value firstLine = {}) {
  auto type = cast<FloatType>(op.getPool().getType().getElementType());
  b.storeToPool(b.splat("pij", roundConstant(op.getValue(), type)),
                op.getPool(), firstLine);
}

void mlir::vortex::lower(FillOp op) {
  RowsBuilder b = buildLoop(op, Domain::Pages);
  buildFill(b, op);
}

void mlir::vortex::lower(FillTailOp op) {
  RowsBuilder b = buildLoop(op, Domain::LastPages);
  Value used = tile::LastPageLenOp::create(b, b.getIndexType(), op.getTable(),
                                           b.getRow());
  buildFill(b, op, used);
}

// A copy from line to line. Positions number the lines of a tensor of tokens,
// or the tiles of a vtensor.
void mlir::vortex::lower(AppendOp op) {
  ImplicitLocOpBuilder outside(op.getLoc(), op);
  VTensorType pool = op.getPool().getType();
  Value tokens = op.getTokens();
  auto tiles = dyn_cast<VTensorType>(tokens.getType());
  int64_t heads = tiles ? tiles.getHeads()
                        : cast<ShapedType>(tokens.getType()).getDimSize(1);
  Value pages = tile::CompletedTableOp::create(
      outside, outside.getType<PageTableType>(pool.getLines()), op.getSlots(),
      outside.getI64IntegerAttr(heads));
  Value table = tile::SlotLinesOp::create(
      outside, outside.getType<PageTableType>(1), pages);
  Value source =
      tiles ? tile::ToMemRefOp::create(outside, tokens).getResult()
            : tile::PerRowOp::create(outside, tokens, pages).getResult();

  RowsBuilder b(op, table, Domain::Pages, {{'j', pool.getColumns()}},
                op.getScheduleAttr());
  Named lines = b.readRagged(source, "pj");
  Value scale = b.readScale(op.getScale());
  auto divide = [&](ImplicitLocOpBuilder &body, ValueRange x) -> Value {
    return arith::DivFOp::create(body, x[0], scale);
  };
  b.storeToPool(scale ? b.map("pj", lines, divide, pool.getElementType())
                      : b.copy("pj", lines, pool.getElementType()),
                op.getPool());
}
