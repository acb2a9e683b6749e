//===- FoldStates.cpp - Scalar code on the states of a fold ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "FoldStates.h"

#include "Lanes/Lanes.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

#include <numeric>

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

int64_t FoldStates::getWidth(FoldOp fold, const Target &target) {
  if (llvm::product_of(fold.getShape()) <= target.lanes)
    return 1;
  return std::gcd(fold.getShape().back(), target.accessBytes / 4);
}

FoldStates::FoldStates(ImplicitLocOpBuilder &b, const Target &target,
                       FoldOp fold, Value lane)
    : b(b), ib(b), fold(fold), lanes(target.lanes),
      numElements(llvm::product_of(fold.getShape())),
      width(getWidth(fold, target)), lane(lane) {
  for (float value : fold.getIdentity())
    identity.push_back(arith::ConstantOp::create(b, b.getF32FloatAttr(value)));
}

SmallVector<Value> FoldStates::inlineRegion(Region &region,
                                            ValueRange arguments) {
  IRMapping mapping;
  mapping.map(region.getArguments(), arguments);
  for (Operation &op : region.front().without_terminator())
    b.clone(op, mapping);
  return llvm::map_to_vector(
      region.front().getTerminator()->getOperands(),
      [&](Value value) { return mapping.lookupOrDefault(value); });
}

static int64_t countElements(Value buffer) {
  return llvm::product_of(
      cast<MemRefType>(buffer.getType()).getShape().drop_front());
}

/// How many of a buffer's elements a lane's piece of the state reaches.
int64_t FoldStates::countOwn(Value buffer) const {
  return countElements(buffer) < numElements ? 1 : width;
}

/// Where in a tile of `buffer` the state's element `first + element` lies.
SmallVector<Value> FoldStates::buildIndices(Value buffer, Value tile,
                                            Value first, int64_t element) {
  int64_t columns = cast<MemRefType>(buffer.getType()).getShape().back();
  int64_t spread = numElements / countElements(buffer);
  Value own = ib.div(first, spread);
  if (spread > 1 || columns % width == 0)
    return {tile, ib.div(own, columns),
            ib.add(ib.rem(own, columns), element / spread)};
  own = ib.add(own, element);
  return {tile, ib.div(own, columns), ib.rem(own, columns)};
}

SmallVector<Value> FoldStates::buildLoad(Value slot, Value first) {
  SmallVector<Value> loaded;
  for (Value buffer : fold.getPartials().drop_back()) {
    for (int64_t i : llvm::seq(countOwn(buffer))) {
      auto load = memref::LoadOp::create(b, buffer,
                                         buildIndices(buffer, slot, first, i));
      // This lets LLVM join the lane's loads into one.
      if (i == 0)
        load.setAlignment(4 * countOwn(buffer));
      loaded.push_back(load);
    }
  }
  return loaded;
}

FoldStates::States
FoldStates::buildIfPresent(Value isPresent,
                           function_ref<SmallVector<Value>()> load) {
  return unflatten(
      buildIfOrElse(b, isPresent, flatten(States(width, identity)), load));
}

SmallVector<Value> FoldStates::flatten(const States &states) {
  SmallVector<Value> flat;
  for (auto [part, buffer] : llvm::enumerate(fold.getPartials().drop_back()))
    for (int64_t i : llvm::seq(countOwn(buffer)))
      flat.push_back(states[i][part]);
  return flat;
}

FoldStates::States FoldStates::unflatten(ValueRange flat) {
  States states(width);
  for (Value buffer : fold.getPartials().drop_back()) {
    for (int64_t i : llvm::seq(width))
      states[i].push_back(flat[i % countOwn(buffer)]);
    flat = flat.drop_front(countOwn(buffer));
  }
  return states;
}

FoldStates::States FoldStates::buildMerge(const States &left,
                                          const States &right) {
  States merged;
  for (auto [x, y] : llvm::zip_equal(left, right))
    merged.emplace_back(inlineRegion(
        fold.getMerge(), llvm::to_vector(llvm::concat<const Value>(x, y))));
  return merged;
}

FoldStates::States FoldStates::buildMergeBatch(Value left, Value done,
                                               int64_t batch, LoadFn load) {
  left = ib.cast(left, b.getI32Type());
  SmallVector<States> parts;
  for (int64_t i : llvm::seq(batch))
    parts.push_back(buildIfPresent(ib.lt(ib.cast(i, left.getType()), left),
                                   [&] { return load(done, i); }));
  for (int64_t distance = 1; distance < batch; distance *= 2)
    for (int64_t i = 0; i + distance < batch; i += 2 * distance)
      parts[i] = buildMerge(parts[i], parts[i + distance]);
  return parts.front();
}

FoldStates::States FoldStates::buildMergeLoop(Value count, int64_t batch,
                                              LoadFn load) {
  Value zero = ib.get(0);
  auto loop = scf::ForOp::create(b, zero, count, ib.get(batch),
                                 flatten(States(width, identity)));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  Value done = loop.getInductionVar();
  States merged = buildMergeBatch(ib.sub(count, done), done, batch, load);
  scf::YieldOp::create(
      b, flatten(buildMerge(unflatten(loop.getRegionIterArgs()), merged)));
  return unflatten(loop.getResults());
}

/// Lanes that share an element of a buffer all write it, with the same bits.
void FoldStates::buildStore(ValueRange buffers, Value tile, Value first,
                            const States &values) {
  for (auto [part, buffer] : llvm::enumerate(buffers))
    for (int64_t i : llvm::seq(countOwn(buffer)))
      memref::StoreOp::create(b, values[i][part], buffer,
                              buildIndices(buffer, tile, first, i));
}

void FoldStates::buildFinish(const States &states, Value row, Value first) {
  States outputs;
  for (SmallVector<Value, 3> arguments : states) {
    arguments.push_back(row);
    outputs.emplace_back(inlineRegion(fold.getFinish(), arguments));
  }
  buildStore(fold.getOutputs(), row, first, outputs);
}

void FoldStates::forEachPiece(Value firstChunk, int64_t stride,
                              function_ref<void(Value)> build) {
  OpBuilder::InsertionGuard guard(b);
  Value first = ib.mul(ib.add(ib.mul(firstChunk, lanes), lane), width);
  Value end = ib.get(numElements);
  auto loop = scf::ForOp::create(b, first, end, ib.get(stride * lanes * width));
  b.setInsertionPointToStart(loop.getBody());
  build(loop.getInductionVar());
}

void FoldStates::clearRegions() {
  fold.getOutputsMutable().clear();
  fold.getMerge().getBlocks().clear();
  fold.getFinish().getBlocks().clear();
}
