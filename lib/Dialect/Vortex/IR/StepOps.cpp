//===- StepOps.cpp - Ops that append, select and attend -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "OpChecks.h"

using namespace mlir;
using namespace mlir::vortex;

static LogicalResult verifyTokens(AppendOp op) {
  VTensorType pool = op.getPool().getType();
  if (auto tiles = dyn_cast<VTensorType>(op.getTokens().getType())) {
    if (!tiles.isBatched() || tiles.isPacked())
      return op.emitOpError() << "expected a vtensor of tokens to be batched, "
                                 "with heads and strides, but got "
                              << tiles;
    return verifyTiles(op, "tokens", tiles, 1, pool.getColumns());
  }
  auto tokens = cast<RankedTensorType>(op.getTokens().getType());
  if (tokens.getRank() != 3 || !tokens.isDynamicDim(0) ||
      tokens.isDynamicDim(1) || tokens.getDimSize(2) != pool.getColumns() ||
      tokens.getEncoding() ||
      !isa<BFloat16Type, Float16Type, Float32Type, Float8E4M3FNType,
           Float8E5M2Type>(tokens.getElementType()))
    return op.emitOpError()
           << "expected tokens of type 'tensor<? x heads x "
           << pool.getColumns() << ">', in bf16, f16, f32 or fp8, but got "
           << tokens;
  return verifyBetween(op, "a number of heads", tokens.getDimSize(1), 1,
                       VTensorType::kMaxHeads);
}

LogicalResult AppendOp::verify() {
  return failure(
      // C1.
      failed(verifyPool(*this, getPool().getType())) ||
      // C2.
      failed(verifyTokens(*this)) ||
      // C3.
      failed(verifySlots(*this, getSlots().getType())));
}

static LogicalResult verifyOnePageSize(Operation *op, PageTableType table,
                                       TypeRange others) {
  for (Type other : others)
    if (other != table)
      return op->emitOpError()
             << "expected selections with the table's page size of "
             << table.getPageSize() << ", but got "
             << cast<PageTableType>(other).getPageSize();
  return success();
}

LogicalResult TopKOp::verify() {
  // C1.
  VTensorType scores = getScores().getType();
  if (scores.getLines() != 1 || scores.getColumns() != 1)
    return emitOpError() << "expected one score per page, but got "
                         << scores.getLines() << "x" << scores.getColumns()
                         << " tiles";
  // C2.
  if (failed(verifyCount(*this, "k", getK())) ||
      failed(verifyCount(*this, "keep_first", getKeepFirst())) ||
      failed(verifyCount(*this, "keep_last", getKeepLast())))
    return failure();
  // C3.
  if (float ratio = getRatio().convertToFloat();
      std::isnan(ratio) || ratio < 0 || ratio > 1)
    return emitOpError() << "expected a ratio between 0 and 1, but got "
                         << ratio;
  // C4.
  auto budgets = RankedTensorType::get({ShapedType::kDynamic},
                                       IntegerType::get(getContext(), 32));
  if (getBudgets() && getBudgets().getType() != budgets)
    return emitOpError() << "expected budgets of type " << budgets
                         << ", but got " << getBudgets().getType();
  // C5.
  return verifyOnePageSize(*this, getTable().getType(), {getType()});
}

LogicalResult UnionOp::verify() {
  // C1.
  return verifyOnePageSize(*this, getTable().getType(),
                           {getA().getType(), getB().getType(), getType()});
}

LogicalResult AttentionOp::verify() {
  VTensorType q = getQ().getType(), k = getK().getType(), v = getV().getType();
  auto verifyHeads = [&](TypedValue<VTensorType> result, int64_t columns) {
    return failure(result &&
                   (failed(verifyFormat(*this, "result", result.getType(),
                                        Format::Batched)) ||
                    failed(verifyTiles(*this, "a result", result.getType(),
                                       q.getLines(), columns))));
  };
  return failure(
      // C1.
      failed(verifyFormat(*this, "q", q, Format::Batched)) ||
      failed(verifyFormat(*this, "k", k, Format::Paged)) ||
      failed(verifyFormat(*this, "v", v, Format::Paged)) ||
      // C2.
      failed(verifyTokenLines(*this, k, getTable().getType())) ||
      failed(verifyTokenLines(*this, v, getTable().getType())) ||
      // C3.
      failed(verifySameColumns(*this, q, k)) ||
      // C4.
      failed(verifyHeads(getResult(), v.getColumns())) ||
      failed(verifyHeads(getLogSumExp(), 1)) ||
      // C5.
      failed(verifyScale(*this, getScaleAttr())));
}
