//===- WarpMma.cpp - A warp's products of tiles in shared memory ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Lane 4g + t holds rows g and g + 8 of a left tile, and column g of a right
// one. Of each 16 bytes along K, `ldmatrix` gives it bytes 4t to 4t + 3, which
// is what `mma.sync` takes in every type.
//
// Bytes that are widened stay in their lane, which thus has elements 4t to
// 4t + 3 of each 16. A sum needs only that both operands have the same order,
// so a 16-bit operand beside them is loaded to match.

#include "WarpMma.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

WarpMma::Ring::Ring(ImplicitLocOpBuilder &b, TypedValue<MemRefType> memory,
                    Value step)
    : memory(memory),
      slot(IndexBuilder(b).rem(step, StageRing(getType()).getSlots())) {}

WarpMma::WarpMma(ImplicitLocOpBuilder &b, StageMatmulOp op, Value lane)
    : b(b), op(op), lane(lane), leftRing(b, op.getLhs(), op.getLhsStep()),
      rightRing(b, op.getRhs(), op.getRhsStep()) {
  MemRefType lhs = leftRing.getType(), rhs = rightRing.getType();
  usesFma = lhs.getElementType().isF32() && !op.getTf32();
  int64_t narrowest = std::min(getElementBytes(lhs), getElementBytes(rhs));
  depth = (usesFma ? 1 : 2) * StageRing::kPieceBytes / narrowest;
  if (narrowest == 1 && op.getType().getElementType().isF32())
    widened = lhs.getElementType().isBF16() || rhs.getElementType().isBF16()
                  ? b.getBF16Type()
                  : b.getF16Type();
}

//===----------------------------------------------------------------------===//
// Loads
//===----------------------------------------------------------------------===//

static Value slice(ImplicitLocOpBuilder &b, Value vector, int64_t first) {
  return vector::ExtractStridedSliceOp::create(
      b, vector, ArrayRef(first), ArrayRef<int64_t>(2), ArrayRef<int64_t>(1));
}

/// Builds a vector with a row for each of `rows`.
static Value stack(ImplicitLocOpBuilder &b, ArrayRef<Value> rows) {
  auto row = cast<VectorType>(rows.front().getType());
  auto type =
      VectorType::get({static_cast<int64_t>(rows.size()), row.getNumElements()},
                      row.getElementType());
  Value result =
      arith::ConstantOp::create(b, cast<TypedAttr>(b.getZeroAttr(type)));
  for (auto [index, value] : llvm::enumerate(rows))
    result =
        vector::InsertOp::create(b, value, result, static_cast<int64_t>(index));
  return result;
}

/// Each eight lanes name the lines of one of four matrices.
Value WarpMma::loadMatrices(Ring ring, Index line, Index column,
                            bool transpose) {
  MemRefType type = ring.getType();
  return nvgpu::LdMatrixOp::create(
      b, VectorType::get({4, 4 / getElementBytes(type)}, type.getElementType()),
      ring.memory,
      StageRing(type).buildIndices(b, ring.slot, line.own, line.step,
                                   column.own, column.step),
      transpose, 4);
}

Value WarpMma::loadRun(Ring ring, Index line, Index column, int64_t length) {
  MemRefType type = ring.getType();
  return vector::LoadOp::create(
      b, VectorType::get(length, type.getElementType()), ring.memory,
      StageRing(type).buildIndices(b, ring.slot, line.own, line.step,
                                   column.own, column.step),
      /*nontemporal=*/false, llvm::Align(length * getElementBytes(type)));
}

/// Loads 16 lines of 32 bytes. The four matrices go down first on the left, and
/// across first on the right.
Value WarpMma::loadKMajor(bool isLeft, int64_t line, int64_t k) {
  IndexBuilder ib(b);
  Ring ring = isLeft ? leftRing : rightRing;
  Value down = ib.rem(ib.div(lane, 8), 2), across = ib.div(lane, 16);
  if (!isLeft)
    std::swap(down, across);
  Value own = ib.add(ib.rem(lane, 8), ib.mul(down, 8));
  int64_t piece = StageRing::kPieceBytes / getElementBytes(ring.getType());
  return loadMatrices(
      ring, {ib.add(isLeft ? op.getRow() : op.getColumn(), own), line},
      {ib.mul(across, piece), k}, /*transpose=*/false);
}

/// For lines g and g + 8, gives the lane's four of each 16 elements along K.
std::array<WarpMma::Tile, 2> WarpMma::loadWidened(bool isLeft, int64_t line,
                                                  int64_t k) {
  IndexBuilder ib(b);
  Ring ring = isLeft ? leftRing : rightRing;
  Type element = ring.getType().getElementType();
  Value bytes = element == widened ? Value() : loadKMajor(isLeft, line, k);
  auto type = VectorType::get(4, widened);
  auto load = [&](int64_t down, int64_t across) -> Value {
    if (!bytes) {
      Value own =
          ib.add(isLeft ? op.getRow() : op.getColumn(), ib.div(lane, 4));
      return loadRun(ring, {own, line + 8 * down},
                     {ib.mul(ib.rem(lane, 4), 4), k + 16 * across}, 4);
    }
    Value run = vector::ExtractOp::create(
        b, bytes, isLeft ? 2 * across + down : 2 * down + across);
    if (element.isInteger())
      return arith::SIToFPOp::create(b, type, run);
    return arith::ExtFOp::create(b, type, run);
  };
  return {Tile{load(0, 0), load(0, 1)}, Tile{load(1, 0), load(1, 1)}};
}

