//===- Fragments.cpp - Computing on one lane's part of a vector -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Fragments.h"

#include "Lanes.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

/// Halves `sums`, whose elements pair up at `distance`, between the lanes that
/// differ in `bit`. The one that has the bit keeps the second of each pair.
/// With a `kind`, each also takes the other's term for what it keeps.
static SmallVector<Value>
buildHalving(ImplicitLocOpBuilder &b, std::optional<vector::CombiningKind> kind,
             ArrayRef<Value> sums, size_t distance, int64_t bit, Value lane) {
  IndexBuilder ib(b);
  Value isFirst = ib.eq(ib.bitAnd(lane, bit), 0);
  SmallVector<Value> halved;
  for (size_t i : llvm::seq(sums.size())) {
    if (i / distance % 2 != 0)
      continue;
    Value kept = ib.select(isFirst, sums[i], sums[i + distance]);
    if (kind) {
      Value sent = ib.select(isFirst, sums[i + distance], sums[i]);
      Value other = buildShuffle(b, sent, ib.get(bit), gpu::ShuffleMode::XOR);
      kept = vector::makeArithReduction(b, b.getLoc(), *kind, other, kept);
    }
    halved.push_back(kept);
  }
  return halved;
}

SmallVector<Value>
tile::buildReduction(ImplicitLocOpBuilder &b, vector::CombiningKind kind,
                     const Fragment &source, ArrayRef<bool> isReduced,
                     const Fragment &result, Value lane, bool fuseProducts) {
  SmallVector<int64_t> keptShape(source.shape);
  int64_t laneBits = 0;
  for (auto [size, axis, reduced] :
       llvm::zip_equal(keptShape, source.layout, isReduced)) {
    if (reduced) {
      size = 1;
      laneBits |= axis.getLaneBits();
    }
  }
  SmallVector<int64_t> keptStrides = computeStrides(keptShape);
  for (auto [stride, reduced] : llvm::zip_equal(keptStrides, isReduced))
    if (reduced)
      stride = 0;

  SmallVector<Value> sums(llvm::product_of(keptShape));
  for (int64_t i : llvm::seq(source.size())) {
    Value term = source.elements[i];
    Value &sum = sums[linearize(source.getPosition(i), keptStrides)];
    auto product = term.getDefiningOp<arith::MulFOp>();
    if (!sum)
      sum = term;
    else if (fuseProducts && product)
      sum = math::FmaOp::create(b, product.getLhs(), product.getRhs(), sum);
    else
      sum = vector::makeArithReduction(b, b.getLoc(), kind, term, sum);
  }

  // Each halving saves half of the shuffles that are left.
  size_t inner = 1, resultAxis = result.layout.size();
  for (auto [size, from, reduced] :
       llvm::reverse(llvm::zip_equal(keptShape, source.layout, isReduced))) {
    if (reduced)
      continue;
    const AxisLayout &to = result.layout[--resultAxis];
    for (int64_t lanes = 1; lanes * from.lanes < to.lanes; lanes *= 2) {
      int64_t bit = lanes * to.stride;
      sums =
          buildHalving(b, laneBits & bit ? std::optional(kind) : std::nullopt,
                       sums, inner * to.run, bit, lane);
      laneBits &= ~bit;
    }
    inner *= result.shape[resultAxis];
  }

  for (int64_t bit = 1; bit < kWarpLanes; bit *= 2) {
    if (!(laneBits & bit))
      continue;
    Value distance = IndexBuilder(b).get(bit);
    for (Value &sum : sums) {
      Value other = buildShuffle(b, sum, distance, gpu::ShuffleMode::XOR);
      sum = vector::makeArithReduction(b, b.getLoc(), kind, other, sum);
    }
  }
  return sums;
}

/// Packs elements into the rows of two that `nvgpu.mma.sync` takes.
static Value packPairs(ImplicitLocOpBuilder &b, ArrayRef<Value> elements) {
  auto type = VectorType::get({static_cast<int64_t>(elements.size()) / 2, 2},
                              elements.front().getType());
  return vector::FromElementsOp::create(b, type, elements);
}

