//===- Repack.cpp - Align the lines of a matmul's operands ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Repack.h"

#include "Scratch.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

/// Builds a kernel that fills `to` from `from`, and with zeros past its edges.
static void buildCopy(ImplicitLocOpBuilder &b, Value from, Value to) {
  auto type = cast<MemRefType>(to.getType());
  SmallVector<OpFoldResult> sizes = memref::getMixedSizes(b, b.getLoc(), to);
  b.setInsertionPointToStart(KernelOp::create(b).getBody());
  Value empty = tensor::EmptyOp::create(b, sizes, type.getElementType());
  auto copy = linalg::GenericOp::create(
      b, empty.getType(), ValueRange(), empty,
      b.getMultiDimIdentityMap(type.getRank()),
      SmallVector<utils::IteratorType>(type.getRank(),
                                       utils::IteratorType::parallel),
      [&](OpBuilder &inner, Location loc, ValueRange) {
        SmallVector<Value> indices;
        for (int64_t axis : llvm::seq(type.getRank()))
          indices.push_back(linalg::IndexOp::create(inner, loc, axis));
        Value element =
            PeekOp::create(inner, loc, type.getElementType(), from, indices);
        linalg::YieldOp::create(inner, loc, element);
      });
  SaveOp::create(b, copy.getResult(0), to);
}

void tile::padSummedAxis(KernelOp kernel, linalg::LinalgOp contraction,
                         unsigned summed, int64_t size) {
  ImplicitLocOpBuilder b(contraction.getLoc(), kernel);
  for (OpOperand *input : contraction.getDpsInputOperands()) {
    TypedValue<MemRefType> buffer =
        input->get().getDefiningOp<LoadOp>().getBuffer();
    unsigned axis = contraction.getMatchingIndexingMap(input)
                        .getResultPosition(b.getAffineDimExpr(summed))
                        .value_or(0);
    SmallVector<int64_t> shape(buffer.getType().getShape());
    shape[axis] = size;
    AffineMap symbolic = getSymbolicShape(kernel, buffer)
                             .dropResult(axis)
                             .insertResult(b.getAffineConstantExpr(size), axis);
    Value padded = addScratch(
        kernel, MemRefType::get(shape, buffer.getType().getElementType()),
        symbolic);
    b.setInsertionPoint(kernel);
    buildCopy(b, buffer, padded);
    b.setInsertionPoint(contraction);
    input->set(LoadOp::create(b, padded));
  }
  IRRewriter rewriter(b.getContext());
  (void)runRegionDCE(rewriter, kernel.getBodyRegion());
}
