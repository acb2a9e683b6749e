//===- VortexToTile.cpp - From programs to rows ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "vortex/Conversion/VortexToTile/Passes.h"

#include "Lowerings.h"
#include "RowsBuilder.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "vortex/Dialect/Tile/IR/TileOps.h"
#include "vortex/Dialect/Vortex/IR/VortexOps.h"
#include "vortex/Support/Foreign.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::vortex {
#define GEN_PASS_DEF_CONVERTVORTEXTOTILEPASS
#include "vortex/Conversion/VortexToTile/Passes.h.inc"
} // namespace mlir::vortex

using namespace mlir;
using namespace mlir::vortex;

//===----------------------------------------------------------------------===//
// What can be compiled
//===----------------------------------------------------------------------===//

static bool isVortexOp(Operation *op) {
  return isa_and_present<VortexDialect>(op->getDialect());
}

/// The first of `inputs` and `results` that is a vortex type, or null.
static Type findVortexType(TypeRange inputs, TypeRange results) {
  for (TypeRange types : {inputs, results})
    for (Type type : types)
      if (isa<VortexDialect>(type.getDialect()))
        return type;
  return {};
}

static bool usesDialect(func::FuncOp function) {
  return !function.isExternal() &&
         (findVortexType(function.getArgumentTypes(),
                         function.getResultTypes()) ||
          llvm::any_of(function.getOps(),
                       [](Operation &op) { return isVortexOp(&op); }));
}

/// Checks that `op` does not make a value with strides, as only a caller can.
static LogicalResult checkPacked(Operation *op, TypeRange results) {
  for (Type type : results)
    if (auto vtensor = dyn_cast<VTensorType>(type);
        vtensor && vtensor.isBatched() && !vtensor.isPacked())
      return emitError(op->getLoc())
             << "expected packed results, since only an argument can have "
                "strides, but got "
             << type;
  return success();
}

/// Checks that vortex ops and values stand where later levels can follow them.
static LogicalResult checkPlacement(Operation *op) {
  Operation *parent = op->getParentOp();
  Value slots = TypeSwitch<Operation *, Value>(op)
                    .Case<AppendOp, CompletedPagesOp>(
                        [](auto user) { return user.getSlots(); })
                    .Default(Value());
  if (slots && !isa<BlockArgument>(slots))
    return op->emitOpError() << "expected slots that are an argument of the "
                                "function, but they come from '"
                             << slots.getDefiningOp()->getName() << "'";
  if (isVortexOp(op)) {
    if (isa<func::FuncOp>(parent) || isa<IndexOp, YieldOp>(op))
      return checkPacked(op, op->getResultTypes());
    return op->emitOpError()
           << "must stand directly in a 'func.func' to be compiled, but is in '"
           << parent->getName() << "'";
  }
  if (isa<func::ReturnOp>(op) ||
      isa_and_present<tile::TileDialect>(op->getDialect()))
    return success();
  if (Type type = findVortexType(op->getOperandTypes(), op->getResultTypes()))
    return op->emitOpError()
           << "cannot be compiled, since only vortex ops may take or give a "
           << type;
  return success();
}

static LogicalResult checkFunction(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return emitError(function.getLoc())
           << "expected a function that uses the vortex dialect to have one "
              "block, but got "
           << function.getBody().getBlocks().size();
  for (auto [index, type] : llvm::enumerate(function.getResultTypes()))
    if (auto vtensor = dyn_cast<VTensorType>(type);
        vtensor && vtensor.isPaged())
      return emitError(function.getLoc())
             << "expected batched or ragged results, but result " << index
             << " is a pool; ops write to a pool in place";
  if (Operation *user = findForeignTensorUser(function))
    return user->emitOpError(
        "cannot exchange a tensor with code that uses the vortex dialect, "
        "whose tensors become buffers on the device");
  return checkPacked(function, function.getResultTypes());
}

/// Checks that nothing calls into or out of code that uses the dialect.
static LogicalResult checkCall(Operation *call) {
  auto caller = call->getParentOfType<func::FuncOp>();
  if (findVortexType(call->getOperandTypes(), call->getResultTypes()) ||
      (caller && usesDialect(caller)))
    return call->emitOpError("cannot be compiled with the vortex dialect; "
                             "only a call that '--inline' removes can be");
  return success();
}

