//===- Repack.cpp - Copy operands into a form that can be staged ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Repack.h"

#include "Scratch.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "vortex/Dialect/Tile/IR/StageRing.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

namespace {
/// How an input's copy differs from it.
struct Repacking {
  Repacking(linalg::LinalgOp contraction, OpOperand &input,
            const MatmulProblem &problem, bool wgmma);

  bool isNeeded() const {
    return transposes || multiple != 1 ||
           element != buffer.getType().getElementType();
  }

  TypedValue<MemRefType> buffer;
  Type element;
  /// Whether the last two axes change places.
  bool transposes;
  /// The copy's axis K, and the multiple that it is padded to.
  unsigned summed;
  int64_t multiple = 1;
};
} // namespace

Repacking::Repacking(linalg::LinalgOp contraction, OpOperand &input,
                     const MatmulProblem &problem, bool wgmma)
    : buffer(input.get().getDefiningOp<LoadOp>().getBuffer()),
      element(
          problem.types.getStaged(getElementTypeOrSelf(input.get()), wgmma)) {
  AffineMap map = contraction.getMatchingIndexingMap(&input);
  unsigned last = map.getNumResults() - 1;
  bool isKByN = linalg::isReductionIterator(
      contraction.getIteratorTypesArray()[map.getDimPosition(last - 1)]);
  transposes = isKByN && !problem.stagesKByN(wgmma);
  summed = isKByN && !transposes ? last - 1 : last;

  // Lines are staged in whole pieces. A padded one is whole cache lines, which
  // TMA reads fastest. Both inputs keep the same K.
  int64_t bytes = problem.types.getNarrowestBytes(wgmma);
  int64_t k = problem.sizes.k;
  if (ShapedType::isDynamic(k) || k % (StageRing::kPieceBytes / bytes) != 0)
    multiple = StageRing::kMaxPanelBytes / bytes;
}

bool tile::mayFailToRepack(KernelOp kernel, linalg::LinalgOp contraction,
                           const MatmulProblem &problem) {
  for (OpOperand *input : contraction.getDpsInputOperands()) {
    for (bool wgmma : {false, true}) {
      Repacking plan(contraction, *input, problem, wgmma);
      if (plan.isNeeded() && !getSymbolicShape(kernel, plan.buffer))
        return true;
    }
  }
  return false;
}

template <typename T>
static void swapLastTwo(SmallVectorImpl<T> &list) {
  std::swap(list[list.size() - 2], list.back());
}

static AffineMap transpose(AffineMap map) {
  SmallVector<AffineExpr> axes(map.getResults());
  swapLastTwo(axes);
  return AffineMap::get(map.getNumDims(), map.getNumSymbols(), axes,
                        map.getContext());
}

/// Builds the kernel that fills `to`, which has `sizes`. With `splitsK`, it has
/// two axes for K.
static void buildCopy(ImplicitLocOpBuilder &b, const Repacking &plan, Value to,
                      ArrayRef<OpFoldResult> sizes, bool splitsK) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(KernelOp::create(b).getBody());
  Value empty = tensor::EmptyOp::create(b, sizes, plan.element);
  AffineMap identity = b.getMultiDimIdentityMap(sizes.size());
  SmallVector<AffineMap> maps;
  SmallVector<Value> inputs;
  if (plan.multiple == 1) {
    maps.push_back(plan.transposes ? transpose(identity) : identity);
    inputs.push_back(LoadOp::create(b, plan.buffer));
  }
  maps.push_back(identity);

  // A peek gives zeros past the edges.
  auto buildPeek = [&](ImplicitLocOpBuilder inner) -> Value {
    IndexBuilder ib(inner);
    SmallVector<Value> indices;
    for (size_t axis : llvm::seq(sizes.size()))
      indices.push_back(linalg::IndexOp::create(inner, axis));
    if (splitsK) {
      Value *k = &indices[plan.summed];
      k[0] = ib.add(ib.mul(k[0], plan.multiple), k[1]);
      indices.erase(k + 1);
    }
    if (plan.transposes)
      swapLastTwo(indices);
    return PeekOp::create(inner, getElementTypeOrSelf(plan.buffer), plan.buffer,
                          indices);
  };
  auto copy = linalg::GenericOp::create(
      b, empty.getType(), inputs, empty, maps,
      SmallVector<utils::IteratorType>(sizes.size(),
                                       utils::IteratorType::parallel),
      [&](OpBuilder &inner, Location loc, ValueRange elements) {
        Value element =
            inputs.empty() ? buildPeek({loc, inner}) : elements.front();
        linalg::YieldOp::create(inner, loc,
                                convertScalarToDtype(inner, loc, element,
                                                     plan.element,
                                                     /*isUnsignedCast=*/false));
      });
  SaveOp::create(b, copy.getResult(0), to);
}