Fragment tile::buildMmas(ImplicitLocOpBuilder &b, vector::ContractionOp op,
                         const MmaLayouts &mma, ArrayRef<Fragment> operands) {
  const MmaPlan &plan = mma.plan;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  Fragment result = operands[2];

  // One instruction takes two of the lane's rows, one column of B, which gives
  // two of the result, and four elements of K.
  const unsigned *rowLoop = llvm::find_if(
      plan.m, [&](unsigned loop) { return mma.localSizes[loop] > 1; });
  SmallVector<int64_t> steps(mma.localSizes.size(), 1);
  steps[*rowLoop] = 2;
  steps[plan.k] = 4;
  for (SmallVector<int64_t> origin :
       StaticTileOffsetRange(mma.localSizes, steps)) {
    auto locate = [&](unsigned operand, int64_t row, int64_t n, int64_t k) {
      SmallVector<int64_t> loops = origin;
      loops[*rowLoop] += row;
      loops[plan.n] = n;
      loops[plan.k] += k;
      return operands[operand].getElement(
          applyPermutationMap<int64_t>(maps[operand], loops));
    };
    int64_t n = origin[plan.n];
    unsigned inputA = plan.inputA, inputB = 1 - inputA;
    SmallVector<Value> a, bValues, c;
    SmallVector<int64_t> sums;
    for (int64_t half : {0, 1}) {
      for (int64_t row : {0, 1})
        for (int64_t k : {2 * half, 2 * half + 1})
          a.push_back(operands[inputA].elements[locate(inputA, row, n, k)]);
      for (int64_t i : {0, 1}) {
        bValues.push_back(
            operands[inputB].elements[locate(inputB, 0, n, 2 * half + i)]);
        sums.push_back(locate(2, half, 2 * n + i, 0));
        c.push_back(result.elements[sums.back()]);
      }
    }
    Value packedA = packPairs(b, a), packedB = packPairs(b, bValues);
    Value d = nvgpu::MmaSyncOp::create(
        b, packedA, packedB, packPairs(b, c),
        b.getI64ArrayAttr({MmaPlan::kM, MmaPlan::kN, MmaPlan::kK}));
    for (int64_t i : llvm::seq<int64_t>(4))
      result.elements[sums[i]] =
          vector::ExtractOp::create(b, d, ArrayRef<int64_t>{i / 2, i % 2});
  }
  return result;
}

Fragment tile::buildOuterProducts(ImplicitLocOpBuilder &b,
                                  vector::ContractionOp op,
                                  ArrayRef<Fragment> operands) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  SmallVector<int64_t> sizes(maps[0].getNumDims());
  for (auto [map, operand] : llvm::zip_equal(maps, operands))
    for (auto [axis, size] : llvm::enumerate(operand.shape))
      sizes[map.getDimPosition(axis)] = size;
  // The summed loop goes outermost, so that neighbours are independent.
  auto order = llvm::to_vector(llvm::seq<int64_t>(maps[0].getNumDims()));
  llvm::sort(order, [&](int64_t x, int64_t y) {
    return std::pair(maps[2].isFunctionOfDim(x), x) <
           std::pair(maps[2].isFunctionOfDim(y), y);
  });

  Fragment result = operands[2];
  SmallVector<int64_t> ones(sizes.size(), 1);
  for (SmallVector<int64_t> loops : StaticTileOffsetRange(sizes, ones, order)) {
    auto locate = [&](unsigned operand) {
      return applyPermutationMap<int64_t>(maps[operand], loops);
    };
    Value lhs = operands[0].at(locate(0)), rhs = operands[1].at(locate(1));
    Value &sum = result.elements[result.getElement(locate(2))];
    if (isa<FloatType>(sum.getType()))
      sum = math::FmaOp::create(b, lhs, rhs, sum);
    else
      sum = arith::AddIOp::create(b, arith::MulIOp::create(b, lhs, rhs), sum);
  }
  return result;
}

