//===- HostToLLVM.cpp - Host code to the LLVM dialect ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "vortex/Conversion/HostToLLVM/Passes.h"
#include "vortex/Conversion/LLVMCommon/Lowering.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::vortex {
#define GEN_PASS_DEF_CONVERTHOSTTOLLVMPASS
#include "vortex/Conversion/HostToLLVM/Passes.h.inc"
} // namespace mlir::vortex

using namespace mlir;
using namespace mlir::vortex;

namespace {
struct ConvertHostToLLVMPass
    : mlir::vortex::impl::ConvertHostToLLVMPassBase<ConvertHostToLLVMPass> {
  void runOnOperation() override {
    HostTypeConverter converter(&getContext());
    if (failed(lowerToLLVM(getOperation(), converter,
                           RewritePatternSet(&getContext()),
                           {LLVM::LLVMDialect::getDialectNamespace()})))
      signalPassFailure();
  }
};
} // namespace
