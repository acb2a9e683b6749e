//===- SlotSaves.cpp - One lane's part of a save through shared memory ----===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "StageFragments.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "vortex/Dialect/Tile/IR/StageRing.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

/// Puts the piece of `value` that starts at column `start` into `slot`.
static void buildSlotStores(ImplicitLocOpBuilder &b, SaveAsyncOp op, Value lane,
                            const Fragment &value, Value slot, int64_t start) {
  IndexBuilder ib(b);
  StageRing ring(op.getRing().getType());
  auto pairType = VectorType::get(2, op.getValue().getType().getElementType());
  Value line = ib.div(lane, 4), column = ib.mul(ib.rem(lane, 4), 2);
  for (SmallVector<int64_t> at :
       StaticTileOffsetRange({16, ring.getColumns()}, {8, 8})) {
    int64_t first = locateSum(value, at[0], start + at[1], 0);
    Value pair = vector::FromElementsOp::create(
        b, pairType, ArrayRef(value.elements).slice(first, 2));
    vector::StoreOp::create(
        b, pair, op.getRing(),
        ring.buildIndices(b, slot, line, at[0], column, at[1]),
        /*nontemporal=*/false, llvm::Align(2 * getElementBytes(pairType)));
  }
}

/// Copies `slot` to a buffer, with the lanes side by side in a line. Straight
/// from the sums, each store would touch eight lines.
static void buildLineStores(ImplicitLocOpBuilder &b, SaveAsyncOp op, Value lane,
                            Value slot, int64_t start) {
  IndexBuilder ib(b);
  StageRing ring(op.getRing().getType());
  Value buffer = op.getDestination();
  auto one = VectorType::get(1, op.getValue().getType().getElementType());
  SmallVector<Value> at(op.getOffsets());
  int64_t rank = op.getValue().getType().getRank();
  Value top = at[rank - 2], left = ib.add(ib.add(at.back(), start), lane);
  // Cut to what a slot can hold, the room on an axis fits 32 bits.
  auto buildRoom = [&](int64_t axis, Value from) {
    Value room = ib.sub(b.createOrFold<memref::DimOp>(buffer, axis), from);
    return ib.cast(ib.max(ib.min(room, ring.getColumns()), 0), b.getI32Type());
  };
  Value lines = buildRoom(rank - 2, top), columns = buildRoom(rank - 1, left);

  SmallVector<std::tuple<int64_t, int64_t, Value>> elements;
  for (SmallVector<int64_t> step :
       StaticTileOffsetRange({16, ring.getColumns()}, {1, kWarpLanes}))
    elements.emplace_back(
        step[0], step[1],
        vector::LoadOp::create(
            b, one, op.getRing(),
            ring.buildIndices(b, slot, ib.get(step[0]), 0, lane, step[1])));
  for (auto [line, column, element] : elements) {
    Value isInside = ib.bitAnd(ib.lt(ib.cast(line, b.getI32Type()), lines),
                               ib.lt(ib.cast(column, b.getI32Type()), columns));
    at[rank - 2] = ib.add(top, line);
    at.back() = ib.add(left, column);
    vector::MaskedStoreOp::create(
        b, buffer, at,
        vector::BroadcastOp::create(b, one.clone(b.getI1Type()), isInside),
        element);
  }
}

void tile::buildSaveAsync(ImplicitLocOpBuilder &b, SaveAsyncOp op, Value lane,
                          const Fragment &value) {
  IndexBuilder ib(b);
  StageRing ring(op.getRing().getType());
  VectorType type = op.getValue().getType();
  Value everyLane = arith::ConstantIntOp::create(b, b.getI32Type(), -1);
  int64_t columns = type.getShape().back(), width = ring.getColumns();
  int64_t pieces = llvm::divideCeilSigned(columns, width);
  bool isByTma = !isa<MemRefType>(op.getDestination().getType());

  for (int64_t piece : llvm::seq(pieces)) {
    // The store that used this slot last must have read it.
    bool followsOtherSlot = piece > 0 || pieces % 2 == 0;
    if (isByTma)
      NVVM::CpAsyncBulkWaitGroupOp::create(
          b, b.getI32IntegerAttr(followsOtherSlot), b.getUnitAttr());
    NVVM::SyncWarpOp::create(b, everyLane);
    Value slot = ib.add(op.getFirstSlot(), piece % 2);
    int64_t start = std::min(piece * width, columns - width);
    buildSlotStores(b, op, lane, value, slot, start);
    if (isByTma)
      NVVM::FenceProxyOp::create(
          b, NVVM::ProxyKind::async_shared,
          b.getAttr<NVVM::SharedSpaceAttr>(NVVM::SharedSpace::shared_cta));
    NVVM::SyncWarpOp::create(b, everyLane);
    if (!isByTma) {
      buildLineStores(b, op, lane, slot, start);
      continue;
    }

    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(
        scf::IfOp::create(b, ib.eq(lane, 0)).thenBlock());
    SmallVector<Value> at(llvm::reverse(op.getOffsets()));
    at.front() = ib.add(at.front(), start);
    Value box = StageRing::buildPanel(b, op.getRing(), slot, 0, ring.getLines(),
                                      type.getRank());
    auto store = nvgpu::TmaAsyncStoreOp::create(b, box, op.getDestination(), at,
                                                Value());
    if (Attribute hint = op->getDiscardableAttr(kEvictFirstAttrName))
      store->setDiscardableAttr(kEvictFirstAttrName, hint);
    NVVM::CpAsyncBulkCommitGroupOp::create(b);
  }
}
