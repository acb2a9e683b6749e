//===- Distribute.cpp - Spread vectors over the lanes of a warp -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Fragments.h"
#include "Lanes.h"
#include "Matmul/MatmulConfig.h"
#include "Matmul/StageFragments.h"
#include "Products.h"
#include "Transfers.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "vortex/Dialect/Tile/IR/StageOps.h"
#include "vortex/Dialect/Tile/Transforms/Passes.h"

#include <map>

namespace mlir::vortex::tile {
#define GEN_PASS_DEF_TILEDISTRIBUTEPASS
#include "vortex/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace mlir::vortex::tile

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

namespace {
/// Rewrites a kernel in program order, once for each layout of each vector.
class Distributor {
public:
  Distributor(KernelOp kernel, const Schedule &schedule,
              LayoutAnalysis &layouts)
      : b(ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(),
                                             kernel.getBody())),
        ib(b), kernel(kernel), target(*schedule.target), warps(schedule.warps),
        layouts(layouts), lane(buildLaneId(b, target)) {}

  LogicalResult run();

private:
  const Fragment &lookup(Value vector, const Layout &layout);
  /// An operand's elements; a scalar is its own only element.
  Fragment getOperand(OpOperand &operand, const Layout &result);
  LaneTransfer getTransfer(TransferOpInterface op, const Layout &layout);
  template <typename OpTy>
  LaneTransfer getDenseTransfer(OpTy op, const Layout &layout) {
    return {b, op, layout, lane,
            getDenseAccessWidth(op.getBuffer().getType(),
                                op.getValue().getType().getShape(),
                                target.accessBytes)};
  }
  SmallVector<Value> buildRingIndices(Value ring, Value slot,
                                      const Layout &layout,
                                      ArrayRef<int64_t> position);
  void appendElements(Fragment &result, Value piece);

  LogicalResult distribute(Block &block);
  LogicalResult distribute(scf::ForOp loop);
  template <typename OpTy>
  void distributeWrite(OpTy op, LaneTransfer transfer);
  void distribute(CopyAsyncOp op);
  void distribute(vector::ScatterOp op);
  void computeGather(vector::GatherOp op, Fragment &result);
  Value buildSingleton(Value scalar) {
    return vector::BroadcastOp::create(b, VectorType::get(1, scalar.getType()),
                                       scalar);
  }
  LogicalResult compute(OpResult value, Fragment &result);
  void computeElementwise(OpResult value, Fragment &result);
  Value widenPiece(Value element, Type type);
  void computeReduction(Operation *op, ArrayRef<bool> isReduced,
                        Fragment &result);
  void computeContraction(vector::ContractionOp op, const MmaLayouts &mma,
                          Fragment &result);
  void deliver(const Fragment &sums, Fragment &result,
               StringRef role = "the result");
  void distributeSums(Operation *op);

  ImplicitLocOpBuilder b;
  IndexBuilder ib;
  KernelOp kernel;
  const Target &target;
  int64_t warps;
  LayoutAnalysis &layouts;
  Value lane;
  DenseMap<Value, SmallVector<Fragment, 1>> fragments;
  SmallVector<Operation *> replaced;
  SmallVector<Operation *> elementwise;
  DenseMap<std::tuple<Block *, Value, Type>, Value> widenedPieces;
  /// Where a change of layout has been remarked on.
  DenseSet<Location> remarked;
};
} // namespace

const Fragment &Distributor::lookup(Value vector, const Layout &layout) {
  SmallVectorImpl<Fragment> &known = fragments[vector];
  const Fragment *fragment = llvm::find_if(
      known, [&](const Fragment &other) { return other.layout == layout; });
  assert(fragment != known.end() && "the analysis demands every operand");
  return *fragment;
}

