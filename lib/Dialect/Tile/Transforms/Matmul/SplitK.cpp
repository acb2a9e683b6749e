//===- SplitK.cpp - Split a matmul's sum over several blocks --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "SplitK.h"

#include "Scratch.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

static AffineMap getSavedShape(KernelOp kernel) {
  return getSymbolicShape(kernel,
                          (*kernel.getOps<SaveOp>().begin()).getBuffer());
}

bool tile::canSplitK(KernelOp kernel) {
  AffineMap shape = getSavedShape(kernel);
  return shape && shape.getNumResults() >= 2;
}

/// Adds the buffer of partial sums, whose first axis numbers the partitions.
static Value addPartials(ImplicitLocOpBuilder &b, KernelOp kernel, Type element,
                         int64_t partitions, int64_t mostRows) {
  SmallVector<OpFoldResult> sizes = memref::getMixedSizes(
      b, b.getLoc(), (*kernel.getOps<SaveOp>().begin()).getBuffer());
  AffineMap shape = getSavedShape(kernel);
  auto [count, symbol] = getRunTimePartitions(kernel);
  if (count) {
    sizes.insert(sizes.begin(), IndexBuilder(b).fromInteger(count));
    shape = shape.insertResult(symbol, 0);
  } else {
    sizes.insert(sizes.begin(), b.getIndexAttr(partitions));
    shape = shape.insertResult(b.getAffineConstantExpr(partitions), 0);
  }
  SmallVector<int64_t> room = decomposeMixedValues(sizes).first;
  if (ShapedType::isDynamic(mostRows))
    return addScratch(kernel, MemRefType::get(room, element), shape);

  unsigned rows = room.size() - 2;
  room[rows] = mostRows;
  shape = shape.dropResult(rows).insertResult(b.getAffineConstantExpr(mostRows),
                                              rows);
  return buildPackedView(
      b, addScratch(kernel, MemRefType::get(room, element), shape), sizes);
}

KernelOp tile::splitK(KernelOp kernel, linalg::LinalgOp contraction,
                      int64_t partitions, int64_t mostRows) {
  ImplicitLocOpBuilder b(contraction.getLoc(), kernel);
  Type type = getElementTypeOrSelf(contraction->getResult(0));
  Value partials = addPartials(b, kernel, type, partitions, mostRows);
  SmallVector<OpFoldResult> sizes =
      memref::getMixedSizes(b, b.getLoc(), partials);

  auto first = KernelOp::create(b);
  b.setInsertionPointToStart(first.getBody());
  IRMapping mapping;
  for (Value input : contraction.getDpsInputs())
    b.clone(*input.getDefiningOp(), mapping);
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(type));
  Value empty = tensor::EmptyOp::create(b, ArrayRef(sizes).drop_front(), type);
  Value start = contraction.getDpsInits().front();
  mapping.map(start, linalg::FillOp::create(b, zero, empty).getResult(0));
  Value sums = b.clone(*contraction, mapping)->getResult(0);
  Value each = linalg::BroadcastOp::create(
                   b, sums, tensor::EmptyOp::create(b, sizes, type),
                   ArrayRef<int64_t>{0})
                   ->getResult(0);
  SaveOp::create(b, each, partials);

  b.setInsertionPoint(contraction);
  auto total = linalg::ReduceOp::create(
      b, LoadOp::create(b, partials).getValue(), start, ArrayRef<int64_t>{0},
      [](OpBuilder &inner, Location loc, ValueRange terms) {
        Value sum = ArithBuilder(inner, loc).add(terms[0], terms[1]);
        linalg::YieldOp::create(inner, loc, sum);
      });
  IRRewriter rewriter(b.getContext());
  rewriter.replaceOp(contraction, total);
  (void)runRegionDCE(rewriter, kernel.getBodyRegion());
  kernel.removeConfigAttr();
  first.setPartitionsParameterAttr(
      cast_or_null<IntegerAttr>(kernel.removePartitionsParameterAttr()));
  return first;
}
