//===- LayoutAnalysis.cpp - The layouts that each vector is needed in -----===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "LayoutAnalysis.h"

#include "Matmul/StageFragments.h"
#include "Transfers.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

/// A scalar has the shape of a 0-D vector.
static ArrayRef<int64_t> getShape(Value value) {
  auto type = dyn_cast<VectorType>(value.getType());
  return type ? type.getShape() : ArrayRef<int64_t>();
}

//===----------------------------------------------------------------------===//
// Kinds of op
//===----------------------------------------------------------------------===//

std::optional<SmallVector<int64_t>> tile::getAxisMapping(Operation *op) {
  if (!isa<vector::BroadcastOp, vector::TransposeOp, vector::ShapeCastOp,
           vector::ExtractOp>(op))
    return std::nullopt;
  ArrayRef<int64_t> from = getShape(op->getOperand(0));
  ArrayRef<int64_t> to = getShape(op->getResult(0));
  SmallVector<int64_t> mapping(from.size(), -1);
  if (auto transpose = dyn_cast<vector::TransposeOp>(op)) {
    mapping = invertPermutationVector(transpose.getPermutation());
  } else if (isa<vector::BroadcastOp>(op)) {
    std::iota(mapping.begin(), mapping.end(), to.size() - from.size());
  } else {
    // Only axes of size 1 may come and go.
    auto isReal = [](int64_t size) { return size != 1; };
    if (!llvm::equal(llvm::make_filter_range(from, isReal),
                     llvm::make_filter_range(to, isReal)))
      return std::nullopt;
    const int64_t *next = to.begin();
    for (auto [size, axis] : llvm::zip_equal(from, mapping)) {
      if (!isReal(size))
        continue;
      next = std::find_if(next, to.end(), isReal);
      axis = next++ - to.begin();
    }
  }
  for (auto [size, axis] : llvm::zip_equal(from, mapping))
    if (size == 1)
      axis = -1;
  return mapping;
}

std::optional<SmallVector<bool>> tile::getReducedAxes(Operation *op) {
  if (auto reduction = dyn_cast<vector::MultiDimReductionOp>(op))
    return reduction.getReductionMask();
  if (isa<vector::ReductionOp>(op))
    return SmallVector<bool>(getShape(op->getOperand(0)).size(), true);
  return std::nullopt;
}

/// The layout of an operand that `map` indexes, given one for each loop.
static Layout selectAxes(AffineMap map, const Layout &loops) {
  return llvm::map_to_vector<4>(
      llvm::seq(map.getNumResults()),
      [&](unsigned axis) { return loops[map.getDimPosition(axis)]; });
}

static std::optional<MatrixLoops> getMatrixLoops(vector::ContractionOp op) {
  SmallVector<int64_t> sizes;
  op.getIterationBounds(sizes);
  return MatrixLoops::get(op.getIndexingMapsArray(), sizes);
}

bool tile::isOuterProduct(vector::ContractionOp op) {
  Type type = getElementTypeOrSelf(op.getAcc());
  return op.getKind() == vector::CombiningKind::ADD && getMatrixLoops(op) &&
         op.getLhsType().getElementType() == type &&
         op.getRhsType().getElementType() == type;
}

/// Spreads both outer axes, which gives the most products for each element that
/// a lane loads.
static Layout getOuterProductLayout(vector::ContractionOp op,
                                    const MatrixLoops &loops) {
  SmallVector<int64_t> sizes;
  op.getIterationBounds(sizes);
  int64_t lanesM = 1, lanesN = 1;
  while (lanesM * lanesN <
         std::min(kWarpLanes, sizes[loops.m] * sizes[loops.n]))
    (sizes[loops.m] / lanesM > sizes[loops.n] / lanesN ? lanesM : lanesN) *= 2;
  Layout layout(sizes.size());
  layout[loops.m] = AxisLayout::get(lanesM, lanesN, 1);
  layout[loops.n] =
      AxisLayout::get(lanesN, 1, std::min<int64_t>(sizes[loops.n] / lanesN, 4));
  return selectAxes(op.getIndexingMapsArray()[2], layout);
}

