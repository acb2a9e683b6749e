//===- Pipelines.cpp - The order of the passes ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "vortex/Pipelines/Pipelines.h"

#include "vortex/Conversion/HostToLLVM/Passes.h"
#include "vortex/Conversion/KernelsToCPU/Passes.h"
#include "vortex/Conversion/KernelsToPTX/Passes.h"
#include "vortex/Conversion/LegalizeKernels/Passes.h"
#include "vortex/Conversion/TileToGPU/Passes.h"
#include "vortex/Conversion/VortexToTile/Passes.h"
#include "vortex/Dialect/Tile/Transforms/Passes.h"
#include "vortex/Dialect/Tile/Transforms/Selection/Passes.h"
#include "vortex/Dialect/Tile/Transforms/Tuning/Passes.h"
#include "vortex/Dialect/Vortex/Transforms/Passes.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/GPU/Transforms/Passes.h"
#include "mlir/Dialect/LLVMIR/Transforms/Passes.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::vortex;

void mlir::vortex::buildLowerToLinalgPipeline(OpPassManager &pm) {
  pm.addPass(createVerifyLimitsPass());
  pm.addPass(createInlinePass());
  pm.addPass(createConvertVortexToTilePass());
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createCSEPass());
}

void mlir::vortex::buildFormKernelsPipeline(OpPassManager &pm) {
  buildLowerToLinalgPipeline(pm);

  OpPassManager &function = pm.nest<func::FuncOp>();
  function.addPass(tile::createTileSplitAxesPass());
  function.addPass(tile::createTileFuseChainsPass());
  function.addPass(tile::createTileFormKernelsPass());
  function.addPass(tile::createTilePlanMemoryPass());
}

/// `emulates` asks for as much of Hopper's code as needs no new instructions.
static void addLowerToGPUPasses(OpPassManager &pm,
                                const PipelineOptions &options, bool emulates) {
  // Level 3: kernels, then their schedules.
  buildFormKernelsPipeline(pm);
  pm.addPass(tile::createTileApplyTuningPass({options.target}));
  OpPassManager &function = pm.nest<func::FuncOp>();
  function.addPass(tile::createTileConfigureMatmulPass({options.target}));
  function.addPass(tile::createTileSchedulePass({options.target}));
  function.addPass(tile::createTileVerifySchedulePass());
  function.addPass(tile::createTileJoinSelectionsPass({/*anyGpu=*/emulates}));
  // Level 4: tiles, then vectors.
  function.addPass(tile::createTileSplitWorkPass());
  function.addPass(tile::createTileAndFusePass());
  function.addPass(tile::createTileVectorizePass());
  function.addPass(tile::createTileBlockForCachePass());
  function.addPass(tile::createTileStageMatmulPass());
  function.addPass(tile::createTileAssignTilesPass());
  // Level 5: stages.
  function.addPass(tile::createTileSpecializeWarpsPass());
  function.addPass(tile::createTilePipelinePass());
  // Level 6: lanes. The first takes GPU kernels, and the second CPU kernels.
  function.addPass(tile::createTileDistributePass());
  function.addPass(tile::createTileLowerToSimdPass());
  function.addPass(tile::createTileExpandSelectionsPass({options.target}));
  function.addPass(createConvertTileToGPUPass());
  pm.addPass(createGpuKernelOutliningPass());
  pm.addPass(createCSEPass());
  pm.addPass(createCanonicalizerPass());
  pm.addNestedPass<gpu::GPUModuleOp>(
      createLegalizeKernelsPass({options.target}));
}

void mlir::vortex::buildLowerToGPUPipeline(OpPassManager &pm,
                                           const PipelineOptions &options) {
  addLowerToGPUPasses(pm, options, /*emulates=*/false);
}

/// Level 7 for the host: entry points, and the module's descriptor.
static void addHostPasses(OpPassManager &pm, const std::string &target) {
  pm.addPass(createLinkKernelsPass());
  pm.addPass(createConvertHostToABIPass({target}));
}

void mlir::vortex::buildLowerToPTXPipeline(OpPassManager &pm,
                                           const PipelineOptions &options) {
  buildLowerToGPUPipeline(pm, options);
  addHostPasses(pm, options.target);
  pm.addNestedPass<gpu::GPUModuleOp>(createConvertKernelsToNVVMPass());
  if (options.lineInfo)
    pm.addPass(LLVM::createDIScopeForLLVMFuncOpPass(
        {LLVM::DIEmissionKind::DebugDirectivesOnly}));
  pm.addPass(createEmitPTXPass({options.target}));
  pm.addPass(createConvertHostToLLVMPass());
}

void mlir::vortex::buildLowerToCPUPipeline(OpPassManager &pm) {
  buildLowerToGPUPipeline(pm, {"cpu"});
  addHostPasses(pm, "cpu");
  pm.addPass(createConvertKernelsToCPUPass());
  pm.addPass(createConvertHostToLLVMPass());
}

void mlir::vortex::buildLowerToEmulatorPipeline(OpPassManager &pm) {
  addLowerToGPUPasses(pm, {"sm_80"}, /*emulates=*/true);
  pm.addNestedPass<gpu::GPUModuleOp>(createLegalizeKernelsPass({"cpu"}));
  addHostPasses(pm, "cpu");
  pm.addPass(createEmulateLanesPass());
  pm.addPass(createConvertHostToLLVMPass());
}

namespace {
struct CommandLineOptions : PassPipelineOptions<CommandLineOptions> {
  Option<std::string> target{*this, "target",
                             llvm::cl::desc("The target's name"),
                             llvm::cl::init(PipelineOptions().target)};
};

struct PTXCommandLineOptions : PassPipelineOptions<PTXCommandLineOptions> {
  Option<std::string> target{*this, "target",
                             llvm::cl::desc("The target's name"),
                             llvm::cl::init(PipelineOptions().target)};
  Option<bool> lineInfo{*this, "line-info",
                        llvm::cl::desc("Tie instructions to source lines")};
};
} // namespace

void mlir::vortex::registerPipelines() {
  PassPipelineRegistration<>(
      "vortex-lower-to-linalg",
      "Lower Vortex ops to linalg between gathers and stores",
      buildLowerToLinalgPipeline);
  PassPipelineRegistration<CommandLineOptions>(
      "vortex-lower-to-gpu", "Lower to gpu.module and gpu.launch_func",
      [](OpPassManager &pm, const CommandLineOptions &options) {
        buildLowerToGPUPipeline(pm, {options.target});
      });
  PassPipelineRegistration<PTXCommandLineOptions>(
      "vortex-lower-to-ptx", "Lower to PTX, and host code in the LLVM dialect",
      [](OpPassManager &pm, const PTXCommandLineOptions &options) {
        buildLowerToPTXPipeline(pm, {options.target, options.lineInfo});
      });
  PassPipelineRegistration<>(
      "vortex-lower-to-cpu",
      "Lower to kernels and host code in the LLVM dialect",
      buildLowerToCPUPipeline);
  PassPipelineRegistration<>("vortex-lower-to-emulator",
                             "Lower to GPU kernels that run on the host",
                             buildLowerToEmulatorPipeline);
}
