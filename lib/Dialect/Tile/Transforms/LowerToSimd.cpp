//===- LowerToSimd.cpp - Reads, writes and sums on the CPU ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transfers.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "vortex/Dialect/Tile/Transforms/Passes.h"
#include "vortex/Dialect/Tile/Utils/Kernels.h"

#include <map>

namespace mlir::vortex::tile {
#define GEN_PASS_DEF_TILELOWERTOSIMDPASS
#include "vortex/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace mlir::vortex::tile

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

/// Partial sums that are kept apart: one or two registers of `f32`.
static constexpr int64_t kSumWidth = 16;

/// Extracts `width` elements along the last axis, from `position` on.
static Value extractPiece(ImplicitLocOpBuilder &b, Value vector,
                          ArrayRef<int64_t> position, int64_t width) {
  if (position.empty())
    return b.createOrFold<vector::ShapeCastOp>(
        VectorType::get(1, getElementTypeOrSelf(vector)), vector);
  Value line = b.createOrFold<vector::ExtractOp>(vector, position.drop_back());
  return b.createOrFold<vector::ExtractStridedSliceOp>(
      line, position.take_back(), ArrayRef(width), ArrayRef<int64_t>(1));
}

static void lower(ImplicitLocOpBuilder &b, TransferOpInterface op,
                  const Target &target) {
  SmallVector<Value> tiles{op.getTiles()};
  if (op.getLive())
    tiles = llvm::map_to_vector(
        llvm::seq(op.getVectorType().getDimSize(0)), [&](int64_t i) {
          return b.createOrFold<vector::ExtractOp>(op.getTiles(), i);
        });
  VectorType type = op.getVectorType();
  Value lane = IndexBuilder(b).get(0);
  LaneTransfer transfer(b, op, Layout(type.getRank()), lane,
                        buildTileChecks(b, op, AxisLayout(), lane, tiles),
                        target.accessBytes);
  int64_t width = transfer.getPieceType().getNumElements();

  if (auto write = dyn_cast<WriteOp>(op.getOperation())) {
    for (const LaneTransfer::Piece &piece : transfer.getPieces())
      transfer.buildStore(
          piece, extractPiece(b, write.getValue(), piece.position, width));
  } else if (isa<PrefetchOp>(op)) {
    transfer.buildPrefetches(target);
  } else {
    Value result =
        arith::ConstantOp::create(b, cast<TypedAttr>(b.getZeroAttr(type)));
    for (const LaneTransfer::Piece &piece : transfer.getPieces()) {
      Value loaded = transfer.buildLoad(piece);
      result = type.getRank() == 0
                   ? b.createOrFold<vector::ShapeCastOp>(type, loaded)
                   : b.createOrFold<vector::InsertStridedSliceOp>(
                         loaded, result, piece.position, ArrayRef<int64_t>(1));
    }
    op->getResult(0).replaceAllUsesWith(result);
  }
}

/// Combines whole pieces of the last axis, so that the work stays in vector
/// registers. If that axis is reduced too, each piece is then folded in halves.
static Value buildReduction(ImplicitLocOpBuilder &b,
                            vector::MultiDimReductionOp op) {
  VectorType type = op.getSourceVectorType();
  SmallVector<bool> isReduced = op.getReductionMask();
  auto combine = [&](Value x, Value y) {
    return vector::makeArithReduction(b, b.getLoc(), op.getKind(), x, y);
  };
  auto product = op.getSource().getDefiningOp<arith::MulFOp>();
  bool isFused = product && op.getKind() == vector::CombiningKind::ADD &&
                 type.getElementType().isF32();

  auto [width, positions] =
      cutIntoPieces(type.getShape(), Layout(type.getRank()), kSumWidth);
  std::map<SmallVector<int64_t>, Value> sums;
  for (const SmallVector<int64_t> &position : positions) {
    auto extract = [&, width = width](Value vector) {
      return extractPiece(b, vector, position, width);
    };
    SmallVector<int64_t> kept;
    for (auto [index, reduced] : llvm::zip_equal(position, isReduced))
      if (!reduced)
        kept.push_back(index);
    Value &sum = sums[kept];
    if (isFused) {
      Value lhs = extract(product.getLhs()), rhs = extract(product.getRhs());
      sum = sum ? vector::FMAOp::create(b, lhs, rhs, sum).getResult()
                : arith::MulFOp::create(b, lhs, rhs).getResult();
    } else {
      Value term = extract(op.getSource());
      sum = sum ? combine(term, sum) : term;
    }
  }

  Value result = op.getAcc();
  for (auto [position, sum] : sums) {
    if (!isReduced.back()) {
      result = b.createOrFold<vector::InsertStridedSliceOp>(
          sum, result, position, ArrayRef<int64_t>(1));
      continue;
    }
    for (int64_t half = width / 2; half > 0; half /= 2) {
      Value low = extractPiece(b, sum, 0, half);
      sum = combine(extractPiece(b, sum, half, half), low);
    }
    sum = b.createOrFold<vector::ExtractOp>(sum, 0);
    result = position.empty()
                 ? sum
                 : b.createOrFold<vector::InsertOp>(sum, result, position);
  }
  return combine(result, op.getAcc());
}

static LogicalResult lowerToSimd(KernelOp kernel, const Schedule &schedule) {
  if (schedule.target->isGpu())
    return success();
  WalkResult walk = kernel.walk([&](Operation *op) {
    ImplicitLocOpBuilder b(op->getLoc(), op);
    if (auto pageIds = dyn_cast<PageIdsOp>(op)) {
      FailureOr<SmallVector<Value>> ids =
          buildPageIds(b, pageIds, AxisLayout(), Value());
      if (failed(ids))
        return WalkResult::interrupt();
      op->replaceAllUsesWith(
          vector::FromElementsOp::create(b, pageIds.getType(), *ids));
    } else if (auto reduction = dyn_cast<vector::MultiDimReductionOp>(op)) {
      reduction.replaceAllUsesWith(buildReduction(b, reduction));
    } else if (isa<ReadOp, WriteOp, PrefetchOp>(op)) {
      lower(b, cast<TransferOpInterface>(op), *schedule.target);
    } else {
      return WalkResult::advance();
    }
    op->erase();
    return WalkResult::advance();
  });
  return failure(walk.wasInterrupted());
}

namespace {
struct TileLowerToSimdPass
    : tile::impl::TileLowerToSimdPassBase<TileLowerToSimdPass> {
  void runOnOperation() override {
    if (failed(forEachKernel(getOperation(), lowerToSimd)))
      signalPassFailure();
  }
};
} // namespace
