//===- DenseMemory.cpp - The dense buffers of a function ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "DenseMemory.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"
#include "vortex/Dialect/Tile/IR/TileOps.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

/// Calls `visit` on each use of `buffer`, or of a view of it.
static void forEachUse(Value buffer, function_ref<void(OpOperand &)> visit) {
  for (OpOperand &use : buffer.getUses()) {
    if (isa<ViewLikeOpInterface>(use.getOwner()))
      forEachUse(use.getOwner()->getResult(0), visit);
    visit(use);
  }
}

bool tile::isWritten(Value buffer) {
  bool written = false;
  forEachUse(buffer, [&](OpOperand &use) {
    written |= hasEffect<MemoryEffects::Write>(use.getOwner(), use.get());
  });
  return written;
}

Operation *tile::findLastUser(Value buffer) {
  Operation *last = buffer.getDefiningOp();
  forEachUse(buffer, [&](OpOperand &use) {
    Operation *user = last->getBlock()->findAncestorOpInBlock(*use.getOwner());
    if (last->isBeforeInBlock(user))
      last = user;
  });
  return last;
}

LogicalResult DenseMemory::analyze() {
  for (KernelOp kernel : function.getOps<KernelOp>()) {
    std::optional<uint64_t> number = kernel.getPartitionsParameter();
    if (number && (*number >= function.getNumArguments() ||
                   !function.getArgumentTypes()[*number].isIntOrIndex()))
      return kernel.emitOpError()
             << "expected argument " << *number
             << " to be an integer, since it gives the K partitions";
  }
  return sizes.analyze(function);
}

AffineExpr DenseMemory::getSymbol(BlockArgument argument, int64_t axis) {
  std::pair source(argument, axis);
  unsigned symbol = llvm::find(symbols, source) - symbols.begin();
  if (symbol == symbols.size())
    symbols.push_back(source);
  return getAffineSymbolExpr(symbol, function.getContext());
}

AffineMapAttr DenseMemory::getMap(ArrayRef<AffineExpr> axes) {
  return AffineMapAttr::get(
      AffineMap::inferFromExprList({axes}, function.getContext()).front());
}

AffineExpr DenseMemory::rename(AffineExpr size) {
  DenseMap<AffineExpr, AffineExpr> renamed;
  size.walk([&](AffineExpr part) {
    if (auto symbol = dyn_cast<AffineSymbolExpr>(part)) {
      auto [argument, axis] = sizes.getSource(symbol);
      renamed[part] = getSymbol(argument, axis);
    }
  });
  return size.replace(renamed);
}

AffineMapAttr DenseMemory::getShape(Value value) {
  return getMap(
      llvm::map_to_vector(sizes.getShape(value), [&](DenseSizes::Size size) {
        return rename(size.expr);
      }));
}

SmallVector<ConditionAttr> DenseMemory::takeConditions() {
  function->removeAttr(DenseSizes::kConditionsAttrName);
  return llvm::map_to_vector(sizes.getConditions(), [&](ConditionAttr own) {
    AffineMap sides = own.getSizes().getValue();
    return ConditionAttr::get(
        function.getContext(),
        getMap({rename(sides.getResult(0)), rename(sides.getResult(1))}),
        own.getLine());
  });
}

AffineMapAttr DenseMemory::getPartitionsShape(BlockArgument scalar) {
  for (KernelOp kernel : function.getOps<KernelOp>())
    if (kernel.getPartitionsParameter() == scalar.getArgNumber())
      return getMap(getSymbol(scalar, 0));
  return {};
}

Value DenseMemory::addBuffer(Type type) {
  auto shaped = cast<ShapedType>(type);
  return function.front().addArgument(
      MemRefType::get(shaped.getShape(), shaped.getElementType()),
      function.getLoc());
}

LogicalResult DenseMemory::planResult(OpOperand &result, StringAttr name) {
  Value tensor = result.get();
  memref::AllocOp alloc;
  if (auto wrapper = tensor.getDefiningOp<bufferization::ToTensorOp>()) {
    Value source = wrapper.getBuffer();
    if (auto cast = source.getDefiningOp<memref::CastOp>())
      source = cast.getSource();
    alloc = source.getDefiningOp<memref::AllocOp>();
  }
  if (!alloc || !isDenseBuffer(alloc.getType()))
    return result.getOwner()->emitOpError()
           << "expected " << name
           << " to have a packed 'memref.alloc' of its own; form kernels first";

  Value buffer = addBuffer(tensor.getType());
  OpBuilder b(alloc);
  if (buffer.getType() != alloc.getType())
    buffer = memref::CastOp::create(b, alloc.getLoc(), alloc.getType(), buffer);
  alloc.replaceAllUsesWith(buffer);
  alloc.erase();
  return success();
}

/// Temporaries of one type and shape take turns in a buffer.
FailureOr<SmallVector<ScratchAttr>> DenseMemory::planScratch() {
  struct Part {
    Value buffer;
    Operation *lastUser;
  };
  SmallVector<Part> parts;
  SmallVector<ScratchAttr> scratch;
  Block &body = function.front();
  // `--tile-and-fuse` drops the saves that nothing reads.
  auto allocs = llvm::filter_to_vector(
      body.getOps<memref::AllocOp>(), [](memref::AllocOp alloc) {
        return !llvm::all_of(alloc->getUsers(), llvm::IsaPred<SaveOp>);
      });
  for (memref::AllocOp alloc : allocs) {
    auto wanted = ScratchAttr::getChecked(
        [&] { return alloc.emitOpError(); }, function.getContext(),
        alloc.getType(), getShape(alloc), DenseElementsAttr());
    if (!wanted)
      return failure();
    size_t index = 0;
    while (index < parts.size() &&
           (scratch[index] != wanted ||
            !parts[index].lastUser->isBeforeInBlock(alloc)))
      ++index;
    if (index == parts.size()) {
      scratch.push_back(wanted);
      parts.push_back({addBuffer(alloc.getType()), nullptr});
    }
    parts[index].lastUser = findLastUser(alloc);
    alloc.replaceAllUsesWith(parts[index].buffer);
  }
  for (memref::AllocOp alloc : allocs)
    alloc.erase();

  for (auto view : body.getOps<bufferization::ToBufferOp>()) {
    DenseElementsAttr contents;
    if (!matchPattern(view.getTensor(), m_Constant(&contents)))
      continue;
    Value buffer = addBuffer(contents.getType());
    scratch.push_back(ScratchAttr::getChecked(
        [&] { return view.emitError(); }, function.getContext(),
        cast<MemRefType>(buffer.getType()), getShape(view.getTensor()),
        contents));
    if (!scratch.back())
      return failure();
    view.replaceAllUsesWith(buffer);
  }

  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (op.use_empty() && !isa<AllocOp>(op) &&
        (isa<bufferization::ToBufferOp, bufferization::ToTensorOp>(op) ||
         isOpTriviallyDead(&op)))
      op.erase();
  return scratch;
}
