//===- BlockBuilder.cpp - Code that a block runs together -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "BlockBuilder.h"

#include "Lanes/Lanes.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "vortex/Dialect/Tile/IR/SelectionOps.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

using Values = BlockBuilder::Values;

static constexpr int64_t kEveryLane = UINT32_MAX;
static constexpr int64_t kAlignment = 16;

static KernelOp enterKernel(ImplicitLocOpBuilder &b, const Target &target,
                            TableOpInterface table, int64_t warps,
                            int64_t blocks, Value leastBlocks) {
  IndexBuilder ib(b);
  Value useful = table.buildNumRows(b);
  if (leastBlocks)
    useful = ib.max(useful, leastBlocks);
  Value maxWorkers = ib.mul(useful, warps);
  auto kernel = KernelOp::create(
      b, ScheduleAttr::get(b.getContext(), /*tile=*/{1}, target.lanes,
                           /*mma=*/false, /*stages=*/0, warps, blocks));
  kernel.setTarget(target.name);
  kernel.getMaxWorkersMutable().assign(maxWorkers);
  b.setInsertionPointToStart(kernel.getBody());
  return kernel;
}

BlockBuilder::BlockBuilder(ImplicitLocOpBuilder &b, const Target &target,
                           TableOpInterface table, int64_t warps,
                           int64_t blocks, Value leastBlocks)
    : BlockBuilder(b, target,
                   enterKernel(b, target, table, warps, blocks, leastBlocks),
                   table, warps) {}

BlockBuilder::BlockBuilder(ImplicitLocOpBuilder &b, const Target &target,
                           KernelOp kernel, TableOpInterface table,
                           int64_t warps)
    : b(b), ib(b), target(target), lanes(target.lanes), warps(warps),
      threads(lanes * warps), kernel(kernel) {
  block = gpu::BlockIdOp::create(b, gpu::Dimension::x);
  numBlocks = gpu::GridDimOp::create(b, gpu::Dimension::x);
  numRows = table.buildNumRows(b);
  thread = threads == 1 ? get(0)
                        : toWord(gpu::ThreadIdOp::create(b, gpu::Dimension::x));
  lane = bitAnd(thread, lanes - 1);
  warp = shiftRight(thread, int64_t{llvm::Log2_64(lanes)});
}

// A barrier is sure to outlive the passes that follow.
void BlockBuilder::limitRegisters(int32_t count) {
  kernel.walk([&](gpu::BarrierOp barrier) {
    barrier->setDiscardableAttr(kMaxRegistersAttrName,
                                b.getI32IntegerAttr(count));
  });
}

//===----------------------------------------------------------------------===//
// Words
//===----------------------------------------------------------------------===//

Value BlockBuilder::get(Word x) {
  if (x.value)
    return x.value;
  return arith::ConstantIntOp::create(b, b.getI32Type(),
                                      static_cast<int32_t>(x.literal));
}

Value BlockBuilder::toIndex(Word x) {
  if (!x.value || x.value.getType().isIndex())
    return ib.get(x);
  return b.createOrFold<arith::IndexCastUIOp>(b.getIndexType(), x.value);
}

Value BlockBuilder::compare(arith::CmpIPredicate predicate, Word x, Word y) {
  Value lhs = get(x), rhs = get(y);
  return b.createOrFold<arith::CmpIOp>(predicate, lhs, rhs);
}

Value BlockBuilder::select(Value condition, Word x, Word y) {
  Value ifTrue = get(x), ifFalse = get(y);
  return ib.select(condition, ifTrue, ifFalse);
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

void BlockBuilder::buildIf(Value condition, function_ref<void()> body) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(scf::IfOp::create(b, condition).thenBlock());
  body();
}

Values BlockBuilder::buildIf(Value condition, ValueRange otherwise,
                             function_ref<Values()> body) {
  return buildIfOrElse(b, condition, otherwise, body);
}

