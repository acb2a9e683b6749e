//===- NarrowFactors.cpp - Factors that 16 bits hold exactly --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Lowerings.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::vortex;

/// Whether `narrow` holds the result of a scalar op, if it holds the values in
/// `exact`. Such an op only chooses among them, or changes a sign.
static bool staysExact(Operation &op, FloatType narrow,
                       const DenseSet<Value> &exact) {
  if (APFloat constant(0.0F); matchPattern(&op, m_ConstantFloat(&constant))) {
    bool losesInfo = true;
    constant.convert(narrow.getFloatSemantics(), APFloat::rmNearestTiesToEven,
                     &losesInfo);
    return !losesInfo;
  }
  return isa<arith::MaximumFOp, arith::MaxNumFOp, arith::MinimumFOp,
             arith::MinNumFOp, arith::NegFOp, arith::SelectOp, math::AbsFOp,
             math::ClampFOp, math::CopySignOp>(op) &&
         llvm::all_of(op.getOperands().drop_front(isa<arith::SelectOp>(op)),
                      [&](Value operand) { return exact.contains(operand); });
}

static void narrowTo(Block &block, FloatType narrow) {
  DenseSet<Value> exact;
  auto isNarrow = [&](Value value) {
    auto type = dyn_cast<VTensorType>(value.getType());
    return type && type.getElementType() == narrow;
  };
  auto meetsNarrow = [&](Operation *user) {
    return isa<GemmOp>(user) && llvm::any_of(user->getOperands(), isNarrow);
  };
  for (MapOp map : block.getOps<MapOp>()) {
    VTensorType type = map.getType();
    if (!type.isBatched() || !type.getElementType().isF32())
      continue;
    Block &body = map.getBody().front();
    for (auto [input, element] :
         llvm::zip_equal(map.getInputs(), body.getArguments()))
      if (isNarrow(input) || exact.contains(input))
        exact.insert(element);
    for (Operation &op : body.without_terminator())
      if (staysExact(op, narrow, exact))
        exact.insert(op.getResult(0));
    if (!exact.contains(body.getTerminator()->getOperand(0)))
      continue;
    exact.insert(map.getResult());
    if (llvm::any_of(map->getUsers(), meetsNarrow) &&
        llvm::all_of(map->getUsers(), llvm::IsaPred<GemmOp, MapOp>))
      map.getResult().setType(VTensorType::get(
          type.getLines(), type.getColumns(), narrow, Format::Batched));
  }
}

void mlir::vortex::narrowFactors(Block &block) {
  Builder b(block.getParentOp());
  for (FloatType narrow : {b.getBF16Type(), b.getF16Type()})
    narrowTo(block, narrow);
}