static void sinkOperands(Operation *user, Operation *position,
                         DenseSet<Operation *> &pending) {
  for (Value operand : user->getOperands()) {
    Operation *source = operand.getDefiningOp();
    if (!source || source->getBlock() != position->getBlock() ||
        !pending.erase(source))
      continue;
    sinkOperands(source, position, pending);
    source->moveBefore(position);
  }
}

void tile::sinkToFirstUses(ArrayRef<Operation *> ops) {
  DenseSet<Operation *> pending(llvm::from_range, ops);
  for (Operation *op : llvm::reverse(ops))
    if (op->use_empty() && pending.erase(op))
      op->erase();
  // Sinking in a block reorders the users that the block round it sees, so the
  // blocks' order must not depend on addresses.
  SetVector<Block *> blocks;
  for (Operation *op : llvm::reverse(ops))
    if (pending.contains(op))
      blocks.insert(op->getBlock());
  for (Block *block : blocks)
    for (Operation &position : *block)
      if (!pending.contains(&position))
        position.walk(
            [&](Operation *user) { sinkOperands(user, &position, pending); });
}

void tile::buildLayoutChange(ImplicitLocOpBuilder &b, const Fragment &source,
                             Fragment &result, Value lane) {
  IndexBuilder ib(b);
  SmallVector<int64_t> strides = computeStrides(source.shape);
  // A shuffle moves two narrow floats for the price of one.
  Type type = source.elements.front().getType(), i32 = b.getI32Type();
  bool isPaired = (type.isBF16() || type.isF16()) && source.size() % 2 == 0;
  SmallVector<Value> words(source.elements.begin(), source.elements.end());
  if (isPaired) {
    words.clear();
    for (int64_t i = 0; i < source.size(); i += 2) {
      Value pair = vector::FromElementsOp::create(
          b, VectorType::get(2, type), ArrayRef(source.elements).slice(i, 2));
      pair = vector::BitCastOp::create(b, VectorType::get(1, i32), pair);
      words.push_back(vector::ExtractOp::create(b, pair, 0));
    }
  }
  int64_t perWord = isPaired ? 2 : 1;

  for (int64_t i : llvm::seq(result.size())) {
    // Which lane holds the element, and as which of its own? A shuffle cannot
    // choose the second, so each possible one is fetched.
    Value holder = ib.get(0), element = ib.get(0);
    SmallVector<int64_t, kWarpLanes> elementOfLane(kWarpLanes, 0);
    for (auto [local, to, from, stride] : llvm::zip_equal(
             result.getPosition(i), result.layout, source.layout, strides)) {
      int64_t period = from.run * from.lanes;
      Value index = ib.add(to.buildOffset(b, lane), to.getIndex(local));
      Value part = ib.rem(ib.div(index, from.run), from.lanes);
      holder = ib.add(holder, ib.mul(part, from.stride));
      Value runStart = ib.mul(ib.div(index, period), from.run);
      Value own = ib.add(runStart, ib.rem(index, from.run));
      element = ib.add(element, ib.mul(own, stride));
      for (int64_t someLane : llvm::seq(kWarpLanes)) {
        int64_t known = to.getOffset(someLane) + to.getIndex(local);
        elementOfLane[someLane] +=
            (known / period * from.run + known % from.run) * stride;
      }
    }
    SetVector<int64_t> candidates;
    for (int64_t own : elementOfLane)
      candidates.insert(own / perWord);
    Value word = ib.div(element, perWord), value;
    for (int64_t candidate : candidates) {
      Value fetched =
          buildShuffle(b, words[candidate], holder, gpu::ShuffleMode::IDX);
      value =
          value ? ib.select(ib.eq(word, candidate), fetched, value) : fetched;
    }
    if (isPaired) {
      value =
          ib.shiftRight(value, ib.cast(ib.mul(ib.rem(element, 2), 16), i32));
      value = arith::BitcastOp::create(
          b, type, arith::TruncIOp::create(b, b.getI16Type(), value));
    }
    result.elements.push_back(value);
  }
}
