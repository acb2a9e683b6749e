//===- Instructions.cpp - PTX that upstream does not emit -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Instructions.h"

#include "vortex/Conversion/LLVMCommon/KernelABI.h"
#include "vortex/Conversion/LLVMCommon/Lowering.h"
#include "vortex/Dialect/Tile/IR/TileBuffer.h"
#include "vortex/Dialect/Tile/IR/TileDialect.h"

#include "mlir/Conversion/LLVMCommon/Pattern.h"
#include "mlir/Conversion/NVGPUToNVVM/NVGPUToNVVM.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::vortex;

/// Assembly with a result has no other effect.
static LLVM::InlineAsmOp buildAssembly(ImplicitLocOpBuilder &b, Type result,
                                       ValueRange operands, StringRef text,
                                       StringRef constraints) {
  return LLVM::InlineAsmOp::create(
      b, result, operands, text, constraints, /*has_side_effects=*/!result,
      /*is_align_stack=*/false, LLVM::tailcallkind::TailCallKind::None, nullptr,
      nullptr);
}

static constexpr StringLiteral kEvictFirstPolicy =
    "createpolicy.fractional.L2::evict_first.b64 $0, 1.0;";
/// A zero that ptxas does not see through.
static constexpr StringLiteral kHiddenZero =
    "{ .reg .b32 x, y; mov.b32 x, %lanemask_lt; mov.b32 y, %lanemask_gt; "
    "and.b32 $0, x, y; }";

static Value buildEvictFirstPolicy(ImplicitLocOpBuilder &b) {
  return buildAssembly(b, b.getI64Type(), {}, kEvictFirstPolicy, "=l").getRes();
}

/// Gives the result of `text`, made once at the start of the kernel that holds
/// `user`. Neither LLVM nor ptxas would hoist it out of a loop.
static Value getKernelConstant(ImplicitLocOpBuilder &b, Operation *user,
                               Type type, StringRef text) {
  Block &entry = user->getParentOfType<FunctionOpInterface>().front();
  for (auto known = dyn_cast<LLVM::InlineAsmOp>(entry.front()); known;
       known = dyn_cast<LLVM::InlineAsmOp>(known->getNextNode()))
    if (known.getAsmString() == text)
      return known.getRes();
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(&entry);
  return buildAssembly(b, type, {}, text, type.isInteger(64) ? "=l" : "=r")
      .getRes();
}

static SmallVector<Value> buildTmaCoordinates(ImplicitLocOpBuilder &b,
                                              ValueRange indices) {
  return llvm::map_to_vector(indices, [&](Value index) -> Value {
    return LLVM::TruncOp::create(b, b.getI32Type(), index);
  });
}

/// Takes the small constant terms out of an index of the unconverted IR. Gives
/// the converted rest, and their sum.
static std::pair<Value, int64_t>
splitConstantTerms(ConversionPatternRewriter &rewriter, Value index) {
  ImplicitLocOpBuilder b(index.getLoc(), rewriter);
  if (std::optional<int64_t> known = getConstantIntValue(index);
      known && llvm::isUInt<16>(*known))
    return {createI64(b, 0), *known};
  if (auto sum = index.getDefiningOp<arith::AddIOp>()) {
    auto [lhs, lhsConstant] = splitConstantTerms(rewriter, sum.getLhs());
    auto [rhs, rhsConstant] = splitConstantTerms(rewriter, sum.getRhs());
    return {LLVM::AddOp::create(b, lhs, rhs), lhsConstant + rhsConstant};
  }
  return {rewriter.getRemappedValue(index), 0};
}