std::optional<MmaLayouts> MmaLayouts::get(vector::ContractionOp op) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  SmallVector<int64_t> sizes;
  op.getIterationBounds(sizes);
  std::optional<MmaPlan> plan = MmaPlan::get(maps, sizes);
  if (!plan || op.getKind() != vector::CombiningKind::ADD ||
      !isa<BFloat16Type, Float16Type>(op.getLhsType().getElementType()) ||
      !getElementTypeOrSelf(op.getAcc()).isF32())
    return std::nullopt;

  // A run is 16 bytes of the narrowest operand, as it lies in memory.
  bool isWidened = op.getLhs().getDefiningOp<arith::ExtFOp>() ||
                   op.getRhs().getDefiningOp<arith::ExtFOp>();
  int64_t run = isWidened ? 16 : 8;
  using Operand = MmaPlan::Operand;
  Layout a = plan->getLoopLayout(Operand::A, sizes, run);
  Layout b = plan->getLoopLayout(Operand::B, sizes, run);
  Layout c = plan->getLoopLayout(Operand::Accumulator, sizes, run);

  // If A lies in memory along M instead, its runs go that way. K then takes the
  // pairs that the instruction does, which is also how another's result is
  // held.
  unsigned along =
      maps[plan->inputA].getDimPosition(maps[plan->inputA].getNumResults() - 1);
  if (along != plan->k && plan->m.size() == 1) {
    a[along].run = c[along].run = std::min(run, sizes[along] / a[along].lanes);
    a[plan->k].run = b[plan->k].run = 2;
  }

  MmaLayouts result{*plan, getLocalShape(sizes, a), {}};
  result.localSizes[plan->n] /= MmaPlan::kN;
  for (auto [i, layout] : {std::pair(plan->inputA, &a),
                           std::pair(1 - plan->inputA, &b), std::pair(2U, &c)})
    result.operands[i] = selectAxes(maps[i], *layout);
  return result;
}

static LogicalResult verifyDistributable(Operation *op) {
  SmallVector<Value> values(op->getOperands());
  llvm::append_range(values, op->getResults());
  if (llvm::none_of(values, isVector))
    return success();
  // A warpgroup's tile may be any whole number of fragments wide.
  bool hasConfig = op->getParentOfType<KernelOp>().getConfig().has_value();
  auto divides = [&](int64_t size) {
    return llvm::isPowerOf2_64(size) || (hasConfig && size % 16 == 0);
  };
  for (Value value : values)
    if (!llvm::all_of(getShape(value), divides))
      return op->emitOpError() << "expected vector sizes that are powers of "
                                  "two, but got "
                               << value.getType();

  if (auto contraction = dyn_cast<vector::ContractionOp>(op)) {
    if (MmaLayouts::get(contraction) || isOuterProduct(contraction))
      return success();
    return op->emitOpError()
           << "expected a sum in f32 of 16-bit products, "
              "over at least 16 x 8 x 16, or a product of matrices in one type";
  }
  SplatElementsAttr splat;
  if (isa<vector::GatherOp, vector::ScatterOp>(op) &&
      isDenseBuffer(op->getOperand(0).getType()) &&
      cast<MemRefType>(op->getOperand(0).getType()).getRank() == 1)
    return success();
  if (isa<ReadOp, WriteOp, CopyAsyncOp, PrefetchOp, ReadStageOp, PageIdsOp,
          LoadOp, SaveOp, vector::StepOp, scf::ForOp>(op) ||
      (isa<scf::YieldOp>(op) && isa<scf::ForOp>(op->getParentOp())) ||
      isStageOp(op) || OpTrait::hasElementwiseMappableTraits(op) ||
      matchPattern(op, m_Constant(&splat)) || getAxisMapping(op) ||
      getReducedAxes(op))
    return success();
  return op->emitOpError() << "cannot be distributed over lanes";
}

//===----------------------------------------------------------------------===//
// Preferences
//===----------------------------------------------------------------------===//

bool LayoutAnalysis::isWeaker(const Preference &x, const Preference &y) {
  auto getStrength = [](const Preference &p) {
    return std::tuple(
        p.source,
        llvm::popcount<uint64_t>(getLaneBits(p.layout) | p.summedBits),
        p.bytes);
  };
  return getStrength(x) < getStrength(y);
}

LayoutAnalysis::Preference
LayoutAnalysis::preferCoalesced(Source source, VectorType type,
                                int64_t width) const {
  return {source, type.getNumElements() * getElementBytes(type),
          getCoalescedLayout(type.getShape(), width, schedule->lanes)};
}

