//===- KernelsToCPU.cpp - Kernels to host functions -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "BlockFunction.h"
#include "vortex/Conversion/KernelsToCPU/Passes.h"
#include "vortex/Conversion/LLVMCommon/Lowering.h"

namespace mlir::vortex {
#define GEN_PASS_DEF_CONVERTKERNELSTOCPUPASS
#include "vortex/Conversion/KernelsToCPU/Passes.h.inc"
} // namespace mlir::vortex

using namespace mlir;
using namespace mlir::vortex;

LogicalResult mlir::vortex::replaceKernels(
    ModuleOp module, function_ref<LogicalResult(ImplicitLocOpBuilder &,
                                                gpu::GPUFuncOp, LaunchShape)>
                         convert) {
  FailureOr<gpu::GPUModuleOp> kernels = getLinkedKernels(module);
  if (failed(kernels))
    return failure();
  if (!SymbolTable::symbolKnownUseEmpty(*kernels, module))
    return emitError(module.getLoc())
           << "expected the launches to have been lowered first, by "
              "--vortex-convert-host-to-abi";
  for (auto kernel : kernels->getOps<gpu::GPUFuncOp>()) {
    ImplicitLocOpBuilder b(kernel.getLoc(), *kernels);
    FailureOr<LaunchShape> shape = LaunchShape::get(kernel);
    if (failed(shape) || failed(convert(b, kernel, *shape)))
      return failure();
  }
  kernels->erase();
  return success();
}

LLVM::LLVMFuncOp mlir::vortex::createBlockFunction(ImplicitLocOpBuilder &b,
                                                   StringRef name) {
  auto module = cast<ModuleOp>(b.getInsertionBlock()->getParentOp());
  if (auto declaration = module.lookupSymbol<LLVM::LLVMFuncOp>(name))
    declaration.erase();
  auto function = LLVM::LLVMFuncOp::create(
      b, name, getRunBlockType(b.getContext()), LLVM::Linkage::Internal);
  function.addEntryBlock(b);
  return function;
}

LogicalResult mlir::vortex::moveKernelBody(gpu::GPUFuncOp kernel,
                                           LLVM::LLVMFuncOp function) {
  HostTypeConverter converter(kernel.getContext());
  ArgumentPacking packing(converter);
  FailureOr<SmallVector<Type>> types = packing.getScalarTypes(kernel);
  if (failed(types))
    return failure();

  auto b = ImplicitLocOpBuilder::atBlockEnd(kernel.getLoc(), &function.front());
  Value arguments = function.getArgument(0);
  SmallVector<Value> scalars;
  for (auto [index, type] : llvm::enumerate(*types)) {
    Value address = LLVM::LoadOp::create(
        b, arguments.getType(),
        getWordAddress(b, arguments, static_cast<int64_t>(index)));
    scalars.push_back(LLVM::LoadOp::create(b, type, address));
  }
  packing.moveBody(b, kernel, scalars);

  function.walk([&](gpu::BlockIdOp op) {
    replaceIndex(op, [&](auto &) { return function.getArgument(1); }, 0);
  });
  function.walk([&](gpu::GridDimOp op) {
    replaceIndex(op, [&](auto &) { return function.getArgument(2); }, 1);
  });
  return success();
}

static LogicalResult convertKernel(ImplicitLocOpBuilder &b,
                                   gpu::GPUFuncOp kernel, LaunchShape shape) {
  if (shape.threads != 1 || shape.sharedBytes != 0)
    return kernel.emitOpError()
           << "expected blocks of one thread and no shared memory on the CPU, "
              "but got "
           << shape.threads << " threads and " << shape.sharedBytes << " bytes";
  LLVM::LLVMFuncOp function = createBlockFunction(b, kernel.getName());
  // Without a frame pointer, LLVM does not align the vectors that it spills.
  function.setFramePointerAttr(LLVM::FramePointerKindAttr::get(
      b.getContext(), LLVM::framePointerKind::FramePointerKind::All));
  return moveKernelBody(kernel, function);
}

namespace {
struct ConvertKernelsToCPUPass
    : mlir::vortex::impl::ConvertKernelsToCPUPassBase<ConvertKernelsToCPUPass> {
  void runOnOperation() override {
    if (failed(replaceKernels(getOperation(), convertKernel)))
      signalPassFailure();
  }
};
} // namespace
