//===- PlanMemory.cpp - Make every value a buffer that the caller owns ----===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Declarations.h"
#include "Dense/DenseFunction.h"
#include "Dense/DenseMemory.h"
#include "Overwrite.h"
#include "Schedule/FoldShares.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Transforms/RegionUtils.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "vortex/Dialect/Tile/IR/SelectionOps.h"
#include "vortex/Dialect/Tile/Transforms/Passes.h"
#include "vortex/Dialect/Tile/Utils/Kernels.h"

namespace mlir::vortex::tile {
#define GEN_PASS_DEF_TILEPLANMEMORYPASS
#include "vortex/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace mlir::vortex::tile

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

namespace {
/// Rewrites one function. New arguments are appended in the order of
/// `abi::Call::buffers`, and the old ones are erased last.
class MemoryPlanner {
public:
  explicit MemoryPlanner(func::FuncOp function)
      : function(function), body(function.getBody().front()),
        b(ImplicitLocOpBuilder::atBlockBegin(function.getLoc(), &body)),
        dense(function) {}

  LogicalResult run();

private:
  /// A part of the workspace, and the temporaries that take turns in it.
  struct Part {
    SmallVector<AllocOp> temporaries;
    int64_t tileBytes;
    Operation *lastUser;
  };

  Value addBuffer(Type type) { return body.addArgument(type, b.getLoc()); }
  Value addArray(Type element) {
    return addBuffer(MemRefType::get({ShapedType::kDynamic}, element));
  }
  SmallVector<Value> addTableArrays() {
    Type i32 = b.getI32Type();
    return {addArray(i32), addArray(i32), addArray(i32)};
  }

  int64_t addTable(Value table, int64_t parameter, int64_t kvHeads);
  FailureOr<int64_t> findTable(Value table, Operation *user);

  void planTable(BlockArgument argument);
  LogicalResult planArgument(BlockArgument argument);
  LogicalResult planResult(OpOperand &result, int64_t parameter);
  LogicalResult addSelections();
  void placeSelections();
  LogicalResult recordRows();
  LogicalResult recordAccess(Operation *op, Value buffer, Value table);
  Value buildNumTiles(AllocOp alloc, Value processors);
  LogicalResult planWorkspace(Value workspace, Value processors);
  LogicalResult setSignature(ArrayRef<ScratchAttr> scratch,
                             ArrayRef<ConditionAttr> conditions);

  func::FuncOp function;
  Block &body;
  ImplicitLocOpBuilder b;

  DenseMemory dense;

