//===- RowReductions.cpp - Softmax and reduce along a row -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "FoldBuilder.h"
#include "Lowerings.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "vortex/Dialect/Vortex/IR/VortexOps.h"

using namespace mlir;
using namespace mlir::vortex;
using Named = FoldBuilder::Named;
using tile::IndexBuilder;

namespace {
/// Builds a loop over the pages (p), lines (i) and columns (j) of an op's `x`.
class AlongRow : public FoldBuilder {
public:
  template <typename OpTy>
  explicit AlongRow(OpTy op)
      : FoldBuilder(
            op, op.getTable(), Domain::Pages, op.getScheduleAttr(),
            {{'i', op.getType().getLines()}, {'j', op.getType().getColumns()}}),
        skipFirst(op.getSkipFirstAttr() ? op.getSkipFirstAttr().getInt() : 0),
        skipLast(op.getSkipLastAttr() ? op.getSkipLastAttr().getInt() : 0) {}

  /// Builds the first position of `row` that takes part, and how many do.
  std::pair<Value, Value> buildRange(Value row) {
    IndexBuilder ib(*this);
    Value begin = ib.add(
        tile::RowBeginOp::create(*this, getIndexType(), table, row).getResult(),
        skipFirst);
    Value end = ib.sub(
        tile::RowEndOp::create(*this, getIndexType(), table, row).getResult(),
        skipLast);
    return {begin, ib.max(ib.sub(end, begin), 0)};
  }

  /// Like `map`, but gives `otherwise` on the pages that are skipped.
  Named mapUnskipped(ArrayRef<Named> inputs, ElementFn compute, float otherwise,
                     Type element = {}) {
    if (skipFirst == 0 && skipLast == 0)
      return map("pij", inputs, compute, element);
    std::pair<Value, Value> range = buildRange(getRow());
    Value first = IndexBuilder(*this).sub(rows.getFrom(), range.first);
    auto computeMasked = [&](ImplicitLocOpBuilder &body, ValueRange elements) {
      IndexBuilder ib(body);
      Value index = ib.add(linalg::IndexOp::create(body, 0).getResult(), first);
      Value takesPart = ib.isInside(index, range.second),
            value = compute(body, elements);
      return ib.select(takesPart, value, buildFloat(body, otherwise));
    };
    return map("pij", inputs, computeMasked, element);
  }

private:
  int64_t skipFirst, skipLast;
};
} // namespace

void mlir::vortex::lowerRowReduction(ReduceOp op) {
  AlongRow b(op);
  ReduceKind kind = op.getKind();
  float identity = getIdentity(kind);
  auto getTerm = [&](ImplicitLocOpBuilder &body, ValueRange x) -> Value {
    return kind == ReduceKind::L2Norm ? arith::MulFOp::create(body, x[0], x[0])
                                      : x[0];
  };
  auto combine = [&](ImplicitLocOpBuilder &body, ValueRange x) {
    return buildCombination(body, body.getLoc(), kind, x[1], x[0]);
  };
  Named terms = b.mapUnskipped(b.read(op.getX(), "pij"), getTerm, identity);
  Named next = b.reduce(b.getRunning({"ij"}).front(), terms, combine);

  auto finish = [&](ImplicitLocOpBuilder &body, ValueRange arguments) {
    IndexBuilder ib(body);
    Value value = arguments[0], count = b.buildRange(arguments[1]).second;
    if (kind == ReduceKind::L2Norm)
      value = math::SqrtOp::create(body, value);
    if (kind == ReduceKind::Mean)
      value = arith::DivFOp::create(
          body, value,
          arith::SIToFPOp::create(body, body.getF32Type(),
                                  ib.cast(count, body.getI32Type())));
    Value isEmpty = ib.eq(count, 0);
    return SmallVector<Value>{ib.select(isEmpty, buildFloat(body, 0), value)};
  };
  auto merge = [&](ImplicitLocOpBuilder &body, ValueRange x) {
    return SmallVector<Value>{combine(body, x)};
  };
  op->replaceAllUsesWith(b.fold(next, identity, op.getType(), merge, finish));
}

// One loop finds each row's maximum and sum, and a second divides by them.
void mlir::vortex::lowerSoftmax(SoftmaxOp op) {
  float scale = op.getScale().convertToFloat();
  auto buildScaled = [&](ImplicitLocOpBuilder &body, ValueRange x) -> Value {
    return arith::MulFOp::create(body, x[0], buildFloat(body, scale));
  };
  AlongRow first(op);
  Named logits = first.mapUnskipped(first.read(op.getX(), "pij"), buildScaled,
                                    -std::numeric_limits<float>::infinity());
  SmallVector<Named> state = first.getRunning({"ij", "ij"});
  FoldBuilder::Weighted next = first.updateWeighted(state[0], state[1], logits);

  VTensorType type = op.getType();
  auto perRow = VTensorType::get(type.getLines(), type.getColumns(),
                                 first.getF32Type(), Format::Batched);
  auto finish = [](ImplicitLocOpBuilder &body, ValueRange whole) {
    return SmallVector<Value>{
        whole[0], arith::DivFOp::create(body, buildFloat(body, 1), whole[1])};
  };
  SmallVector<Value> totals =
      first.fold({next.maximum, next.sum}, {FoldBuilder::kNoMaximum, 0},
                 {perRow, perRow}, FoldBuilder::mergeWeighted, finish);

  AlongRow second(op);
  auto normalise = [&](ImplicitLocOpBuilder &body, ValueRange x) -> Value {
    return arith::MulFOp::create(
        body, FoldBuilder::weigh(body, {buildScaled(body, x), x[1]}), x[2]);
  };
  Named weights = second.mapUnskipped({second.read(op.getX(), "pij"),
                                       second.read(totals[0], "pij"),
                                       second.read(totals[1], "pij")},
                                      normalise, 0, type.getElementType());
  op.replaceAllUsesWith(second.storeResult(weights.tensor, type));
}