/// Views `buffer` as a packed memref of `sizes`.
static Value buildView(ImplicitLocOpBuilder &b, Value buffer,
                       ArrayRef<OpFoldResult> sizes) {
  SmallVector<OpFoldResult> strides(sizes.size());
  Value stride = IndexBuilder(b).get(1);
  for (size_t axis : llvm::reverse(llvm::seq(sizes.size()))) {
    strides[axis] = getAsOpFoldResult(stride);
    stride = IndexBuilder(b).mul(
        stride, getValueOrCreateConstantIndexOp(b, b.getLoc(), sizes[axis]));
  }
  auto type = MemRefType::get(decomposeMixedValues(sizes).first,
                              getElementTypeOrSelf(buffer));
  return memref::ReinterpretCastOp::create(b, type, buffer, b.getIndexAttr(0),
                                           sizes, strides);
}

/// Returns the buffer that holds the copy.
static Value repack(KernelOp kernel, const Repacking &plan, Location loc) {
  ImplicitLocOpBuilder b(loc, kernel);
  AffineMap symbolic = getSymbolicShape(kernel, plan.buffer);
  SmallVector<AffineExpr> shape(symbolic.getResults());
  SmallVector<OpFoldResult> sizes = memref::getMixedSizes(b, loc, plan.buffer);
  if (plan.transposes) {
    swapLastTwo(shape);
    swapLastTwo(sizes);
  }

  IndexBuilder ib(b);
  bool splitsK = isa<Value>(sizes[plan.summed]);
  Value runs =
      ib.ceilDiv(getValueOrCreateConstantIndexOp(b, loc, sizes[plan.summed]),
                 plan.multiple);
  sizes[plan.summed] = getAsOpFoldResult(ib.mul(runs, plan.multiple));
  SmallVector<OpFoldResult> stored = sizes;
  AffineExpr depth = shape[plan.summed];
  if (splitsK) {
    // A signature can divide a symbol but not multiply it, so in the workspace
    // a dynamic K is two axes.
    int64_t divisor = plan.multiple;
    if (auto quotient = dyn_cast<AffineBinaryOpExpr>(depth)) {
      depth = quotient.getLHS();
      divisor *= cast<AffineConstantExpr>(quotient.getRHS()).getValue();
    }
    shape[plan.summed] = b.getAffineConstantExpr(plan.multiple);
    shape.insert(&shape[plan.summed], depth.ceilDiv(divisor));
    stored[plan.summed] = b.getIndexAttr(plan.multiple);
    stored.insert(&stored[plan.summed], runs);
  } else {
    shape[plan.summed] = depth.ceilDiv(plan.multiple) * plan.multiple;
  }

  Value copy = addScratch(
      kernel, MemRefType::get(decomposeMixedValues(stored).first, plan.element),
      AffineMap::get(0, symbolic.getNumSymbols(), shape, b.getContext()));
  buildCopy(b, plan, copy, stored, splitsK);
  return splitsK ? buildView(b, copy, sizes) : copy;
}

linalg::LinalgOp tile::repackOperands(KernelOp kernel,
                                      linalg::LinalgOp contraction,
                                      const MatmulProblem &problem,
                                      const MatmulConfig &config) {
  ImplicitLocOpBuilder b(contraction.getLoc(), contraction);
  SmallVector<Value> inputs = contraction.getDpsInputs();
  SmallVector<AffineMap> maps = contraction.getIndexingMapsArray();
  for (OpOperand *input : contraction.getDpsInputOperands()) {
    Repacking plan(contraction, *input, problem, config.usesWgmma());
    if (!plan.isNeeded())
      continue;
    unsigned index = input->getOperandNumber();
    inputs[index] = LoadOp::create(b, repack(kernel, plan, b.getLoc()));
    if (plan.transposes)
      maps[index] = transpose(maps[index]);
  }
  if (inputs == contraction.getDpsInputs())
    return contraction;

  Value init = contraction.getDpsInits().front();
  auto repacked = linalg::GenericOp::create(
      b, init.getType(), inputs, init, maps,
      contraction.getIteratorTypesArray(),
      [](OpBuilder &inner, Location loc, ValueRange elements) {
        auto widen = [&](Value element) {
          return convertScalarToDtype(inner, loc, element,
                                      elements[2].getType(),
                                      /*isUnsignedCast=*/false);
        };
        Value lhs = widen(elements[0]), rhs = widen(elements[1]);
        ArithBuilder arith(inner, loc);
        linalg::YieldOp::create(inner, loc,
                                arith.add(elements[2], arith.mul(lhs, rhs)));
      });
  IRRewriter rewriter(b.getContext());
  rewriter.replaceOp(contraction, repacked);
  (void)runRegionDCE(rewriter, kernel.getBodyRegion());
  return repacked;
}
