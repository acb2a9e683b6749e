//===- PlanMemory.cpp - Make every value a buffer that the caller owns ----===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "DenseFunction.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "vortex/Dialect/Tile/Transforms/Passes.h"
#include "vortex/Dialect/Tile/Utils/Kernels.h"
#include "llvm/ADT/StringSet.h"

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
        b(ImplicitLocOpBuilder::atBlockBegin(function.getLoc(), &body)) {}

  LogicalResult run();

private:
  struct Parameter {
    StringAttr name;
    Access access;
    Type declared;
  };
  /// A part of the workspace, and the temporaries that take turns in it.
  struct Part {
    SmallVector<AllocOp> temporaries;
    int64_t tileBytes;
    Operation *lastUser;
  };

  LogicalResult addParameter(DictionaryAttr attrs, const Twine &defaultName,
                             Type declared, Access access, Location loc);
  Value addBuffer(Type type) { return body.addArgument(type, b.getLoc()); }
  Value addArray(Type element) {
    return addBuffer(MemRefType::get({ShapedType::kDynamic}, element));
  }
  SmallVector<Value> addTableArrays() {
    Type i32 = b.getI32Type();
    return {addArray(i32), addArray(i32), addArray(i32)};
  }
  int64_t lastParameter() const {
    return static_cast<int64_t>(parameters.size()) - 1;
  }
  int64_t addTable(Value table, int64_t parameter, int64_t kvHeads);
  FailureOr<int64_t> findTable(Value table, Operation *user);

  LogicalResult planArgument(BlockArgument argument);
  LogicalResult planResult(OpOperand &result);
  LogicalResult recordAccess(Operation *op, Value buffer, Value table);
  LogicalResult planWorkspace(Value workspace);

  func::FuncOp function;
  Block &body;
  ImplicitLocOpBuilder b;

  SmallVector<Parameter> parameters;
  llvm::StringSet<> keys;
  DenseMap<Value, int64_t> parameterOfBuffer;
  SmallVector<TableAttr> tables;
  DenseMap<Value, int64_t> numberOfTable;
  SetVector<UseAttr> uses;
  SmallVector<TemporaryAttr> temporaries;
};
} // namespace

LogicalResult MemoryPlanner::addParameter(DictionaryAttr attrs,
                                          const Twine &defaultName,
                                          Type declared, Access access,
                                          Location loc) {
  StringAttr name =
      attrs ? attrs.getAs<StringAttr>(VortexDialect::kNameAttrName) : nullptr;
  if (!name)
    name = b.getStringAttr(defaultName);
  if (failed(ParameterAttr::verify([&] { return emitError(loc); }, name, access,
                                   declared, /*shape=*/{})))
    return failure();

  // Files name a table's arrays after it.
  SmallVector<StringRef> suffixes{""};
  if (isa<PageTableType>(declared))
    suffixes.append({".indptr", ".indices", ".last_page_len"});
  for (StringRef suffix : suffixes)
    if (auto [key, isNew] = keys.insert((name.getValue() + suffix).str());
        !isNew)
      return emitError(loc) << "expected arguments and results with distinct "
                               "names, but two are called \""
                            << key->getKey() << "\"";
  parameters.push_back({name, access, declared});
  return success();
}

int64_t MemoryPlanner::addTable(Value table, int64_t parameter,
                                int64_t kvHeads) {
  int64_t pageSize = cast<PageTableType>(table.getType()).getPageSize();
  auto number = static_cast<int64_t>(tables.size());
  tables.push_back(
      TableAttr::get(b.getContext(), parameter, pageSize, kvHeads));
  return numberOfTable[table] = number;
}

FailureOr<int64_t> MemoryPlanner::findTable(Value table, Operation *user) {
  auto entry = numberOfTable.find(table);
  if (entry != numberOfTable.end())
    return entry->second;
  return user->emitOpError() << "expected a table that is an argument, or that "
                                "lists the completed pages of one";
}

LogicalResult MemoryPlanner::planArgument(BlockArgument argument) {
  unsigned number = argument.getArgNumber();
  Type type = argument.getType();
  if (failed(addParameter(function.getArgAttrDict(number),
                          "arg" + Twine(number), type, Access::Read,
                          argument.getLoc())))
    return failure();

  if (isa<PageTableType>(type)) {
    SmallVector<Value> arrays = addTableArrays();
    Value table = CsrTableOp::create(b, type, arrays[0], arrays[1], arrays[2]);
    argument.replaceAllUsesWith(table);
    addTable(table, lastParameter(), /*kvHeads=*/0);
    return success();
  }

  auto tensor = dyn_cast<VTensorType>(type);
  Value buffer = tensor ? addBuffer(tensor.getMemRefType())
                        : addArray(getElementTypeOrSelf(type));
  parameterOfBuffer[buffer] = lastParameter();
  for (Operation *user : llvm::to_vector(argument.getUsers())) {
    if (isa<ToMemRefOp>(user)) {
      user->getResult(0).replaceAllUsesWith(buffer);
      user->erase();
    } else if (auto completed = dyn_cast<CompletedTableOp>(user)) {
      completed.getSlotsMutable().assign(buffer);
      addTable(completed, lastParameter(), completed.getKvHeadsAttr().getInt());
    } else {
      return user->emitOpError() << "cannot use " << parameters.back().name
                                 << ", which becomes a buffer on the device";
    }
  }
  return success();
}

