//===- Scratch.cpp - Workspace for a matmul's own temporaries -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Scratch.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

/// The workspace, the status and the processors follow the scratch buffers.
static constexpr unsigned kNumTrailingArguments = 3;

static SignatureAttr getSignature(Operation *function) {
  return function->getAttrOfType<SignatureAttr>(SignatureAttr::kAttrName);
}

AffineMap tile::getSymbolicShape(KernelOp kernel,
                                 TypedValue<MemRefType> buffer) {
  SignatureAttr signature = getSignature(kernel->getParentOp());
  if (!signature)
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

Value tile::addScratch(KernelOp kernel, MemRefType type, AffineMap shape) {
  auto function = cast<func::FuncOp>(kernel->getParentOp());
  MLIRContext *context = kernel.getContext();
  SignatureAttr old = getSignature(function);
  SmallVector<ScratchAttr> scratch(old.getScratch());
  scratch.push_back(ScratchAttr::get(context, type, AffineMapAttr::get(shape),
                                     /*contents=*/{}));
  function->setAttr(SignatureAttr::kAttrName,
                    SignatureAttr::get(context, old.getParameters(),
                                       old.getTables(), old.getUses(),
                                       old.getTemporaries(), scratch));
  unsigned number = function.getNumArguments() - kNumTrailingArguments;
  (void)function.insertArgument(number, type, {}, kernel.getLoc());
  return function.getArgument(number);
}
