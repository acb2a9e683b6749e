//===- LowerToSimd.cpp - Reads, writes and sums on the CPU ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Lanes.h"
#include "LayoutAnalysis.h"
#include "Simd.h"
#include "Transfers.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "vortex/Dialect/Tile/Transforms/Passes.h"
#include "vortex/Dialect/Tile/Utils/Kernels.h"

namespace mlir::vortex::tile {
#define GEN_PASS_DEF_TILELOWERTOSIMDPASS
#include "vortex/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace mlir::vortex::tile

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

/// Pieces that share a mask share a branch, where masked loads have one each.
static Value buildRead(ImplicitLocOpBuilder &b, VectorType type,
                       LaneTransfer &transfer) {
  using Piece = LaneTransfer::Piece;
  VectorType pieceType = transfer.getPieceType();
  Value result = buildZeros(b, type), zeros = buildZeros(b, pieceType);
  auto load = [&](const Piece &piece) -> Value {
    return vector::LoadOp::create(b, pieceType, transfer.getBuffer(),
                                  piece.indices);
  };
  for (ArrayRef<Piece> rest = transfer.getPieces(); !rest.empty();) {
    Value mask = rest.front().mask;
    ArrayRef<Piece> run =
        rest.take_while([&](const Piece &piece) { return piece.mask == mask; });
    rest = rest.drop_front(run.size());
    if (matchPattern(mask, m_Zero()))
      continue;
    SmallVector<Value> values =
        buildIfOrElse(b, mask, SmallVector<Value>(run.size(), zeros),
                      [&] { return llvm::map_to_vector(run, load); });
    for (auto [piece, value] : llvm::zip_equal(run, values))
      result = insertPiece(b, value, result, piece.position);
  }
  return result;
}

static void lower(ImplicitLocOpBuilder &b, TransferOpInterface op,
                  const Target &target) {
  SmallVector<Value> tiles{op.getTiles()};
  if (op.getLive())
    tiles = llvm::map_to_vector(
        llvm::seq(op.getVectorType().getDimSize(0) / getRunLength(op)),
        [&](int64_t i) {
          return b.createOrFold<vector::ExtractOp>(op.getTiles(), i);
        });
  VectorType type = op.getVectorType();
  Value lane = IndexBuilder(b).get(0);
  SmallVector<CheckedTile> checked =
      buildTileChecks(b, op, AxisLayout(), lane, tiles);
  if (getRunLength(op) > 1)
    checked = buildLinesOfRuns(b, op, AxisLayout(), lane, checked);
  LaneTransfer transfer(b, op, Layout(type.getRank()), lane, checked,
                        target.accessBytes);
  int64_t width = transfer.getPieceType().getNumElements();

  if (auto write = dyn_cast<WriteOp>(op.getOperation())) {
    for (const LaneTransfer::Piece &piece : transfer.getPieces())
      transfer.buildStore(
          piece, extractPiece(b, write.getValue(), piece.position, width));
  } else if (isa<PrefetchOp>(op)) {
    transfer.buildPrefetches(target);
  } else {
    op->getResult(0).replaceAllUsesWith(buildRead(b, type, transfer));
  }
}

/// Loads into `value` or stores it. A piece that crosses the end of a line goes
/// element by element, in a loop, since few CPUs can mask every type.
static Value movePiece(ImplicitLocOpBuilder &b, TypedValue<MemRefType> buffer,
                       const LaneTransfer::Piece &piece, Value value,
                       bool isLoad) {
  OpBuilder::InsertionGuard guard(b);
  IndexBuilder ib(b);
  auto type = cast<VectorType>(value.getType());
  int64_t width = type.getNumElements();
  int64_t length = buffer.getType().getShape().back();
  Value isWhole = piece.mask, count;
  if (width > 1 && (ShapedType::isDynamic(length) || length % width != 0)) {
    Value end = b.createOrFold<memref::DimOp>(buffer, piece.indices.size() - 1);
    count = ib.select(piece.mask, ib.sub(end, piece.indices.back()), 0);
    isWhole = ib.le(width, count);
  }
  auto branch = scf::IfOp::create(b, type, isWhole, /*withElseRegion=*/true);
  b.setInsertionPointToStart(branch.thenBlock());
  Value whole = value;
  if (isLoad)
    whole = vector::LoadOp::create(b, type, buffer, piece.indices);
  else
    vector::StoreOp::create(b, value, buffer, piece.indices);
  scf::YieldOp::create(b, whole);

  b.setInsertionPointToStart(branch.elseBlock());
  if (!count) {
    scf::YieldOp::create(b, value);
    return branch.getResult(0);
  }
  Value zero = ib.get(0);
  auto loop = scf::ForOp::create(b, zero, count, ib.get(1), value);
  scf::YieldOp::create(b, loop.getResults());
  b.setInsertionPointToStart(loop.getBody());
  Value part = loop.getRegionIterArg(0);
  OpFoldResult i = loop.getInductionVar();
  SmallVector<Value> indices = piece.indices;
  indices.back() = ib.add(indices.back(), loop.getInductionVar());
  if (isLoad)
    part = vector::InsertOp::create(
        b, memref::LoadOp::create(b, buffer, indices), part, i);
  else
    memref::StoreOp::create(b, vector::ExtractOp::create(b, value, i), buffer,
                            indices);
  scf::YieldOp::create(b, part);
  return branch.getResult(0);
}

template <typename OpTy>
static void lowerDense(ImplicitLocOpBuilder &b, OpTy op) {
  ShapedType type = op.getValue().getType();
  LaneTransfer transfer(b, op, Layout(type.getRank()), IndexBuilder(b).get(0),
                        kPieceWidth);
  VectorType pieceType = transfer.getPieceType();
  if constexpr (std::is_same_v<OpTy, SaveOp>) {
    for (const LaneTransfer::Piece &piece : transfer.getPieces())
      movePiece(b, transfer.getBuffer(), piece,
                extractPiece(b, op.getValue(), piece.position,
                             pieceType.getNumElements()),
                /*isLoad=*/false);
  } else {
    Value result = buildZeros(b, type), zeros = buildZeros(b, pieceType);
    for (const LaneTransfer::Piece &piece : transfer.getPieces())
      result = insertPiece(
          b, movePiece(b, transfer.getBuffer(), piece, zeros, /*isLoad=*/true),
          result, piece.position);
    op.replaceAllUsesWith(result);
  }
}

/// Repeats a gather or scatter for each piece of its vectors, since LLVM takes
/// only those of one axis.
static void unrollIndexedAccess(ImplicitLocOpBuilder &b, Operation *op) {
  auto type = cast<VectorType>(op->getOperands().back().getType());
  auto [width, positions] =
      cutIntoPieces(type.getShape(), Layout(type.getRank()), kPieceWidth);
  Value result = buildZeros(b, type);
  for (const SmallVector<int64_t> &position : positions) {
    SmallVector<Value> operands(op->getOperands());
    for (Value &operand : operands)
      if (isVector(operand))
        operand = extractPiece(b, operand, position, width);
    SmallVector<Type> types(op->getNumResults(), operands.back().getType());
    for (Value piece : clone(b, op, types, operands)->getResults())
      result = insertPiece(b, piece, result, position);
  }
  for (Value gathered : op->getResults())
    gathered.replaceAllUsesWith(result);
}

/// Adds products to whole lines of the result.
static Value buildOuterProducts(ImplicitLocOpBuilder &b,
                                vector::ContractionOp op) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  SmallVector<int64_t> sizes;
  op.getIterationBounds(sizes);
  unsigned along = maps[2].getDimPosition(maps[2].getNumResults() - 1);
  auto lineType = VectorType::get(std::exchange(sizes[along], 1),
                                  getElementTypeOrSelf(op.getAcc()));

