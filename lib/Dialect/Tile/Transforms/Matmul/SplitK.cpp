//===- SplitK.cpp - Split a matmul's sum over several blocks --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "SplitK.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

/// The workspace, the status and the processors follow the scratch buffers.
static constexpr unsigned kNumTrailingArguments = 3;

static SignatureAttr getSignature(Operation *function) {
  return function->getAttrOfType<SignatureAttr>(SignatureAttr::kAttrName);
}

/// The shape of the saved matrix in the function's size symbols, or null.
static AffineMap getSavedShape(KernelOp kernel) {
  TypedValue<MemRefType> buffer =
      (*kernel.getOps<SaveOp>().begin()).getBuffer();
  SignatureAttr signature = getSignature(kernel->getParentOp());
  if (!signature || buffer.getType().getRank() != 2)
    return {};
  if (buffer.getType().hasStaticShape())
    return AffineMap::get(0, signature.getNumSymbols(),
                          getAffineConstantExprs(buffer.getType().getShape(),
                                                 kernel.getContext()),
                          kernel.getContext());

  SmallVector<AffineMapAttr> shapes;
  for (ParameterAttr parameter : signature.getParameters())
    shapes.append(isa<PageTableType>(parameter.getDeclared()) ? 3 : 1,
                  parameter.getShape());
  for (ScratchAttr scratch : signature.getScratch())
    shapes.push_back(scratch.getShape());
  auto argument = dyn_cast<BlockArgument>(buffer);
  if (!argument || argument.getArgNumber() >= shapes.size() ||
      !shapes[argument.getArgNumber()])
    return {};
  return shapes[argument.getArgNumber()].getValue();
}

bool tile::canSplitK(KernelOp kernel) { return bool(getSavedShape(kernel)); }

static Value addScratch(KernelOp kernel, MemRefType type, AffineMap shape) {
  auto function = cast<func::FuncOp>(kernel->getParentOp());
  MLIRContext *context = kernel.getContext();
  SignatureAttr old = getSignature(function);
  SmallVector<ScratchAttr> scratch(old.getScratch());
  scratch.push_back(ScratchAttr::get(context, type, AffineMapAttr::get(shape)));
  function->setAttr(SignatureAttr::kAttrName,
                    SignatureAttr::get(context, old.getParameters(),
                                       old.getTables(), old.getUses(),
                                       old.getTemporaries(), scratch));
  unsigned number = function.getNumArguments() - kNumTrailingArguments;
  (void)function.insertArgument(number, type, {}, kernel.getLoc());
  return function.getArgument(number);
}

KernelOp tile::splitK(KernelOp kernel, linalg::LinalgOp contraction,
                      int64_t partitions) {
  ImplicitLocOpBuilder b(contraction.getLoc(), kernel);
  Type f32 = b.getF32Type();
  Value saved = (*kernel.getOps<SaveOp>().begin()).getBuffer();
  SmallVector<int64_t> shape{partitions};
  llvm::append_range(shape, cast<MemRefType>(saved.getType()).getShape());
  Value partials = addScratch(kernel, MemRefType::get(shape, f32),
                              getSavedShape(kernel).insertResult(
                                  b.getAffineConstantExpr(partitions), 0));
  SmallVector<OpFoldResult> sizes =
      memref::getMixedSizes(b, b.getLoc(), partials);

  auto first = KernelOp::create(b);
  b.setInsertionPointToStart(first.getBody());
  IRMapping mapping;
  for (Value input : contraction.getDpsInputs())
    b.clone(*input.getDefiningOp(), mapping);
  Value zero = arith::ConstantOp::create(b, b.getF32FloatAttr(0));
  Value empty = tensor::EmptyOp::create(b, ArrayRef(sizes).drop_front(), f32);
  Value start = contraction.getDpsInits().front();
  mapping.map(start, linalg::FillOp::create(b, zero, empty).getResult(0));
  Value sums = b.clone(*contraction, mapping)->getResult(0);
  Value each =
      linalg::BroadcastOp::create(
          b, sums, tensor::EmptyOp::create(b, sizes, f32), ArrayRef<int64_t>{0})
          ->getResult(0);
  SaveOp::create(b, each, partials);

  b.setInsertionPoint(contraction);
  auto total = linalg::ReduceOp::create(
      b, LoadOp::create(b, partials).getValue(), start, ArrayRef<int64_t>{0},
      [](OpBuilder &inner, Location loc, ValueRange terms) {
        Value sum = arith::AddFOp::create(inner, loc, terms[0], terms[1]);
        linalg::YieldOp::create(inner, loc, sum);
      });
  IRRewriter rewriter(b.getContext());
  rewriter.replaceOp(contraction, total);
  (void)runRegionDCE(rewriter, kernel.getBodyRegion());
  kernel.removeConfigAttr();
  return first;
}
