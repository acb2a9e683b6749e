//===- Schedule.cpp - Choose what a schedule leaves open ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Schedule.h"

#include "Dense/DenseFunction.h"
#include "Dense/DenseTiles.h"
#include "FoldShares.h"
#include "Footprint.h"
#include "Kernels/InPlace.h"
#include "Matmul/WrittenStages.h"
#include "vortex/Dialect/Tile/Transforms/Passes.h"
#include "llvm/ADT/IntEqClasses.h"

namespace mlir::vortex::tile {
#define GEN_PASS_DEF_TILESCHEDULEPASS
#include "vortex/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace mlir::vortex::tile

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

namespace {
/// What one step may cost. Instructions are bounded for compile time.
struct Budget {
  double streamedBytes;
  double registers;
  double instructions;
  /// Bounds the pages times the lines of a state, on tensor cores.
  double products = std::numeric_limits<double>::infinity();
};

// Sixteen warps with two 4 KB slots each keep a multiprocessor's share of the
// memory system busy.
// A small pool may come on top.
constexpr Budget kGpuBudget{4608, 120, 768};
// Half as many warps with twice the registers, if that gets a kernel its ring.
constexpr Budget kGpuWideBudget{8704, 200, 1200};
constexpr int64_t kGpuStages = 2, kPairedStages = 3;
/// Longer steps would leave most warps of a small launch without one.
constexpr int64_t kMaxGpuPages = 128;
constexpr int64_t kWarpsPerProcessor = 16;
// Sixteen resident warps hold each lane to 128 registers, addresses and loop
// state included. Only a step within these bounds never spills under that.
// Another with a ring takes one block of twelve, which leaves a lane 168, or of
// eight if it is wide. The rest take two blocks of eight with no such limit.
constexpr int64_t kMediumWarps = 12;
constexpr int32_t kLightRegisterLimit = 128;
constexpr double kLightRegisters = 80;
/// The estimate is less tight without the fragments of an MMA.
constexpr double kLightFmaRegisters = 96;
constexpr double kLightInstructions = 256;

/// By how much of its budget a step may be over, if no single change helps.
constexpr double kMaxExcess = 1;

// A large state wants all the registers that a lane can have, so half as many
// warps each keep twice the bytes in flight. The products of a step change
// layout between its contractions, which holds each several times over.
constexpr Budget kGpuFoldBudget{8192, 224, 1280, 256};
/// The ring of a warp that has so many registers.
constexpr double kDeepRingBytes = 16384;
constexpr int64_t kMaxDeepStages = 4;
constexpr Budget kCpuFoldBudget{4096, 4096, 4096};

constexpr Budget kCpuBudget{256, 1024, 1280};
/// Each page of a step has scalar code of its own, which is slow to compile.
constexpr int64_t kMaxCpuPages = 16;
/// Scattered pages must be asked for this far ahead to arrive in time.
constexpr double kCpuPrefetchBytes = 8192;
/// More tasks than threads, in case a thread is held up.
constexpr int64_t kCpuBlocks = 16;

/// Small blocks leave a dense kernel all the registers that a lane can have,
/// and many of them even out the multiprocessors' loads.
constexpr int64_t kDenseWarps = 4;
constexpr int64_t kDenseBlocks = 32;

class Scheduler {
public:
  Scheduler(KernelOp kernel, KernelAxes axes, const Target &target,
            bool remarks);

  LogicalResult run();

private:
  using Tile = SmallVector<int64_t>;

  void chooseMma();
  void padForMma(Tile &tile) const;
  double getExcess(const Tile &tile) const;
  void tieAxes();
  Tile halve(Tile tile, unsigned axis) const;
  bool shrink(Tile &tile, bool shortenLines) const;
  bool shrinkLongest(Tile &tile) const;
  Tile chooseTile() const;
  Tile chooseLanesAndTile();
  void tryWideStep(Tile &tile);
  void chooseGpuLaunch(const Tile &tile);
  Tile schedulePaged();
  Tile scheduleDense();

