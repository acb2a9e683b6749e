//===- vortex-opt.cpp - Runs Vortex's and MLIR's passes -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Files.h"
#include "vortex/InitAll.h"
#include "vortex/Support/Source.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/DialectRegistry.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Target/LLVMIR/Dialect/All.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/WithColor.h"

#include <csignal>

using namespace mlir;

static LogicalResult report(llvm::Error error) {
  if (!error)
    return success();
  llvm::WithColor::error(llvm::errs(), "vortex-opt")
      << toString(std::move(error)) << "\n";
  return failure();
}

/// Reads text or bytecode. Returns null after a diagnostic.
static std::unique_ptr<llvm::MemoryBuffer> readSource(StringRef path) {
  std::unique_ptr<llvm::MemoryBuffer> file;
  if (failed(report(::vortex::tools::readFile(path).moveInto(file))) ||
      isBytecode(*file))
    return file;
  file = llvm::MemoryBuffer::getMemBufferCopy(
      mlir::vortex::dropByteOrderMark(file->getBuffer()),
      file->getBufferIdentifier());
  MLIRContext context(MLIRContext::Threading::DISABLED);
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(*file), SMLoc());
  SourceMgrDiagnosticHandler handler(sources, &context);
  if (failed(mlir::vortex::verifyNesting(*file, &context)))
    return nullptr;
  return file;
}

/// Upstream's driver would delete the output file after an error, even if that
/// file is also the input. So the output is held back until it is complete.
static LogicalResult run(StringRef input, StringRef output,
                         DialectRegistry &registry) {
  auto config = MlirOptMainConfig::createFromCLOptions();
  std::unique_ptr<llvm::MemoryBuffer> source =
      config.shouldShowDialects() || config.shouldListPasses()
          ? llvm::MemoryBuffer::getMemBuffer("")
          : readSource(input);
  if (!source)
    return failure();

  std::string text;
  llvm::raw_string_ostream os(text);
  LogicalResult result = MlirOptMain(os, std::move(source), registry, config);
  // Standard output still gets the good parts of a split file.
  if (failed(result) && output != "-")
    return failure();
  return failed(report(::vortex::tools::writeFile(output, StringRef(text))))
             ? failure()
             : result;
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv, /*InstallPipeSignalExitHandler=*/false);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);

  registerAllPasses();
  mlir::vortex::registerPasses();

  DialectRegistry registry;
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registerAllGPUToLLVMIRTranslations(registry);
  mlir::vortex::registerDialects(registry);
  auto [input, output] =
      registerAndParseCLIOptions(argc, argv, "Vortex pass driver\n", registry);
  return asMainReturnCode(run(input, output, registry));
}
