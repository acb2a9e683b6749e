//===- EmitPTX.cpp - Kernels to the text of PTX ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "vortex/Conversion/KernelsToPTX/Passes.h"
#include "vortex/Conversion/LLVMCommon/KernelABI.h"
#include "vortex/Target/CodeGen.h"

namespace mlir::vortex {
#define GEN_PASS_DEF_EMITPTXPASS
#include "vortex/Conversion/KernelsToPTX/Passes.h.inc"
} // namespace mlir::vortex

using namespace mlir;
using namespace mlir::vortex;

static LogicalResult replaceKernelsByPtx(ModuleOp module,
                                         StringRef targetName) {
  auto emitModuleError = [&] { return emitError(module.getLoc()); };
  const Target *target = lookupTarget(targetName, emitModuleError);
  if (!target)
    return failure();
  if (!target->isGpu())
    return emitModuleError()
           << "expected a GPU target for PTX, but got '" << target->name << "'";
  FailureOr<gpu::GPUModuleOp> kernels = getLinkedKernels(module);
  if (failed(kernels))
    return failure();
  if (module->hasAttr(gpu::GPUDialect::getContainerModuleAttrName()) &&
      !SymbolTable::symbolKnownUseEmpty(*kernels, module))
    return emitModuleError()
           << "expected the launches to have been lowered first, by "
              "--vortex-convert-host-to-abi";
  FailureOr<std::string> ptx = emitPtx(*kernels, *target);
  if (failed(ptx))
    return failure();

  if (auto declaration = module.lookupSymbol<LLVM::GlobalOp>(kPtxSymbol))
    declaration.erase();
  ptx->push_back('\0');
  OpBuilder b(*kernels);
  LLVM::GlobalOp::create(b, module.getLoc(),
                         LLVM::LLVMArrayType::get(b.getI8Type(), ptx->size()),
                         /*isConstant=*/true, LLVM::Linkage::Private,
                         kPtxSymbol, b.getStringAttr(*ptx));
  kernels->erase();
  return success();
}

namespace {
struct EmitPTXPass : mlir::vortex::impl::EmitPTXPassBase<EmitPTXPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<LLVM::LLVMDialect>();
    registerCodeGenTranslations(registry);
  }

  void runOnOperation() override {
    if (failed(replaceKernelsByPtx(getOperation(), target)))
      signalPassFailure();
  }
};
} // namespace
