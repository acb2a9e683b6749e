//===- KernelsToNVVM.cpp - Kernels to the LLVM and NVVM dialects ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Instructions.h"
#include "vortex/Conversion/KernelsToPTX/Passes.h"
#include "vortex/Conversion/LLVMCommon/KernelABI.h"
#include "vortex/Conversion/LLVMCommon/Lowering.h"
#include "vortex/Dialect/Tile/IR/TileDialect.h"
#include "vortex/Runtime/ABI.h"

#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/NVGPUToNVVM/NVGPUToNVVM.h"
#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::vortex {
#define GEN_PASS_DEF_CONVERTKERNELSTONVVMPASS
#include "vortex/Conversion/KernelsToPTX/Passes.h.inc"
} // namespace mlir::vortex

using namespace mlir;
using namespace mlir::vortex;

/// Returns the address of dynamic shared memory. Upstream would make it a
/// static array of one byte, whose stores LLVM may delete.
static Value getSharedMemory(ImplicitLocOpBuilder &b, gpu::GPUModuleOp module) {
  constexpr StringLiteral kName = "vortex_shared";
  // The widest swizzle repeats after this many bytes.
  constexpr uint64_t kAlignment = 1024;
  auto global = module.lookupSymbol<LLVM::GlobalOp>(kName);
  if (!global) {
    auto atStart = OpBuilder::atBlockBegin(module.getBody());
    global = LLVM::GlobalOp::create(
        atStart, module.getLoc(), LLVM::LLVMArrayType::get(b.getI8Type(), 0),
        /*isConstant=*/false, LLVM::Linkage::External, kName, Attribute(),
        kAlignment, static_cast<unsigned>(NVVM::NVVMMemorySpace::Shared));
  }
  return LLVM::AddressOfOp::create(b, global);
}

/// Has the kernel's tensor maps passed by value, and used where they lie.
static void passTensorMapsByValue(gpu::GPUFuncOp kernel,
                                  LLVM::LLVMFuncOp function) {
  constexpr int64_t kAlignment = 64;
  Builder b(kernel.getContext());
  Type bytes =
      LLVM::LLVMArrayType::get(b.getI8Type(), ::vortex::abi::kTensorMapBytes);
  unsigned position = 0;
  for (Type type : kernel.getArgumentTypes()) {
    if (isa<nvgpu::TensorMapDescriptorType>(type))
      function.setArgAttrs(
          position,
          {b.getNamedAttr(LLVM::LLVMDialect::getByValAttrName(),
                          TypeAttr::get(bytes)),
           b.getNamedAttr(LLVM::LLVMDialect::getAlignAttrName(),
                          b.getI64IntegerAttr(kAlignment)),
           b.getNamedAttr(NVVM::NVVMDialect::getGridConstantAttrName(),
                          b.getUnitAttr())});
    position += ArgumentPacking::countScalars(type);
  }
}

/// PTX allows a little more, but drivers before CUDA 12.1 do not.
static LogicalResult verifyParameterBytes(LLVM::LLVMFuncOp function) {
  constexpr uint64_t kMaxBytes = 4096;
  DataLayout layout;
  uint64_t bytes = 0;
  for (auto [i, type] : llvm::enumerate(function.getArgumentTypes())) {
    uint64_t size = layout.getTypeSize(type), alignment = size;
    if (auto given = function.getArgAttrOfType<IntegerAttr>(
            i, LLVM::LLVMDialect::getAlignAttrName())) {
      size = ::vortex::abi::kTensorMapBytes;
      alignment = given.getInt();
    }
    bytes = llvm::alignTo(bytes, alignment) + size;
  }
  if (bytes > kMaxBytes)
    return emitError(function.getLoc())
           << "a kernel needs " << bytes
           << " bytes of parameters, but the limit is " << kMaxBytes;
  return success();
}

