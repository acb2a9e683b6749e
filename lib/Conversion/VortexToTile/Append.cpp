//===- Append.cpp - New tokens, as a copy from line to line ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Lowerings.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "vortex/Dialect/Tile/IR/TileOps.h"
#include "vortex/Dialect/Vortex/IR/VortexOps.h"

using namespace mlir;
using namespace mlir::vortex;

Value mlir::vortex::buildScale(ImplicitLocOpBuilder &b, Value scale) {
  if (!scale || scale.getType().isF32())
    return scale;
  ImplicitLocOpBuilder outside(
      b.getLoc(), b.getBlock()->getParent()->getParentOfType<tile::RowsOp>());
  Value memory = bufferization::ToBufferOp::create(
      outside, MemRefType::get({}, b.getF32Type()), scale, /*read_only=*/true);
  return tile::PeekOp::create(b, b.getF32Type(), memory, ValueRange());
}

/// Builds `lines / scale` in the element type `type`. The scale may be null.
static Value buildStoredLines(ImplicitLocOpBuilder &b, tile::RowsOp rows,
                              Value lines, Value scale, FloatType type) {
  auto source = cast<RankedTensorType>(lines.getType());
  Value count = arith::SubIOp::create(b, rows.getTo(), rows.getFrom());
  Value empty = tensor::EmptyOp::create(b, source.clone(type), count);
  AffineMap identity = b.getMultiDimIdentityMap(source.getRank());
  auto generic = linalg::GenericOp::create(
      b, empty.getType(), lines, empty, ArrayRef{identity, identity},
      SmallVector<utils::IteratorType>(source.getRank(),
                                       utils::IteratorType::parallel),
      [&](OpBuilder &body, Location loc, ValueRange elements) {
        Value element = elements.front();
        if (scale)
          element = arith::DivFOp::create(body, loc, widen(body, loc, element),
                                          scale);
        linalg::YieldOp::create(body, loc,
                                convertElement(body, loc, element, type));
      });
  return generic.getResult(0);
}

void mlir::vortex::lowerAppend(AppendOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  RankedTensorType tokens = op.getTokens().getType();
  VTensorType pool = op.getPool().getType();
  Value pages = tile::CompletedTableOp::create(
      b, b.getType<PageTableType>(pool.getLines()), op.getSlots(),
      b.getI64IntegerAttr(tokens.getDimSize(1)));
  Value table =
      tile::SlotLinesOp::create(b, b.getType<PageTableType>(1), pages);
  // Each token is a tile with a line for each head, so positions number lines.
  Value source = tile::PerRowOp::create(b, op.getTokens(), pages);
  Value target = tile::ToMemRefOp::create(b, op.getPool());
  auto rows = tile::RowsOp::create(b, table, op.getScheduleAttr());

  b.setInsertionPointToEnd(rows.getBody());
  SmallVector<int64_t> shape{ShapedType::kDynamic};
  if (pool.getColumns() != 1)
    shape.push_back(pool.getColumns());
  Value lines = tile::GatherOp::create(b, tokens.clone(shape), Format::Ragged,
                                       source, rows);
  lines = buildStoredLines(b, rows, lines, buildScale(b, op.getScale()),
                           cast<FloatType>(pool.getElementType()));
  tile::StoreOp::create(b, Format::Paged, lines, target, rows);
}
