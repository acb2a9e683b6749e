//===- StageFragments.cpp - One lane's part of the ops on stages ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "StageFragments.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "vortex/Dialect/Tile/IR/StageRing.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

Layout tile::getAccumulatorLayout(VectorType type) {
  Layout layout(type.getRank() - 2);
  layout.append({AxisLayout::get(8, 4, 1), AxisLayout::get(4, 1, 2)});
  return layout;
}

int64_t tile::locateSum(const Fragment &sums, int64_t m, int64_t n, int64_t i) {
  return (m / 8 + i / 2) * sums.shape.back() + n / 4 + i % 2;
}

//===----------------------------------------------------------------------===//
// wgmma and TMA
//===----------------------------------------------------------------------===//

/// Builds the descriptor of the panels that start `offset` bytes into a slot.
/// Its fields count in 16 bytes.
static Value buildDescriptor(ImplicitLocOpBuilder &b, Value ring, Value step,
                             Value offset) {
  IndexBuilder ib(b);
  StageRing shape(cast<MemRefType>(ring.getType()));
  constexpr int64_t kSwizzle128 = int64_t{1} << 62;
  int64_t eightLines = 8 * shape.getPanelBytes() / 16;
  int64_t panelPitch = shape.getLines() * shape.getPanelBytes() / 16;

  Value base = memref::ExtractAlignedPointerAsIndexOp::create(b, ring);
  Value start = ib.div(ib.bitAnd(ib.add(base, offset), 0x3FFFF), 16);
  Value slot =
      ib.mul(ib.rem(step, shape.getSlots()), shape.getSlotBytes() / 16);
  // The sum fits the low word, so the high one stays a constant.
  Value low =
      ib.cast(ib.add(ib.add(start, panelPitch << 16), slot), b.getI32Type());
  Value high = ib.cast(kSwizzle128 | eightLines << 32, b.getI64Type());
  return ib.bitOr(arith::ExtUIOp::create(b, b.getI64Type(), low).getResult(),
                  high);
}

// nvgpu.warpgroup.mma steps wrongly through N x K, and hides its sums.
static Fragment buildWgmmas(ImplicitLocOpBuilder &b, StageMatmulOp op,
                            Fragment sums) {
  IndexBuilder ib(b);
  StageRing lhs(op.getLhs().getType()), rhs(op.getRhs().getType());
  Value groupRow = ib.mul(ib.div(op.getRow(), 64), 64);
  Value left = buildDescriptor(b, op.getLhs(), op.getStep(),
                               ib.mul(groupRow, lhs.getPanelBytes()));
  Value right = buildDescriptor(b, op.getRhs(), op.getStep(), ib.get(0));
  auto advance = [&](Value descriptor, StageRing ring, int64_t k,
                     bool isKMajor) {
    int64_t width = ring.getPanelColumns();
    int64_t elements =
        isKMajor ? k / width * ring.getLines() * width + k % width : k * width;
    return ib.add(descriptor, ib.cast(elements / 8, b.getI64Type()));
  };

  auto getSum = [&](int64_t i) -> Value & {
    return sums.elements[locateSum(sums, 0, i / 4 * 8, i % 4)];
  };
  auto type = LLVM::LLVMStructType::getLiteral(
      b.getContext(), SmallVector<Type>(sums.size(), b.getF32Type()));
  Value packed = LLVM::PoisonOp::create(b, type);
  for (int64_t i : llvm::seq(sums.size()))
    packed = LLVM::InsertValueOp::create(b, packed, getSum(i), i);

  auto operandType = op.getLhs().getType().getElementType().isBF16()
                         ? NVVM::WGMMATypes::bf16
                         : NVVM::WGMMATypes::f16;
  auto shape = NVVM::MMAShapeAttr::get(
      b.getContext(), 64, static_cast<int>(op.getType().getShape().back()), 16);
  NVVM::WgmmaFenceAlignedOp::create(b);
  for (int64_t k = 0; k < lhs.getColumns(); k += 16) {
    Value a = advance(left, lhs, k, true);
    packed = NVVM::WgmmaMmaAsyncOp::create(
        b, type, packed, a, advance(right, rhs, k, op.getTransposeB()), shape,
        operandType, operandType, NVVM::WGMMATypes::f32,
        NVVM::WGMMAScaleOut::one, NVVM::WGMMAScaleIn::one,
        NVVM::WGMMAScaleIn::one, NVVM::MMALayout::row,
        op.getTransposeB() ? NVVM::MMALayout::col : NVVM::MMALayout::row,
        nullptr);
  }
  NVVM::WgmmaGroupSyncAlignedOp::create(b);
  for (int64_t i : llvm::seq(sums.size()))
    getSum(i) = LLVM::ExtractValueOp::create(b, packed, i);
  return sums;
}

Fragment tile::buildStageMatmul(ImplicitLocOpBuilder &b, StageMatmulOp op,
                                Value lane, Fragment sums) {
  return op.getWarpgroup() ? buildWgmmas(b, op, std::move(sums))
                           : buildMmaSyncs(b, op, lane, std::move(sums));
}