Values BlockBuilder::buildFor(Word from, Value to, Word step, ValueRange state,
                              function_ref<Values(Value, ValueRange)> body) {
  bool isIndex = to.getType().isIndex();
  Value lower = isIndex ? toIndex(from) : get(from);
  Value stride = isIndex ? toIndex(step) : get(step);
  auto loop = scf::ForOp::create(
      b, lower, to, stride, state,
      [](OpBuilder &, Location, Value, ValueRange) {}, /*unsignedCmp=*/true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  scf::YieldOp::create(b,
                       body(loop.getInductionVar(), loop.getRegionIterArgs()));
  return loop.getResults();
}

void BlockBuilder::buildFor(Word from, Value to, Word step,
                            function_ref<void(Value)> body) {
  buildFor(from, to, step, {}, [&](Value i, ValueRange) {
    body(i);
    return Values();
  });
}

Values BlockBuilder::buildWhile(ValueRange state,
                                function_ref<Value(ValueRange)> condition,
                                function_ref<Values(ValueRange)> body) {
  auto loop = scf::WhileOp::create(b, state.getTypes(), state,
                                   /*beforeBuilder=*/nullptr,
                                   /*afterBuilder=*/nullptr);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBeforeBody());
  scf::ConditionOp::create(b, condition(loop.getBeforeArguments()),
                           loop.getBeforeArguments());
  b.setInsertionPointToStart(loop.getAfterBody());
  scf::YieldOp::create(b, body(loop.getAfterArguments()));
  return loop.getResults();
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

Value BlockBuilder::allocate(int64_t size, Type element) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(kernel.getBody());
  int64_t unit = 8 * kAlignment / element.getIntOrFloatBitWidth();
  MemRefType type =
      MemRefType::get({llvm::divideCeilSigned(size, unit) * unit}, element);
  if (!target.isGpu())
    return memref::AllocaOp::create(b, type, b.getI64IntegerAttr(kAlignment));
  return buildBlockBuffer(b, type.getShape(), element);
}

Values BlockBuilder::buildIndices(Value buffer, Word at) {
  Values indices{toIndex(at)};
  indices.resize(cast<MemRefType>(buffer.getType()).getRank(), ib.get(0));
  return indices;
}

Value BlockBuilder::load(Value buffer, Word at) {
  return memref::LoadOp::create(b, buffer, buildIndices(buffer, at));
}

void BlockBuilder::store(Value value, Value buffer, Word at) {
  memref::StoreOp::create(b, value, buffer, buildIndices(buffer, at));
}

void BlockBuilder::increment(Value buffer, Word at) {
  if (threads == 1)
    return store(add(load(buffer, at), 1), buffer, at);
  Value index = toIndex(at);
  memref::AtomicRMWOp::create(b, arith::AtomicRMWKind::addi, get(1), buffer,
                              index);
}

BlockBuilder::Row BlockBuilder::buildRow(TableOpInterface table, Value number) {
  Value begin = table.buildRowBegin(b, number);
  Value end = toWord(table.buildRowEnd(b, number));
  Value first = toWord(begin);
  return {number, begin, sub(max(end, first), first)};
}

//===----------------------------------------------------------------------===//
// Exchanges
//===----------------------------------------------------------------------===//

void BlockBuilder::buildBarrier() {
  if (threads > 1)
    gpu::BarrierOp::create(b);
}

Value BlockBuilder::buildBallot(Value condition) {
  if (lanes == 1)
    return arith::ExtUIOp::create(b, b.getI32Type(), condition);
  return tile::buildBallot(b, condition);
}

Value BlockBuilder::buildWarpSum(Value x) {
  return NVVM::ReduxOp::create(b, b.getI32Type(), x, NVVM::ReduxKind::ADD,
                               get(kEveryLane));
}

BlockBuilder::Sums BlockBuilder::buildSums(Value x, Value scratch) {
  if (threads == 1)
    return {get(0), x};
  // The warps exchange their totals while each scans its lanes.
  Value own = buildWarpSum(x);
  buildIf(eq(lane, 0), [&] { store(own, scratch, warp); });
  Value run = x;
  for (int32_t distance = 1; distance < lanes; distance *= 2) {
    auto below = gpu::ShuffleOp::create(
        b, run, distance, static_cast<int32_t>(lanes), gpu::ShuffleMode::UP);
    run = select(below.getValid(), add(run, below.getShuffleResult()), run);
  }
  buildBarrier();
  Value other = load(scratch, lane);
  Value earlier = buildWarpSum(select(lt(lane, warp), other, 0));
  Value before = add(sub(run, x), earlier);
  return {before, buildWarpSum(select(lt(lane, warps), other, 0))};
}
