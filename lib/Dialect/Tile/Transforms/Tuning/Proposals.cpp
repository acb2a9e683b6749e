//===- Proposals.cpp - The choices that are worth timing ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Matmul/MatmulConfig.h"
#include "Matmul/WrittenStages.h"
#include "Schedule/Footprint.h"
#include "Trial.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

//===----------------------------------------------------------------------===//
// Schedules
//===----------------------------------------------------------------------===//

/// The values of `ladder` on both sides of `value`, up to `reach` on each.
static SmallVector<int64_t> getNeighbours(ArrayRef<int64_t> ladder,
                                          int64_t value, int64_t reach) {
  SmallVector<int64_t> values;
  int64_t below = llvm::lower_bound(ladder, value) - ladder.begin();
  int64_t above = llvm::upper_bound(ladder, value) - ladder.begin();
  for (int64_t distance = 0; distance < reach; ++distance)
    for (int64_t place : {above + distance, below - 1 - distance})
      if (place >= 0 && place < static_cast<int64_t>(ladder.size()))
        values.push_back(ladder[place]);
  return values;
}

static constexpr int64_t kStages[] = {0, 1, 2, 3, 4, 6, 8, 16};
static constexpr int64_t kWarps[] = {1, 2, 4, 8, 12, 16, 24, 32};
static constexpr int64_t kBlocks[] = {1, 2, 3, 4, 8, 16, 32, 64};

/// Changes one field of a full schedule, or two that trade against each other.
/// The scheduler fills in the fields that a change leaves open.
static SmallVector<Attribute> vary(ScheduleAttr from, const Target &target) {
  using Field = std::optional<int64_t>;
  SmallVector<Attribute> schedules;
  auto add = [&](ArrayRef<int64_t> tile, Field lanes, std::optional<bool> mma,
                 Field stages, Field warps, Field blocks) {
    schedules.push_back(ScheduleAttr::get(from.getContext(), tile, lanes, mma,
                                          stages, warps, blocks));
  };
  ArrayRef<int64_t> tile = from.getTile();
  Field lanes = from.getLanes();
  std::optional<bool> mma = from.getMma();
  int64_t stages = from.getStages().value_or(0);
  int64_t warps = from.getWarps().value_or(1);
  int64_t blocks = from.getBlocks().value_or(1);

  if (target.isGpu())
    add({}, {}, !mma.value_or(false), {}, {}, {});
  for (auto [axis, size] : llvm::enumerate(tile)) {
    for (int64_t other : {size * 2, size / 2}) {
      if (other < 1 || other > ScheduleAttr::kMaxTileSize)
        continue;
      SmallVector<int64_t> changed(tile);
      changed[axis] = other;
      add(changed, lanes, mma, stages, warps, blocks);
      add(changed, {}, mma, {}, {}, {});
      // Keep the bytes in flight, with other stages or other warps.
      if (axis == 0 && target.isGpu()) {
        add(changed, lanes, mma, stages * size / other, warps, blocks);
        add(changed, lanes, mma, stages,
            std::max<int64_t>(warps * size / other, 1), blocks);
      }
    }
  }
  for (int64_t other : getNeighbours(kStages, stages, 2))
    add(tile, lanes, mma, other, warps, blocks);
  for (int64_t other : getNeighbours(kBlocks, blocks, 2))
    add(tile, lanes, mma, stages, warps, other);
  if (!target.isGpu())
    return schedules;

  for (int64_t other : getNeighbours(kWarps, warps, 2)) {
    add(tile, lanes, mma, stages, other, blocks);
    add(tile, lanes, mma, stages, other,
        std::max<int64_t>(warps * blocks / other, 1));
    add(tile, lanes, mma, std::max<int64_t>(stages * warps / other, 1), other,
        blocks);
  }
  for (int64_t other : {4, 8, 16, 32}) {
    add(tile, other, mma, stages, warps, blocks);
    add({}, other, mma, {}, {}, {});
  }
  return schedules;
}

/// Whether the cost model expects a spill, or a step that is mostly padding.
static bool isHopeless(KernelOp kernel, ScheduleAttr from) {
  constexpr int64_t kMostLaneRegisters = 255, kProcessorRegisters = 65536;
  std::optional<Schedule> schedule = Schedule::get(kernel);
  std::optional<KernelAxes> axes = KernelAxes::get(kernel);
  if (!schedule || !axes)
    return true;
  std::optional<SmallVector<int64_t>> tile =
      axes->expandTile(schedule->tile, kernel.getLoc());
  if (!tile)
    return true;
  for (auto [size, before, whole] : llvm::zip(schedule->tile, from.getTile(),
                                              axes->compressTile(axes->sizes)))
    if (!schedule->mma && ShapedType::isStatic(whole) && size > before &&
        size >= 2 * whole)
      return true;
  const Target &target = *schedule->target;
  int64_t registers = std::min(
      kMostLaneRegisters, kProcessorRegisters / target.lanes / schedule->warps);
  return target.isGpu() && Footprint::get(*axes, *tile, *schedule).registers >
                               static_cast<double>(registers);
}

static SmallVector<Attribute> listSelectionSchedules(MLIRContext *context,
                                                     const Target &target) {
  SmallVector<Attribute> schedules;
  auto add = [&](std::optional<int64_t> warps, std::optional<int64_t> blocks) {
    schedules.push_back(
        ScheduleAttr::get(context, {}, {}, {}, {}, warps, blocks));
  };
  for (int64_t count : {8, 4, 16, 2, 32, 1}) {
    if (target.isGpu())
      add(count, {});
    else
      add({}, count);
  }
  return schedules;
}