LogicalResult MemoryPlanner::planResult(OpOperand &result) {
  Operation *terminator = result.getOwner();
  unsigned number = result.getOperandNumber();
  Value value = result.get();
  if (failed(addParameter(function.getResultAttrDict(number),
                          "result" + Twine(number), value.getType(),
                          Access::Result, terminator->getLoc())))
    return failure();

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
  uses.insert(UseAttr::get(b.getContext(), lastParameter(), *tableNumber));

  if (alloc) {
    alloc.replaceAllUsesWith(addBuffer(alloc.getType()));
    alloc.erase();
    return success();
  }
  SmallVector<Value> arrays = addTableArrays();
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
  Parameter &parameter = parameters[entry->second];
  if (!cast<VTensorType>(parameter.declared).isPaged())
    return op->emitOpError() << "cannot write to " << parameter.name
                             << ", which is a value and not a pool";
  parameter.access = Access::ReadWrite;
  return success();
}

LogicalResult MemoryPlanner::planWorkspace(Value workspace) {
  SmallVector<Part> parts;
  for (AllocOp alloc : body.getOps<AllocOp>()) {
    Operation *lastUser = alloc;
    for (Operation *user : alloc->getUsers()) {
      Operation *ancestor = body.findAncestorOpInBlock(*user);
      if (lastUser->isBeforeInBlock(ancestor))
        lastUser = ancestor;
    }
    Part *part = llvm::find_if(parts, [&](Part &part) {
      AllocOp other = part.temporaries.front();
      return other.getTable() == alloc.getTable() &&
             other.getFormat() == alloc.getFormat() &&
             part.lastUser->isBeforeInBlock(alloc);
    });
    if (part == parts.end())
      part = &parts.emplace_back();
    part->temporaries.push_back(alloc);
    part->tileBytes =
        std::max(part->tileBytes, TileBuffer(alloc.getType()).getTileBytes());
    part->lastUser = lastUser;
  }

  IndexBuilder ib(b);
  constexpr int64_t alignment = ::vortex::abi::kWorkspaceAlignment;
  IndexBuilder::Operand offset = 0;
  for (Part &part : parts) {
    AllocOp first = part.temporaries.front();
    FailureOr<int64_t> tableNumber = findTable(first.getTable(), first);
    if (failed(tableNumber))
      return failure();
    bool batched = first.getFormat() == Format::Batched;
    temporaries.push_back(TemporaryAttr::get(b.getContext(), *tableNumber,
                                             batched, part.tileBytes));

    b.setInsertionPoint(first);
    auto table = first.getTable().getDefiningOp<TableOpInterface>();
    Value tiles = batched ? table.buildNumRows(b) : table.buildCapacity(b);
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

LogicalResult MemoryPlanner::run() {
  unsigned numDeclared = body.getNumArguments();
  for (unsigned i = 0; i < numDeclared; ++i)
    if (failed(planArgument(body.getArgument(i))))
      return failure();

  Operation *terminator = body.getTerminator();
  for (OpOperand &result : terminator->getOpOperands())
    if (failed(planResult(result)))
      return failure();
  terminator->setOperands({});

  WalkResult walk = function.walk([&](Operation *op) -> WalkResult {
    if (auto gather = dyn_cast<GatherOp>(op))
      return recordAccess(op, gather.getBuffer(), gather.getTable());
    if (auto store = dyn_cast<StoreOp>(op))
      return recordAccess(op, store.getBuffer(), store.getTable());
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

  if (failed(planWorkspace(addArray(b.getI8Type()))))
    return failure();
  body.eraseArguments(0, numDeclared);

  auto parameterAttrs = llvm::map_to_vector(parameters, [&](Parameter &p) {
    return ParameterAttr::get(b.getContext(), p.name, p.access, p.declared,
                              /*shape=*/{});
  });
  finishPlan(function,
             SignatureAttr::get(b.getContext(), parameterAttrs, tables,
                                uses.getArrayRef(), temporaries,
                                /*scratch=*/{}));
  return success();
}

void tile::finishPlan(func::FuncOp function, SignatureAttr signature) {
  Builder b(function.getContext());
  Block &body = function.front();
  body.addArgument(MemRefType::get({::vortex::abi::kNumFaults}, b.getI64Type()),
                   function.getLoc());
  body.addArgument(b.getIndexType(), function.getLoc());

  function.removeArgAttrsAttr();
  function.removeResAttrsAttr();
  function.setFunctionType(b.getFunctionType(body.getArgumentTypes(), {}));
  unsigned last = body.getNumArguments() - 1;
  function.setArgAttr(last - 1, kStatusAttrName, b.getUnitAttr());
  function.setArgAttr(last, kProcessorsAttrName, b.getUnitAttr());
  function->setAttr(SignatureAttr::kAttrName, signature);
}

/// Whether the function is ours to compile, and is not planned yet.
static bool needsPlan(func::FuncOp function) {
  if (function.isDeclaration() || function->hasAttr(SignatureAttr::kAttrName))
    return false;
  return llvm::any_of(function.getArgumentTypes(),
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
    if (isDenseFunction(function)) {
      if (failed(planDenseMemory(function)))
        signalPassFailure();
      return;
    }
    if (!needsPlan(function))
      return;
    if (!function.getBody().hasOneBlock() ||
        !isa<func::ReturnOp>(function.front().back())) {
      function.emitOpError() << "expected one block that ends in a return";
      return signalPassFailure();
    }
    if (failed(MemoryPlanner(function).run()))
      signalPassFailure();
  }
};
} // namespace