/// Replaces a kernel by an `llvm.func` with the same body.
static LogicalResult convertSignature(gpu::GPUFuncOp kernel,
                                      ArgumentPacking &packing) {
  FailureOr<LaunchShape> shape = LaunchShape::get(kernel);
  FailureOr<SmallVector<Type>> types = packing.getScalarTypes(kernel);
  if (failed(shape) || failed(types))
    return failure();

  IntegerAttr registers;
  kernel.walk([&](Operation *op) {
    if (auto limit =
            op->getAttrOfType<IntegerAttr>(tile::kMaxRegistersAttrName))
      registers = limit;
  });

  auto module = cast<gpu::GPUModuleOp>(kernel->getParentOp());
  kernel.walk([&](gpu::DynamicSharedMemoryOp op) {
    ImplicitLocOpBuilder b(op.getLoc(), op);
    Value parts[] = {getSharedMemory(b, module),
                     createI64(b, shape->sharedBytes)};
    ArrayRef<Value> scalars = parts;
    op.replaceAllUsesWith(packing.rebuild(b, op.getType(), scalars));
    op.erase();
  });

  ImplicitLocOpBuilder b(kernel.getLoc(), kernel);
  auto function = LLVM::LLVMFuncOp::create(
      b, kernel.getName(),
      LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(b.getContext()),
                                  *types));
  function->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(),
                    b.getUnitAttr());
  function->setAttr(NVVM::NVVMDialect::getReqntidAttrName(),
                    kernel.getKnownBlockSizeAttr());
  if (DenseI32ArrayAttr cluster = kernel.getKnownClusterSizeAttr())
    function->setAttr(NVVM::NVVMDialect::getClusterDimAttrName(), cluster);
  // Otherwise ptxas spills a few registers to fit one more block.
  function->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                    b.getI32IntegerAttr(1));
  if (registers)
    function->setAttr(NVVM::NVVMDialect::getMaxnregAttrName(), registers);
  // This one gives the thread's index a range.
  gpu::GPUDialect::KnownBlockSizeAttrHelper(b.getContext())
      .setAttr(function, kernel.getKnownBlockSizeAttr());
  passTensorMapsByValue(kernel, function);
  b.setInsertionPointToStart(function.addEntryBlock(b));
  packing.moveBody(b, kernel, SmallVector<Value>(function.getArguments()));
  kernel.erase();
  return verifyParameterBytes(function);
}

namespace {
struct ConvertKernelsToNVVMPass
    : mlir::vortex::impl::ConvertKernelsToNVVMPassBase<
          ConvertKernelsToNVVMPass> {
  void runOnOperation() override {
    if (failed(convert(getOperation())))
      signalPassFailure();
  }

  LogicalResult convert(gpu::GPUModuleOp module) {
    MLIRContext *context = &getContext();
    LLVMTypeConverter converter(context);
    configureGpuToNVVMTypeConverter(converter);
    converter.addConversion([=](nvgpu::DeviceAsyncTokenType) {
      return IntegerType::get(context, 32);
    });
    converter.addConversion([=](nvgpu::MBarrierTokenType) {
      return IntegerType::get(context, 64);
    });
    converter.addConversion([&](nvgpu::MBarrierGroupType type) {
      return converter.convertType(nvgpu::getMBarrierMemrefType(context, type));
    });
    converter.addConversion([=](nvgpu::TensorMapDescriptorType) {
      return LLVM::LLVMPointerType::get(context);
    });

    ArgumentPacking packing(converter);
    for (auto kernel :
         llvm::make_early_inc_range(module.getOps<gpu::GPUFuncOp>()))
      if (failed(convertSignature(kernel, packing)))
        return failure();

    RewritePatternSet patterns(context);
    // These include calls to libdevice, which must lose to LLVM's intrinsics.
    populateGpuToNVVMConversionPatterns(converter, patterns, /*benefit=*/0);
    populateNVGPUToNVVMConversionPatterns(converter, patterns);
    populateInstructionPatterns(converter, patterns);
    if (failed(lowerToLLVM(module, converter, std::move(patterns),
                           {LLVM::LLVMDialect::getDialectNamespace(),
                            NVVM::NVVMDialect::getDialectNamespace()})))
      return failure();
    for (auto function : module.getOps<LLVM::LLVMFuncOp>())
      if (function.isExternal())
        return emitError(function.getLoc())
               << "a kernel needs '" << function.getName()
               << "', but is linked with no library";

    // Some NVVM ops have no intrinsic, and become inline assembly.
    RewritePatternSet inlineAssembly(context);
    populateNVVMToLLVMConversionPatterns(inlineAssembly);
    ConversionTarget target(*context);
    target.addLegalDialect<LLVM::LLVMDialect>();
    return applyPartialConversion(module, target, std::move(inlineAssembly));
  }
};
} // namespace