Fragment Distributor::getOperand(OpOperand &operand, const Layout &result) {
  if (isVector(operand.get()))
    return lookup(operand.get(), layouts.getOperandLayout(operand, result));
  Fragment scalar({}, {});
  scalar.elements.push_back(operand.get());
  return scalar;
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

LaneTransfer Distributor::getTransfer(TransferOpInterface op,
                                      const Layout &layout) {
  OpOperand &operand =
      *llvm::find_if(op->getOpOperands(), [&](OpOperand &candidate) {
        return candidate.get() == op.getTiles();
      });
  Fragment numbers = getOperand(operand, layout);
  AxisLayout held = op.getLive() ? numbers.layout.front() : AxisLayout();
  SmallVector<CheckedTile> tiles =
      buildTileChecks(b, op, held, lane, numbers.elements);

  if (getRunLength(op) > 1) {
    tiles = buildLinesOfRuns(b, op, layout.front(), lane, tiles);
  } else if (op.getLive() && !(held == layout.front())) {
    // Hand the numbers round, with -1 in place of those that are masked.
    Type type = getElementTypeOrSelf(op.getTiles());
    Value none = ib.cast(-1, type);
    for (auto [number, tile] : llvm::zip_equal(numbers.elements, tiles))
      number = ib.select(tile.mask, number, none);
    Fragment needed(op.getVectorType().getDimSize(0), {layout.front()});
    buildLayoutChange(b, numbers, needed, lane);
    tiles = llvm::map_to_vector(needed.elements, [&](Value number) {
      return CheckedTile{number, ib.lt(none, number)};
    });
  }
  return {b, op, layout, lane, tiles, target.accessBytes};
}

SmallVector<Value> Distributor::buildRingIndices(Value ring, Value slot,
                                                 const Layout &layout,
                                                 ArrayRef<int64_t> position) {
  auto type = cast<MemRefType>(ring.getType());
  SmallVector<Value> indices{slot};
  Value laneLine = ib.get(0);
  int64_t line = 0;
  for (auto [axis, local, size] : llvm::drop_end(
           llvm::zip_equal(layout, position, type.getShape().drop_front()))) {
    Value offset = axis.buildOffset(b, lane);
    indices.push_back(ib.add(offset, axis.getIndex(local)));
    laneLine = ib.add(ib.mul(laneLine, size), offset);
    line = line * size + axis.getIndex(local);
  }

  Value laneColumn = layout.back().buildOffset(b, lane);
  int64_t column = layout.back().getIndex(position.back());
  auto ringOp = ring.getDefiningOp<RingOp>();
  if (IntegerAttr swizzle = ringOp ? ringOp.getSwizzleAttr() : IntegerAttr()) {
    // Whatever the swizzle leaves alone stays a constant, so that most accesses
    // differ only in their immediate offset.
    int64_t pieces = 128 / swizzle.getInt();
    int64_t piece = swizzle.getInt() / getElementBytes(type);
    int64_t swizzled = column % (pieces * piece);
    Value phase = ib.rem(ib.add(laneLine, line % pieces), pieces);
    Value start = ib.add(laneColumn, swizzled);
    laneColumn = ib.bitXor(start, ib.mul(phase, piece));
    column -= swizzled;
  }
  indices.push_back(ib.add(laneColumn, column));
  return indices;
}

void Distributor::appendElements(Fragment &result, Value piece) {
  for (int64_t i : llvm::seq(cast<VectorType>(piece.getType()).getDimSize(0)))
    result.elements.push_back(b.createOrFold<vector::ExtractOp>(piece, i));
}

template <typename OpTy>
void Distributor::distributeWrite(OpTy op, LaneTransfer transfer) {
  Layout layout = layouts.getTransferLayout(op);
  VectorType type = transfer.getPieceType();
  ArrayRef<Value> elements = lookup(op.getValue(), layout).elements;
  ArrayRef<LaneTransfer::Piece> pieces = transfer.getPieces();
  auto order = llvm::to_vector(llvm::seq(pieces.size()));
  // A wgmma epilogue is ordered by its stores, and is done with a column's bias
  // and scale once all its rows have left.
  std::optional<MatmulConfig> config =
      MatmulConfig::get(kernel.getConfigAttr());
  if (config && config->usesWgmma())
    llvm::sort(order, [&](size_t x, size_t y) {
      return std::pair(pieces[x].position.back(), x) <
             std::pair(pieces[y].position.back(), y);
    });
  size_t width = type.getNumElements();
  for (size_t index : order)
    transfer.buildStore(pieces[index],
                        b.createOrFold<vector::FromElementsOp>(
                            type, elements.slice(index * width, width)));
}

void Distributor::distribute(CopyAsyncOp op) {
  Layout layout = layouts.getTransferLayout(op);
  LaneTransfer transfer = getTransfer(op, layout);
  int64_t width = transfer.getPieceType().getNumElements();
  bool bypassL1 = width * getElementBytes(transfer.getPieceType()) == 16;
  if (getLaneBits(layout) != kWarpLanes - 1)
    b.setInsertionPointToStart(
        scf::IfOp::create(b, buildIsOwner(b, layout, lane)).thenBlock());
  // A masked copy reads nothing, and fills its piece with zeros.
  for (const LaneTransfer::Piece &piece : transfer.getPieces()) {
    SmallVector<Value> indices =
        buildRingIndices(op.getRing(), op.getSlot(), layout, piece.position);
    auto copy = nvgpu::DeviceAsyncCopyOp::create(
        b, b.getType<nvgpu::DeviceAsyncTokenType>(), op.getRing(), indices,
        transfer.getBuffer(), piece.indices, b.getIndexAttr(width),
        ib.select(piece.mask, width, 0), bypassL1 ? b.getUnitAttr() : nullptr);
    if (op.getFormat() == Format::Paged)
      copy->setDiscardableAttr(kEvictFirstAttrName, b.getUnitAttr());
  }
}

void Distributor::distribute(vector::ScatterOp op) {
  Layout layout = layouts.getTransferLayout(op);
  Value isOwner = buildIsOwner(b, layout, lane);
  for (auto [index, mask, value] :
       llvm::zip_equal(lookup(op.getIndices(), layout).elements,
                       lookup(op.getMask(), layout).elements,
                       lookup(op.getValueToStore(), layout).elements)) {
    Value position = ib.add(ib.fromInteger(index), op.getOffsets().front());
    Value isWritten = buildSingleton(ib.bitAnd(mask, isOwner));
    vector::MaskedStoreOp::create(b, op.getBase(), position, isWritten,
                                  buildSingleton(value));
  }
}

void Distributor::computeGather(vector::GatherOp op, Fragment &result) {
  const Layout &layout = result.layout;
  // Elements whose index was broadcast are loaded once.
  DenseMap<std::tuple<Value, Value, Value>, Value> loaded;
  for (auto [index, mask, otherwise] :
       llvm::zip_equal(lookup(op.getIndices(), layout).elements,
                       lookup(op.getMask(), layout).elements,
                       lookup(op.getPassThru(), layout).elements)) {
    Value &element = loaded[{index, mask, otherwise}];
    if (!element) {
      Value position = ib.add(ib.fromInteger(index), op.getOffsets().front());
      Value fallback = buildSingleton(otherwise);
      Value piece = vector::MaskedLoadOp::create(
          b, fallback.getType(), op.getBase(), position, buildSingleton(mask),
          fallback);
      element = vector::ExtractOp::create(b, piece, 0);
    }
    result.elements.push_back(element);
  }
}

//===----------------------------------------------------------------------===//
// Values
//===----------------------------------------------------------------------===//

/// Widens an element together with the rest of the piece that it was loaded in,
/// since pairs of fp8 or bf16 convert faster. Gives null for any other element.
/// A matmul's epilogue has no registers for whole pieces of bf16.
Value Distributor::widenPiece(Value element, Type type) {
  auto extract = element.getDefiningOp<vector::ExtractOp>();
  if (!extract || extract.getSourceVectorType().getRank() != 1)
    return {};
  if (element.getType().getIntOrFloatBitWidth() != 8 &&
      (!element.getType().isBF16() || kernel.getConfig()))
    return {};
  Value &wide = widenedPieces[{b.getBlock(), extract.getSource(), type}];
  if (!wide)
    wide = arith::ExtFOp::create(b, extract.getSourceVectorType().clone(type),
                                 extract.getSource());
  return vector::ExtractOp::create(b, wide, extract.getStaticPosition());
}

void Distributor::computeElementwise(OpResult value, Fragment &result) {
  Operation *op = value.getOwner();
  SmallVector<Fragment> operands;
  for (OpOperand &operand : op->getOpOperands())
    operands.push_back(getOperand(operand, result.layout));
  auto types = llvm::map_to_vector(op->getResultTypes(), [](Type type) {
    return getElementTypeOrSelf(type);
  });

  // Elements that were broadcast are computed once.
  std::map<SmallVector<void *, 3>, Value> computed;
  for (int64_t i : llvm::seq(result.size())) {
    auto scalars = llvm::map_to_vector(operands, [&](const Fragment &operand) {
      return operand.elements[operand.shape.empty() ? 0 : i];
    });
    Value &element = computed[llvm::map_to_vector<3>(
        scalars, [](Value x) { return x.getAsOpaquePointer(); })];
    if (!element && isa<arith::ExtFOp>(op))
      element = widenPiece(scalars.front(), types.front());
    if (!element)
      element = elementwise.emplace_back(clone(b, op, types, scalars))
                    ->getResult(value.getResultNumber());
    result.elements.push_back(element);
  }
}

void Distributor::computeReduction(Operation *op, ArrayRef<bool> isReduced,
                                   Fragment &result) {
  auto single = dyn_cast<vector::ReductionOp>(op);
  vector::CombiningKind kind =
      single ? single.getKind()
             : cast<vector::MultiDimReductionOp>(op).getKind();
  Value source = op->getOperand(0);
  bool fuseProducts =
      kind == vector::CombiningKind::ADD && isFusableProduct(source);
  result.elements =
      buildReduction(b, kind, getOperand(op->getOpOperand(0), result.layout),
                     isReduced, result, lane, fuseProducts);
  if (op->getNumOperands() == 1)
    return;
  Fragment start = getOperand(op->getOpOperand(1), result.layout);
  for (auto [sum, first] : llvm::zip_equal(result.elements, start.elements))
    sum = vector::makeArithReduction(b, b.getLoc(), kind, sum, first);
}

void Distributor::computeContraction(vector::ContractionOp op,
                                     const MmaLayouts &mma, Fragment &result) {
  SmallVector<Fragment> operands;
  for (auto [operand, layout] :
       llvm::zip_equal(op->getOpOperands(), mma.operands)) {
    Fragment given = getOperand(operand, {});
    deliver(given,
            operands.emplace_back(
                cast<VectorType>(operand.get().getType()).getShape(), layout),
            "an operand");
  }
  deliver(buildMmas(b, op, mma, operands), result);
}

/// Gives `result` what follows from the sums of an MMA, whose layout is fixed.
void Distributor::deliver(const Fragment &sums, Fragment &result,
                          StringRef role) {
  if (sums.layout == result.layout) {
    result = sums;
    return;
  }
  // So few, such as attention's weights, cost little beside the MMA.
  constexpr int64_t kFewElements = MmaPlan::kM * MmaPlan::kK / kWarpLanes;
  if (result.size() > kFewElements && remarked.insert(b.getLoc()).second)
    emitRemark(b.getLoc()) << role
                           << " of this contraction is shuffled between lanes, "
                              "to change its layout";
  buildLayoutChange(b, sums, result, lane);
}

/// An op on a stage's sums runs once, however many layouts its result takes.
void Distributor::distributeSums(Operation *op) {
  auto matmul = dyn_cast<StageMatmulOp>(op);
  Fragment sums =
      matmul ? buildStageMatmul(b, matmul, lane,
                                getOperand(matmul.getAccMutable(), {}))
             : buildAwaitMatmul(b, getOperand(op->getOpOperand(0), {}));
  Value value = op->getResult(0);
  for (const Layout &layout : layouts.getLayouts(value)) {
    Fragment fragment(cast<VectorType>(value.getType()).getShape(), layout);
    deliver(sums, fragment);
    fragments[value].push_back(std::move(fragment));
  }
}

LogicalResult Distributor::compute(OpResult value, Fragment &result) {
  Operation *op = value.getOwner();
  const Layout &layout = result.layout;
  SplatElementsAttr splat;

  if (auto read = dyn_cast<ReadOp>(op)) {
    LaneTransfer transfer = getTransfer(read, layout);
    for (const LaneTransfer::Piece &piece : transfer.getPieces())
      appendElements(result, transfer.buildLoad(piece));
  } else if (auto load = dyn_cast<LoadOp>(op)) {
    LaneTransfer transfer = getDenseTransfer(load, layout);
    for (const LaneTransfer::Piece &piece : transfer.getPieces())
      appendElements(result, transfer.buildLoad(piece));
  } else if (auto gather = dyn_cast<vector::GatherOp>(op)) {
    computeGather(gather, result);
  } else if (auto stage = dyn_cast<ReadStageOp>(op)) {
    VectorType type = stage.getType();
    int64_t bytes = getElementBytes(type);
    auto [width, positions] =
        cutIntoPieces(type.getShape(), layout, target.accessBytes / bytes);
    for (const SmallVector<int64_t> &position : positions)
      appendElements(result,
                     vector::LoadOp::create(
                         b, VectorType::get(width, type.getElementType()),
                         stage.getRing(),
                         buildRingIndices(stage.getRing(), stage.getSlot(),
                                          layout, position),
                         /*nontemporal=*/false, llvm::Align(width * bytes)));
  } else if (auto pageIds = dyn_cast<PageIdsOp>(op)) {
    FailureOr<SmallVector<Value>> ids =
        buildPageIds(b, pageIds, layout.front(), lane);
    if (failed(ids))
      return failure();
    result.elements = *ids;
  } else if (isa<vector::StepOp>(op)) {
    Value offset = layout.front().buildOffset(b, lane);
    for (int64_t i : llvm::seq(result.size()))
      result.elements.push_back(ib.add(offset, layout.front().getIndex(i)));
  } else if (matchPattern(op, m_Constant(&splat))) {
    result.elements.assign(
        result.size(),
        arith::ConstantOp::create(b, splat.getSplatValue<TypedAttr>()));
  } else if (auto contraction = dyn_cast<vector::ContractionOp>(op)) {
    if (std::optional<MmaLayouts> mma = MmaLayouts::get(contraction)) {
      computeContraction(contraction, *mma, result);
      return success();
    }
    SmallVector<Fragment> operands;
    for (OpOperand &operand : op->getOpOperands())
      operands.push_back(getOperand(operand, layout));
    result = buildOuterProducts(b, contraction, operands);
  } else if (std::optional<SmallVector<int64_t>> mapping = getAxisMapping(op)) {
    Fragment source = getOperand(op->getOpOperand(0), layout);
    for (int64_t i : llvm::seq(result.size())) {
      SmallVector<int64_t> position = result.getPosition(i);
      result.elements.push_back(
          source.at(llvm::map_to_vector(*mapping, [&](int64_t axis) {
            return axis < 0 ? 0 : position[axis];
          })));
    }
  } else if (std::optional<SmallVector<bool>> reduced = getReducedAxes(op)) {
    computeReduction(op, *reduced, result);
  } else {
    computeElementwise(value, result);
  }
  return success();
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

/// The new loop carries each vector's elements, in each of its layouts.
LogicalResult Distributor::distribute(scf::ForOp loop) {
  auto flatten = [&](ValueRange values) {
    SmallVector<Value> flat;
    for (auto [value, carried] :
         llvm::zip_equal(values, loop.getRegionIterArgs())) {
      if (!isVector(value))
        flat.push_back(value);
      for (const Layout &layout : layouts.getLayouts(carried))
        flat.append(lookup(value, layout).elements);
    }
    return flat;
  };
  auto unflatten = [&](ValueRange values, ValueRange flat) {
    for (Value value : values) {
      if (!isVector(value)) {
        value.replaceAllUsesWith(flat.front());
        flat = flat.drop_front();
      }
      for (const Layout &layout : layouts.getLayouts(value)) {
        Fragment fragment(cast<VectorType>(value.getType()).getShape(), layout);
        llvm::append_range(fragment.elements, flat.take_front(fragment.size()));
        flat = flat.drop_front(fragment.size());
        fragments[value].push_back(fragment);
      }
    }
  };

  auto scalarLoop = scf::ForOp::create(
      b, loop.getLowerBound(), loop.getUpperBound(), loop.getStep(),
      flatten(loop.getInitArgs()),
      [](OpBuilder &, Location, Value, ValueRange) {}, loop.getUnsignedCmp());
  loop.getInductionVar().replaceAllUsesWith(scalarLoop.getInductionVar());
  unflatten(loop.getRegionIterArgs(), scalarLoop.getRegionIterArgs());
  unflatten(loop.getResults(), scalarLoop.getResults());
  replaced.push_back(loop);
  if (failed(distribute(*loop.getBody())))
    return failure();

  Block *body = scalarLoop.getBody();
  Block::OpListType &ops = loop.getBody()->getOperations();
  body->getOperations().splice(body->end(), ops, ops.begin(),
                               std::prev(ops.end()));
  b.setInsertionPointToEnd(body);
  scf::YieldOp::create(b, flatten(loop.getYieldedValues()));
  return success();
}

LogicalResult Distributor::distribute(Block &block) {
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    b.setInsertionPoint(op);
    b.setLoc(op->getLoc());
    if (isa<scf::YieldOp>(op))
      continue;
    if (llvm::none_of(op->getOperands(), isVector) &&
        llvm::none_of(op->getResults(), isVector) &&
        !isa<TransferOpInterface>(op)) {
      for (Region &region : op->getRegions())
        for (Block &nested : region)
          if (failed(distribute(nested)))
            return failure();
      continue;
    }
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      if (failed(distribute(loop)))
        return failure();
      continue;
    }

    replaced.push_back(op);
    if (auto write = dyn_cast<WriteOp>(op))
      distributeWrite(write,
                      getTransfer(write, layouts.getTransferLayout(write)));
    if (auto save = dyn_cast<SaveOp>(op))
      distributeWrite(save,
                      getDenseTransfer(save, layouts.getTransferLayout(save)));
    if (auto scatter = dyn_cast<vector::ScatterOp>(op))
      distribute(scatter);
    if (auto save = dyn_cast<SaveAsyncOp>(op))
      buildSaveAsync(b, save, lane, getOperand(save.getValueMutable(), {}));
    if (isa<StageMatmulOp, AwaitMatmulOp>(op)) {
      distributeSums(op);
      continue;
    }
    if (auto copy = dyn_cast<CopyAsyncOp>(op))
      distribute(copy);
    if (auto prefetch = dyn_cast<PrefetchOp>(op))
      getTransfer(prefetch, layouts.getTransferLayout(prefetch))
          .buildPrefetches(target);
    for (OpResult value : op->getResults()) {
      if (!isVector(value)) {
        Fragment scalar({}, {});
        if (failed(compute(value, scalar)))
          return failure();
        value.replaceAllUsesWith(scalar.elements.front());
      }
      for (const Layout &layout : layouts.getLayouts(value)) {
        Fragment fragment(cast<VectorType>(value.getType()).getShape(), layout);
        if (failed(compute(value, fragment)))
          return failure();
        fragments[value].push_back(std::move(fragment));
      }
    }
  }
  return success();
}

