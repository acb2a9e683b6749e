//===- HostToABI.cpp - Functions to entry points --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Descriptor.h"
#include "TensorMaps.h"
#include "vortex/Conversion/HostToLLVM/Passes.h"
#include "vortex/Conversion/LLVMCommon/Lowering.h"
#include "vortex/Runtime/ABI.h"
#include "vortex/Support/Foreign.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"

namespace mlir::vortex {
#define GEN_PASS_DEF_CONVERTHOSTTOABIPASS
#include "vortex/Conversion/HostToLLVM/Passes.h.inc"
} // namespace mlir::vortex

using namespace mlir;
using namespace mlir::vortex;
namespace abi = ::vortex::abi;

/// Loads the field that lies `offset` bytes into a struct of the ABI.
static Value loadField(ImplicitLocOpBuilder &b, Type type, Value base,
                       size_t offset) {
  auto index = static_cast<int64_t>(offset / sizeof(int64_t));
  return LLVM::LoadOp::create(b, type, getWordAddress(b, base, index));
}

static constexpr size_t kBufferStrides =
    std::extent_v<decltype(abi::Buffer::strides)>;

/// Whether an `abi::Buffer` says all that there is to know of such a memref.
static bool isBuffer(Type type) {
  auto memref = dyn_cast<MemRefType>(type);
  if (!memref || memref.getRank() == 0 || !memref.isStrided())
    return false;
  auto [strides, offset] = memref.getStridesAndOffset();
  size_t given = std::min(strides.size(), kBufferStrides);
  return offset == 0 &&
         ShapedType::isStaticShape(ArrayRef(strides).drop_front(given)) &&
         ShapedType::isStaticShape(memref.getShape().drop_front());
}

namespace {
/// An argument of a host function. A scalar has a type, and a dense memref a
/// shape too.
struct BufferArgument {
  Type type;
  AffineMapAttr shape;
};
} // namespace

/// Lists the arguments that come from `abi::Call::buffers`.
static SmallVector<BufferArgument> getBuffers(tile::SignatureAttr signature) {
  SmallVector<BufferArgument> buffers;
  auto addDense = [&](ShapedType type, AffineMapAttr shape) {
    buffers.push_back(
        {MemRefType::get(type.getShape(), type.getElementType()), shape});
  };
  for (tile::ParameterAttr parameter : signature.getParameters()) {
    if (parameter.isScalar())
      buffers.push_back({parameter.getDeclared(), {}});
    else if (parameter.getShape())
      addDense(cast<ShapedType>(parameter.getDeclared()), parameter.getShape());
    else
      buffers.append(parameter.getNumArguments(), {});
  }
  for (tile::ScratchAttr scratch : signature.getScratch())
    addDense(scratch.getBuffer(), scratch.getShape());
  for (tile::TableAttr table : signature.getTables())
    buffers.append(table.hasOwnArrays() ? 3 : 0, {});
  // The workspace and the status.
  buffers.append(2, {});
  return buffers;
}

static tile::SignatureAttr getSignature(Operation *op) {
  return op->getAttrOfType<tile::SignatureAttr>(tile::SignatureAttr::kAttrName);
}

/// Returns the size of an axis of a dense tensor, as an i64.
static Value loadSize(ImplicitLocOpBuilder &b, Value symbols, AffineExpr size) {
  if (auto constant = dyn_cast<AffineConstantExpr>(size))
    return createI64(b, constant.getValue());
  if (auto symbol = dyn_cast<AffineSymbolExpr>(size))
    return LLVM::LoadOp::create(
        b, b.getI64Type(), getWordAddress(b, symbols, symbol.getPosition()));
  auto binary = cast<AffineBinaryOpExpr>(size);
  Value lhs = loadSize(b, symbols, binary.getLHS());
  Value rhs = loadSize(b, symbols, binary.getRHS());
  switch (size.getKind()) {
  case AffineExprKind::Add:
    return arith::AddIOp::create(b, lhs, rhs);
  case AffineExprKind::Mul:
    return arith::MulIOp::create(b, lhs, rhs);
  case AffineExprKind::FloorDiv:
    return arith::FloorDivSIOp::create(b, lhs, rhs);
  default:
    return arith::CeilDivSIOp::create(b, lhs, rhs);
  }
}

/// Host code only works out sizes and launches: buffers may be on a device.
static bool isHostOp(Operation *op) {
  if (isa_and_present<arith::ArithDialect>(op->getDialect()))
    return llvm::all_of(op->getResultTypes(), [](Type type) {
      return isa<IndexType, MemRefType>(type) ||
             (type.isInteger() && type.getIntOrFloatBitWidth() <= 64);
    });
  return isa<affine::AffineApplyOp, affine::AffineMaxOp, affine::AffineMinOp,
             func::ReturnOp, gpu::LaunchFuncOp, memref::CastOp,
             memref::CollapseShapeOp, memref::DimOp, memref::ExpandShapeOp,
             memref::ReinterpretCastOp, memref::ViewOp,
             nvgpu::TmaCreateDescriptorOp, scf::IfOp, scf::YieldOp,
             ub::PoisonOp>(op);
}