  SmallVector<Declaration> parameters;
  DenseMap<Value, int64_t> parameterOfBuffer;
  SmallVector<::vortex::abi::Table> tables;
  /// The arrays of the selections that are results.
  DenseMap<Value, SmallVector<Value>> arraysOfTable;
  DenseMap<Value, int64_t> numberOfTable;
  SetVector<UseAttr> uses;
  SmallVector<std::pair<int64_t, PerRowOp>> perRowUses;
  SmallVector<TemporaryAttr> temporaries;
};
} // namespace

int64_t MemoryPlanner::addTable(Value table, int64_t parameter,
                                int64_t kvHeads) {
  int64_t pageSize = cast<PageTableType>(table.getType()).getPageSize();
  auto number = static_cast<int64_t>(tables.size());
  tables.push_back({parameter, pageSize, kvHeads});
  return numberOfTable[table] = number;
}

FailureOr<int64_t> MemoryPlanner::findTable(Value table, Operation *user) {
  auto entry = numberOfTable.find(table);
  if (entry != numberOfTable.end())
    return entry->second;
  return user->emitOpError() << "expected a table that is an argument, or that "
                                "lists the completed or selected pages of one";
}

void MemoryPlanner::planTable(BlockArgument argument) {
  SmallVector<Value> arrays = addTableArrays();
  Value table = CsrTableOp::create(b, argument.getType(), arrays[0], arrays[1],
                                   arrays[2]);
  argument.replaceAllUsesWith(table);
  addTable(table, argument.getArgNumber(), /*kvHeads=*/0);
}

LogicalResult MemoryPlanner::planArgument(BlockArgument argument) {
  int64_t number = argument.getArgNumber();
  Declaration &parameter = parameters[number];
  Type type = argument.getType();
  if (isa<PageTableType>(type)) {
    planTable(argument);
    return success();
  }
  if (!isa<ShapedType, VTensorType>(type)) {
    argument.replaceAllUsesWith(addBuffer(type));
    parameter.shape = dense.getPartitionsShape(argument);
    return success();
  }

  Value buffer;
  if (auto tensor = dyn_cast<VTensorType>(type)) {
    buffer = addBuffer(tensor.getMemRefType());
  } else if (parameter.holdsSlots) {
    buffer = addArray(getElementTypeOrSelf(type));
  } else {
    buffer = dense.addBuffer(type);
    parameter.shape = dense.getShape(argument);
  }
  parameterOfBuffer[buffer] = number;
  if (isa<MemRefType>(type))
    argument.replaceAllUsesWith(buffer);
  for (Operation *user : llvm::to_vector(argument.getUsers())) {
    if (auto completed = dyn_cast<CompletedTableOp>(user)) {
      completed.getSlotsMutable().assign(buffer);
      addTable(completed, number, completed.getKvHeadsAttr().getInt());
    } else if (isa<ToMemRefOp, PerRowOp, bufferization::ToBufferOp>(user) &&
               user->getResult(0).getType() == buffer.getType()) {
      user->getResult(0).replaceAllUsesWith(buffer);
      if (auto perRow = dyn_cast<PerRowOp>(user); perRow && parameter.shape)
        perRowUses.emplace_back(number, perRow);
      else
        user->erase();
    } else {
      return user->emitOpError() << "cannot use " << parameter.name
                                 << ", which becomes a buffer on the device";
    }
  }

  if (isa<VTensorType>(type) || !isWritten(buffer))
    return success();
  if (isa<TensorType>(type))
    return emitError(argument.getLoc())
           << "cannot write to " << parameter.name << ", which is a tensor";
  parameter.access = Access::ReadWrite;
  return success();
}

LogicalResult MemoryPlanner::addSelections() {
  for (AllocTableOp alloc : body.getOps<AllocTableOp>()) {
    FailureOr<int64_t> source = findTable(alloc.getSource(), alloc);
    if (failed(source))
      return failure();
    if (llvm::count_if(alloc->getUsers(), [&](Operation *user) {
          auto topk = dyn_cast<TopKOp>(user);
          return topk && topk.getKept() == alloc.getResult();
        }) != 1)
      return alloc.emitOpError() << "expected one 'tile.topk' to fill it";
    addTable(alloc, tables[*source].parameter, tables[*source].kvHeads);
    tables.back().perRow = alloc.getPerRowAttr().getInt();
    tables.back().share = alloc.getShareAttr().getInt();
  }
  return success();
}

void MemoryPlanner::placeSelections() {
  for (auto alloc : llvm::make_early_inc_range(body.getOps<AllocTableOp>())) {
    SmallVector<Value> arrays = arraysOfTable.lookup(alloc);
    for (Operation *user : alloc->getUsers())
      if (auto topk = dyn_cast<TopKOp>(user); topk && topk.getKept() == alloc)
        topk.setTemporary(arrays.empty());
    if (arrays.empty())
      arrays = addTableArrays();
    b.setInsertionPoint(alloc);
    Value table =
        CsrTableOp::create(b, alloc.getType(), arrays[0], arrays[1], arrays[2]);
    int64_t number = numberOfTable.at(alloc);
    numberOfTable.erase(alloc);
    numberOfTable[table] = number;
    alloc.replaceAllUsesWith(table);
    alloc.erase();
  }
}

/// Has the runtime compare dense arguments with the rows of their tables.
LogicalResult MemoryPlanner::recordRows() {
  for (auto [parameter, op] : perRowUses) {
    FailureOr<int64_t> table = findTable(getRootTable(op.getTable()), op);
    if (failed(table))
      return failure();
    uses.insert(UseAttr::get(b.getContext(), parameter, *table));
    op.erase();
  }
  return success();
}

LogicalResult MemoryPlanner::planResult(OpOperand &result, int64_t parameter) {
  Operation *terminator = result.getOwner();
  unsigned number = result.getOperandNumber();
  Value value = result.get();
  if (isa<TensorType>(value.getType())) {
    parameters[parameter].shape = dense.getShape(value);
    return dense.planResult(result, parameters[parameter].name);
  }

  Value table = value;
  AllocOp alloc;
  if (!isa<PageTableType>(value.getType())) {
    if (auto wrapper = value.getDefiningOp<ToVTensorOp>())
      alloc = wrapper.getSource().getDefiningOp<AllocOp>();
    if (!alloc)
      return terminator->emitOpError()
             << "expected result " << number
             << " to be a table, or a vtensor with a 'tile.alloc' of its own";
    table = alloc.getTable();
  }
  FailureOr<int64_t> tableNumber = findTable(table, alloc ? alloc : terminator);
  if (failed(tableNumber))
    return failure();
  uses.insert(UseAttr::get(b.getContext(), parameter, *tableNumber));

  if (alloc) {
    alloc.replaceAllUsesWith(addBuffer(alloc.getType()));
    alloc.erase();
    return success();
  }
  SmallVector<Value> arrays = addTableArrays();
  if (tables[*tableNumber].isSelection() &&
      arraysOfTable.try_emplace(table, arrays).second) {
    tables[*tableNumber].result = parameter;
    return success();
  }
  b.setInsertionPoint(terminator);
  b.setInsertionPointToStart(KernelOp::create(b).getBody());
  ExportTableOp::create(b, table, arrays[0], arrays[1], arrays[2]);
  return success();
}

LogicalResult MemoryPlanner::recordAccess(Operation *op, Value buffer,
                                          Value table) {
  FailureOr<int64_t> tableNumber = findTable(getRootTable(table), op);
  if (failed(tableNumber))
    return failure();
  auto entry = parameterOfBuffer.find(buffer);
  if (entry == parameterOfBuffer.end())
    return success();
  uses.insert(UseAttr::get(b.getContext(), entry->second, *tableNumber));
  if (!isa<StoreOp>(op))
    return success();
  Declaration &parameter = parameters[entry->second];
  if (auto pool = dyn_cast<VTensorType>(parameter.type);
      !pool || !pool.isPaged())
    return op->emitOpError() << "cannot write to " << parameter.name
                             << ", which is a value and not a pool";
  parameter.access = Access::ReadWrite;
  return success();
}

static ExtentAttr getExtent(AllocOp alloc) {
  if (ExtentAttr extent = alloc.getExtentAttr())
    return extent;
  bool batched = alloc.getFormat() == Format::Batched;
  return ExtentAttr::get(alloc.getContext(), /*fixed=*/0,
                         /*perRow=*/batched ? 1 : 0,
                         /*perPosition=*/batched ? 0 : 1, /*perProcessor=*/0);
}

Value MemoryPlanner::buildNumTiles(AllocOp alloc, Value processors) {
  IndexBuilder ib(b);
  ExtentAttr extent = getExtent(alloc);
  auto table = alloc.getTable().getDefiningOp<TableOpInterface>();
  Value tiles =
      ib.add(ib.mul(processors, extent.getPerProcessor()), extent.getFixed());
  if (int64_t each = extent.getPerRow())
    tiles = ib.add(ib.mul(table.buildNumRows(b), each), tiles);
  if (int64_t each = extent.getPerPosition())
    tiles = ib.add(ib.mul(table.buildCapacity(b), each), tiles);
  return tiles;
}

LogicalResult MemoryPlanner::planWorkspace(Value workspace, Value processors) {
  SmallVector<Part> parts;
  for (AllocOp alloc : body.getOps<AllocOp>()) {

    Part *part = llvm::find_if(parts, [&](Part &part) {
      AllocOp other = part.temporaries.front();
      return !holdsCounters(other) && !holdsCounters(alloc) &&
             other.getTable() == alloc.getTable() &&
             getExtent(other) == getExtent(alloc) &&
             part.lastUser->isBeforeInBlock(alloc);
    });
    // Counters go first, where the sizes of the tables do not move them.
    if (part == parts.end())
      part = parts.insert(holdsCounters(alloc) ? parts.begin() : part, Part());
    part->temporaries.push_back(alloc);
    part->tileBytes =
        std::max(part->tileBytes, TileBuffer(alloc.getType()).getTileBytes());
    part->lastUser = findLastUser(alloc);
  }

  IndexBuilder ib(b);
  constexpr int64_t alignment = ::vortex::abi::kWorkspaceAlignment;
  IndexBuilder::Operand offset = 0;
  Operation &firstOp = body.front();
  for (Part &part : parts) {
    AllocOp first = part.temporaries.front();
    FailureOr<int64_t> tableNumber = findTable(first.getTable(), first);
    if (failed(tableNumber))
      return failure();

    temporaries.push_back(TemporaryAttr::get(b.getContext(), *tableNumber,
                                             getExtent(first), part.tileBytes));

    if (holdsCounters(first))
      b.setInsertionPoint(&firstOp);
    else
      b.setInsertionPoint(first);
    Value tiles = buildNumTiles(first, processors);
    Value start = ib.get(offset);
    Value blocks = ib.ceilDiv(ib.mul(tiles, part.tileBytes), alignment);
    offset = ib.add(start, ib.mul(blocks, alignment));
    for (AllocOp alloc : part.temporaries) {
      b.setInsertionPoint(alloc);
      alloc.replaceAllUsesWith(
          memref::ViewOp::create(b, alloc.getType(), workspace, start, tiles)
              .getResult());
      alloc.erase();
    }
  }
  return success();
}

/// Host code computes only with integers.
static bool isKernelArithmetic(Operation *op) {
  auto isScalar = [](Type type) { return type.isIntOrIndexOrFloat(); };
  return op->getNumRegions() == 0 && op->getNumOperands() != 0 && isPure(op) &&
         llvm::all_of(op->getOperandTypes(), isScalar) &&
         llvm::all_of(op->getResultTypes(), isScalar) &&
         (llvm::any_of(op->getResultTypes(), llvm::IsaPred<FloatType>) ||
          llvm::any_of(op->getOperandTypes(), llvm::IsaPred<FloatType>));
}

/// Gives the kernel its own copy of the arithmetic on floats that it uses.
static void sinkArithmetic(KernelOp kernel) {

  for (Operation *op = kernel->getPrevNode(); op; op = op->getPrevNode()) {
    if (!isKernelArithmetic(op) ||
        llvm::none_of(op->getUsers(), [&](Operation *user) {
          return kernel->isAncestor(user);
        }))
      continue;
    Operation *copy = OpBuilder::atBlockBegin(kernel.getBody()).clone(*op);
    for (auto [old, own] : llvm::zip(op->getResults(), copy->getResults()))
      replaceAllUsesInRegionWith(old, own, kernel.getBodyRegion());
  }
}

LogicalResult MemoryPlanner::run() {
  std::optional<SmallVector<Declaration>> declared = getDeclarations(function);
  if (!declared || failed(dense.analyze()))
    return failure();
  parameters = std::move(*declared);

  function.walk([](FoldOp fold) {
    if (fold->getParentOfType<KernelOp>() && fold.getPartials().empty())
      addPartials(fold);
  });

  unsigned numDeclared = body.getNumArguments();
  for (unsigned i = 0; i < numDeclared; ++i)
    if (failed(planArgument(body.getArgument(i))))
      return failure();
  if (failed(addSelections()) || failed(recordRows()))
    return failure();

  Operation *terminator = body.getTerminator();
  for (OpOperand &result : terminator->getOpOperands())
    if (failed(planResult(result, numDeclared + result.getOperandNumber())))
      return failure();
  terminator->setOperands({});

  WalkResult walk = function.walk([&](Operation *op) -> WalkResult {
    if (auto gather = dyn_cast<GatherOp>(op))
      return recordAccess(op, gather.getBuffer(), gather.getTable());
    if (auto store = dyn_cast<StoreOp>(op))
      return recordAccess(op, store.getBuffer(), store.getTable());
    if (auto topk = dyn_cast<TopKOp>(op))
      return recordAccess(op, topk.getScores(), topk.getTable());
    if (auto view = dyn_cast<ToMemRefOp>(op)) {
      if (auto wrapper = view.getSource().getDefiningOp<ToVTensorOp>()) {
        view.replaceAllUsesWith(wrapper.getSource());
        view.erase();
      }
    }
    return success();
  });
  if (walk.wasInterrupted())
    return failure();
  for (auto wrapper : llvm::make_early_inc_range(body.getOps<ToVTensorOp>())) {
    if (!wrapper->use_empty())
      return wrapper->user_begin()->emitOpError()
             << "cannot use a vtensor, which becomes a buffer on the device";
    wrapper.erase();
  }

  FailureOr<SmallVector<ScratchAttr>> scratch = dense.planScratch();
  if (failed(scratch))
    return failure();
  SmallVector<ConditionAttr> conditions = dense.takeConditions();
  placeSelections();
  for (KernelOp kernel : body.getOps<KernelOp>())
    overwriteLastInput(kernel);
  Value workspace = addArray(b.getI8Type());
  addBuffer(MemRefType::get({::vortex::abi::kNumFaults}, b.getI64Type()));
  if (failed(planWorkspace(workspace, addBuffer(b.getIndexType()))))
    return failure();
  body.eraseArguments(0, numDeclared);
  for (KernelOp kernel : body.getOps<KernelOp>())
    sinkArithmetic(kernel);
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (isKernelArithmetic(&op) && op.use_empty())
      op.erase();
  return setSignature(*scratch, conditions);
}

LogicalResult MemoryPlanner::setSignature(ArrayRef<ScratchAttr> scratch,
                                          ArrayRef<ConditionAttr> conditions) {
  function.removeArgAttrsAttr();
  function.removeResAttrsAttr();
  function.setFunctionType(b.getFunctionType(body.getArgumentTypes(), {}));
  unsigned last = body.getNumArguments() - 1;
  function.setArgAttr(last - 1, kStatusAttrName, b.getUnitAttr());
  function.setArgAttr(last, kProcessorsAttrName, b.getUnitAttr());

  auto parameterAttrs = llvm::map_to_vector(parameters, [&](Declaration &p) {
    return ParameterAttr::get(b.getContext(), p.name, p.access, p.type,
                              p.shape);
  });
  auto tableAttrs = llvm::map_to_vector(tables, [&](::vortex::abi::Table &t) {
    return TableAttr::get(b.getContext(), t.parameter, t.pageSize, t.kvHeads,
                          t.perRow, t.share, t.result);
  });
  auto signature = SignatureAttr::getChecked(
      [&] { return function.emitOpError(); }, b.getContext(),
      ArrayRef(parameterAttrs), ArrayRef(tableAttrs), uses.getArrayRef(),
      ArrayRef(temporaries), scratch, conditions);
  if (signature)
    function->setAttr(SignatureAttr::kAttrName, signature);
  return success(signature != nullptr);
}

/// Whether the function is ours to compile, and is not planned yet.
static bool needsPlan(func::FuncOp function) {
  if (function.isDeclaration() || function->hasAttr(SignatureAttr::kAttrName))
    return false;
  return hasDenseWork(function) ||
         llvm::any_of(function.getArgumentTypes(),
                      llvm::IsaPred<PageTableType, VTensorType>) ||
         llvm::any_of(function.getOps(), [](Operation &op) {
           return isa_and_present<TileDialect>(op.getDialect());
         });
}

namespace {
struct TilePlanMemoryPass
    : tile::impl::TilePlanMemoryPassBase<TilePlanMemoryPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (needsPlan(function) && failed(MemoryPlanner(function).run()))
      signalPassFailure();
  }
};
} // namespace
