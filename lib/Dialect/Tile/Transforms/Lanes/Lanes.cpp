//===- Lanes.cpp - Exchanges between the lanes of a worker ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Lanes.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "vortex/Dialect/Tile/Utils/Layout.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

Value tile::buildLaneId(ImplicitLocOpBuilder &b, const Target &target) {
  if (target.lanes == 1)
    return IndexBuilder(b).get(0);
  return gpu::LaneIdOp::create(b, b.getIndexAttr(target.lanes));
}

Value tile::buildWarpId(ImplicitLocOpBuilder &b, Value worker, int64_t warps) {
  IndexBuilder ib(b);
  Value own = ib.cast(ib.rem(worker, warps), b.getI32Type());
  Value warp = buildShuffle(b, own, ib.get(0), gpu::ShuffleMode::IDX);
  return ib.bitAnd(ib.fromInteger(warp),
                   static_cast<int64_t>(llvm::PowerOf2Ceil(warps)) - 1);
}

Value tile::buildShuffle(ImplicitLocOpBuilder &b, Value value, Value lane,
                         gpu::ShuffleMode mode) {
  IndexBuilder ib(b);
  Type type = value.getType();
  Type i32 = b.getI32Type();
  auto shuffle = [&](Value part) { return buildShuffle(b, part, lane, mode); };
  if (type == i32 || type.isF32()) {
    Value offset = ib.cast(lane, i32);
    Value width = arith::ConstantIntOp::create(b, i32, kWarpLanes);
    return gpu::ShuffleOp::create(b, value, offset, width, mode)
        .getShuffleResult();
  }
  if (type.isIndex())
    return ib.fromInteger(shuffle(ib.cast(value, b.getI64Type())));
  unsigned bits = type.getIntOrFloatBitWidth();
  if (isa<FloatType>(type)) {
    Value word = arith::BitcastOp::create(b, b.getIntegerType(bits), value);
    return arith::BitcastOp::create(b, type, shuffle(word));
  }
  if (bits < 32)
    return arith::TruncIOp::create(
        b, type, shuffle(arith::ExtUIOp::create(b, i32, value)));

  Value result = arith::ConstantIntOp::create(b, type, 0);
  for (unsigned start = 0; start < bits; start += 32) {
    Value shift = arith::ConstantIntOp::create(b, type, start);
    Value word = b.createOrFold<arith::ShRUIOp>(value, shift);
    word = shuffle(arith::TruncIOp::create(b, i32, word));
    word = arith::ExtUIOp::create(b, type, word);
    result = b.createOrFold<arith::OrIOp>(
        b.createOrFold<arith::ShLIOp>(word, shift), result);
  }
  return result;
}

Value tile::buildBallot(ImplicitLocOpBuilder &b, Value condition) {
  Type i32 = b.getI32Type();
  Value everyLane = arith::ConstantIntOp::create(b, i32, -1);
  return NVVM::VoteSyncOp::create(b, i32, everyLane, condition,
                                  NVVM::VoteSyncKind::ballot);
}

Value tile::buildVoteCount(ImplicitLocOpBuilder &b, const Target &target,
                           Value condition) {
  IndexBuilder ib(b);
  if (target.lanes == 1)
    return ib.select(condition, 1, 0);
  return ib.fromInteger(math::CtPopOp::create(b, buildBallot(b, condition)));
}

Value tile::buildVoteAll(ImplicitLocOpBuilder &b, const Target &target,
                         Value condition) {
  if (target.lanes == 1)
    return condition;
  IndexBuilder ib(b);
  Value votes = buildBallot(b, condition);
  return ib.eq(votes, ib.cast(-1, votes.getType()));
}

SmallVector<Value>
tile::buildIfOrElse(ImplicitLocOpBuilder &b, Value condition,
                    ValueRange otherwise,
                    function_ref<SmallVector<Value>()> build) {
  auto branch = scf::IfOp::create(b, otherwise.getTypes(), condition,
                                  /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(b, build());
  b.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(b, otherwise);
  return branch.getResults();
}

Value tile::buildIfOrElse(ImplicitLocOpBuilder &b, Value condition,
                          Value otherwise, function_ref<Value()> build) {
  return buildIfOrElse(b, condition, ValueRange(otherwise),
                       [&] { return SmallVector<Value>{build()}; })
      .front();
}

void tile::buildLaunchWait(ImplicitLocOpBuilder &b, const Target &target) {
  if (!target.hasDependentLaunch())
    return;
  NVVM::GriddepcontrolOp::create(b, NVVM::GridDepActionKind::wait);
  buildLaunchTrigger(b, target);
}

void tile::buildLaunchTrigger(ImplicitLocOpBuilder &b, const Target &target) {
  if (target.hasDependentLaunch())
    NVVM::GriddepcontrolOp::create(b,
                                   NVVM::GridDepActionKind::launch_dependents);
}