/// Checks that `op` is a function that the runtime can call.
static LogicalResult verifyHostFunction(Operation *op) {
  auto function = dyn_cast<func::FuncOp>(op);
  if (!function)
    return op->emitOpError("cannot be compiled: expected a func.func");
  if (function.isExternal())
    return function.emitOpError("cannot be compiled: it has no body");
  tile::SignatureAttr signature = getSignature(op);
  if (!signature)
    return function.emitOpError()
           << "cannot be compiled: expected a function of page tables and "
              "vtensors, but got "
           << function.getFunctionType();

  for (tile::ParameterAttr parameter : signature.getParameters())
    if (isForeign(parameter.getDeclared()))
      return function.emitOpError()
             << "cannot be compiled: the runtime cannot pass "
             << parameter.getName() << ", which is a "
             << parameter.getDeclared();

  SmallVector<BufferArgument> buffers = getBuffers(signature);
  SmallVector<StringRef> names = {function.getName()};
  for (tile::ParameterAttr parameter : signature.getParameters())
    names.push_back(parameter.getName());
  if (llvm::any_of(names, [](StringRef name) { return name.contains('\0'); }))
    return function.emitOpError("has a name with a zero byte in it");
  ArrayRef<Type> types = function.getArgumentTypes();
  auto matches = [](const BufferArgument &buffer, Type type) {
    return buffer.type ? buffer.type == type : isBuffer(type);
  };
  if (types.size() != buffers.size() + 1 || !types.back().isIndex() ||
      !llvm::equal(buffers, types.drop_back(), matches) ||
      function.getNumResults() != 0)
    return function.emitOpError() << "expected " << buffers.size()
                                  << " memrefs as in the signature, then an "
                                     "index, and no results, but got "
                                  << function.getFunctionType();

  WalkResult result =
      function.walk<WalkOrder::PreOrder>([&](Operation *nested) {
        auto map = dyn_cast<nvgpu::TmaCreateDescriptorOp>(nested);
        if (map && failed(verifyTensorMap(map)))
          return WalkResult::interrupt();
        if (nested == op || isHostOp(nested))
          return WalkResult::advance();
        nested->emitOpError("is not supported outside a kernel");
        return WalkResult::interrupt();
      });
  return failure(result.wasInterrupted());
}

