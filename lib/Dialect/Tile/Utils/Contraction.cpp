//===- Contraction.cpp - Contractions and the tensor cores ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "vortex/Dialect/Tile/Utils/Contraction.h"
#include "vortex/Dialect/Tile/Utils/TF32.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

// Upstream's `isaContractionOpInterface` looks through any unary op, such as an
// `exp`, so it cannot say that the body is an MMA.
template <typename AddOp, typename MulOp, typename ExtOp>
static bool matchSumOfProducts(linalg::LinalgOp op, Type sumType) {
  if (op.getNumDpsInputs() != 2 || op.getNumDpsInits() != 1 ||
      op.getNumReductionLoops() == 0)
    return false;
  Block *body = op.getBlock();
  auto sum = body->getTerminator()->getOperand(0).getDefiningOp<AddOp>();
  if (!sum || sum.getType() != sumType ||
      !llvm::is_contained(sum->getOperands(), body->getArgument(2)))
    return false;
  Value term =
      sum.getLhs() == body->getArgument(2) ? sum.getRhs() : sum.getLhs();
  auto product = term.getDefiningOp<MulOp>();
  if (!product)
    return false;
  SmallVector<Value, 2> factors;
  bool rounds = llvm::any_of(product->getOperands(), matchTF32Rounding);
  for (Value factor : product->getOperands()) {
    if (Value exact = matchTF32Rounding(factor)) {
      factors.push_back(exact);
      continue;
    }
    Operation *cast = factor.getDefiningOp();
    // Every float type that is multiplied holds an i8 exactly.
    bool widens = isa_and_present<ExtOp>(cast) ||
                  (isa_and_present<arith::SIToFPOp>(cast) &&
                   cast->getOperand(0).getType().isInteger(8));
    if (rounds && !widens)
      return false;
    factors.push_back(widens ? cast->getOperand(0) : factor);
  }
  return llvm::is_contained(factors, body->getArgument(0)) &&
         llvm::is_contained(factors, body->getArgument(1));
}

bool tile::isSumOfProducts(linalg::LinalgOp op) {
  return matchSumOfProducts<arith::AddFOp, arith::MulFOp, arith::ExtFOp>(
      op, Float32Type::get(op.getContext()));
}

bool tile::roundsToTF32(linalg::LinalgOp op) {
  return llvm::any_of(
      op.getBlock()->getOps<arith::MulFOp>(), [](arith::MulFOp product) {
        return llvm::any_of(product->getOperands(), matchTF32Rounding);
      });
}

bool tile::isSumOfIntegerProducts(linalg::LinalgOp op) {
  return matchSumOfProducts<arith::AddIOp, arith::MulIOp, arith::ExtSIOp>(
      op, IntegerType::get(op.getContext(), 32));
}

std::optional<MatrixLoops> MatrixLoops::get(ArrayRef<AffineMap> maps,
                                            ArrayRef<int64_t> sizes) {
  std::optional<ContractionLoops> loops = ContractionLoops::get(maps);
  if (!loops)
    return std::nullopt;
  std::array<std::optional<unsigned>, 2> inner;
  unsigned inputN = 0;
  for (unsigned axis : llvm::seq(maps[2].getNumResults())) {
    unsigned loop = maps[2].getDimPosition(axis);
    for (unsigned input : {0, 1}) {
      if (sizes[loop] != 1 && llvm::is_contained(loops->free[input], loop)) {
        inner[input] = loop;
        inputN = input;
      }
    }
  }
  std::optional<unsigned> m = inner[1 - inputN], n = inner[inputN];
  if (!m || !n)
    return std::nullopt;
  return MatrixLoops{*m, *n, loops->summed, inputN};
}

Type tile::getMmaOperandType(linalg::LinalgOp op) {
  Type wide;
  for (Value input : op.getDpsInputs()) {
    Type type = getElementTypeOrSelf(input);
    if (isa<Float8E4M3FNType, Float8E5M2Type>(type) || type.isInteger(8))
      continue;
    if (!isa<BFloat16Type, Float16Type>(type) || (wide && wide != type))
      return {};
    wide = type;
  }
  return wide ? wide : Float16Type::get(op.getContext());
}

std::optional<ContractionLoops>
ContractionLoops::get(ArrayRef<AffineMap> maps) {
  ContractionLoops loops{};
  unsigned numSummed = 0;
  for (unsigned loop : llvm::seq(maps[0].getNumDims())) {
    bool inLhs = maps[0].isFunctionOfDim(loop);
    bool inRhs = maps[1].isFunctionOfDim(loop);
    if (!maps[2].isFunctionOfDim(loop)) {
      if (!inLhs || !inRhs)
        return std::nullopt;
      loops.summed = loop;
      ++numSummed;
    } else if (inLhs != inRhs) {
      loops.free[inRhs].push_back(loop);
    }
  }
  if (numSummed != 1)
    return std::nullopt;
  return loops;
}

std::optional<MmaPlan> MmaPlan::get(ArrayRef<AffineMap> maps,
                                    ArrayRef<int64_t> sizes) {
  std::optional<ContractionLoops> loops = ContractionLoops::get(maps);
  if (!loops || sizes[loops->summed] < kK)
    return std::nullopt;
  auto getExtent = [&](unsigned input) {
    int64_t extent = 1;
    for (unsigned loop : loops->free[input])
      extent *= sizes[loop];
    return extent;
  };
  unsigned larger = getExtent(1) > getExtent(0);
  for (unsigned a : {larger, 1 - larger})
    for (unsigned n : loops->free[1 - a])
      if (getExtent(a) >= kM && sizes[n] >= kN)
        return MmaPlan{a, loops->free[a], n, loops->summed};
  return std::nullopt;
}

// Lane 4g + t holds rows g and g + 8 of A and of the accumulator, column g of
// B, columns 2t and 2t + 1 of the accumulator, and a quarter of K.
Layout MmaPlan::getLoopLayout(Operand operand, ArrayRef<int64_t> sizes,
                              int64_t run) const {
  Layout layout(sizes.size());
  if (operand == Operand::B) {
    layout[n] = AxisLayout::get(8, 4, 1);
  } else {
    int64_t stride = 4;
    for (unsigned loop : llvm::reverse(m)) {
      int64_t lanes = std::min(sizes[loop], kWarpLanes / stride);
      layout[loop] = AxisLayout::get(lanes, stride, 1);
      stride *= lanes;
    }
  }
  if (operand == Operand::Accumulator)
    layout[n] = AxisLayout::get(4, 1, 2);
  else
    layout[k] = AxisLayout::get(4, 1, std::min(run, sizes[k] / 4));
  return layout;
}