/// Among dense accesses, the one that keeps most lanes busy leads.
LayoutAnalysis::Preference
LayoutAnalysis::preferCoalesced(MemRefType buffer, VectorType window) const {
  return preferCoalesced(Source::Write, window,
                         getDenseAccessWidth(buffer, window.getShape(),
                                             schedule->target->accessBytes));
}

LayoutAnalysis::Preference LayoutAnalysis::getPreference(Value vector) {
  if (auto entry = preferences.find(vector); entry != preferences.end())
    return entry->second;
  Preference preference = computePreference(vector);
  return preferences[vector] = preference;
}

LayoutAnalysis::Preference LayoutAnalysis::computePreference(Value vector) {
  Preference best{Source::None, 0, Layout(getShape(vector).size())};
  Operation *op = vector.getDefiningOp();
  if (!op || !isVector(vector))
    return best;
  auto type = cast<VectorType>(vector.getType());
  int64_t accessBytes = schedule->target->accessBytes;

  if (auto read = dyn_cast<ReadOp>(op))
    return preferCoalesced(read.getLive() ? Source::Pages : Source::Batched,
                           type, getAccessWidth(read, accessBytes));
  if (auto load = dyn_cast<LoadOp>(op))
    return preferCoalesced(load.getBuffer().getType(), type);
  if (isa<ReadStageOp>(op)) {
    // The last axis of a 1-D slot is the pages.
    int64_t width = type.getRank() == 1
                        ? 1
                        : std::min(accessBytes / getElementBytes(type),
                                   type.getShape().back());
    return preferCoalesced(Source::Pages, type, width);
  }
  if (auto contraction = dyn_cast<vector::ContractionOp>(op)) {
    if (std::optional<MmaLayouts> mma = MmaLayouts::get(contraction))
      return {Source::Mma, 0, mma->operands[2]};
    if (std::optional<MatrixLoops> loops = getMatrixLoops(contraction))
      return {Source::Pages, 0, getOuterProductLayout(contraction, *loops)};
  }
  if (isStageOp(op))
    return {Source::Mma, 0, getAccumulatorLayout(type)};
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return getPreference(
        loop.getYieldedValues()[cast<OpResult>(vector).getResultNumber()]);

  if (std::optional<SmallVector<int64_t>> mapping = getAxisMapping(op)) {
    Preference source = getPreference(op->getOperand(0));
    for (auto [axis, layout] : llvm::zip_equal(*mapping, source.layout))
      if (axis >= 0)
        best.layout[axis] = layout;
    return {source.source, source.bytes, best.layout};
  }
  if (std::optional<SmallVector<bool>> reduced = getReducedAxes(op)) {
    Preference source = getPreference(op->getOperand(0));
    Layout kept;
    for (auto [isReduced, layout] : llvm::zip_equal(*reduced, source.layout))
      if (!isReduced)
        kept.push_back(layout);
    int64_t busy = getLaneBits(source.layout) | source.summedBits;
    return {source.source, source.bytes, kept,
            source.source == Source::Pages ? busy : 0};
  }
  for (Value operand : llvm::make_filter_range(op->getOperands(), isVector))
    best = std::max(best, getPreference(operand), isWeaker);
  return best;
}

/// Gives the first axis, of `size`, the unused lane bits just below its own, or
/// the lowest ones if it has none.
static void spreadOverFreeLanes(Layout &layout, int64_t size) {
  AxisLayout &axis = layout.front();
  int64_t bit =
      (axis.lanes == 1 ? std::min(size, kWarpLanes) : axis.stride) / 2;
  for (;
       bit > 0 && !(getLaneBits(layout) & bit) && axis.lanes * axis.run < size;
       bit /= 2)
    axis = AxisLayout::get(2 * axis.lanes, bit, axis.run);
}

Layout LayoutAnalysis::getTransferLayout(TransferOpInterface op) {
  if (isa<PrefetchOp>(op)) {
    VectorType type = op.getVectorType();
    int64_t perLine = schedule->target->cacheLineBytes / getElementBytes(type);
    return getCoalescedLayout(
        type.getShape(),
        type.getRank() == 1 ? 1 : std::min(perLine, type.getShape().back()),
        kWarpLanes);
  }
  Preference own =
      preferCoalesced(Source::Write, op.getVectorType(),
                      getAccessWidth(op, schedule->target->accessBytes));
  auto write = dyn_cast<WriteOp>(op.getOperation());
  if (!write)
    return own.layout;
  Layout layout =
      std::max(own, getPreference(write.getValue()), isWeaker).layout;
  if (spreadsPages && op.getLive())
    spreadOverFreeLanes(layout, op.getVectorType().getDimSize(0));
  return layout;
}

