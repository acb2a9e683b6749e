//===- Footprint.cpp - What one step of a schedule costs ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Footprint.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

std::string tile::explainMissingMma(linalg::LinalgOp op) {
  std::optional<ContractionLoops> loops =
      ContractionLoops::get(op.getIndexingMapsArray());
  if (!loops)
    return "it does not sum over exactly one axis of both operands";
  SmallVector<int64_t> ranges = op.getStaticLoopRanges();
  auto isUnit = [&](unsigned loop) { return ranges[loop] == 1; };
  if (llvm::all_of(loops->free[0], isUnit) ||
      llvm::all_of(loops->free[1], isUnit))
    return "one operand is a single line";
  if (isUnit(loops->summed))
    return "it sums a single product";
  if (!getMmaOperandType(op))
    return llvm::formatv("no 16-bit type holds both {0} and {1} exactly",
                         getElementTypeOrSelf(op->getOperand(0)),
                         getElementTypeOrSelf(op->getOperand(1)));
  return "";
}

std::optional<MmaPlan>
tile::planMma(const KernelAxes::Use<linalg::LinalgOp> &use,
              ArrayRef<int64_t> tile) {
  linalg::LinalgOp op = use.op;
  if (!isSumOfProducts(op) || !getMmaOperandType(op))
    return std::nullopt;
  return MmaPlan::get(op.getIndexingMapsArray(), use.select(tile));
}

static double multiply(ArrayRef<int64_t> sizes) {
  double product = 1;
  for (int64_t size : sizes)
    product *= static_cast<double>(size);
  return product;
}

namespace {
/// An access to memory, at the sizes of one step.
struct TileAccess {
  template <typename OpTy>
  TileAccess(KernelAxes::Use<OpTy> use, ArrayRef<int64_t> tile,
             const Target &target)
      : axes(use.axes), shape(use.select(tile)), format(use.op.getFormat()),
        isRead(std::is_same_v<OpTy, GatherOp>) {
    MemRefType buffer = use.op.getBuffer().getType();
    elementBytes = getElementBytes(buffer);
    width = getAccessWidth(buffer, ArrayRef(shape).drop_front(hasPages()),
                           target.accessBytes);
    // A regrouped tile's last axis may be shorter than its lines.
    Value tensor = isRead ? use.op->getResult(0) : use.op->getOperand(0);
    if (width > 1)
      width =
          std::gcd(width, cast<ShapedType>(tensor.getType()).getShape().back());
  }

  TileAccess(MemRefType buffer, ArrayRef<unsigned> axes,
             SmallVector<int64_t> window, bool isRead, const Target &target)
      : axes(axes), shape(std::move(window)), format(Format::Batched),
        isRead(isRead), elementBytes(getElementBytes(buffer)),
        width(getDenseAccessWidth(buffer, shape, target.accessBytes)) {}

  bool hasPages() const { return format != Format::Batched; }
  bool streams() const { return isRead && hasPages(); }
  double getBytes() const {
    return multiply(shape) * static_cast<double>(elementBytes);
  }

  SmallVector<unsigned> axes;
  SmallVector<int64_t> shape;
  Format format;
  bool isRead;
  bool isPerRow = false;
  /// Whether only the work before the loop over pages needs the data.
  bool isTransient = false;
  int64_t elementBytes;
  int64_t width;
};
} // namespace

/// Leaves out the uses that come to the same tiled op as an earlier one. They
/// differ only in axes that one step covers.
template <typename OpTy>
static SmallVector<const KernelAxes::Use<OpTy> *>
getDistinctUses(const KernelAxes &axes,
                const SmallVectorImpl<KernelAxes::Use<OpTy>> &uses,
                ArrayRef<int64_t> tile) {
  auto isCovered = [&](unsigned axis) {
    return ShapedType::isStatic(axes.sizes[axis]) &&
           tile[axis] >= axes.sizes[axis];
  };
  auto isSameAxis = [&](unsigned x, unsigned y) {
    return x == y || (isCovered(x) && tile[x] == tile[y]);
  };
  SmallVector<const KernelAxes::Use<OpTy> *> distinct;
  for (const KernelAxes::Use<OpTy> &use : uses)
    if (llvm::none_of(distinct, [&](const KernelAxes::Use<OpTy> *other) {
          return other->op == use.op &&
                 llvm::all_of_zip(other->axes, use.axes, isSameAxis);
        }))
      distinct.push_back(&use);
  return distinct;
}

