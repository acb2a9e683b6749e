//===- WarpgroupMma.cpp - A warpgroup's products of stages, by wgmma ------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// These build NVVM ops, since nvgpu.warpgroup.mma steps wrongly through N x K,
// refuses integers, and hides its sums.

#include "WarpgroupMma.h"

#include "Lanes/Lanes.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

/// Every instruction takes this much of each line along K.
static constexpr int64_t kMmaBytes = 32;
/// How many of a lane's registers may hold sums, whole and partial.
static constexpr int64_t kSumRegisters = 192;

/// Builds the low word of the descriptor of a ring's start. It passes through a
/// shuffle, or ptxas would derive it again before the products of every step.
static Value buildRingStart(ImplicitLocOpBuilder &b, Value ring) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointAfterValue(ring);
  IndexBuilder ib(b);
  StageRing shape(cast<MemRefType>(ring.getType()));
  int64_t panelPitch = shape.getLines() * shape.getPanelBytes() / 16;
  Value base = memref::ExtractAlignedPointerAsIndexOp::create(b, ring);
  Value low = ib.add(ib.div(ib.bitAnd(base, 0x3FFFF), 16), panelPitch << 16);
  return buildShuffle(b, ib.cast(low, b.getI32Type()), ib.get(0),
                      gpu::ShuffleMode::IDX);
}

/// Builds the descriptor of the panels that start `offset` bytes into a slot.
/// Its fields count in 16 bytes.
static Value buildDescriptor(ImplicitLocOpBuilder &b, Value ring, Value slot,
                             Value offset) {
  IndexBuilder ib(b);
  StageRing shape(cast<MemRefType>(ring.getType()));
  constexpr int64_t kSwizzle128 = int64_t{1} << 62;
  int64_t eightLines = 8 * shape.getPanelBytes() / 16;

  Value start =
      ib.add(ib.div(offset, 16), ib.mul(slot, shape.getSlotBytes() / 16));
  // The sum fits the low word, so the high one stays a constant.
  Value low = ib.add(buildRingStart(b, ring), ib.cast(start, b.getI32Type()));
  Value high = ib.cast(kSwizzle128 | eightLines << 32, b.getI64Type());
  return ib.bitOr(arith::ExtUIOp::create(b, b.getI64Type(), low).getResult(),
                  high);
}

/// Moves a descriptor to the element at `line` and `column` of its slot.
static Value advance(ImplicitLocOpBuilder &b, Value descriptor, MemRefType type,
                     int64_t line, int64_t column) {
  IndexBuilder ib(b);
  StageRing ring(type);
  int64_t width = ring.getPanelColumns();
  int64_t elements =
      (column / width * ring.getLines() + line) * width + column % width;
  return ib.add(descriptor,
                ib.cast(elements * getElementBytes(type) / 16, b.getI64Type()));
}

static NVVM::WGMMATypes getOperandType(MemRefType ring) {
  using NVVM::WGMMATypes;
  return TypeSwitch<Type, WGMMATypes>(ring.getElementType())
      .Case([](BFloat16Type) { return WGMMATypes::bf16; })
      .Case([](Float16Type) { return WGMMATypes::f16; })
      .Case([](Float32Type) { return WGMMATypes::tf32; })
      .Case([](Float8E4M3FNType) { return WGMMATypes::e4m3; })
      .Case([](Float8E5M2Type) { return WGMMATypes::e5m2; })
      .Default(WGMMATypes::s8);
}

/// Keeps LLVM from moving what computes `values` below this point, or what
/// reads them above it.
static void pin(ImplicitLocOpBuilder &b, MutableArrayRef<Value> values) {
  for (Value &value : values)
    value = LLVM::InlineAsmOp::create(
                b, value.getType(), value, "",
                value.getType().isF32() ? "=f,0" : "=r,0",
                /*has_side_effects=*/true, /*is_align_stack=*/false,
                LLVM::tailcallkind::TailCallKind::None, nullptr, nullptr)
                .getRes();
}

void tile::buildWarpgroupWait(ImplicitLocOpBuilder &b,
                              MutableArrayRef<Value> sums) {
  NVVM::WgmmaWaitGroupSyncOp::create(b, 0);
  pin(b, sums);
}

namespace {
class WarpgroupMma {
public:
  WarpgroupMma(ImplicitLocOpBuilder &b, StageMatmulOp op);

  void accumulate(MutableArrayRef<Value> sums);
  void promote(MutableArrayRef<Value> sums);

private:
  /// Starts the products of `depth` elements from `k`, for the columns from
  /// `n`. They are added to `sums`, or with `overwrite` take their place.
  void start(MutableArrayRef<Value> sums, int64_t n, int64_t k, int64_t depth,
             bool overwrite);

  ImplicitLocOpBuilder &b;
  StageMatmulOp op;
  MemRefType lhs, rhs;
  Value left, right;
};
} // namespace