  KernelOp kernel;
  KernelAxes axes;
  const Target &target;
  bool remarks;
  bool isHeavy;
  bool hasWideStep = false;
  Budget budget;
  ScheduleAttr given;
  Schedule schedule;
  /// The contractions that the tile must keep on the tensor cores.
  SmallVector<KernelAxes::Use<linalg::LinalgOp>> mmas;
  /// The axes that a step must cover, since their store updates a pool.
  SmallVector<unsigned> wholeAxes;
  llvm::IntEqClasses tiedAxes;
};
} // namespace

/// Whether the kernel carries a large state, or multiplies matrices into one.
static bool hasHeavyFold(const KernelAxes &axes) {
  auto sumsPages = [](const KernelAxes::Use<linalg::LinalgOp> &use) {
    linalg::LinalgOp op = use.op;
    return isSumOfProducts(op) && op.hasDynamicShape() &&
           cast<ShapedType>(op->getResult(0).getType()).hasStaticShape();
  };
  return axes.fold.op && (!hasSmallState(axes.fold.op) ||
                          llvm::any_of(axes.computations, sumsPages));
}

Scheduler::Scheduler(KernelOp kernel, KernelAxes axes, const Target &target,
                     bool remarks)
    : kernel(kernel), axes(std::move(axes)), target(target), remarks(remarks),
      isHeavy(hasHeavyFold(this->axes)),
      budget(target.isGpu() ? kGpuBudget : kCpuBudget),
      given(kernel.getScheduleAttr()),
      schedule{&target, {}, 1, false, 0, 1, kCpuBlocks} {
  if (!given)
    given = ScheduleAttr::get(kernel.getContext(), {}, {}, {}, {}, {}, {});
  if (isHeavy)
    budget = target.isGpu() ? kGpuFoldBudget : kCpuFoldBudget;
}

/// The points of the loops that have a static size.
static double countStaticPoints(linalg::LinalgOp op) {
  double points = 1;
  for (int64_t range : op.getStaticLoopRanges())
    points *= ShapedType::isDynamic(range) ? 1 : static_cast<double>(range);
  return points;
}

/// Whether an op on FMA units does as much for each page as `contraction`. It
/// would have to work at an MMA's tile sizes, padding included, for a gain of
/// less than half.
static bool isOutweighed(const KernelAxes &axes, linalg::LinalgOp contraction) {
  return !axes.isDense() &&
         llvm::any_of(axes.computations, [&](const auto &use) {
           linalg::LinalgOp other = use.op;
           return other.hasDynamicShape() && other.getNumReductionLoops() > 0 &&
                  !(isSumOfProducts(other) && getMmaOperandType(other)) &&
                  countStaticPoints(other) >= countStaticPoints(contraction);
         });
}

/// Whether padding to an instruction's size would leave it mostly idle.
static bool isTooSmallForMma(linalg::LinalgOp op, bool isDense) {
  if (isDense && op.hasDynamicShape())
    return false;
  double products = countStaticPoints(op);
  // Pages fill the instruction's rows if only one operand depends on them, and
  // its depth if they are summed.
  if (llvm::count_if(op->getOperandTypes(), [](Type type) {
        return !cast<ShapedType>(type).hasStaticShape();
      }) == 2)
    products *= MmaPlan::kM;
  return 4 * products < MmaPlan::kM * MmaPlan::kN * MmaPlan::kK;
}

void Scheduler::chooseMma() {
  // Values would have to change layout between the two kinds, at every step.
  bool wouldMix = isHeavy && !given.getMma() &&
                  llvm::any_of(axes.computations, [](const auto &use) {
                    return isSumOfProducts(use.op) &&
                           (!explainMissingMma(use.op).empty() ||
                            isTooSmallForMma(use.op, /*isDense=*/false));
                  });
  DenseSet<Operation *> explained;
  for (const auto &use : axes.computations) {
    Operation *op = use.op;
    auto generic = dyn_cast<linalg::GenericOp>(op);
    if (axes.isDense() && isSumOfIntegerProducts(use.op))
      emitRemark(use.op->getLoc()) << "contraction runs on integer units, not "
                                      "tensor cores: it is not staged";
    else if (axes.isDense() && generic && isContraction(generic) &&
             !isSumOfProducts(use.op))
      emitRemark(use.op->getLoc())
          << "contraction does not run on tensor cores: they sum floats or "
             "signed i8 in f32, and signed i8 in i32";
    if (!isSumOfProducts(use.op))
      continue;
    std::string reason = explainMissingMma(use.op);
    if (reason.empty() && given.getMma() == false)
      reason = "the schedule has mma = false";
    if (reason.empty() && !given.getMma() &&
        isTooSmallForMma(use.op, axes.isDense()))
      reason = "it would fill less than a quarter of one instruction";
    if (reason.empty() && !given.getMma() && isOutweighed(axes, use.op))
      reason = "its kernel does as much other work, which would be padded too";
    if (reason.empty() && wouldMix)
      reason = "another contraction of its loop cannot use them";
    if (reason.empty() && !given.getTile().empty() &&
        !planMma(use, schedule.tile))
      reason = "the schedule's tile is smaller than 16 x 8 x 16";
    if (reason.empty())
      mmas.push_back(use);
    else if (remarks && explained.insert(op).second)
      emitRemark(use.op->getLoc())
          << "contraction runs on FMA units, not tensor cores: " << reason;
  }
  schedule.mma = given.getMma().value_or(!mmas.empty());
  if (isHeavy && !schedule.mma)
    budget = {kGpuBudget.streamedBytes, kGpuBudget.registers,
              budget.instructions};
}

/// Grows the tile until each contraction in `mmas` holds a whole instruction.
void Scheduler::padForMma(Tile &tile) const {
  for (auto use : mmas) {
    std::optional<ContractionLoops> loops =
        ContractionLoops::get(use.op.getIndexingMapsArray());
    if (!loops || planMma(use, tile))
      continue;
    // Pad where it wastes least: the pages, or else the longest axis.
    auto getRoom = [&](unsigned axis) {
      return ShapedType::isDynamic(axes.sizes[axis]) ? INT64_MAX
                                                     : axes.sizes[axis];
    };
    auto findRoomiest = [&](ArrayRef<unsigned> someLoops) {
      return use
          .axes[*llvm::max_element(someLoops, [&](unsigned x, unsigned y) {
            return getRoom(use.axes[x]) < getRoom(use.axes[y]);
          })];
    };
    unsigned m = findRoomiest(loops->free[0]), n = findRoomiest(loops->free[1]);
    if (getRoom(m) < getRoom(n))
      std::swap(m, n);
    unsigned k = use.axes[loops->summed];
    tile[k] = std::max(tile[k], MmaPlan::kK);
    tile[n] = std::max(tile[n], MmaPlan::kN);
    while (!planMma(use, tile))
      tile[m] *= 2;
  }
}

/// How far a step is over its budget; zero if it fits.
double Scheduler::getExcess(const Tile &tile) const {
  Footprint footprint = Footprint::get(axes, tile, schedule);
  double products = 0;
  if (schedule.mma && axes.fold.axes.size() == 2)
    products = static_cast<double>(tile[KernelAxes::kPages] *
                                   tile[axes.fold.axes.front()]);
  return std::max(products / budget.products - 1, 0.0) +
         std::max(footprint.registers / budget.registers - 1, 0.0) +
         std::max(footprint.instructions / budget.instructions - 1, 0.0) +
         std::max(footprint.rowInstructions / budget.instructions - 1, 0.0);
}

/// Groups the axes that run along one loop of an op with several uses. As long
/// as they have one size, those uses are the same tiled op.
void Scheduler::tieAxes() {
  tiedAxes.grow(axes.sizes.size());
  DenseMap<Operation *, ArrayRef<unsigned>> firstUses;
  auto tie = [&](const auto &use) {
    ArrayRef<unsigned> first =
        firstUses.try_emplace(use.op, use.axes).first->second;
    for (auto [x, y] : llvm::zip_equal(first, use.axes))
      tiedAxes.join(x, y);
  };
  llvm::for_each(axes.gathers, tie);
  llvm::for_each(axes.computations, tie);
}

/// Halves `axis` and those tied to it, as far as the other choices allow.
Scheduler::Tile Scheduler::halve(Tile tile, unsigned axis) const {
  int64_t half = std::max<int64_t>(tile[axis] / 2, 1);
  for (auto [other, size] : llvm::enumerate(tile))
    if (tiedAxes.findLeader(other) == tiedAxes.findLeader(axis) &&
        !llvm::is_contained(wholeAxes, other))
      size = std::min(size, half);
  padForMma(tile);
  return tile;
}

/// Halves the axis that helps most, if any helps. An axis along which memory is
/// contiguous is a candidate only with `shortenLines`.
bool Scheduler::shrink(Tile &tile, bool shortenLines) const {
  double excess = getExcess(tile);
  if (excess == 0)
    return false;
  // A gain of a few percent is not worth twice the steps.
  double lowest = std::max(0.9 * (excess + 1) - 1, excess * 1e-6);
  Tile best = tile;
  SmallVector<Tile> tried{tile};
  for (unsigned axis : llvm::seq<unsigned>(tile.size())) {
    bool isLine = llvm::any_of(axes.gathers, [&](const auto &use) {
      return !use.axes.empty() && use.axes.back() == axis;
    });
    Tile candidate = halve(tile, axis);
    if ((isLine && !shortenLines) || llvm::is_contained(tried, candidate))
      continue;
    tried.push_back(candidate);
    if (double remaining = getExcess(candidate); remaining < lowest) {
      lowest = remaining;
      best = candidate;
    }
  }
  return std::exchange(tile, best) != best;
}

/// Halves the longest axis of a step that is far too large. That may not help
/// at first, since loops then repeat what their ops had shared.
bool Scheduler::shrinkLongest(Tile &tile) const {
  if (getExcess(tile) <= kMaxExcess)
    return false;
  auto order = llvm::to_vector(llvm::seq<unsigned>(tile.size()));
  llvm::sort(order, [&](unsigned x, unsigned y) {
    return std::pair(-tile[x], x) < std::pair(-tile[y], y);
  });
  for (unsigned axis : order) {
    Tile candidate = halve(tile, axis);
    if (llvm::all_of_zip(candidate, tile, std::less_equal<>()) &&
        std::exchange(tile, candidate) != candidate)
      return true;
  }
  return false;
}

Scheduler::Tile Scheduler::chooseTile() const {
  Tile tile{1};
  for (int64_t size : llvm::drop_begin(axes.sizes))
    tile.push_back(std::min(static_cast<int64_t>(llvm::PowerOf2Ceil(size)),
                            ScheduleAttr::kMaxTileSize));
  padForMma(tile);
  while (shrink(tile, /*shortenLines=*/false) ||
         shrink(tile, /*shortenLines=*/true) || shrinkLongest(tile))
    ;

  if (axes.stores.empty() && !axes.fold.op)
    return tile;
  Value walked = axes.fold.op ? FoldOp(axes.fold.op).getTable()
                              : StoreOp(axes.stores.front().op).getTable();
  auto table = walked.getDefiningOp<TableOpInterface>();
  if (table && table.hasOnePositionPerRow())
    return tile;
  for (;;) {
    Tile larger = tile;
    larger[KernelAxes::kPages] *= 2;
    if (larger[KernelAxes::kPages] >
            (target.isGpu() ? kMaxGpuPages : kMaxCpuPages) ||
        getExcess(larger) > 0 ||
        Footprint::get(axes, larger, schedule).streamedBytes >
            budget.streamedBytes)
      return tile;
    tile = larger;
  }
}

/// Fewer lanes on a line mean fewer shuffles, but more registers for batched
/// operands. Eight lanes still read a whole cache line.
Scheduler::Tile Scheduler::chooseLanesAndTile() {
  SmallVector<int64_t> candidates{1};
  if (target.isGpu())
    candidates = {8, 16, 32};
  if (std::optional<int64_t> lanes = given.getLanes(); lanes && target.isGpu())
    candidates = {*lanes};

  auto getRank = [&](const Tile &tile) {
    return std::tuple(getExcess(tile), axes.countInnerSteps(tile),
                      -tile[KernelAxes::kPages]);
  };
  std::optional<std::tuple<decltype(getRank({})), int64_t, Tile>> best;
  for (int64_t lanes : candidates) {
    schedule.lanes = std::min(lanes, target.lanes);
    Tile tile = given.getTile().empty() ? chooseTile() : schedule.tile;
    auto rank = getRank(tile);
    if (!best || rank < std::get<0>(*best))
      best = {rank, lanes, tile};
  }
  schedule.lanes = std::get<1>(best.value());
  return std::get<2>(best.value());
}

/// Changes to a step that covers its pages, if the larger budget allows one.
void Scheduler::tryWideStep(Tile &tile) {
  Scheduler wide = *this;
  wide.budget = kGpuWideBudget;
  Tile candidate = wide.chooseLanesAndTile();
  double slotBytes = Footprint::get(axes, candidate, wide.schedule).slotBytes;
  double ringBytes = slotBytes * kGpuStages * kWarpsPerProcessor / 2;
  if (axes.countInnerSteps(candidate) > 1 || wide.getExcess(candidate) > 0 ||
      slotBytes == 0 || slotBytes > wide.budget.streamedBytes ||
      ringBytes > static_cast<double>(target.maxSharedBytesPerBlock))
    return;
  tile = candidate;
  schedule.lanes = wide.schedule.lanes;
  hasWideStep = true;
}

/// Whether both factors of a product are read from pages. FMA units keep both
/// widened, which a footprint omits.
static bool multipliesPages(const KernelAxes &axes) {
  return llvm::any_of(axes.computations, [](const auto &use) {
    linalg::LinalgOp op = use.op;
    return isSumOfProducts(op) &&
           llvm::none_of(op->getOperandTypes(), [](Type type) {
             return cast<ShapedType>(type).hasStaticShape();
           });
  });
}

static bool writesOnlyRaggedResults(const KernelAxes &axes) {
  return llvm::all_of(axes.stores, [](auto use) {
    return use.op.getFormat() == Format::Ragged &&
           isa<BlockArgument>(use.op.getBuffer());
  });
}

void Scheduler::chooseGpuLaunch(const Tile &tile) {
  Footprint footprint = Footprint::get(axes, tile, schedule);
  double slotBytes = footprint.slotBytes;
  // A ring in an inner loop would drain at every page.
  bool wantsRing = slotBytes > 0 && axes.countInnerSteps(tile) == 1;
  // These take all the registers that a lane can have; a fold does so to merge.
  // A second block would wait for the first.
  bool isWide = isHeavy || hasWideStep || (axes.fold.op && wantsRing);
  schedule.stages = given.getStages().value_or(wantsRing ? kGpuStages : 0);
  if (isWide && wantsRing && !given.getStages())
    schedule.stages =
        std::clamp<int64_t>(static_cast<int64_t>(kDeepRingBytes / slotBytes),
                            isHeavy ? 1 : kGpuStages, kMaxDeepStages);
  auto getBlockBytes = [&] {
    return slotBytes * static_cast<double>(schedule.stages) *
           static_cast<double>(schedule.warps);
  };
  auto overflows = [&] {
    return getBlockBytes() > static_cast<double>(target.maxSharedBytesPerBlock);
  };

  bool isLight = schedule.stages > 0 && !axes.fold.op &&
                 (schedule.mma || !multipliesPages(axes)) &&
                 footprint.registers <=
                     (schedule.mma ? kLightRegisters : kLightFmaRegisters) &&
                 footprint.instructions <= kLightInstructions;
  schedule.warps = kWarpsPerProcessor / (isLight ? 1 : 2);
  // Of two blocks, the first to end makes room for one of the next launch,
  // which finds its share while the other still reads. A selection needs the
  // whole processor, and is slower after such a pair.
  if (isLight && target.hasDependentLaunch() && writesOnlyRaggedResults(axes) &&
      !given.getWarps()) {
    schedule.warps /= 2;
    schedule.stages = given.getStages().value_or(kPairedStages);
  }
  if (!isLight && !isWide && !axes.fold.op && schedule.stages > 0 &&
      getExcess(tile) == 0) {
    schedule.warps = kMediumWarps;
    if (overflows())
      schedule.warps = kWarpsPerProcessor / 2;
  }
  schedule.warps = given.getWarps().value_or(schedule.warps);
  while (isWide && !given.getStages() && schedule.stages > 1 && overflows())
    --schedule.stages;
  while (!given.getWarps() && schedule.warps > 1 && overflows())
    schedule.warps /= 2;
  while (!given.getStages() && schedule.stages > 0 && overflows())
    --schedule.stages;

  auto resident =
      static_cast<int64_t>(static_cast<double>(target.sharedBytesPerProcessor) /
                           (getBlockBytes() + Target::kReservedSharedBytes));
  int64_t wanted = kWarpsPerProcessor / (isWide ? 2 : 1) / schedule.warps;
  schedule.blocks = given.getBlocks().value_or(
      std::max<int64_t>(std::min(wanted, resident), 1));
  if (isLight && schedule.blocks > 1 &&
      schedule.warps * schedule.blocks <= kWarpsPerProcessor)
    kernel->setDiscardableAttr(
        kMaxRegistersAttrName,
        Builder(kernel).getI32IntegerAttr(kLightRegisterLimit));
}

Scheduler::Tile Scheduler::schedulePaged() {
  for (const auto &store : axes.stores)
    if (canWriteInOnePiece(store.op) && findOvertakenGather(store.op))
      llvm::append_range(wholeAxes, llvm::drop_begin(store.axes));
  // Stores would be repeated for each tile of a state.
  if (!axes.stores.empty())
    llvm::append_range(wholeAxes, axes.fold.axes);
  tieAxes();
  Tile tile = chooseLanesAndTile();
  if (target.isGpu() && !axes.fold.op && given.getTile().empty() &&
      given.getWarps().value_or(1) <= kWarpsPerProcessor / 2 &&
      axes.countInnerSteps(tile) > 1)
    tryWideStep(tile);
  if (target.isGpu()) {
    chooseGpuLaunch(tile);
  } else {
    double stepBytes = Footprint::get(axes, tile, schedule).streamedBytes;
    auto steps = static_cast<int64_t>(kCpuPrefetchBytes / (stepBytes + 1)) + 1;
    schedule.stages = given.getStages().value_or(
        axes.gathers.empty() ? 0 : std::min<int64_t>(steps, 32));
    schedule.blocks = given.getBlocks().value_or(kCpuBlocks);
  }
  if (axes.fold.op && !given.getBlocks())
    schedule.blocks = std::clamp<int64_t>(
        getMostBlocks(axes, tile, schedule.warps), 1, schedule.blocks);
  return tile;
}

Scheduler::Tile Scheduler::scheduleDense() {
  schedule.lanes = target.lanes;
  schedule.blocks = given.getBlocks().value_or(kCpuBlocks);
  if (target.isGpu()) {
    schedule.lanes = given.getLanes().value_or(target.lanes);
    schedule.warps = given.getWarps().value_or(kDenseWarps);
    schedule.blocks = given.getBlocks().value_or(kDenseBlocks);
  }
  if (!given.getTile().empty())
    return schedule.tile;
  Tile tile = chooseDenseTile(axes, target, schedule.mma);
  padForMma(tile);
  return tile;
}

LogicalResult Scheduler::run() {
  if (kernel.getConfig()) {
    kernel.setTarget(target.name);
    if (given.getTile().empty())
      return emitError(kernel.getLoc())
             << "no back end for " << target.name << " obeys this config";
    return success();
  }
  if (axes.isDense() && given.getStages().value_or(0) != 0)
    return emitError(kernel.getLoc())
           << "schedule has stages, but the kernel reads no pages";
  if (!given.getTile().empty()) {
    FailureOr<Tile> tile = axes.expandTile(given.getTile(), kernel.getLoc());
    if (failed(tile))
      return failure();
    schedule.tile = *tile;
  }
  if (target.isGpu())
    chooseMma();
  Tile tile = axes.isDense() ? scheduleDense() : schedulePaged();

  kernel.setTarget(target.name);
  kernel.setScheduleAttr(ScheduleAttr::get(
      kernel.getContext(), axes.compressTile(tile), schedule.lanes,
      schedule.mma, schedule.stages, schedule.warps, schedule.blocks));
  return success();
}

LogicalResult tile::reschedule(KernelOp kernel, const Target &target) {
  kernel.removeScheduleAttr();
  FailureOr<KernelAxes> axes = KernelAxes::get(kernel);
  if (failed(axes))
    return failure();
  return Scheduler(kernel, *axes, target, /*remarks=*/false).run();
}

static LogicalResult scheduleKernel(KernelOp kernel, const Target &target) {
  if (hasStages(kernel))
    return scheduleWrittenStages(kernel, target);
  // A config, and the schedule that follows from it, are about a GPU.
  if (!target.isGpu() && kernel.removeConfigAttr())
    kernel.removeScheduleAttr();
  FailureOr<KernelAxes> axes = KernelAxes::get(kernel);
  if (failed(axes))
    return failure();
  if (kernel.getSchedule() && !axes->isDense())
    kernel->setDiscardableAttr(kGivenScheduleAttrName,
                               UnitAttr::get(kernel.getContext()));
  return Scheduler(kernel, *axes, target, /*remarks=*/true).run();
}

namespace {
struct TileSchedulePass : tile::impl::TileSchedulePassBase<TileSchedulePass> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    const Target *target =
        lookupTarget(targetName, [&] { return emitError(function.getLoc()); });
    if (!target)
      return signalPassFailure();
    SmallVector<KernelOp> kernels;
    function.walk([&](KernelOp kernel) { kernels.push_back(kernel); });
    for (KernelOp kernel : kernels)
      if (failed(scheduleKernel(kernel, *target)))
        return signalPassFailure();
  }
};
} // namespace
