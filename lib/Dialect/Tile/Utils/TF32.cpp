//===- TF32.cpp - Rounding to tf32 ----------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "vortex/Dialect/Tile/Utils/TF32.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::vortex;

static constexpr int32_t kDroppedBits = 13, kUnit = 1 << kDroppedBits;
static constexpr int32_t kBelowHalf = kUnit / 2 - 1;

Value tile::buildTF32Rounding(ImplicitLocOpBuilder &b, Value value) {
  Type integer = b.getI32Type();
  if (auto vector = dyn_cast<VectorType>(value.getType()))
    integer = vector.clone(integer);
  auto get = [&](int64_t number) {
    return createScalarOrSplatConstant(b, b.getLoc(), integer,
                                       APInt(32, number, /*isSigned=*/true));
  };
  Value bits = arith::BitcastOp::create(b, integer, value);
  Value kept = arith::ShRUIOp::create(b, bits, get(kDroppedBits));
  Value isOdd = arith::AndIOp::create(b, kept, get(1));
  Value half = arith::AddIOp::create(b, isOdd, get(kBelowHalf));
  bits = arith::AddIOp::create(b, bits, half);
  bits = arith::AndIOp::create(b, bits, get(-kUnit));
  Value rounded = arith::BitcastOp::create(b, value.getType(), bits);
  Value isNaN =
      arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, value, value);
  return arith::SelectOp::create(b, isNaN, value, rounded);
}

Value tile::matchTF32Rounding(Value rounded) {
  auto select = rounded.getDefiningOp<arith::SelectOp>();
  if (!select || !rounded.getType().isF32())
    return {};
  Value value = select.getTrueValue();
  auto isNaN = select.getCondition().getDefiningOp<arith::CmpFOp>();
  if (!isNaN || isNaN.getPredicate() != arith::CmpFPredicate::UNO ||
      isNaN.getLhs() != value || isNaN.getRhs() != value)
    return {};

  APInt dropped, one, belowHalf, mask;
  auto bits = m_Op<arith::BitcastOp>(matchers::m_Val(value));
  auto kept = m_Op<arith::ShRUIOp>(bits, m_ConstantInt(&dropped));
  auto isOdd = m_Op<arith::AndIOp>(kept, m_ConstantInt(&one));
  auto half = m_Op<arith::AddIOp>(isOdd, m_ConstantInt(&belowHalf));
  auto cut = m_Op<arith::AndIOp>(m_Op<arith::AddIOp>(bits, half),
                                 m_ConstantInt(&mask));
  if (matchPattern(select.getFalseValue(), m_Op<arith::BitcastOp>(cut)) &&
      dropped == kDroppedBits && one.isOne() && belowHalf == kBelowHalf &&
      mask.getSExtValue() == -kUnit)
    return value;
  return {};
}
