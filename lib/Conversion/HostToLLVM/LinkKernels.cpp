//===- LinkKernels.cpp - One module for all kernels -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "vortex/Conversion/HostToLLVM/Passes.h"
#include "vortex/Conversion/LLVMCommon/KernelABI.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"

namespace mlir::vortex {
#define GEN_PASS_DEF_LINKKERNELSPASS
#include "vortex/Conversion/HostToLLVM/Passes.h.inc"
} // namespace mlir::vortex

using namespace mlir;
using namespace mlir::vortex;

/// The prefix keeps the name apart from PTX's keywords and the C library, and
/// the index from every other symbol of ours.
static std::string getKernelName(StringRef function, size_t index) {
  constexpr size_t kMaxLength = 96;
  std::string name = "vortex_";
  for (char c : function.take_front(kMaxLength))
    name += llvm::isAlnum(c) ? c : '_';
  return name + "_" + std::to_string(index);
}

static FailureOr<LaunchShape> getLaunchShape(gpu::LaunchFuncOp launch) {
  if (!llvm::all_of(ValueRange{launch.getGridSizeY(), launch.getGridSizeZ(),
                               launch.getBlockSizeY(), launch.getBlockSizeZ()},
                    isOneInteger) ||
      launch.getAsyncToken() || launch.getAsyncObject())
    return launch.emitOpError(
        "expected a synchronous launch of a 1-D grid of 1-D blocks");

  std::optional<int64_t> threads = getConstantIntValue(launch.getBlockSizeX());
  std::optional<int64_t> bytes = 0;
  if (Value size = launch.getDynamicSharedMemorySize())
    bytes = getConstantIntValue(size);
  if (!threads || !bytes || *bytes < 0)
    return launch.emitOpError(
        "expected constant sizes of the block and of its shared memory");
  constexpr int64_t kMaxThreads = 1024;
  if (*threads < 1 || *threads > kMaxThreads)
    return launch.emitOpError() << "expected 1 to " << kMaxThreads
                                << " threads in a block, but got " << *threads;
  return LaunchShape{static_cast<int32_t>(*threads),
                     static_cast<int32_t>(*bytes)};
}

/// Records on `kernel` the size of its clusters, if that is always the same.
static LogicalResult attachClusterSize(gpu::GPUFuncOp kernel,
                                       ArrayRef<gpu::LaunchFuncOp> launches) {
  constexpr int64_t kMaxBlocks = 8;
  SmallVector<std::optional<int64_t>> sizes;
  for (gpu::LaunchFuncOp launch : launches) {
    if (!launch.hasClusterSize()) {
      sizes.push_back(1);
      continue;
    }
    sizes.push_back(getConstantIntValue(launch.getClusterSizeX()));
    int64_t size = sizes.back().value_or(1);
    if (size < 1 || size > kMaxBlocks ||
        !isOneInteger(launch.getClusterSizeY()) ||
        !isOneInteger(launch.getClusterSizeZ()))
      return launch.emitOpError()
             << "expected a 1-D cluster of 1 to " << kMaxBlocks << " blocks";
  }
  if (int64_t size = sizes.front().value_or(1);
      size > 1 && llvm::all_equal(sizes))
    kernel.setKnownClusterSize(ArrayRef({static_cast<int32_t>(size), 1, 1}));
  return success();
}

/// Records on `kernel` the shape that all its launches have.
static LogicalResult attachLaunchShape(gpu::GPUFuncOp kernel,
                                       ArrayRef<gpu::LaunchFuncOp> launches) {
  FailureOr<LaunchShape> first = getLaunchShape(launches.front());
  if (failed(first))
    return failure();
  for (gpu::LaunchFuncOp launch : launches.drop_front()) {
    FailureOr<LaunchShape> shape = getLaunchShape(launch);
    if (failed(shape))
      return failure();
    if (shape->threads != first->threads ||
        shape->sharedBytes != first->sharedBytes)
      return launch.emitOpError()
             << "has " << shape->threads << " threads and "
             << shape->sharedBytes << " bytes of shared memory, but an earlier "
             << "launch of its kernel has " << first->threads << " and "
             << first->sharedBytes;
  }
  first->attachTo(kernel);
  return success();
}

static LogicalResult verifySelfContained(gpu::GPUModuleOp module) {
  for (Operation &op : *module.getBody()) {
    if (isa<LLVM::GlobalOp>(op) &&
        SymbolTable::symbolKnownUseEmpty(&op, module))
      continue;
    auto kernel = dyn_cast<gpu::GPUFuncOp>(op);
    if (!kernel || !kernel.isKernel() ||
        kernel.getNumWorkgroupAttributions() != 0 ||
        kernel.getNumPrivateAttributions() != 0)
      return op.emitOpError("is not supported in a gpu.module: expected only "
                            "kernels without memory attributions");
  }
  return success();
}

static LogicalResult linkKernels(ModuleOp module) {
  auto modules = llvm::to_vector(module.getOps<gpu::GPUModuleOp>());
  for (gpu::GPUModuleOp kernels : modules)
    if (failed(verifySelfContained(kernels)))
      return failure();

  SymbolTableCollection symbols;
  llvm::MapVector<gpu::GPUFuncOp, SmallVector<gpu::LaunchFuncOp>> launches;
  for (auto function : module.getOps<func::FuncOp>())
    function.walk([&](gpu::LaunchFuncOp launch) {
      launches[symbols.lookupSymbolIn<gpu::GPUFuncOp>(module,
                                                      launch.getKernel())]
          .push_back(launch);
    });
  for (auto &[kernel, uses] : launches) {
    if (!kernel)
      return uses.front().emitOpError("expected to launch a gpu.func");
    if (failed(attachLaunchShape(kernel, uses)) ||
        failed(attachClusterSize(kernel, uses)))
      return failure();
  }

  OpBuilder b(module.getContext());
  auto linked = gpu::GPUModuleOp::create(b, module.getLoc(), "kernels");
  symbols.getSymbolTable(module).insert(linked);
  for (auto [index, entry] : llvm::enumerate(launches)) {
    auto &[kernel, uses] = entry;
    auto caller = uses.front()->getParentOfType<func::FuncOp>();
    kernel.setName(getKernelName(caller.getName(), index));
    kernel->moveBefore(linked.getBody(), linked.getBody()->end());
    for (gpu::LaunchFuncOp launch : uses)
      launch.setKernelAttr(
          SymbolRefAttr::get(linked.getNameAttr(), SymbolRefAttr::get(kernel)));
  }
  for (gpu::GPUModuleOp kernels : modules)
    kernels.erase();
  module->setAttr(gpu::GPUDialect::getContainerModuleAttrName(),
                  b.getUnitAttr());
  return success();
}

namespace {
struct LinkKernelsPass
    : mlir::vortex::impl::LinkKernelsPassBase<LinkKernelsPass> {
  void runOnOperation() override {
    if (failed(linkKernels(getOperation())))
      signalPassFailure();
  }
};
} // namespace