/// Whether `op` only gives its input's elements other places.
static bool isCopy(linalg::LinalgOp op) {
  return isa<linalg::GenericOp>(op) && op.getNumDpsInputs() == 1 &&
         op.getBlock()->without_terminator().empty();
}

/// About how many instructions a point of `op` takes.
static double getPointCost(linalg::LinalgOp op) {
  if (isSumOfProducts(op) || isSumOfIntegerProducts(op))
    return 1;
  double cost = 0;
  for (Operation &inner : op.getBlock()->without_terminator())
    cost += TypeSwitch<Operation *, double>(&inner)
                .Case<arith::ConstantOp, arith::ExtFOp, arith::TruncFOp,
                      arith::NegFOp, math::AbsFOp, linalg::IndexOp>(
                    [](auto) { return 0; })
                .Case([](arith::DivFOp division) {
                  return matchPattern(division.getRhs(), m_Constant()) ? 1 : 4;
                })
                .Default([](Operation *other) {
                  return isa<math::MathDialect>(other->getDialect()) ? 4 : 1;
                });
  return isCopy(op) ? 0 : std::max(cost, 1.0);
}

/// Whether an op that runs for each page takes a result of `op`.
static bool feedsPages(const KernelAxes &axes, Operation *op) {
  return llvm::any_of(op->getUsers(),
                      [&](Operation *user) { return !axes.isPerRow(user); });
}

/// Predicts how much of each axis one lane holds. Like the distribution pass,
/// it follows an MMA if there is one, and then the reads of pages, the largest
/// first.
static SmallVector<int64_t> predictLocalTile(const KernelAxes &axes,
                                             ArrayRef<TileAccess> accesses,
                                             ArrayRef<int64_t> tile,
                                             const Schedule &schedule) {
  SmallVector<int64_t> local(tile);
  if (!schedule.target->isGpu() || accesses.empty())
    return local;
  llvm::SmallBitVector isSettled(tile.size());
  auto spread = [&](ArrayRef<unsigned> spreadAxes, const Layout &layout) {
    for (auto [axis, axisLayout] : llvm::zip_equal(spreadAxes, layout)) {
      local[axis] = std::min(local[axis], tile[axis] / axisLayout.lanes);
      isSettled.set(axis);
    }
  };

  for (const auto &use : axes.computations) {
    std::optional<MmaPlan> plan = planMma(use, tile);
    if (!schedule.mma || !plan)
      continue;

    for (auto operand : {MmaPlan::Operand::A, MmaPlan::Operand::B})
      spread(use.axes, plan->getLoopLayout(operand, use.select(tile), 1));
  }

  SmallVector<const TileAccess *> order(llvm::make_pointer_range(accesses));
  llvm::sort(order, [](const TileAccess *x, const TileAccess *y) {
    return std::tuple(x->streams(), x->hasPages(), x->getBytes(), y) >
           std::tuple(y->streams(), y->hasPages(), y->getBytes(), x);
  });
  for (const TileAccess *access : order) {
    if (isSettled.any() && !access->streams())
      break;
    int64_t free = kWarpLanes;
    for (unsigned axis : access->axes)
      free = std::max<int64_t>(free * local[axis] / tile[axis], 1);
    Layout layout =
        getCoalescedLayout(access->shape, access->width, schedule.lanes);
    for (auto [axis, wanted] :
         llvm::reverse(llvm::zip_equal(access->axes, layout))) {
      wanted.lanes = isSettled[axis] ? 1 : std::min(wanted.lanes, free);
      free /= wanted.lanes;
    }
    spread(access->axes, layout);
  }
  return local;
}