Layout LayoutAnalysis::getTransferLayout(SaveOp op) {
  Preference own = preferCoalesced(op.getBuffer().getType(),
                                   cast<VectorType>(op.getValue().getType()));
  return std::max(own, getPreference(op.getValue()), isWeaker).layout;
}

Layout LayoutAnalysis::getTransferLayout(vector::ScatterOp op) {
  return std::max({preferCoalesced(Source::Write, op.getVectorType(), 1),
                   getPreference(op.getValueToStore()),
                   getPreference(op.getIndices()), getPreference(op.getMask())},
                  isWeaker)
      .layout;
}

//===----------------------------------------------------------------------===//
// Demands
//===----------------------------------------------------------------------===//

/// The kept axes are laid out as in `result`, and each reduced axis takes as
/// many of the lanes that it would like as are still free. Spread pages take
/// their lowest lanes over only as the reduction frees them.
Layout LayoutAnalysis::getReductionLayout(Value source,
                                          ArrayRef<bool> isReduced,
                                          const Layout &result) {
  Layout layout = getPreference(source).layout;
  Layout before = result;
  if (spreadsPages && !isReduced.front()) {
    int64_t freed = 0;
    for (auto [axis, reduced] : llvm::zip_equal(layout, isReduced))
      freed |= reduced ? axis.getLaneBits() : 0;
    AxisLayout &pages = before.front();
    while (pages.lanes > 1 && (pages.stride & freed))
      pages = AxisLayout::get(pages.lanes / 2, 2 * pages.stride, 2 * pages.run);
  }
  int64_t taken = getLaneBits(before);
  const AxisLayout *kept = before.begin();
  for (auto [axis, reduced] : llvm::zip_equal(layout, isReduced)) {
    if (!reduced) {
      axis = *kept++;
      continue;
    }
    AxisLayout wanted = axis;
    for (int64_t stride = 1; axis.getLaneBits() & taken;) {
      axis = AxisLayout::get(wanted.lanes, stride, wanted.run);
      stride *= 2;
      if (stride * wanted.lanes > kWarpLanes) {
        wanted.lanes /= 2;
        stride = 1;
      }
    }
    taken |= axis.getLaneBits();
  }
  return layout;
}

Layout LayoutAnalysis::getOperandLayout(OpOperand &operand,
                                        const Layout &result) {
  Operation *op = operand.getOwner();
  if (isStageOp(op))
    return getAccumulatorLayout(cast<VectorType>(operand.get().getType()));
  if (auto transfer = dyn_cast<TransferOpInterface>(op)) {
    Layout layout = isa<ReadOp>(op) ? result : getTransferLayout(transfer);
    if (operand.get() != transfer.getTiles())
      return layout;
    if (getRunLength(transfer) > 1)
      return {AxisLayout()};
    // A lane that needs several page ids loads and checks only one of them.
    int64_t pages = getShape(operand.get()).front();
    if (transfer.getFormat() == Format::Paged && layout.front().lanes < pages)
      return {AxisLayout::get(std::min(pages, kWarpLanes), 1, 1)};
    layout.truncate(1);
    return layout;
  }
  if (auto contraction = dyn_cast<vector::ContractionOp>(op)) {
    if (std::optional<MmaLayouts> mma = MmaLayouts::get(contraction)) {
      // What follows from an earlier MMA is computed as that left it, and moves
      // only at the end, when it is narrow. Before Hopper, ptxas then takes up
      // to 40 more registers, which only a few sums leave free.
      constexpr int64_t kMostSums = 16 * kWarpLanes;
      bool hasRoom =
          schedule->target->computeCapability >= 90 ||
          computeProduct(getShape(contraction.getAcc())) <= kMostSums;
      Preference given = getPreference(operand.get());
      bool movesLate = hasRoom && operand != contraction.getAccMutable() &&
                       given.source == Source::Mma &&
                       getLaneBits(given.layout) == kWarpLanes - 1;
      return movesLate ? given.layout
                       : mma->operands[operand.getOperandNumber()];
    }
    SmallVector<AffineMap> maps = contraction.getIndexingMapsArray();
    Layout loops(maps[2].getNumDims());
    for (auto [axis, layout] : llvm::enumerate(result))
      loops[maps[2].getDimPosition(axis)] = layout;
    return selectAxes(maps[operand.getOperandNumber()], loops);
  }
  if (auto save = dyn_cast<SaveOp>(op))
    return getTransferLayout(save);
  if (auto scatter = dyn_cast<vector::ScatterOp>(op))
    return getTransferLayout(scatter);
  if (std::optional<SmallVector<int64_t>> mapping = getAxisMapping(op))
    return llvm::map_to_vector<4>(*mapping, [&](int64_t axis) {
      return axis < 0 ? AxisLayout() : result[axis];
    });
  std::optional<SmallVector<bool>> reduced = getReducedAxes(op);
  if (reduced && operand.getOperandNumber() == 0)
    return getReductionLayout(operand.get(), *reduced, result);
  return result;
}