Fragment tile::buildAwaitMatmul(ImplicitLocOpBuilder &b, Fragment sums) {
  NVVM::WgmmaWaitGroupSyncOp::create(b, 0);
  // The wait has no operands, so this keeps LLVM from moving a reader above it.
  for (Value &sum : sums.elements)
    sum = LLVM::InlineAsmOp::create(b, sum.getType(), sum, "", "=f,0",
                                    /*has_side_effects=*/true,
                                    /*is_align_stack=*/false,
                                    LLVM::tailcallkind::TailCallKind::None,
                                    nullptr, nullptr)
              .getRes();
  return sums;
}

void tile::buildSaveAsync(ImplicitLocOpBuilder &b, SaveAsyncOp op, Value lane,
                          const Fragment &value) {
  IndexBuilder ib(b);
  StageRing ring(op.getRing().getType());
  VectorType type = op.getValue().getType();
  auto pairType = VectorType::get(2, type.getElementType());
  Value line = ib.div(lane, 4), column = ib.mul(ib.rem(lane, 4), 2);
  Value everyLane = arith::ConstantIntOp::create(b, b.getI32Type(), -1);
  int64_t pieces = type.getShape().back() / ring.getColumns();

  for (int64_t piece : llvm::seq(pieces)) {
    // The store that used this slot last must have read it.
    NVVM::CpAsyncBulkWaitGroupOp::create(b, b.getI32IntegerAttr(pieces > 1),
                                         b.getUnitAttr());
    NVVM::SyncWarpOp::create(b, everyLane);
    Value slot = ib.add(op.getFirstSlot(), piece % 2);
    int64_t start = piece * ring.getColumns();
    for (SmallVector<int64_t> at :
         StaticTileOffsetRange({16, ring.getColumns()}, {8, 8})) {
      int64_t first = locateSum(value, at[0], start + at[1], 0);
      Value pair = vector::FromElementsOp::create(
          b, pairType, ArrayRef(value.elements).slice(first, 2));
      vector::StoreOp::create(
          b, pair, op.getRing(),
          ring.buildIndices(b, slot, line, at[0], column, at[1]),
          /*nontemporal=*/false, llvm::Align(2 * getElementBytes(type)));
    }
    NVVM::FenceProxyOp::create(
        b, NVVM::ProxyKind::async_shared,
        b.getAttr<NVVM::SharedSpaceAttr>(NVVM::SharedSpace::shared_cta));
    NVVM::SyncWarpOp::create(b, everyLane);

    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(
        scf::IfOp::create(b, ib.eq(lane, 0)).thenBlock());
    SmallVector<Value> at(llvm::reverse(op.getOffsets()));
    at.front() = ib.add(at.front(), start);
    Value box = StageRing::buildPanel(b, op.getRing(), slot, 0, ring.getLines(),
                                      type.getRank());
    nvgpu::TmaAsyncStoreOp::create(b, box, op.getMap(), at, Value());
    NVVM::CpAsyncBulkCommitGroupOp::create(b);
  }
}

//===----------------------------------------------------------------------===//
// Epilogues
//===----------------------------------------------------------------------===//

void tile::orderByStores(Block &block) {
  // Loads stay ahead, where their latencies overlap, unless they would take
  // more registers than a bias row does.
  constexpr int64_t kMostLoadedBytes = 256;
  int64_t loadedBytes = 0;
  for (auto load : block.getOps<vector::MaskedLoadOp>())
    loadedBytes +=
        load.getType().getNumElements() * getElementBytes(load.getType());
  auto isMovable = [&](Operation &op) {
    if (auto load = dyn_cast<vector::MaskedLoadOp>(op))
      return loadedBytes > kMostLoadedBytes &&
             llvm::none_of(load.getBase().getUsers(), [](Operation *user) {
               return hasEffect<MemoryEffects::Write>(user);
             });
    return isPure(&op) && op.getNumRegions() == 0 &&
           !op.hasTrait<OpTrait::IsTerminator>();
  };

  SmallVector<Operation *> ops(llvm::make_pointer_range(block));
  DenseSet<Operation *> pending;
  for (Operation *op : ops)
    if (isMovable(*op))
      pending.insert(op);
  auto fixed = llvm::filter_to_vector(
      ops, [&](Operation *op) { return !pending.contains(op); });

  std::function<void(Operation *, Operation *)> place = [&](Operation *op,
                                                            Operation *before) {
    op->walk([&](Operation *nested) {
      for (Value operand : nested->getOperands())
        if (Operation *producer = operand.getDefiningOp();
            pending.erase(producer))
          place(producer, before);
    });
    if (op != before)
      op->moveBefore(before);
  };
  for (Operation *op : fixed)
    place(op, op);
  // What is left is dead, but must still follow its operands.
  for (Operation *op : ops)
    if (pending.erase(op))
      place(op, block.getTerminator());
}
