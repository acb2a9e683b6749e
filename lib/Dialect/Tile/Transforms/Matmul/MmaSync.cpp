//===- MmaSync.cpp - One lane's cp.async, ldmatrix and mma.sync -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "StageFragments.h"
#include "WarpMma.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

void tile::buildStageCopies(ImplicitLocOpBuilder &b, FillStageOp op,
                            Value thread, int64_t threads) {
  IndexBuilder ib(b);
  StageRing ring(op.getRing().getType());
  int64_t width =
      StageRing::kPieceBytes / getElementBytes(op.getRing().getType());
  // The block covers a patch of at least 8 lines, and moves it over the tile.
  int64_t across = std::min(ring.getColumns() / width, threads / 8);
  int64_t down = std::min(threads / across, ring.getLines());
  OpBuilder::InsertionGuard guard(b);
  if (across * down < threads)
    b.setInsertionPointToStart(
        scf::IfOp::create(b, ib.lt(thread, across * down)).thenBlock());
  Value line = ib.div(thread, across);
  Value column = ib.mul(ib.rem(thread, across), width);
  Value slot = ib.rem(op.getStep(), ring.getSlots());

  Value buffer = op.getBuffer();
  size_t lineAxis = op.getOffsets().size() - 2;
  for (SmallVector<int64_t> step : StaticTileOffsetRange(
           {ring.getLines(), ring.getColumns()}, {down, across * width})) {
    SmallVector<Value> from(op.getOffsets());
    Value isInside = arith::ConstantIntOp::create(b, 1, 1);
    for (auto [axis, own, shift] :
         {std::tuple(lineAxis, line, step[0]),
          std::tuple(lineAxis + 1, column, step[1])}) {
      from[axis] = ib.add(ib.add(from[axis], own), shift);
      Value size = b.createOrFold<memref::DimOp>(buffer, axis);
      isInside = ib.bitAnd(ib.isInside(from[axis], size), isInside);
    }
    SmallVector<Value> to =
        ring.buildIndices(b, slot, line, step[0], column, step[1]);
    nvgpu::DeviceAsyncCopyOp::create(
        b, b.getType<nvgpu::DeviceAsyncTokenType>(), op.getRing(), to, buffer,
        from, b.getIndexAttr(width), ib.select(isInside, width, 0),
        b.getUnitAttr());
  }
}

Fragment tile::buildMmaSyncs(ImplicitLocOpBuilder &b, StageMatmulOp op,
                             Value lane, Fragment sums) {
  WarpMma mma(b, op, lane);
  ArrayRef<int64_t> shape = op.getType().getShape().take_back(2);
  int64_t depth = StageRing(op.getLhs().getType()).getColumns();
  for (int64_t k = 0; k < depth; k += mma.getDepth()) {
    SmallVector<WarpMma::Tile> left, right;
    for (int64_t m = 0; m < shape[0]; m += 16)
      left.push_back(mma.loadLeft(m, k));
    for (int64_t n = 0; n < shape[1]; n += 16)
      llvm::append_range(right, mma.loadRight(n, k));
    for (SmallVector<int64_t> at : StaticTileOffsetRange(shape, {16, 8})) {
      auto sum = [&](int64_t i) -> Value & {
        return sums.elements[locateSum(sums, at[0], at[1], i)];
      };
      std::array tile{sum(0), sum(1), sum(2), sum(3)};
      mma.multiply(left[at[0] / 16], right[at[1] / 8], tile);
      for (int64_t i : llvm::seq<int64_t>(4))
        sum(i) = tile[i];
    }
  }
  return sums;
}