/// A loop's result shares the layouts of the value that the loop carries.
static Value getRepresentative(Value vector) {
  if (auto loop = vector.getDefiningOp<scf::ForOp>())
    return loop.getTiedLoopRegionIterArg(cast<OpResult>(vector));
  return vector;
}

void LayoutAnalysis::demand(Value vector, const Layout &layout) {
  SmallVector<std::pair<Value, Layout>> worklist{{vector, layout}};
  while (!worklist.empty()) {
    auto [value, wanted] = worklist.pop_back_val();
    value = getRepresentative(value);
    if (llvm::is_contained(demands[value], wanted))
      continue;
    demands[value].push_back(wanted);

    if (auto carried = dyn_cast<BlockArgument>(value)) {
      auto loop = cast<scf::ForOp>(carried.getOwner()->getParentOp());
      worklist.emplace_back(loop.getTiedLoopInit(carried)->get(), wanted);
      worklist.emplace_back(loop.getTiedLoopYieldedValue(carried)->get(),
                            wanted);
      continue;
    }
    for (OpOperand &operand : value.getDefiningOp()->getOpOperands())
      if (isVector(operand.get()))
        worklist.emplace_back(operand.get(), getOperandLayout(operand, wanted));
  }
}

FailureOr<LayoutAnalysis> LayoutAnalysis::get(KernelOp kernel,
                                              const Schedule &schedule) {
  WalkResult walk = kernel.walk([&](Operation *op) -> WalkResult {
    for (Value operand : llvm::make_filter_range(op->getOperands(), isVector))
      if (!kernel.getBodyRegion().isAncestor(operand.getParentRegion()))
        return op->emitOpError() << "expected vectors from inside the kernel";
    return verifyDistributable(op);
  });
  if (walk.wasInterrupted())
    return failure();

  // Spreading must not make anything be read twice.
  LayoutAnalysis plain(kernel, schedule, /*spreadsPages=*/false);
  if (!kernel.walk([](WriteOp) { return WalkResult::interrupt(); })
           .wasInterrupted())
    return plain;
  LayoutAnalysis spread(kernel, schedule, /*spreadsPages=*/true);
  return spread.countMovedElements() <= plain.countMovedElements() ? spread
                                                                   : plain;
}

LayoutAnalysis::LayoutAnalysis(KernelOp kernel, const Schedule &schedule,
                               bool spreadsPages)
    : schedule(&schedule), spreadsPages(spreadsPages) {
  kernel.walk([&](Operation *op) {
    if (isa<scf::ForOp, scf::YieldOp>(op) ||
        (llvm::any_of(op->getResults(), isVector) && !isStageOp(op)))
      return;
    for (OpOperand &operand : op->getOpOperands())
      if (isVector(operand.get()))
        demand(operand.get(), getOperandLayout(operand, {}));
  });
}

/// Counts the elements that a lane reads, or fetches from an MMA's result.
int64_t LayoutAnalysis::countMovedElements() const {
  int64_t count = 0;
  for (const auto &[vector, layouts] : demands) {
    auto contraction = vector.getDefiningOp<vector::ContractionOp>();
    auto mma = contraction ? MmaLayouts::get(contraction) : std::nullopt;
    if (!mma && !isa_and_present<ReadOp, ReadStageOp>(vector.getDefiningOp()))
      continue;
    for (const Layout &layout : layouts)
      if (!mma || layout != mma->operands[2])
        count += llvm::product_of(getLocalShape(getShape(vector), layout));
  }
  return count;
}

ArrayRef<Layout> LayoutAnalysis::getLayouts(Value vector) const {
  auto entry = demands.find(getRepresentative(vector));
  return entry == demands.end() ? ArrayRef<Layout>() : entry->second;
}