WarpMma::Tile WarpMma::loadLeft(int64_t m, int64_t k) {
  if (usesFma) {
    IndexBuilder ib(b);
    Value own = ib.add(op.getRow(), ib.div(lane, 4));
    return {loadRun(leftRing, {own, m}, {ib.get(0), k}, depth),
            loadRun(leftRing, {own, m + 8}, {ib.get(0), k}, depth)};
  }
  if (!widened)
    return {loadKMajor(/*isLeft=*/true, m, k)};
  auto [top, bottom] = loadWidened(/*isLeft=*/true, m, k);
  Tile tile;
  for (auto [upper, lower] : llvm::zip_equal(top, bottom))
    tile.push_back(stack(b, {slice(b, upper, 0), slice(b, lower, 0),
                             slice(b, upper, 2), slice(b, lower, 2)}));
  return tile;
}

/// Loads 16-bit elements of K x N, which `ldmatrix` transposes.
std::array<WarpMma::Tile, 2> WarpMma::loadRightByColumns(int64_t n, int64_t k) {
  IndexBuilder ib(b);
  Value line = ib.rem(lane, 16);
  // Lane 4g + t gets lines 2t and 2t + 1 of each eight that are named.
  if (widened)
    line = ib.add(ib.add(ib.mul(ib.bitAnd(lane, 6), 2), ib.rem(lane, 2)),
                  ib.div(ib.bitAnd(lane, 8), 4));
  Value column = ib.add(op.getColumn(), ib.mul(ib.div(lane, 16), 8));
  std::array<Tile, 2> tiles;
  for (int64_t step = 0; step < depth; step += 16) {
    Value pair = loadMatrices(rightRing, {line, k + step}, {column, n},
                              /*transpose=*/true);
    for (int64_t half : {0, 1})
      tiles[half].push_back(slice(b, pair, 2 * half));
  }
  return tiles;
}

/// For FMAs a lane needs all of K, for columns 2t and 2t + 1 of each tile.
std::array<WarpMma::Tile, 2> WarpMma::loadRightForFma(int64_t n, int64_t k) {
  IndexBuilder ib(b);
  Value own = ib.add(op.getColumn(), ib.mul(ib.rem(lane, 4), 2));
  auto load = [&](int64_t first) -> Tile {
    if (op.getTransposeB())
      return {
          loadRun(rightRing, {own, first}, {ib.get(0), k}, depth),
          loadRun(rightRing, {ib.add(own, 1), first}, {ib.get(0), k}, depth)};
    std::array<SmallVector<Value>, 2> columns;
    for (int64_t line : llvm::seq(k, k + depth)) {
      Value pair = loadRun(rightRing, {ib.get(line % 8), line - line % 8},
                           {own, first}, 2);
      for (int64_t i : {0, 1})
        columns[i].push_back(vector::ExtractOp::create(b, pair, i));
    }
    auto type = VectorType::get(depth, b.getF32Type());
    return {vector::FromElementsOp::create(b, type, columns[0]),
            vector::FromElementsOp::create(b, type, columns[1])};
  };
  return {load(n), load(n + 8)};
}

std::array<WarpMma::Tile, 2> WarpMma::loadRight(int64_t n, int64_t k) {
  if (usesFma)
    return loadRightForFma(n, k);
  if (!op.getTransposeB())
    return loadRightByColumns(n, k);
  if (!widened) {
    Value pair = loadKMajor(/*isLeft=*/false, n, k);
    return {Tile{slice(b, pair, 0)}, Tile{slice(b, pair, 2)}};
  }
  std::array<Tile, 2> tiles = loadWidened(/*isLeft=*/false, n, k);
  for (Tile &tile : tiles)
    for (Value &run : tile)
      run = stack(b, {slice(b, run, 0), slice(b, run, 2)});
  return tiles;
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

void WarpMma::multiply(const Tile &left, const Tile &right,
                       MutableArrayRef<Value> sums) {
  if (usesFma) {
    for (int64_t k : llvm::seq(depth)) {
      auto pick = [&](Value run) {
        return b.createOrFold<vector::ExtractOp>(run, k);
      };
      std::array rows{pick(left[0]), pick(left[1])};
      std::array columns{pick(right[0]), pick(right[1])};
      for (auto [i, sum] : llvm::enumerate(sums))
        sum = math::FmaOp::create(b, rows[i / 2], columns[i % 2], sum);
    }
    return;
  }

  Value packed = vector::FromElementsOp::create(
      b, VectorType::get({2, 2}, sums.front().getType()), sums);
  for (auto [lhs, rhs] : llvm::zip_equal(left, right))
    packed = nvgpu::MmaSyncOp::create(
        b, lhs, rhs, packed, ArrayRef<int64_t>{16, 8, widened ? 16 : depth},
        op.getTf32());
  for (int64_t i : llvm::seq<int64_t>(4))
    sums[i] =
        vector::ExtractOp::create(b, packed, ArrayRef<int64_t>{i / 2, i % 2});
}