namespace {
/// LLVM drops its own prefetch, and has NVVM's only from sm_90.
struct PrefetchLowering : ConvertOpToLLVMPattern<memref::PrefetchOp> {
  using ConvertOpToLLVMPattern::ConvertOpToLLVMPattern;
  LogicalResult
  matchAndRewrite(memref::PrefetchOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    if (op.getMemRefType().getMemorySpace())
      return failure();
    Value address =
        getStridedElementPtr(rewriter, op.getLoc(), op.getMemRefType(),
                             adaptor.getMemref(), adaptor.getIndices());
    rewriter.replaceOpWithNewOp<NVVM::InlinePtxOp>(
        op, TypeRange(), address, ValueRange(), "prefetch.L2 [$0];", Value());
    return success();
  }
};

/// LLVM's own lowering spends three more instructions on subnormal results.
struct Exp2Lowering : ConvertOpToLLVMPattern<math::Exp2Op> {
  using ConvertOpToLLVMPattern::ConvertOpToLLVMPattern;
  LogicalResult
  matchAndRewrite(math::Exp2Op op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    if (!op.getType().isF32())
      return failure();
    ImplicitLocOpBuilder b(op.getLoc(), rewriter);
    rewriter.replaceOp(op, buildAssembly(b, op.getType(), adaptor.getOperand(),
                                         "ex2.approx.ftz.f32 $0, $1;", "=f,f"));
    return success();
  }
};

/// LLVM drops the ordering of an atomic, so kernels put one between two fences.
/// PTX can order it, and then waits for memory once rather than twice.
struct FencedCountLowering : ConvertOpToLLVMPattern<memref::AtomicRMWOp> {
  using ConvertOpToLLVMPattern::ConvertOpToLLVMPattern;
  LogicalResult
  matchAndRewrite(memref::AtomicRMWOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    auto isFence = [](Operation *neighbour) {
      auto fence = dyn_cast_if_present<LLVM::FenceOp>(neighbour);
      return fence && fence.getOrdering() == LLVM::AtomicOrdering::acq_rel &&
             fence.getSyncscope() == "device";
    };
    Operation *before = op->getPrevNode(), *after = op->getNextNode();
    if (op.getKind() != arith::AtomicRMWKind::addi ||
        !op.getType().isInteger(32) || !isFence(before) || !isFence(after))
      return failure();
    Value address =
        getStridedElementPtr(rewriter, op.getLoc(), op.getMemRefType(),
                             adaptor.getMemref(), adaptor.getIndices());
    rewriter.replaceOpWithNewOp<LLVM::InlineAsmOp>(
        op, op.getType(), ValueRange{address, adaptor.getValue()},
        "atom.acq_rel.gpu.add.u32 $0, [$1], $2;", "=r,l,r,~{memory}",
        /*has_side_effects=*/true, /*is_align_stack=*/false,
        LLVM::tailcallkind::TailCallKind::None, nullptr, nullptr);
    rewriter.eraseOp(before);
    rewriter.eraseOp(after);
    return success();
  }
};

/// Upstream calls libdevice even for a `tanh` that may be approximate.
struct ApproximateTanhLowering : ConvertOpToLLVMPattern<math::TanhOp> {
  using ConvertOpToLLVMPattern::ConvertOpToLLVMPattern;
  LogicalResult
  matchAndRewrite(math::TanhOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    if (!op.getType().isF32() ||
        !bitEnumContainsAll(op.getFastmath(), arith::FastMathFlags::afn))
      return failure();
    ImplicitLocOpBuilder b(op.getLoc(), rewriter);
    rewriter.replaceOp(op, buildAssembly(b, op.getType(), adaptor.getOperand(),
                                         "tanh.approx.f32 $0, $1;", "=f,f"));
    return success();
  }
};

/// nvgpu's load by TMA takes no cache policy. It also reaches the cluster's
/// address space through the generic one, which reads a slow special register,
/// although a block's own addresses are valid there as they are.
struct TmaLoadLowering : ConvertOpToLLVMPattern<nvgpu::TmaAsyncLoadOp> {
  using ConvertOpToLLVMPattern::ConvertOpToLLVMPattern;
  LogicalResult
  matchAndRewrite(nvgpu::TmaAsyncLoadOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    if (op.getPredicate())
      return failure();
    ImplicitLocOpBuilder b(op.getLoc(), rewriter);
    Value own = getStridedElementPtr(rewriter, op.getLoc(),
                                     cast<MemRefType>(op.getDst().getType()),
                                     adaptor.getDst(), {});
    Value to = LLVM::IntToPtrOp::create(
        b,
        b.getType<LLVM::LLVMPointerType>(
            static_cast<unsigned>(NVVM::NVVMMemorySpace::SharedCluster)),
        LLVM::PtrToIntOp::create(b, b.getI64Type(), own).getResult());
    Value policy = op->hasAttr(tile::kEvictFirstAttrName)
                       ? buildEvictFirstPolicy(b)
                       : Value();
    Value barrier =
        getStridedElementPtr(rewriter, op.getLoc(),
                             nvgpu::getMBarrierMemrefType(
                                 b.getContext(), op.getBarriers().getType()),
                             adaptor.getBarriers(), adaptor.getMbarId());
    SmallVector<Value> at = buildTmaCoordinates(b, adaptor.getCoordinates());
    rewriter.replaceOpWithNewOp<NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp>(
        op, to, adaptor.getTensorMapDescriptor(), at, barrier, ValueRange(),
        adaptor.getMulticastMask(), policy, NVVM::TMALoadMode::TILE,
        /*isCTAOnly=*/false, /*group=*/nullptr,
        /*predicate=*/Value());
    return success();
  }
};

/// Nor does its store take a cache policy.
struct EvictFirstTmaStoreLowering
    : ConvertOpToLLVMPattern<nvgpu::TmaAsyncStoreOp> {
  using ConvertOpToLLVMPattern::ConvertOpToLLVMPattern;
  LogicalResult
  matchAndRewrite(nvgpu::TmaAsyncStoreOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    if (!op->hasAttr(tile::kEvictFirstAttrName) || op.getPredicate())
      return failure();
    ImplicitLocOpBuilder b(op.getLoc(), rewriter);
    Value from = getStridedElementPtr(rewriter, op.getLoc(),
                                      cast<MemRefType>(op.getSrc().getType()),
                                      adaptor.getSrc(), {});
    SmallVector<Value> at = buildTmaCoordinates(b, adaptor.getCoordinates());
    rewriter.replaceOpWithNewOp<NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp>(
        op, adaptor.getTensorMapDescriptor(), from, at,
        buildEvictFirstPolicy(b), NVVM::TMAStoreMode::TILE,
        /*predicate=*/Value());
    return success();
  }
};

/// NVVM's asynchronous copy takes no cache policy.
struct EvictFirstCopyLowering
    : ConvertOpToLLVMPattern<nvgpu::DeviceAsyncCopyOp> {
  using ConvertOpToLLVMPattern::ConvertOpToLLVMPattern;
  LogicalResult
  matchAndRewrite(nvgpu::DeviceAsyncCopyOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    MemRefType type = op.getSrc().getType();
    if (!op->hasAttr(tile::kEvictFirstAttrName) || !op.getBypassL1() ||
        !op.getSrcElements() || type.getMemorySpace())
      return failure();
    ImplicitLocOpBuilder b(op.getLoc(), rewriter);
    Type i32 = b.getI32Type();
    auto [to, toOffset] = buildAddress(rewriter, op.getDst(), adaptor.getDst(),
                                       op.getDstIndices());
    auto [from, fromOffset] = buildAddress(
        rewriter, op.getSrc(), adaptor.getSrc(), op.getSrcIndices());
    from = LLVM::AddrSpaceCastOp::create(
        b,
        b.getType<LLVM::LLVMPointerType>(
            static_cast<unsigned>(NVVM::NVVMMemorySpace::Global)),
        from);

    // All or nothing is a predicate in the end, which ptxas finds only so.
    auto choice = op.getSrcElements().getDefiningOp<arith::SelectOp>();
    bool isAllOrNothing =
        choice && isZeroInteger(choice.getFalseValue()) &&
        isConstantIntValue(choice.getTrueValue(),
                           op.getDstElements().getSExtValue());
    Value size = isAllOrNothing
                     ? rewriter.getRemappedValue(choice.getCondition())
                     : LLVM::TruncOp::create(
                           b, i32,
                           LLVM::MulOp::create(
                               b, adaptor.getSrcElements(),
                               createI64(b, tile::getElementBytes(type))));

    Value zero = getKernelConstant(b, op, i32, kHiddenZero);
    Value policy = getKernelConstant(b, op, b.getI64Type(), kEvictFirstPolicy);
    // ptxas 13.0 emits an illegal instruction for a copy with a policy if it
    // can split a warp-uniform term off the shared address.
    to = LLVM::XOrOp::create(b, LLVM::PtrToIntOp::create(b, i32, to), zero);
    std::string text = llvm::formatv(
        "{{ .reg .b32 size; {0}, $2; cp.async.cg.shared.global.L2::cache_hint "
        "[$0+{1}], [$1+{2}], 16, size, $3; }",
        isAllOrNothing ? "selp.b32 size, 16, 0" : "mov.b32 size", toOffset,
        fromOffset);
    buildAssembly(b, Type(), {to, from, size, policy}, text,
                  isAllOrNothing ? "r,l,b,l,~{memory}" : "r,l,r,l,~{memory}");
    rewriter.replaceOpWithNewOp<LLVM::ConstantOp>(op, i32, 0);
    return success();
  }

private:
  /// Gives a pointer, and the bytes that the instruction adds to it. A lane's
  /// copies then share a few pointers, where LLVM would compute each anew.
  std::pair<Value, int64_t> buildAddress(ConversionPatternRewriter &rewriter,
                                         TypedValue<MemRefType> buffer,
                                         Value descriptor,
                                         ValueRange indices) const {
    MemRefType type = buffer.getType();
    SmallVector<int64_t> strides = type.getStridesAndOffset().first;
    int64_t offset = 0;
    SmallVector<Value> rests;
    for (auto [index, stride] : llvm::zip_equal(indices, strides)) {
      auto [rest, constant] = splitConstantTerms(rewriter, index);
      // The bound prevents overflow. ptxas adds what the instruction cannot.
      int64_t bytes =
          llvm::isUInt<23>(stride)
              ? offset + constant * stride * tile::getElementBytes(type)
              : -1;
      bool fits = llvm::isUInt<23>(bytes);
      rests.push_back(fits ? rest : rewriter.getRemappedValue(index));
      offset = fits ? bytes : offset;
    }
    return {getStridedElementPtr(rewriter, buffer.getLoc(), type, descriptor,
                                 rests),
            offset};
  }
};
} // namespace

void mlir::vortex::populateInstructionPatterns(
    const LLVMTypeConverter &converter, RewritePatternSet &patterns) {
  patterns.add<ApproximateTanhLowering, EvictFirstCopyLowering,
               EvictFirstTmaStoreLowering, Exp2Lowering, FencedCountLowering,
               PrefetchLowering, TmaLoadLowering>(converter, /*benefit=*/2);
}