static LogicalResult checkModule(ModuleOp module) {
  WalkResult result = module.walk<WalkOrder::PreOrder>([](Operation *op) {
    if (auto function = dyn_cast<func::FuncOp>(op))
      return WalkResult(usesDialect(function) ? checkFunction(function)
                                              : success());
    return WalkResult(isa<CallOpInterface>(op) ? checkCall(op)
                                               : checkPlacement(op));
  });
  return failure(result.wasInterrupted());
}

//===----------------------------------------------------------------------===//
// Conversion
//===----------------------------------------------------------------------===//

/// Replaces an op of the vortex dialect by level-2 IR.
static LogicalResult lowerToTile(Operation *op) {
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case<AppendOp, AttentionOp, CompletedPagesOp, FillOp, FillTailOp, GemmOp,
            GemvOp, MapOp, ReduceOp, RepeatOp, ReshapeOp, ShiftOp, SoftmaxOp,
            StoreOp, TopKOp, TransposeOp, UnionOp>([](auto known) {
        lower(known);
        known.erase();
        return success();
      })
      .Case([](MatmulOp matmul) { return lowerToLinalg(matmul); })
      .Default([](Operation *unknown) {
        return unknown->emitOpError("has no lowering to the tile dialect");
      });
}

/// Gives each returned vtensor memory of its own, by copying those that are
/// arguments or are returned more than once.
static LogicalResult copySharedResults(func::ReturnOp returnOp) {
  DenseSet<Value> returned;
  for (OpOperand &use : returnOp->getOpOperands()) {
    Value value = use.get();
    if (!isa<VTensorType>(value.getType()) ||
        (isa<OpResult>(value) && returned.insert(value).second))
      continue;
    Operation *binder = getTableBinder(value);
    if (!binder)
      return returnOp.emitOpError()
             << "must copy operand #" << use.getOperandNumber()
             << ", but no vortex op uses it with a table that would give its "
                "length";
    auto type = cast<VTensorType>(value.getType());
    RowsBuilder b(returnOp, getTableOf(binder), RowsBuilder::getDomainOf(type),
                  RowsBuilder::getAxesOf(type));
    use.set(b.storeResult(b.read(value), type));
  }
  return success();
}

/// Erases the ops of `block` that satisfy `filter` and are not needed.
static void eraseDeadOps(Block &block, function_ref<bool(Operation *)> filter) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (filter(&op) && isOpTriviallyDead(&op))
      op.erase();
}

static LogicalResult convertFunction(func::FuncOp function) {
  Block &body = function.front();
  if (auto returnOp = dyn_cast<func::ReturnOp>(body.back()))
    if (failed(copySharedResults(returnOp)))
      return failure();

  // Once it is a loop that stores, an unused op no longer looks dead.
  eraseDeadOps(body, isVortexOp);
  narrowFactors(body);
  for (Operation &op : llvm::make_early_inc_range(body))
    if (isVortexOp(&op) && failed(lowerToTile(&op)))
      return failure();

  // Loops hand their values to each other as memory.
  for (auto toMemRef :
       llvm::make_early_inc_range(body.getOps<tile::ToMemRefOp>())) {
    if (auto source = toMemRef.getSource().getDefiningOp<tile::ToVTensorOp>()) {
      toMemRef.replaceAllUsesWith(source.getSource());
      toMemRef.erase();
    }
  }
  eraseDeadOps(body, llvm::IsaPred<tile::ToVTensorOp>);
  return success();
}

namespace {
struct ConvertVortexToTilePass
    : mlir::vortex::impl::ConvertVortexToTilePassBase<ConvertVortexToTilePass> {
  void runOnOperation() override {
    if (failed(checkModule(getOperation())))
      return signalPassFailure();
    WalkResult result = getOperation().walk([](func::FuncOp function) {
      return WalkResult(usesDialect(function) ? convertFunction(function)
                                              : success());
    });
    if (result.wasInterrupted())
      signalPassFailure();
  }
};
} // namespace
