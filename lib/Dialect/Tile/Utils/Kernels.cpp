//===- Kernels.cpp - What passes ask about a kernel -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "vortex/Dialect/Tile/Utils/Kernels.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/RegionUtils.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "vortex/Dialect/Tile/IR/SelectionOps.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

static constexpr int64_t kMaxStages = 16;
/// A stage on the CPU is only a prefetch, and takes no memory.
static constexpr int64_t kMaxCpuStages = 32;
static constexpr int64_t kMaxBlocks = 1024;

Value tile::findMarkedArgument(KernelOp kernel, StringRef marker, Type type) {
  auto function = kernel->getParentOfType<func::FuncOp>();
  for (BlockArgument argument : function.getArguments())
    if (argument.getType() == type &&
        function.getArgAttr(argument.getArgNumber(), marker))
      return argument;
  return {};
}

FailureOr<Schedule> Schedule::get(KernelOp kernel) {
  ScheduleAttr attr = kernel.getScheduleAttr();
  if (!kernel.getTarget() || !attr || attr.getTile().empty() ||
      !attr.getLanes() || !attr.getMma() || !attr.getStages() ||
      !attr.getWarps() || !attr.getBlocks())
    return kernel.emitOpError()
           << "expected a target and a full schedule; run --tile-schedule";
  const Target *target =
      lookupTarget(*kernel.getTarget(), [&] { return kernel.emitOpError(); });
  if (!target)
    return failure();

  Schedule schedule{target,
                    llvm::to_vector(attr.getTile()),
                    attr.getLanes().value_or(0),
                    attr.getMma().value_or(false),
                    attr.getStages().value_or(0),
                    attr.getWarps().value_or(0),
                    attr.getBlocks().value_or(0)};
  for (auto [field, value, limit] :
       {std::tuple("lanes", schedule.lanes, target->lanes),
        std::tuple("stages", schedule.stages,
                   target->isGpu() ? kMaxStages : kMaxCpuStages),
        std::tuple("warps", schedule.warps, target->maxWarpsPerBlock),
        std::tuple("blocks", schedule.blocks, kMaxBlocks)})
    if (value > limit)
      return emitError(kernel.getLoc())
             << "schedule has " << field << " = " << value << ", but "
             << target->name << " allows at most " << limit;
  // The back end that obeys a config has rules of its own.
  for (int64_t size : schedule.tile)
    if (!llvm::isPowerOf2_64(size) && !kernel.getConfig())
      return emitError(kernel.getLoc())
             << "expected the schedule's tile sizes to be powers of two, but "
                "got "
             << size;
  if (schedule.mma && !target->isGpu())
    return emitError(kernel.getLoc())
           << "schedule has mma = true, but the CPU has no tensor cores";
  return schedule;
}

LogicalResult tile::forEachKernel(
    Operation *root,
    function_ref<LogicalResult(KernelOp, const Schedule &)> transform) {
  SmallVector<KernelOp> kernels;
  root->walk([&](KernelOp kernel) { kernels.push_back(kernel); });
  for (KernelOp kernel : kernels) {
    FailureOr<Schedule> schedule = Schedule::get(kernel);
    if (failed(schedule) || failed(transform(kernel, *schedule)))
      return failure();
  }
  return success();
}

RowPlace RowPlace::build(ImplicitLocOpBuilder &b, KernelOp kernel,
                         int64_t warps) {
  IndexBuilder ib(b);
  Value parts = kernel.getRowBlocks(), bits = ib.get(0);
  for (int64_t size = 2; size <= KernelOp::kMaxRowBlocks; size *= 2)
    bits = ib.select(ib.eq(parts, size), int64_t{llvm::Log2_64(size)}, bits);
  Value block = ib.div(kernel.getWorker(), warps);
  return {ib.shiftRight(block, bits), ib.bitAnd(block, ib.sub(parts, 1)), bits};
}

Value tile::buildBlockBuffer(ImplicitLocOpBuilder &b, ArrayRef<int64_t> shape,
                             Type element) {
  auto space = b.getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Workgroup);
  return BlockBufferOp::create(
      b, MemRefType::get(shape, element, MemRefLayoutAttrInterface(), space));
}

void tile::sinkConstants(KernelOp kernel) {
  Region &body = kernel.getBodyRegion();
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(body, captured);
  auto b = OpBuilder::atBlockBegin(kernel.getBody());
  for (Value value : captured) {
    Operation *op = value.getDefiningOp();
    if (op && op->hasTrait<OpTrait::ConstantLike>())
      replaceAllUsesInRegionWith(value, b.clone(*op)->getResult(0), body);
  }
}

Operation *tile::runOnlyIf(RewriterBase &rewriter, Operation *op,
                           Value condition) {
  OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPoint(op);
  auto guarded = scf::IfOp::create(rewriter, op->getLoc(), condition);
  rewriter.moveOpBefore(op, guarded.thenYield());
  return guarded;
}

Value tile::buildNumTiles(ImplicitLocOpBuilder &b, Value buffer) {
  int64_t heads = TileBuffer(cast<MemRefType>(buffer.getType())).getHeads();
  return IndexBuilder(b).mul(b.createOrFold<memref::DimOp>(buffer, 0), heads);
}

std::pair<TableOpInterface, int64_t>
tile::getPageTable(TableOpInterface table) {
  auto tokens = dyn_cast<TokenTableOp>(table.getOperation());
  if (!tokens)
    return {table, 1};
  return {tokens.getSource().getDefiningOp<TableOpInterface>(),
          tokens.getSource().getType().getPageSize()};
}

Value tile::getRootTable(Value table) {
  while (isa_and_present<BlockTableOp, RowTableOp, LastPagesOp, SlotLinesOp,
                         TokenTableOp>(table.getDefiningOp()))
    table = table.getDefiningOp()->getOperand(0);
  return table;
}

FailureOr<TableOpInterface> tile::getTableOp(Value table, Operation *user) {
  auto root = getRootTable(table).getDefiningOp<TableOpInterface>();
  if (!root ||
      !llvm::all_of(root->getOperandTypes(), llvm::IsaPred<MemRefType>))
    return user->emitOpError() << "expected a table that is made of memrefs; "
                                  "run --tile-plan-memory";
  return table.getDefiningOp<TableOpInterface>();
}
