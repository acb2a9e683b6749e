//===- FoldOps.cpp - Reductions along a row -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "vortex/Dialect/Tile/IR/FoldOps.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

#define GET_OP_CLASSES
#include "vortex/Dialect/Tile/IR/FoldOps.cpp.inc"

RunningOp FoldOp::getRunning() {
  auto candidates = (*this)->getBlock()->getOps<RunningOp>();
  return candidates.empty() ? RunningOp() : *candidates.begin();
}

MemRefType FoldOp::getPartialsType(Type state) {
  SmallVector<int64_t> shape(cast<ShapedType>(state).getShape());
  shape.insert(shape.begin(), 2 - shape.size(), 1);
  shape.insert(shape.begin(), ShapedType::kDynamic);
  return MemRefType::get(shape, getElementTypeOrSelf(state));
}

MemRefType FoldOp::getCountersType(MLIRContext *context) {
  return MemRefType::get({ShapedType::kDynamic, 1, 4},
                         IntegerType::get(context, 32));
}

static LogicalResult verifyShapes(FoldOp op) {
  size_t count = op.getState().size();
  if (count == 0 || op.getIdentity().size() != count)
    return op.emitOpError()
           << "expected at least one state and an identity for each, but got "
           << count << " and " << op.getIdentity().size();
  ArrayRef<int64_t> shape = op.getShape();
  for (Type type : op.getState().getTypes()) {
    ArrayRef<int64_t> own = cast<ShapedType>(type).getShape();
    if (own.size() > 2 || own != shape.take_front(own.size()) ||
        llvm::any_of(own, [](int64_t size) { return size < 2; }))
      return op.emitOpError()
             << "expected states of at most two axes, each longer than 1, that "
                "begin the last one's shape, but got "
             << type;
  }
  for (Type type : op.getOutputs().getTypes()) {
    auto buffer = cast<MemRefType>(type);
    TileBuffer tiles(buffer);
    auto isPrefix = [&](size_t rank) {
      return llvm::product_of(shape.take_front(rank)) ==
             tiles.getLines() * tiles.getColumns();
    };
    if (tiles.hasHeads() || !buffer.getLayout().isIdentity() ||
        llvm::none_of(llvm::seq(shape.size() + 1), isPrefix))
      return op.emitOpError()
             << "expected packed outputs with the elements of a state, but got "
             << type;
  }
  if (op.getPartials().empty() && !op.getSlot())
    return success();
  auto partials =
      llvm::map_to_vector(op.getState().getTypes(), [](Type type) -> Type {
        return FoldOp::getPartialsType(type);
      });
  partials.push_back(FoldOp::getCountersType(op.getContext()));
  if (op.getPartials().getTypes() != TypeRange(partials) || !op.getSlots())
    return op.emitOpError()
           << "expected a number of slots, and partials of types " << partials;
  return success();
}

/// Checks a region, which is cloned to where the body's values do not reach.
static LogicalResult verifyRegion(FoldOp op, StringRef name, Region &region,
                                  TypeRange takes, TypeRange gives) {
  auto yield =
      region.empty() ? YieldOp() : dyn_cast<YieldOp>(region.front().back());
  if (!yield || region.getArgumentTypes() != takes ||
      yield.getOperandTypes() != gives)
    return op.emitOpError() << "expected '" << name << "' to take (" << takes
                            << ") and yield (" << gives << ")";
  WalkResult walk = region.walk([&](Operation *inner) -> WalkResult {
    if (llvm::any_of(inner->getOperands(), [&](Value value) {
          return value.getParentBlock() == op->getBlock() &&
                 !matchPattern(value, m_Constant());
        }))
      return inner->emitOpError()
             << "cannot use a value of the fold's own range";
    return success();
  });
  return failure(walk.wasInterrupted());
}

LogicalResult FoldOp::verifyRegions() {
  if (failed(verifyShapes(*this)))
    return failure();
  Block *body = (*this)->getBlock();
  RunningOp running = getRunning();
  if (!llvm::hasSingleElement(body->getOps<FoldOp>()) ||
      (running && (!llvm::hasSingleElement(body->getOps<RunningOp>()) ||
                   running.getResultTypes() != getState().getTypes())))
    return emitOpError() << "expected to be its loop's only fold, with at most "
                            "one 'tile.running' of the same types";
  if (getSlot())
    return success();

  auto rows = dyn_cast<RowsOp>((*this)->getParentOp());
  if (!rows || getTable() != rows.getTable() || getRow() != rows.getRow() ||
      getFrom() != rows.getFrom() || getTo() != rows.getTo())
    return emitOpError()
           << "expected the table, row and range of an enclosing 'tile.rows'";
  Builder b(getContext());
  SmallVector<Type> one(getState().size(), b.getF32Type());
  SmallVector<Type> two(2 * one.size(), b.getF32Type()), withRow = one;
  withRow.push_back(b.getIndexType());
  auto elements = llvm::map_to_vector(
      getOutputs(), [](Value output) { return getElementTypeOrSelf(output); });
  return failure(
      failed(verifyRegion(*this, "merge", getMerge(), two, one)) ||
      failed(verifyRegion(*this, "finish", getFinish(), withRow, elements)));
}