//===----------------------------------------------------------------------===//
// Matmul configs
//===----------------------------------------------------------------------===//

/// Whether `config` makes a well-formed attribute.
static bool isWellFormed(const MatmulConfig &config) {
  auto [block, warp, mma] = std::tie(config.block, config.warp, config.mma);
  auto nests = [](int64_t inner, int64_t middle, int64_t outer) {
    return middle >= inner && middle % inner == 0 && outer % middle == 0 &&
           outer <= MatmulConfigAttr::kMaxTileSize;
  };
  auto isUpTo = [](int64_t value, int64_t most) {
    return value >= 1 && value <= most;
  };
  return nests(mma.m, warp.m, block.m) && nests(mma.n, warp.n, block.n) &&
         nests(mma.k, warp.k, block.k) &&
         isUpTo(config.stages, MatmulConfigAttr::kMaxStages) &&
         isUpTo(config.partitions, MatmulConfigAttr::kMaxKPartitions) &&
         isUpTo(config.tileOrder, MatmulConfigAttr::kMaxTileOrder);
}

/// The cost model's best few, then changes to `from` of what the model is blind
/// to, then the model's other candidates.
static SmallVector<Attribute> vary(const MatmulConfig &from,
                                   const MatmulProblem &problem,
                                   const Target &target, MLIRContext *context) {
  constexpr size_t kFirstOfModel = 12, kMostOfModel = 32;
  SmallVector<MatmulConfig> changes;
  auto change = [&]() -> MatmulConfig & { return changes.emplace_back(from); };
  for (auto [times, over] : {std::pair(2, 1), std::pair(1, 2)}) {
    MatmulConfig &depth = change();
    depth.block.k = depth.warp.k = from.block.k * times / over;
    depth.stages = from.stages * over / times;
    change().partitions = from.partitions * times / over;
    change().partitions += times - over;
    change().stages += times - over;
    change().stages = from.stages * times / over;
    change().tileOrder = from.tileOrder * times / over;
    change().warp.m = from.warp.m * times / over;
    change().warp.n = from.warp.n * times / over;
  }
  for (int64_t order : {1, 16})
    change().tileOrder = order;
  for (std::pair cluster : {std::pair(2, 1), {1, 2}, {1, 1}}) {
    MatmulConfig &config = change();
    std::tie(config.clusterM, config.clusterN) = cluster;
  }

  SmallVector<MatmulConfig, 0> configs =
      MatmulConfig::listPromising(problem, target);
  configs.truncate(std::min(configs.size(), kMostOfModel));
  configs.insert(configs.begin() + std::min(configs.size(), kFirstOfModel),
                 changes.begin(), changes.end());
  SmallVector<Attribute> attributes;
  for (const MatmulConfig &config : configs)
    if (isWellFormed(config))
      attributes.push_back(config.toAttr(context));
  return attributes;
}

//===----------------------------------------------------------------------===//
// Proposals
//===----------------------------------------------------------------------===//

static Attribute getChoice(KernelOp scheduled) {
  if (MatmulConfigAttr config = scheduled.getConfigAttr())
    return config;
  return scheduled.getScheduleAttr();
}

/// `tuned` is null for a kernel that has its default.
static SmallVector<Attribute> propose(func::FuncOp function, unsigned place,
                                      KernelOp kernel, Attribute tuned,
                                      const Target &target) {
  Trial present(function, place, tuned, target);
  if (!present.getKernel())
    return {};
  Attribute from = getChoice(present.getKernel());
  auto schedule = dyn_cast<ScheduleAttr>(from);
  SmallVector<Attribute> changes;
  if (schedule) {
    changes = vary(schedule, target);
  } else {
    std::optional<MatmulProblem> problem = findMatmulProblem(kernel);
    std::optional<MatmulConfig> config =
        MatmulConfig::get(cast<MatmulConfigAttr>(from));
    if (!problem || !config)
      return {};
    if (ShapedType::isDynamic(problem->sizes.m)) {
      emitRemark(kernel.getLoc())
          << "kernel is not tuned: its M is dynamic, and one config would "
             "replace those for each range of M";
      return {};
    }
    changes = vary(*config, *problem, target, function.getContext());
  }

  SetVector<Attribute> choices;
  for (Attribute change : SetVector<Attribute>(llvm::from_range, changes)) {
    Trial trial(function, place, change, target);
    KernelOp scheduled = trial.getKernel();
    if (scheduled && !(schedule && isHopeless(scheduled, schedule)))
      choices.insert(getChoice(scheduled));
  }
  choices.remove(from);
  return SmallVector<Attribute>(choices.getArrayRef());
}

SmallVector<TuningChoice> tile::proposeTuning(func::FuncOp function,
                                              const Target &target) {
  DenseMap<size_t, Attribute> tuned;
  if (std::optional<SmallVector<TuningChoice>> choices = takeTuning(function))
    for (const TuningChoice &choice : *choices)
      tuned[choice.kernel] = choice.attribute;

  SmallVector<TuningChoice> proposals;
  for (auto [index, op] : llvm::enumerate(getTunableOps(function))) {
    auto place = static_cast<unsigned>(index);
    auto kernel = dyn_cast<KernelOp>(op);
    if (isScheduled(op) || (kernel && hasStages(kernel))) {
      emitRemark(op->getLoc()) << "kernel is not tuned: the program has its "
                                  "own schedule, config or stages for it";
      continue;
    }
    for (Attribute choice :
         kernel ? propose(function, place, kernel, tuned.lookup(index), target)
                : listSelectionSchedules(function.getContext(), target))
      proposals.push_back({place, getKernelKind(op), choice, op->getLoc()});
  }
  return proposals;
}