  // For each operand, the loops that pick a line or an element of it.
  std::array<SmallVector<unsigned>, 3> outer;
  SmallVector<Value> operands(op->getOperands());
  for (auto [operand, map, loops] : llvm::zip_equal(operands, maps, outer)) {
    for (unsigned axis : llvm::seq(map.getNumResults()))
      if (map.getDimPosition(axis) != along)
        loops.push_back(map.getDimPosition(axis));
    SmallVector<unsigned> order = loops;
    if (map.isFunctionOfDim(along))
      order.push_back(along);
    operand = buildInLoopOrder(b, operand, map, order);
  }

  SmallVector<int64_t> ones(sizes.size(), 1);
  for (SmallVector<int64_t> point : StaticTileOffsetRange(sizes, ones)) {
    auto locate = [&](unsigned operand) {
      return llvm::map_to_vector(outer[operand],
                                 [&](unsigned loop) { return point[loop]; });
    };
    auto getLine = [&](unsigned operand) {
      return b.createOrFold<vector::BroadcastOp>(
          lineType, b.createOrFold<vector::ExtractOp>(operands[operand],
                                                      locate(operand)));
    };
    Value lhs = getLine(0), rhs = getLine(1);
    Value sum = buildMultiplyAdd(b, lhs, rhs, getLine(2));
    operands[2] = vector::InsertOp::create(b, sum, operands[2], locate(2));
  }
  return operands[2];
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
      reduction.replaceAllUsesWith(buildSimdReduction(b, reduction));
    } else if (isa<ReadOp, WriteOp, PrefetchOp>(op)) {
      lower(b, cast<TransferOpInterface>(op), *schedule.target);
    } else if (auto load = dyn_cast<LoadOp>(op); load && isVector(load)) {
      lowerDense(b, load);
    } else if (auto save = dyn_cast<SaveOp>(op);
               save && isVector(save.getValue())) {
      lowerDense(b, save);
    } else if (isa<vector::GatherOp, vector::ScatterOp>(op) &&
               isa<MemRefType>(op->getOperand(0).getType())) {
      unrollIndexedAccess(b, op);
    } else if (auto contraction = dyn_cast<vector::ContractionOp>(op);
               contraction && isOuterProduct(contraction)) {
      contraction.replaceAllUsesWith(buildOuterProducts(b, contraction));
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
