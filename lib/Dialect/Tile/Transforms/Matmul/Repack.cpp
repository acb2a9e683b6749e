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
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "vortex/Dialect/Tile/IR/StageRing.h"
#include "vortex/Dialect/Tile/Utils/Contraction.h"
#include "vortex/Dialect/Tile/Utils/TF32.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

namespace {
/// How an input's copy differs from it.
struct Repacking {
  Repacking(linalg::LinalgOp contraction, OpOperand &input,
            const MatmulProblem &problem, bool wgmma);

  bool isAlwaysNeeded() const {
    return rounds || transposes || multiple != 1 ||
           element != buffer.getType().getElementType();
  }
  bool isNeeded() const { return isAlwaysNeeded() || run != 1; }

  TypedValue<MemRefType> buffer;
  Type element;
  /// Whether it is rounded to tf32, which only TMA does on the way.
  bool rounds;
  /// Whether the last two axes change places.
  bool transposes;
  /// The copy's axis K, and the multiple that a static one is padded to.
  unsigned summed;
  int64_t multiple = 1;
  /// The multiple that lines of a dynamic length are padded to. The copy is
  /// then longer than its loop, as if the zeros past its edge were stored.
  int64_t run = 1;
};
} // namespace

Repacking::Repacking(linalg::LinalgOp contraction, OpOperand &input,
                     const MatmulProblem &problem, bool wgmma)
    : buffer(input.get().getDefiningOp<LoadOp>().getBuffer()),
      element(
          problem.types.getStaged(getElementTypeOrSelf(input.get()), wgmma)),
      rounds(!wgmma && buffer.getType().getElementType().isF32() &&
             roundsToTF32(contraction)) {
  AffineMap map = contraction.getMatchingIndexingMap(&input);
  unsigned last = map.getNumResults() - 1;
  bool startsWithK = linalg::isReductionIterator(
      contraction.getIteratorTypesArray()[map.getDimPosition(last - 1)]);
  bool isRight = map.getResults().back() ==
                 contraction.getIndexingMapsArray().back().getResults().back();
  transposes = startsWithK && !(isRight && problem.stagesKByN(wgmma));
  summed = startsWithK && !transposes ? last - 1 : last;

  // Lines are staged in whole pieces. A padded one is whole cache lines, which
  // TMA reads fastest. Both inputs keep the same static K.
  int64_t bytes = problem.types.getNarrowestBytes(wgmma);
  int64_t k = problem.sizes.k;
  if (ShapedType::isStatic(k) && k % (StageRing::kPieceBytes / bytes) != 0)
    multiple = StageRing::kMaxPanelBytes / bytes;
  if (buffer.getType().isDynamicDim(transposes ? last - 1 : last))
    run = StageRing::kMaxPanelBytes * 8 / element.getIntOrFloatBitWidth();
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

/// A warp's tile has short lines, so that its loads down the columns and its
/// stores along them both cover whole sectors.
static ScheduleAttr getTransposeSchedule(MLIRContext *context,
                                         const Repacking &plan,
                                         ArrayRef<OpFoldResult> sizes) {
  constexpr int64_t kSectorBits = 256, kLines = 32;
  SmallVector<int64_t> tile(sizes.size(), 1);
  tile[plan.summed - 1] = kLines;
  tile.back() = kSectorBits / plan.element.getIntOrFloatBitWidth();
  SmallVector<int64_t> listed;
  for (auto [size, part] : llvm::zip_equal(sizes, tile))
    if (!isOneInteger(size))
      listed.push_back(part);
  return ScheduleAttr::get(context, listed, {}, {}, {}, {}, {});
}

/// Builds the kernel that fills `to`, which has `sizes`. A line of a dynamic
/// length is its last two axes.
static void buildCopy(ImplicitLocOpBuilder &b, const Repacking &plan, Value to,
                      ArrayRef<OpFoldResult> sizes) {
  OpBuilder::InsertionGuard guard(b);
  auto kernel = KernelOp::create(b);
  if (plan.transposes)
    kernel.setScheduleAttr(getTransposeSchedule(b.getContext(), plan, sizes));
  b.setInsertionPointToStart(kernel.getBody());
  Value empty = tensor::EmptyOp::create(b, sizes, plan.element);
  AffineMap identity = b.getMultiDimIdentityMap(sizes.size());
  SmallVector<AffineMap> maps;
  SmallVector<Value> inputs;
  if (!plan.transposes && plan.multiple == 1 && plan.run == 1) {
    maps.push_back(identity);
    inputs.push_back(LoadOp::create(b, plan.buffer));
  }
  maps.push_back(identity);

  // A peek gives zeros past the edges, and leaves the layout to the save.
  auto buildPeek = [&](ImplicitLocOpBuilder inner) -> Value {
    IndexBuilder ib(inner);
    SmallVector<Value> indices;
    for (size_t axis : llvm::seq(sizes.size()))
      indices.push_back(linalg::IndexOp::create(inner, axis));
    if (plan.run != 1) {
      Value offset = indices.pop_back_val();
      indices.back() = ib.add(ib.mul(indices.back(), plan.run), offset);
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
        if (ImplicitLocOpBuilder body(loc, inner); plan.rounds)
          element = buildTF32Rounding(body, element);
        linalg::YieldOp::create(inner, loc,
                                convertScalarToDtype(inner, loc, element,
                                                     plan.element,
                                                     /*isUnsignedCast=*/false));
      });
  SaveOp::create(b, copy.getResult(0), to);
}

/// Returns the buffer to stage in place of the input.
static Value repack(KernelOp kernel, const Repacking &plan, Location loc) {
  ImplicitLocOpBuilder b(loc, kernel);
  AffineMap symbolic = getSymbolicShape(kernel, plan.buffer);
  SmallVector<AffineExpr> shape(symbolic.getResults());
  SmallVector<OpFoldResult> sizes = memref::getMixedSizes(b, loc, plan.buffer);
  if (plan.transposes) {
    swapLastTwo(shape);
    swapLastTwo(sizes);
  }
  if (plan.multiple != 1) {
    int64_t depth = llvm::alignToPowerOf2(
        cast<AffineConstantExpr>(shape[plan.summed]).getValue(), plan.multiple);
    shape[plan.summed] = b.getAffineConstantExpr(depth);
    sizes[plan.summed] = b.getIndexAttr(depth);
  }
  auto allocate = [&](ArrayRef<OpFoldResult> stored) {
    return addScratch(
        kernel,
        MemRefType::get(decomposeMixedValues(stored).first, plan.element),
        AffineMap::get(0, symbolic.getNumSymbols(), shape, b.getContext()));
  };
  if (plan.run == 1) {
    Value copy = allocate(sizes);
    buildCopy(b, plan, copy, sizes);
    return copy;
  }

  // A dynamic line is saved as two axes, so that its runs are known to be
  // aligned.
  IndexBuilder ib(b);
  auto length = cast<Value>(sizes.back());
  Value runs = ib.ceilDiv(length, plan.run);
  SmallVector<OpFoldResult> stored(ArrayRef(sizes).drop_back());
  stored.append({runs, b.getIndexAttr(plan.run)});
  shape.back() = shape.back().ceilDiv(plan.run);
  shape.push_back(b.getAffineConstantExpr(plan.run));
  sizes.back() = ib.mul(runs, plan.run);
  Value copy = allocate(stored);
  Value padded = buildPackedView(b, copy, sizes);
  if (plan.isAlwaysNeeded()) {
    buildCopy(b, plan, copy, stored);
    return padded;
  }

  // Lines that turn out to be aligned are staged where they lie.
  int64_t piece =
      StageRing::kPieceBytes / getElementBytes(plan.buffer.getType());
  auto choice =
      scf::IfOp::create(b, padded.getType(), ib.eq(ib.rem(length, piece), 0),
                        /*withElseRegion=*/true);
  b.setInsertionPointToStart(choice.thenBlock());
  scf::YieldOp::create(b, plan.buffer);
  b.setInsertionPointToStart(choice.elseBlock());
  buildCopy(b, plan, copy, stored);
  scf::YieldOp::create(b, padded);
  return choice.getResult(0);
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

  // The new body need not round: either the copies have, or TMA will.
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
