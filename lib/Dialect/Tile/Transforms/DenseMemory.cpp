//===- DenseMemory.cpp - The buffers and signature of a dense function ----===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "DenseFunction.h"

#include "DenseSizes.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "vortex/Dialect/Tile/IR/TileOps.h"
#include "vortex/Dialect/Tile/Utils/Kernels.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

//===----------------------------------------------------------------------===//
// What the user declared
//===----------------------------------------------------------------------===//

bool tile::isStorable(Type type) {
  return isa<BFloat16Type, Float16Type, Float32Type, Float8E4M3FNType,
             Float8E5M2Type>(type) ||
         type.isSignlessInteger(8) || type.isSignlessInteger(32) ||
         type.isSignlessInteger(64);
}

bool tile::isDenseFunction(func::FuncOp function) {
  if (function.isDeclaration() || function->hasAttr(SignatureAttr::kAttrName))
    return false;
  auto hasPagedType = [](TypeRange types) {
    return llvm::any_of(types, llvm::IsaPred<PageTableType, VTensorType>);
  };
  if (hasPagedType(function.getArgumentTypes()) ||
      llvm::any_of(function.getOps(), [&](Operation &op) {
        return hasPagedType(op.getResultTypes());
      }))
    return false;
  return llvm::any_of(function.getArgumentTypes(), llvm::IsaPred<TensorType>) ||
         llvm::any_of(function.getResultTypes(), llvm::IsaPred<TensorType>) ||
         !function.getOps<linalg::LinalgOp>().empty() ||
         function.walk([](SaveOp) { return WalkResult::interrupt(); })
             .wasInterrupted();
}

namespace {
/// An argument or a result.
struct Declaration {
  StringAttr name;
  Type type;
  Location loc;
  bool isResult;
};
} // namespace

static SmallVector<Declaration> getDeclarations(func::FuncOp function) {
  auto getName = [&](Attribute given, const Twine &otherwise) {
    auto name = dyn_cast_if_present<StringAttr>(given);
    return name ? name : StringAttr::get(function.getContext(), otherwise);
  };
  constexpr StringLiteral key = VortexDialect::kNameAttrName;
  SmallVector<Declaration> declarations;
  for (auto [i, argument] : llvm::enumerate(function.getArguments()))
    declarations.push_back(
        {getName(function.getArgAttr(i, key), "arg" + Twine(i)),
         argument.getType(), argument.getLoc(), /*isResult=*/false});
  for (auto [i, type] : llvm::enumerate(function.getResultTypes()))
    declarations.push_back(
        {getName(function.getResultAttr(i, key), "result" + Twine(i)), type,
         function.front().back().getLoc(), /*isResult=*/true});
  return declarations;
}

LogicalResult tile::checkDenseSignature(func::FuncOp function) {
  if (!function.getBody().hasOneBlock() ||
      !isa<func::ReturnOp>(function.front().back()))
    return function.emitOpError("expected one block that ends in a return");

  MLIRContext *context = function.getContext();
  DenseSet<StringAttr> names;
  for (const Declaration &declaration : getDeclarations(function)) {
    auto error = [&] { return emitError(declaration.loc); };
    if (!names.insert(declaration.name).second)
      return error() << "expected arguments and results with distinct names, "
                        "but two are called "
                     << declaration.name;
    Type type = declaration.type;
    if (!isa<RankedTensorType>(type) &&
        (declaration.isResult || !isa<MemRefType>(type)))
      return error() << "expected " << declaration.name
                     << " to be a ranked tensor"
                     << (declaration.isResult ? "" : " or memref")
                     << ", but got " << type
                     << (isa<ShapedType>(type)
                             ? ""
                             : "; a number can be a tensor of rank 0");
    SmallVector<AffineExpr> anyShape(cast<ShapedType>(type).getRank(),
                                     getAffineSymbolExpr(0, context));
    if (failed(ParameterAttr::verify(
            error, declaration.name, Access::Read, type,
            AffineMapAttr::get(AffineMap::get(0, 1, anyShape, context)))))
      return failure();
  }
  return success();
}

//===----------------------------------------------------------------------===//
// Planning
//===----------------------------------------------------------------------===//

/// Calls `visit` on each op that uses `buffer`, or a view of it.
static void forEachUser(Value buffer, function_ref<void(Operation *)> visit) {
  for (Operation *user : buffer.getUsers()) {
    if (isa<memref::CastOp, memref::ReinterpretCastOp>(user))
      forEachUser(user->getResult(0), visit);
    visit(user);
  }
}

namespace {
/// Rewrites one function. New arguments are appended in the order of
/// `abi::Call::buffers`, and the old ones are erased last.
class DenseMemoryPlanner {
public:
  DenseMemoryPlanner(func::FuncOp function, const DenseSizes &sizes)
      : function(function), sizes(sizes), body(function.front()),
        b(function.getLoc(), function.getContext()) {}

  LogicalResult run();

private:
  AffineMapAttr getShape(Value value);
  Value addBuffer(Type type) {
    auto shaped = cast<ShapedType>(type);
    return body.addArgument(
        MemRefType::get(shaped.getShape(), shaped.getElementType()),
        b.getLoc());
  }
  LogicalResult planArgument(BlockArgument argument, StringAttr name);
  LogicalResult planResult(OpOperand &result, StringAttr name);
  void planScratch();

  func::FuncOp function;
  const DenseSizes &sizes;
  Block &body;
  ImplicitLocOpBuilder b;