Footprint Footprint::get(const KernelAxes &axes, ArrayRef<int64_t> tile,
                         const Schedule &schedule) {
  const Target &target = *schedule.target;
  SmallVector<TileAccess> accesses;
  for (const auto *use : getDistinctUses(axes, axes.gathers, tile)) {
    TileAccess &access = accesses.emplace_back(*use, tile, target);
    access.isPerRow = axes.isPerRow(use->op);
    access.isTransient = access.isPerRow && !feedsPages(axes, use->op);
  }
  for (const auto &use : axes.stores)
    accesses.emplace_back(use, tile, target);
  for (auto use : axes.loads)
    accesses.emplace_back(use.op.getBuffer().getType(), use.axes,
                          use.select(tile), /*isRead=*/true, target);
  for (auto use : axes.saves)
    accesses.emplace_back(use.op.getBuffer().getType(), use.axes,
                          use.select(tile), /*isRead=*/false, target);
  SmallVector<int64_t> local = predictLocalTile(axes, accesses, tile, schedule);
  auto countLocal = [&](ArrayRef<unsigned> someAxes) {
    return multiply(llvm::map_to_vector(
        someAxes, [&](unsigned axis) { return local[axis]; }));
  };

  Footprint result;
  double writtenBytes = 0, transientRegisters = 0;
  for (const TileAccess &access : accesses) {
    double elements = countLocal(access.axes);
    double pieces = elements / static_cast<double>(access.width);
    if (access.isTransient) {
      result.rowInstructions += 8 * pieces;
      transientRegisters += std::max(
          elements * static_cast<double>(access.elementBytes) / 4, 2 * pieces);
      continue;
    }
    // A masked access is several instructions, and a narrow one keeps an
    // address or a mask beside its data.
    (access.isPerRow ? result.rowInstructions : result.instructions) +=
        8 * pieces;
    // A batched operand is widened once, and stays so for the whole row.
    bool isWidened = !access.streams() && !(schedule.mma && access.isRead);
    int64_t bytes = isWidened ? 4 : access.elementBytes;
    // fp8 is held a second time, in 16 bits.
    if (bytes == 1)
      bytes += 2;
    result.registers +=
        std::max(elements * static_cast<double>(bytes) / 4, 2 * pieces);
    if (access.hasPages())
      result.registers += 2 * countLocal(KernelAxes::kPages);

    if (!access.isRead)
      writtenBytes += access.getBytes();
    if (!access.streams())
      continue;
    result.streamedBytes += access.getBytes();
    if (access.width * access.elementBytes >= kMinAsyncCopyBytes)
      result.slotBytes += access.getBytes();
  }
  if (result.streamedBytes == 0)
    result.streamedBytes = writtenBytes;

  for (const auto *distinct : getDistinctUses(axes, axes.computations, tile)) {
    const KernelAxes::Use<linalg::LinalgOp> &use = *distinct;
    linalg::LinalgOp op = use.op;
    bool isMma = schedule.mma && planMma(use, tile);
    bool isPerRow = axes.isPerRow(op);
    (isPerRow ? result.rowInstructions : result.instructions) +=
        countLocal(use.axes) * (isMma            ? 0.5
                                : axes.isDense() ? 1
                                                 : getPointCost(op));
    if (isPerRow ? !feedsPages(axes, op) : op.getNumReductionLoops() == 0)
      continue;
    // Copies of an element share its register.
    if (isCopy(op)) {
      result.registers += countLocal(applyPermutationMap<unsigned>(
          op.getIndexingMapsArray().front(), use.axes));
      continue;
    }
    // An MMA spreads its result's columns over half as many lanes as B's.
    for (OpOperand &init : op.getDpsInitsMutable())
      result.registers +=
          (isMma ? 2 : 1) * countLocal(applyPermutationMap<unsigned>(
                                op.getMatchingIndexingMap(&init), use.axes));
  }
  result.registers = std::max(result.registers, transientRegisters);
  return result;
}
