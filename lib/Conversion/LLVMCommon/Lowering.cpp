//===- Lowering.cpp - Upstream's conversions to LLVM ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "vortex/Conversion/LLVMCommon/Lowering.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Dialect/Vector/Transforms/VectorRewritePatterns.h"
#include "mlir/Transforms/DialectConversion.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace mlir::vortex;

HostTypeConverter::HostTypeConverter(MLIRContext *context)
    : LLVMTypeConverter(context) {
  // LLVM may move even a bf16 that is only copied through f32, and then calls a
  // support library to narrow it again.
  addConversion([](BFloat16Type type) {
    return IntegerType::get(type.getContext(), 16);
  });
  addConversion([this](VectorType type) -> std::optional<Type> {
    if (!type.getElementType().isBF16())
      return std::nullopt;
    return convertType(type.clone(IntegerType::get(type.getContext(), 16)));
  });
  addConversion([](nvgpu::DeviceAsyncTokenType type) {
    return IntegerType::get(type.getContext(), 32);
  });
  addConversion([](nvgpu::TensorMapDescriptorType type) {
    return LLVM::LLVMPointerType::get(type.getContext());
  });
  Attribute defaultSpace = IntegerAttr::get(IntegerType::get(context, 64), 0);
  addTypeAttributeConversion(
      [=](BaseMemRefType, gpu::AddressSpaceAttr) { return defaultSpace; });
  addTypeAttributeConversion(
      [=](BaseMemRefType, IntegerAttr) { return defaultSpace; });
}

/// Rewrites ops into those that have a counterpart in LLVM.
static LogicalResult expandOps(Operation *root) {
  RewritePatternSet patterns(root->getContext());
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  memref::populateExpandStridedMetadataPatterns(patterns);
  vector::populateVectorToVectorCanonicalizationPatterns(patterns);
  vector::populateVectorBitCastLoweringPatterns(patterns);
  vector::populateVectorBroadcastLoweringPatterns(patterns);
  vector::populateVectorFromElementsUnrollPatterns(patterns);
  vector::populateVectorInsertExtractStridedSliceTransforms(patterns);
  vector::populateVectorInterleaveLoweringPatterns(patterns);
  vector::populateVectorMaskMaterializationPatterns(
      patterns, /*force32BitVectorIndices=*/false);
  vector::populateVectorMaskOpLoweringPatterns(patterns);
  vector::populateVectorRankReducingFMAPattern(patterns);
  vector::populateVectorShapeCastLoweringPatterns(patterns);
  vector::populateVectorStepLoweringPatterns(patterns);
  vector::populateVectorToElementsUnrollPatterns(patterns);
  vector::populateVectorTransposeLoweringPatterns(
      patterns, vector::VectorTransposeLowering::EltWise);
  return applyPatternsGreedily(
      root, std::move(patterns),
      GreedyRewriteConfig()
          .setUseTopDownTraversal()
          .setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled));
}

static LogicalResult lowerStructuredOps(Operation *root) {
  RewritePatternSet patterns(root->getContext());
  populateAffineToStdConversionPatterns(patterns);
  populateSCFToControlFlowConversionPatterns(patterns);
  ConversionTarget target(*root->getContext());
  target.addIllegalDialect<affine::AffineDialect, scf::SCFDialect>();
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  return applyPartialConversion(root, target, std::move(patterns));
}

/// Reports the op that keeps `root` from being translated, if there is one.
static LogicalResult verifyLowered(Operation *root,
                                   ArrayRef<StringRef> dialects) {
  Operation *culprit = nullptr;
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (op == root ||
        llvm::is_contained(dialects, op->getName().getDialectNamespace()))
      return WalkResult::advance();
    culprit = op;
    // A cast is most likely there for the sake of another op.
    return isa<UnrealizedConversionCastOp>(op) ? WalkResult::advance()
                                               : WalkResult::interrupt();
  });
  if (!culprit)
    return success();
  return culprit->emitOpError()
         << "with operands (" << culprit->getOperandTypes()
         << ") has no lowering for this target";
}

LogicalResult mlir::vortex::lowerToLLVM(Operation *root,
                                        const LLVMTypeConverter &converter,
                                        RewritePatternSet patterns,
                                        ArrayRef<StringRef> dialects) {
  if (failed(expandOps(root)))
    return emitError(root->getLoc(), "vector lowering did not converge");
  if (failed(lowerStructuredOps(root)))
    return failure();

  arith::populateArithToLLVMConversionPatterns(converter, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  populateFinalizeMemRefToLLVMConversionPatterns(converter, patterns);
  populateMathToLLVMConversionPatterns(converter, patterns);
  ub::populateUBToLLVMConversionPatterns(converter, patterns);
  // A sum is then a tree, the same one on every run.
  populateVectorToLLVMConversionPatterns(converter, patterns,
                                         /*reassociateFPReductions=*/true);
  ConversionTarget target(*root->getContext());
  for (StringRef dialect : dialects)
    target.addLegalDialect(dialect);
  target.addLegalOp<UnrealizedConversionCastOp>();
  if (failed(applyPartialConversion(root, target, std::move(patterns))))
    return failure();

  SmallVector<UnrealizedConversionCastOp> casts;
  root->walk([&](UnrealizedConversionCastOp cast) { casts.push_back(cast); });
  reconcileUnrealizedCasts(casts);
  return verifyLowered(root, dialects);
}