  /// The axis of an argument that each symbol stands for.
  SmallVector<std::pair<BlockArgument, int64_t>> symbols;
  SmallVector<ParameterAttr> parameters;
  SmallVector<ScratchAttr> scratch;
};
} // namespace

AffineMapAttr DenseMemoryPlanner::getShape(Value value) {
  SmallVector<AffineExpr> axes;
  unsigned numSymbols = 0;
  for (DenseSizes::Size size : sizes.getShape(value)) {
    if (size.isStatic()) {
      axes.push_back(b.getAffineConstantExpr(size.constant));
      continue;
    }
    std::pair source(size.argument, size.axis);
    unsigned symbol = llvm::find(symbols, source) - symbols.begin();
    if (symbol == symbols.size())
      symbols.push_back(source);
    numSymbols = std::max(numSymbols, symbol + 1);
    axes.push_back(b.getAffineSymbolExpr(symbol).ceilDiv(size.divisor));
  }
  return AffineMapAttr::get(
      AffineMap::get(0, numSymbols, axes, b.getContext()));
}

LogicalResult DenseMemoryPlanner::planArgument(BlockArgument argument,
                                               StringAttr name) {
  Value buffer = addBuffer(argument.getType());
  bool isTensor = isa<TensorType>(argument.getType());
  if (!isTensor)
    argument.replaceAllUsesWith(buffer);
  for (Operation *user : argument.getUsers()) {
    if (!isa<bufferization::ToBufferOp>(user) ||
        user->getResult(0).getType() != buffer.getType())
      return user->emitOpError()
             << "cannot use " << name
             << ", which becomes a buffer on the device; form kernels first";
    user->getResult(0).replaceAllUsesWith(buffer);
  }

  bool isWritten = false;
  forEachUser(buffer, [&](Operation *user) {
    isWritten |= hasEffect<MemoryEffects::Write>(user);
  });
  if (isWritten && isTensor)
    return emitError(argument.getLoc())
           << "cannot write to " << name << ", which is a tensor";
  parameters.push_back(ParameterAttr::get(
      b.getContext(), name, isWritten ? Access::ReadWrite : Access::Read,
      argument.getType(), getShape(argument)));
  return success();
}

LogicalResult DenseMemoryPlanner::planResult(OpOperand &result,
                                             StringAttr name) {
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
  parameters.push_back(ParameterAttr::get(b.getContext(), name, Access::Result,
                                          tensor.getType(), getShape(tensor)));

  Value buffer = addBuffer(tensor.getType());
  b.setInsertionPoint(alloc);
  if (buffer.getType() != alloc.getType())
    buffer = memref::CastOp::create(b, alloc.getType(), buffer);
  alloc.replaceAllUsesWith(buffer);
  alloc.erase();
  return success();
}

/// Temporaries of one type and shape take turns in a buffer.
void DenseMemoryPlanner::planScratch() {
  struct Part {
    Value buffer;
    Operation *lastUser;
  };
  SmallVector<Part> parts;
  auto allocs = llvm::to_vector(body.getOps<memref::AllocOp>());
  for (memref::AllocOp alloc : allocs) {
    auto wanted =
        ScratchAttr::get(b.getContext(), alloc.getType(), getShape(alloc));
    size_t index = 0;
    while (index < parts.size() &&
           (scratch[index] != wanted ||
            !parts[index].lastUser->isBeforeInBlock(alloc)))
      ++index;
    if (index == parts.size()) {
      scratch.push_back(wanted);
      parts.push_back({addBuffer(alloc.getType()), nullptr});
    }

    Part &part = parts[index];
    part.lastUser = alloc;
    forEachUser(alloc, [&](Operation *user) {
      Operation *ancestor = body.findAncestorOpInBlock(*user);
      if (part.lastUser->isBeforeInBlock(ancestor))
        part.lastUser = ancestor;
    });
    alloc.replaceAllUsesWith(part.buffer);
  }
  for (memref::AllocOp alloc : allocs)
    alloc.erase();
}

LogicalResult DenseMemoryPlanner::run() {
  for (memref::AllocOp alloc : body.getOps<memref::AllocOp>())
    if (failed(ScratchAttr::verify([&] { return alloc.emitOpError(); },
                                   alloc.getType(), getShape(alloc))))
      return failure();
  // Symbols are numbered in the order of the arguments.
  symbols.clear();

  unsigned numDeclared = body.getNumArguments();
  Operation *terminator = body.getTerminator();
  for (auto [i, declared] : llvm::enumerate(getDeclarations(function)))
    if (failed(declared.isResult
                   ? planResult(terminator->getOpOperand(i - numDeclared),
                                declared.name)
                   : planArgument(body.getArgument(i), declared.name)))
      return failure();
  terminator->setOperands({});
  planScratch();
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (op.use_empty() &&
        (isa<bufferization::ToBufferOp, bufferization::ToTensorOp>(op) ||
         isOpTriviallyDead(&op)))
      op.erase();

  body.eraseArguments(0, numDeclared);
  addBuffer(MemRefType::get({ShapedType::kDynamic}, b.getI8Type()));
  finishPlan(function, SignatureAttr::get(b.getContext(), parameters, {}, {},
                                          {}, scratch));
  return success();
}

LogicalResult tile::planDenseMemory(func::FuncOp function) {
  DenseSizes sizes;
  if (failed(checkDenseSignature(function)) || failed(sizes.analyze(function)))
    return failure();
  return DenseMemoryPlanner(function, sizes).run();
}