static bool waitsForPreviousKernel(gpu::GPUFuncOp kernel) {
  return kernel
      .walk([](NVVM::GriddepcontrolOp op) {
        return op.getKind() == NVVM::GridDepActionKind::wait
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

namespace {
class HostConversion {
public:
  explicit HostConversion(ModuleOp module)
      : module(module), converter(module.getContext()), packing(converter),
        pointer(LLVM::LLVMPointerType::get(module.getContext())) {}

  LogicalResult run(const Target &target);

private:
  LLVM::LLVMFuncOp createEntry(func::FuncOp function, size_t index);
  void lowerLaunch(gpu::LaunchFuncOp launch, LLVM::LLVMFuncOp entry);

  ModuleOp module;
  HostTypeConverter converter;
  ArgumentPacking packing;
  Type pointer;
  DenseMap<StringAttr, int64_t> kernelIndices;
};
} // namespace

void HostConversion::lowerLaunch(gpu::LaunchFuncOp launch,
                                 LLVM::LLVMFuncOp entry) {
  ImplicitLocOpBuilder b(launch.getLoc(), launch);
  SmallVector<Value> scalars;
  DenseSet<size_t> tensorMaps;
  for (Value operand : launch.getKernelOperands()) {
    if (isa<nvgpu::TensorMapDescriptorType>(operand.getType()))
      tensorMaps.insert(scalars.size());
    packing.flatten(b, operand, scalars);
  }

  auto atStart =
      ImplicitLocOpBuilder::atBlockBegin(launch.getLoc(), &entry.front());
  Value count = createI64(atStart, static_cast<int64_t>(scalars.size()));
  Value values =
      LLVM::AllocaOp::create(atStart, pointer, b.getI64Type(), count);
  Value addresses = LLVM::AllocaOp::create(atStart, pointer, pointer, count);
  for (auto [index, scalar] : llvm::enumerate(scalars)) {
    auto word = static_cast<int64_t>(index);
    Value address = scalar;
    if (!tensorMaps.contains(index)) {
      address = getWordAddress(b, values, word);
      LLVM::StoreOp::create(b, scalar, address);
    }
    LLVM::StoreOp::create(b, address, getWordAddress(b, addresses, word));
  }

  auto toI64 = [&](Value size) -> Value {
    if (size.getType().isInteger(32))
      return arith::ExtUIOp::create(b, b.getI64Type(), size);
    return size.getType().isIndex() ? packing.toLLVM(b, size) : size;
  };
  Value blocks = toI64(launch.getGridSizeX());
  Value cluster = launch.hasClusterSize() ? toI64(launch.getClusterSizeX())
                                          : createI64(b, 1);
  Value call = entry.getArgument(0);
  auto type = LLVM::LLVMFunctionType::get(
      LLVM::LLVMVoidType::get(b.getContext()),
      {pointer, b.getI64Type(), b.getI64Type(), b.getI64Type(), pointer});
  LLVM::CallOp::create(
      b, type,
      ValueRange{loadField(b, pointer, call, offsetof(abi::Call, launch)), call,
                 createI64(b, kernelIndices.at(launch.getKernelName())), blocks,
                 cluster, addresses});
  launch.erase();
}

LLVM::LLVMFuncOp HostConversion::createEntry(func::FuncOp function,
                                             size_t index) {
  ImplicitLocOpBuilder b(function.getLoc(), function);
  auto entry = LLVM::LLVMFuncOp::create(
      b, "vortex.entry." + std::to_string(index),
      LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(b.getContext()),
                                  pointer),
      LLVM::Linkage::Internal);
  // An entry point only copies a few words, so it is compiled the quick way.
  entry.setNoInline(true);
  entry.setOptimizeNone(true);
  b.setInsertionPointToStart(entry.addEntryBlock(b));

  Value call = entry.getArgument(0);
  Value buffers = loadField(b, pointer, call, offsetof(abi::Call, buffers));
  SmallVector<Value> scalars;
  size_t offset = 0;
  Value symbols = loadField(b, pointer, call, offsetof(abi::Call, symbols));
  for (auto [buffer, type] : llvm::zip(getBuffers(getSignature(function)),
                                       function.getArgumentTypes())) {
    size_t data = offset + offsetof(abi::Buffer, data);
    size_t size = offset + offsetof(abi::Buffer, size);
    size_t strides = offset + offsetof(abi::Buffer, strides);
    offset += sizeof(abi::Buffer);
    auto memref = dyn_cast<MemRefType>(type);
    if (!memref) {
      scalars.push_back(
          loadField(b, converter.convertType(type), buffers, size));
      continue;
    }
    scalars.push_back(loadField(b, pointer, buffers, data));
    for (unsigned axis : llvm::seq<unsigned>(memref.getRank()))
      if (memref.isDynamicDim(axis))
        scalars.push_back(
            buffer.shape
                ? loadSize(b, symbols, buffer.shape.getValue().getResult(axis))
                : loadField(b, b.getI64Type(), buffers, size));
    if (memref.getLayout().isIdentity())
      continue;
    for (auto [axis, stride] :
         llvm::enumerate(memref.getStridesAndOffset().first))
      if (ShapedType::isDynamic(stride))
        scalars.push_back(loadField(b, b.getI64Type(), buffers,
                                    strides + axis * sizeof(int64_t)));
  }
  scalars.push_back(
      loadField(b, b.getI64Type(), call, offsetof(abi::Call, processors)));
  packing.moveBody(b, function, scalars);
  entry.walk([&](gpu::LaunchFuncOp launch) { lowerLaunch(launch, entry); });
  entry.walk([&](nvgpu::TmaCreateDescriptorOp map) {
    lowerTensorMap(map, entry, packing);
  });
  return entry;
}

LogicalResult HostConversion::run(const Target &target) {
  FailureOr<gpu::GPUModuleOp> linked = getLinkedKernels(module);
  if (failed(linked))
    return failure();
  SmallVector<KernelDescription> kernels;
  for (auto kernel : linked->getOps<gpu::GPUFuncOp>()) {
    FailureOr<LaunchShape> shape = LaunchShape::get(kernel);
    if (failed(shape) || failed(packing.getScalarTypes(kernel)))
      return failure();
    kernelIndices[kernel.getNameAttr()] = static_cast<int64_t>(kernels.size());
    kernels.push_back(
        {kernel.getName(), *shape, waitsForPreviousKernel(kernel)});
  }

  SmallVector<func::FuncOp> sources;
  for (Operation &op : module.getOps()) {
    if (&op == *linked)
      continue;
    if (failed(verifyHostFunction(&op)) ||
        failed(packing.getScalarTypes(cast<FunctionOpInterface>(op))))
      return failure();
    sources.push_back(cast<func::FuncOp>(op));
  }
  if (sources.empty())
    return emitError(module.getLoc(), "expected a function to compile");

  SmallVector<FunctionDescription> functions;
  for (auto [index, function] : llvm::enumerate(sources)) {
    functions.push_back({function.getName(), getSignature(function),
                         createEntry(function, index)});
    function.erase();
  }
  // No launch is left, and no attribute of the user's is meant for LLVM.
  module->setDiscardableAttrs(ArrayRef<NamedAttribute>());
  auto b = ImplicitLocOpBuilder::atBlockEnd(module.getLoc(), module.getBody());
  emitDescriptor(b, target, functions, kernels);
  return success();
}

namespace {
struct ConvertHostToABIPass
    : mlir::vortex::impl::ConvertHostToABIPassBase<ConvertHostToABIPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    const Target *chip =
        lookupTarget(target, [&] { return emitError(module.getLoc()); });
    if (!chip || failed(HostConversion(module).run(*chip)))
      signalPassFailure();
  }
};
} // namespace