WarpgroupMma::WarpgroupMma(ImplicitLocOpBuilder &b, StageMatmulOp op)
    : b(b), op(op), lhs(op.getLhs().getType()), rhs(op.getRhs().getType()) {
  IndexBuilder ib(b);
  Value groupRow = ib.mul(ib.div(op.getRow(), 64), 64);
  left = buildDescriptor(b, op.getLhs(), op.getLhsStep(),
                         ib.mul(groupRow, StageRing(lhs).getPanelBytes()));
  right = buildDescriptor(b, op.getRhs(), op.getRhsStep(), ib.get(0));
}

void WarpgroupMma::start(MutableArrayRef<Value> sums, int64_t n, int64_t k,
                         int64_t depth, bool overwrite) {
  Type element = op.getType().getElementType();
  auto type = LLVM::LLVMStructType::getLiteral(
      b.getContext(), SmallVector<Type>(sums.size(), element));
  Value packed = LLVM::PoisonOp::create(b, type);
  if (!overwrite)
    for (auto [i, sum] : llvm::enumerate(sums))
      packed =
          LLVM::InsertValueOp::create(b, packed, sum, static_cast<int64_t>(i));

  int64_t step = kMmaBytes / getElementBytes(lhs);
  auto shape = NVVM::MMAShapeAttr::get(b.getContext(), 64,
                                       static_cast<int>(2 * sums.size()),
                                       static_cast<int>(step));
  bool isKMajor = op.getTransposeB();
  for (int64_t at = k; at < k + depth; at += step) {
    Value a = advance(b, left, lhs, 0, at);
    packed = NVVM::WgmmaMmaAsyncOp::create(
        b, type, packed, a,
        advance(b, right, rhs, isKMajor ? n : at, isKMajor ? at : n), shape,
        getOperandType(lhs), getOperandType(rhs),
        element.isF32() ? NVVM::WGMMATypes::f32 : NVVM::WGMMATypes::s32,
        overwrite && at == k ? NVVM::WGMMAScaleOut::zero
                             : NVVM::WGMMAScaleOut::one,
        NVVM::WGMMAScaleIn::one, NVVM::WGMMAScaleIn::one, NVVM::MMALayout::row,
        isKMajor ? NVVM::MMALayout::col : NVVM::MMALayout::row, nullptr);
  }
  for (auto [i, sum] : llvm::enumerate(sums))
    sum = LLVM::ExtractValueOp::create(b, packed, static_cast<int64_t>(i));
}

void WarpgroupMma::accumulate(MutableArrayRef<Value> sums) {
  NVVM::WgmmaFenceAlignedOp::create(b);
  start(sums, 0, 0, StageRing(lhs).getColumns(), /*overwrite=*/false);
  NVVM::WgmmaGroupSyncAlignedOp::create(b);
}

/// Cuts the stage into parts with sums of their own, and runs as many of them
/// at once as there are registers for.
void WarpgroupMma::promote(MutableArrayRef<Value> sums) {
  int64_t columns = op.getType().getShape().back();
  int64_t width = std::min(columns, kPromotedColumns);
  int64_t registers = width / 2;
  SmallVector<int64_t> whole{StageRing(lhs).getColumns(), columns};
  SmallVector<SmallVector<int64_t>> parts;
  for (SmallVector<int64_t> part :
       StaticTileOffsetRange(whole, {kPromotedDepth, width}))
    parts.push_back(part);

  size_t atOnce = (kSumRegisters - columns / 2) / registers;
  for (size_t first = 0; first < parts.size(); first += atOnce) {
    auto running = ArrayRef(parts).drop_front(first).take_front(atOnce);
    bool isLast = first + atOnce >= parts.size();
    SmallVector<Value> partials(running.size() * registers);
    auto getPartial = [&](size_t index) {
      return MutableArrayRef(partials).slice(index * registers, registers);
    };
    NVVM::WgmmaFenceAlignedOp::create(b);
    for (auto [index, part] : llvm::enumerate(running))
      start(getPartial(index), part[1], part[0], kPromotedDepth,
            /*overwrite=*/true);
    NVVM::WgmmaGroupSyncAlignedOp::create(b);
    buildWarpgroupWait(b, partials);

    for (auto [index, part] : llvm::enumerate(running)) {
      MutableArrayRef<Value> own = sums.slice(part[1] / 2, registers);
      for (auto [sum, term] : llvm::zip_equal(own, getPartial(index)))
        sum = arith::AddFOp::create(b, sum, term);
      if (!isLast)
        pin(b, own);
    }
    // The partial sums must be dead before the next ones need registers, but
    // ptxas would sink the additions below the next wgmma and spill. It moves
    // nothing across this instruction, which only a profiler sees.
    if (!isLast)
      NVVM::PMEventOp::create(b, /*maskedEventId=*/nullptr,
                              b.getI32IntegerAttr(0));
  }
}

void tile::buildWarpgroupMmas(ImplicitLocOpBuilder &b, StageMatmulOp op,
                              MutableArrayRef<Value> sums) {
  WarpgroupMma mma(b, op);
  if (isPromoted(op.getLhs().getType()))
    mma.promote(sums);
  else
    mma.accumulate(sums);
}