LogicalResult Distributor::run() {
  if (failed(distribute(*kernel.getBody())))
    return failure();
  SmallVector<Block *> epilogues;
  for (Operation *op : replaced)
    if (isa<AwaitMatmulOp>(op) && op->getBlock()->mightHaveTerminator())
      epilogues.push_back(op->getBlock());
  for (Operation *op : replaced)
    op->dropAllReferences();
  for (Operation *op : replaced)
    op->erase();
  distributeFills(kernel, lane, warps);
  if (!kernel.getConfig())
    sinkToFirstUses(elementwise);
  for (Block *epilogue : epilogues)
    orderByStores(*epilogue);
  return success();
}

static LogicalResult distribute(KernelOp kernel, const Schedule &schedule) {
  if (!schedule.target->isGpu())
    return success();
  sinkConstants(kernel);
  FailureOr<LayoutAnalysis> layouts = LayoutAnalysis::get(kernel, schedule);
  if (failed(layouts))
    return failure();
  return Distributor(kernel, schedule, *layouts).run();
}

namespace {
struct TileDistributePass
    : tile::impl::TileDistributePassBase<TileDistributePass> {
  void runOnOperation() override {
    if (failed(forEachKernel(getOperation(), distribute)))
      signalPassFailure();
  }
};
} // namespace
