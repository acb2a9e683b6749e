//===- MatmulTypes.cpp - The types that a matmul multiplies in ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "vortex/Dialect/Tile/Utils/MatmulTypes.h"

#include "mlir/IR/TypeUtilities.h"
#include "vortex/Dialect/Tile/Utils/Contraction.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

std::optional<MatmulTypes> MatmulTypes::get(linalg::LinalgOp op) {
  Type lhs = getElementTypeOrSelf(op->getOperand(0));
  Type rhs = getElementTypeOrSelf(op->getOperand(1));
  if (isSumOfIntegerProducts(op)) {
    if (!lhs.isInteger(8) || !rhs.isInteger(8))
      return std::nullopt;
    return MatmulTypes{lhs, rhs, lhs};
  }

  auto asked = op->getAttrOfType<TypeAttr>(kStageTypeAttrName);
  Type stage = asked ? asked.getValue() : Type();
  MLIRContext *context = op.getContext();
  Type tf32 = FloatTF32Type::get(context);
  if (lhs.isF32() || rhs.isF32())
    return MatmulTypes{
        lhs, rhs,
        stage == tf32 || roundsToTF32(op) ? tf32 : Float32Type::get(context)};
  // Sums of fp8 products are coarser than those of any stage type.
  if (lhs.isFloat(8) && rhs.isFloat(8) && (!stage || stage.isFloat(8)))
    return MatmulTypes{lhs, rhs, lhs};
  // tf32 has the range of bf16 and the precision of f16.
  Type half = getMmaOperandType(op);
  return MatmulTypes{lhs, rhs, half ? half : tf32};
}

Type MatmulTypes::getStaged(Type input, bool wgmma) const {
  if (factor.isTF32() || factor.isF32())
    return Float32Type::get(input.getContext());
  return wgmma && widensBytes() ? factor : input;
}

int64_t MatmulTypes::getMmaDepth(bool wgmma) const {
  if (usesFma())
    return 1;
  if (factor.isTF32())
    return 8;
  return factor.isInteger(8) || (isFp8() && wgmma) ? 32 : 16;
}
