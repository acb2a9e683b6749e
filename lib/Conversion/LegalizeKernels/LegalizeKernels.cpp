//===- LegalizeKernels.cpp - Kernels to ops that a target has -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Patterns.h"
#include "vortex/Conversion/LegalizeKernels/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

namespace mlir::vortex {
#define GEN_PASS_DEF_LEGALIZEKERNELSPASS
#include "vortex/Conversion/LegalizeKernels/Passes.h.inc"
} // namespace mlir::vortex

using namespace mlir;
using namespace mlir::vortex;

/// Upstream cannot lower `nvgpu.mma.sync` on bf16, and on i8 makes its sums
/// saturate, where those of arith wrap.
static LogicalResult lowerMma(nvgpu::MmaSyncOp op, PatternRewriter &rewriter) {
  VectorType accumulator = op.getMatrixC().getType();
  Type element = op.getMatrixA().getType().getElementType();
  bool isBF16 = element.isBF16() && accumulator.getElementType().isF32();
  if (!isBF16 && !element.isInteger(8))
    return failure();
  auto type = isBF16 ? NVVM::MMATypes::bf16 : NVVM::MMATypes::s8;
  std::optional<NVVM::MMAIntOverflow> overflow;
  if (!isBF16)
    overflow = NVVM::MMAIntOverflow::wrapped;

  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  auto toRegisters = [&](TypedValue<VectorType> fragment) {
    SmallVector<Value> registers;
    for (int64_t i = 0; i < fragment.getType().getDimSize(0); ++i) {
      Value word =
          vector::BitCastOp::create(b, VectorType::get(1, b.getI32Type()),
                                    vector::ExtractOp::create(b, fragment, i));
      registers.push_back(vector::ExtractOp::create(b, word, 0));
    }
    return registers;
  };
  SmallVector<Value> lhs = toRegisters(op.getMatrixA());
  SmallVector<Value> rhs = toRegisters(op.getMatrixB());
  SmallVector<Value> sums;
  for (int64_t i = 0; i < accumulator.getDimSize(0); ++i)
    for (int64_t j = 0; j < accumulator.getDimSize(1); ++j)
      sums.push_back(vector::ExtractOp::create(b, op.getMatrixC(),
                                               ArrayRef<int64_t>{i, j}));

  auto resultType = LLVM::LLVMStructType::getLiteral(
      b.getContext(),
      SmallVector<Type>(sums.size(), accumulator.getElementType()));
  Value result = NVVM::MmaOp::create(
      b, resultType, lhs, rhs, sums, op.getMmaShapeAsArray(),
      /*b1Op=*/std::nullopt, overflow, std::array{type, type},
      std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
  for (auto [index, sum] : llvm::enumerate(sums))
    sum = LLVM::ExtractValueOp::create(b, result, static_cast<int64_t>(index));
  rewriter.replaceOpWithNewOp<vector::FromElementsOp>(op, accumulator, sums);
  return success();
}

/// Upstream cannot lower `nvgpu.ldmatrix` on fp8. Both memrefs have one form in
/// LLVM, so the cast between them cancels out.
static LogicalResult loadFp8AsBytes(nvgpu::LdMatrixOp op,
                                    PatternRewriter &rewriter) {
  if (!op.getType().getElementType().isFloat(8))
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  MemRefType type = MemRefType::Builder(op.getSrcMemref().getType())
                        .setElementType(b.getI8Type());
  auto view = UnrealizedConversionCastOp::create(b, type, op.getSrcMemref());
  Value bytes = nvgpu::LdMatrixOp::create(b, op.getType().clone(b.getI8Type()),
                                          view.getResult(0), op.getIndices(),
                                          op.getTranspose(), op.getNumTiles());
  rewriter.replaceOpWithNewOp<arith::BitcastOp>(op, op.getType(), bytes);
  return success();
}

/// Upstream lowers `op` only on vectors of one axis.
template <typename Op>
static LogicalResult flattenVectors(Op op, PatternRewriter &rewriter) {
  auto shape = dyn_cast<VectorType>(op->getResult(0).getType());
  if (!shape || shape.getRank() < 2)
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  auto flatten = [&](Type type) {
    return VectorType::get(shape.getNumElements(), getElementTypeOrSelf(type));
  };
  SmallVector<Value> values;
  for (Value operand : op->getOperands())
    values.push_back(
        vector::ShapeCastOp::create(b, flatten(operand.getType()), operand));
  auto types = llvm::map_to_vector(
      op->getResultTypes(), [&](Type type) -> Type { return flatten(type); });
  values = clone(b, op.getOperation(), types, values)->getResults();
  for (auto [value, type] : llvm::zip_equal(values, op->getResultTypes()))
    value = vector::ShapeCastOp::create(b, type, value);
  rewriter.replaceOp(op, values);
  return success();
}

/// LLVM takes a rounding mode as a promise about the thread's own, and rounds
/// to nearest whatever it says. So only that one can be kept.
static LogicalResult dropDefaultRounding(arith::TruncFOp op,
                                         PatternRewriter &rewriter) {
  if (op.getRoundingmode() != arith::RoundingMode::to_nearest_even)
    return failure();
  rewriter.modifyOpInPlace(op, [&] { op.removeRoundingmodeAttr(); });
  return success();
}

static void populateMathPatterns(RewritePatternSet &patterns,
                                 const Target &target) {
  populateFastMathPatterns(patterns, target);
  populateElementaryFunctionPatterns(patterns);
  auto all = [](StringRef) { return true; };
  populateMathF32ExpansionPatterns(patterns, all);
  // These hold over all of f32's range; upstream's other formulas do not.
  populateMathPolynomialApproximationPatterns(patterns, [&](StringRef name) {
    name = name.rsplit('.').second;
    return llvm::is_contained({"acos", "asin", "atan", "erf", "erfc", "exp",
                               "expm1", "log", "log1p", "log2"},
                              name) ||
           (name == "tanh" && !target.isGpu());
  });
  math::populateExpansionPatterns(patterns, {"clampf", "fpowi", "rsqrt"});
  if (!target.isGpu())
    math::populateExpansionPatterns(patterns, {"exp2"});
}

/// Whether every target does `op` exactly, and without a call to a library.
static bool isNative(Operation *op) {
  if (isa_and_present<math::MathDialect>(op->getDialect()))
    return isa<math::AbsFOp, math::AbsIOp, math::CeilOp, math::CopySignOp,
               math::CountLeadingZerosOp, math::CountTrailingZerosOp,
               math::CtPopOp, math::FloorOp, math::FmaOp, math::IsFiniteOp,
               math::IsNaNOp, math::RoundEvenOp, math::RoundOp, math::SqrtOp,
               math::TruncOp>(op);
  // LLVM ends the process when it meets an intrinsic that the target lacks.
  if (isa_and_present<LLVM::LLVMDialect>(op->getDialect()))
    return isa<LLVM::AddrSpaceCastOp, LLVM::BitcastOp, LLVM::ConstantOp,
               LLVM::ExtractValueOp, LLVM::FenceOp, LLVM::GEPOp,
               LLVM::InlineAsmOp, LLVM::InsertValueOp, LLVM::IntToPtrOp,
               LLVM::PoisonOp, LLVM::PtrToIntOp, LLVM::UndefOp, LLVM::ZeroOp>(
        op);
  return !isa<arith::RemFOp>(op);
}

static bool isNativeType(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  Type element = vector ? vector.getElementType() : type;
  return !(vector && vector.isScalable()) &&
         !(element.isIntOrFloat() && element.getIntOrFloatBitWidth() > 64);
}

static constexpr StringLiteral kSharedMemoryName = "vortex_dynamic_shared";

/// Upstream's lowering to NVVM takes this for dynamic shared memory. The array
/// that it would otherwise make is static, and LLVM may delete stores to it.
static void declareSharedMemory(gpu::GPUModuleOp module) {
  // Upstream looks for an empty array with just this alignment.
  constexpr uint64_t kAlignment = 16;
  WalkResult use = module.walk(
      [](gpu::DynamicSharedMemoryOp) { return WalkResult::interrupt(); });
  if (!use.wasInterrupted() || module.lookupSymbol(kSharedMemoryName))
    return;
  auto b = OpBuilder::atBlockBegin(module.getBody());
  LLVM::GlobalOp::create(b, module.getLoc(),
                         LLVM::LLVMArrayType::get(b.getI8Type(), 0),
                         /*isConstant=*/false, LLVM::Linkage::External,
                         kSharedMemoryName, Attribute(), kAlignment,
                         static_cast<unsigned>(NVVM::NVVMMemorySpace::Shared));
}

namespace {
struct LegalizeKernelsPass
    : mlir::vortex::impl::LegalizeKernelsPassBase<LegalizeKernelsPass> {
  using Base::Base;

  void runOnOperation() override {
    gpu::GPUModuleOp module = getOperation();
    const Target *chip =
        lookupTarget(target, [&] { return emitError(module.getLoc()); });
    if (!chip)
      return signalPassFailure();

    if (chip->isGpu()) {
      RewritePatternSet divisions(&getContext());
      populateFastDivisionPatterns(divisions);
      walkAndApplyPatterns(module, std::move(divisions));
    }

    RewritePatternSet patterns(&getContext());
    populateNarrowFloatPatterns(patterns, *chip);
    populateMathPatterns(patterns, *chip);
    patterns.add(dropDefaultRounding);
    patterns.add(flattenVectors<arith::AddUIExtendedOp>);
    patterns.add(flattenVectors<arith::MulSIExtendedOp>);
    patterns.add(flattenVectors<arith::MulUIExtendedOp>);
    patterns.add(flattenVectors<math::AbsIOp>);
    patterns.add(flattenVectors<math::CountLeadingZerosOp>);
    patterns.add(flattenVectors<math::CountTrailingZerosOp>);
    patterns.add(loadFp8AsBytes);
    patterns.add(lowerMma);
    if (failed(applyPatternsGreedily(module, std::move(patterns))))
      return signalPassFailure();

    module.walk([&](Operation *op) {
      if (chip->isGpu() && isSpecialFunction(op))
        return;
      if (auto global = dyn_cast<LLVM::GlobalOp>(op);
          global && global.getSymName() == kSharedMemoryName)
        return;
      if (auto narrow = dyn_cast<arith::TruncFOp>(op);
          narrow && narrow.getRoundingmode()) {
        op->emitOpError() << "expected to round 'to_nearest_even' in a kernel, "
                             "but got '"
                          << stringifyEnum(*narrow.getRoundingmode()) << "'";
        return signalPassFailure();
      }
      if (isNative(op) && llvm::all_of(op->getResultTypes(), isNativeType))
        return;
      InFlightDiagnostic diagnostic = op->emitOpError();
      if (op->getNumResults() != 0)
        diagnostic << "with a result of " << op->getResult(0).getType() << " ";
      diagnostic << "is not supported in a kernel";
      signalPassFailure();
    });
    if (chip->isGpu())
      declareSharedMemory(module);
  }
};
} // namespace
