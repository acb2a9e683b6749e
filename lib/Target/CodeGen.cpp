//===- CodeGen.cpp - The LLVM dialect to PTX or machine code --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "vortex/Target/CodeGen.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/SubtargetFeature.h"

#include <mutex>

using namespace mlir;
using namespace mlir::vortex;

/// Our own passes have tiled, unrolled and vectorised, so LLVM only tidies up.
/// That takes a fraction of the time of -O2, and keeps the schedule as chosen.
/// `vector-combine` would join a reduction's pieces into whole lines again.
static constexpr StringLiteral kCpuPasses =
    "early-cse,simplifycfg,instcombine<no-verify-fixpoint>,"
    "loop-mssa(loop-rotate,licm),early-cse,"
    "instcombine<no-verify-fixpoint>,adce,simplifycfg";

/// Hoisting here would cost registers. ptxas does it, knowing how many are
/// left.
static constexpr StringLiteral kGpuPasses =
    "early-cse,simplifycfg,instcombine<no-verify-fixpoint>,"
    "loop(loop-rotate),vector-combine,early-cse,"
    "instcombine<no-verify-fixpoint>,adce,simplifycfg";

namespace {
/// What LLVM must be told to compile for a machine.
struct Machine {
  llvm::Triple triple;
  std::string processor, features;
  llvm::CodeGenFileType output;
};

/// Takes LLVM's errors, on which it would otherwise end the process.
struct ErrorCollector : llvm::DiagnosticHandler {
  bool handleDiagnostics(const llvm::DiagnosticInfo &info) override {
    if (info.getSeverity() == llvm::DS_Error && first.empty()) {
      llvm::raw_string_ostream os(first);
      llvm::DiagnosticPrinterRawOStream printer(os);
      info.print(printer);
    }
    return true;
  }
  std::string first;
};
} // namespace

void mlir::vortex::initializeBackEnds() {
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });
}

static void optimize(llvm::Module &module, llvm::TargetMachine &machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);

  llvm::FunctionPassManager passes;
  llvm::cantFail(builder.parsePassPipeline(
      passes, module.getTargetTriple().isNVPTX() ? kGpuPasses : kCpuPasses));
  for (llvm::Function &function : module) {
    function.setDoesNotThrow();
    if (!function.isDeclaration() && !function.hasOptNone())
      passes.run(function, functions);
  }
}

static FailureOr<std::string> emit(Operation *op, const Machine &description) {
  initializeBackEnds();
  std::string error;
  const llvm::Target *backEnd =
      llvm::TargetRegistry::lookupTarget(description.triple, error);
  if (!backEnd)
    return emitError(op->getLoc()) << "LLVM has no back end: " << error;
  std::unique_ptr<llvm::TargetMachine> machine(backEnd->createTargetMachine(
      description.triple, description.processor, description.features,
      llvm::TargetOptions(), llvm::Reloc::PIC_));

  llvm::LLVMContext context;
  auto collector = std::make_unique<ErrorCollector>();
  const std::string &firstError = collector->first;
  context.setDiagnosticHandler(std::move(collector));
  // The translation takes the alignment of loads and stores from this.
  op->setAttr(
      LLVM::LLVMDialect::getDataLayoutAttrName(),
      StringAttr::get(op->getContext(),
                      machine->createDataLayout().getStringRepresentation()));
  std::unique_ptr<llvm::Module> module =
      translateModuleToLLVMIR(op, context, "vortex");
  if (!module)
    return emitError(op->getLoc(), "cannot translate to LLVM IR");
  module->setTargetTriple(description.triple);

  optimize(*module, *machine);

  SmallString<0> code;
  llvm::raw_svector_ostream os(code);
  llvm::legacy::PassManager passes;
  if (machine->addPassesToEmitFile(passes, os, nullptr, description.output))
    return emitError(op->getLoc())
           << "LLVM cannot emit code for " << description.triple.str();
  passes.run(*module);
  if (!firstError.empty())
    return emitError(op->getLoc()) << "LLVM failed: " << firstError;
  return std::string(code);
}

void mlir::vortex::registerCodeGenTranslations(DialectRegistry &registry) {
  registerBuiltinDialectTranslation(registry);
  registerGPUDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
}

/// Only fp8 conversions keep sm_89 code from the first drivers for its chip,
/// and only `st.async` does so for Hopper's.
static int getPtxVersion(Operation *module, const Target &target) {
  bool convertsFp8 = false, storesAsync = false;
  module->walk([&](Operation *op) {
    convertsFp8 |=
        isa<NVVM::ConvertF8x2ToF16x2Op, NVVM::ConvertF32x2ToF8x2Op>(op);
    if (auto assembly = dyn_cast<LLVM::InlineAsmOp>(op))
      storesAsync |= assembly.getAsmString().starts_with("st.async");
  });
  if (target.computeCapability == 89 && !convertsFp8)
    return 78;
  return std::max(target.ptxVersion, storesAsync ? 81 : 0);
}

/// PTX is ASCII, and its strings have no escapes. So each byte of a file's name
/// that LLVM has escaped becomes a question mark.
static std::string withPlainFileNames(StringRef ptx) {
  std::string plain;
  for (StringRef line : llvm::split(ptx, '\n')) {
    while (line.contains('\\')) {
      auto [before, escape] = line.split('\\');
      plain.append(before).push_back('?');
      line = escape.substr(escape.find_first_of("0123") == 0 ? 3 : 1);
    }
    plain.append(line).push_back('\n');
  }
  plain.pop_back();
  return plain;
}

FailureOr<std::string> mlir::vortex::emitPtx(Operation *module,
                                             const Target &target) {
  FailureOr<std::string> ptx =
      emit(module, {llvm::Triple("nvptx64-nvidia-cuda"), target.name.str(),
                    "+ptx" + std::to_string(getPtxVersion(module, target)),
                    llvm::CodeGenFileType::AssemblyFile});
  if (failed(ptx))
    return failure();
  return withPlainFileNames(*ptx);
}

static Machine getHostMachine() {
  llvm::SubtargetFeatures features;
  for (const auto &feature : llvm::sys::getHostCPUFeatures())
    features.AddFeature(feature.getKey(), feature.getValue());
  return {llvm::Triple(llvm::sys::getProcessTriple()),
          llvm::sys::getHostCPUName().str(), features.getString(),
          llvm::CodeGenFileType::ObjectFile};
}

FailureOr<std::string> mlir::vortex::emitHostObject(Operation *module) {
  return emit(module, getHostMachine());
}

FailureOr<std::string> mlir::vortex::emitHostObject(Operation *module,
                                                    StringRef processor) {
  return emit(module, {llvm::Triple(llvm::sys::getProcessTriple()),
                       processor.str(), "", llvm::CodeGenFileType::ObjectFile});
}

std::string mlir::vortex::describeHostMachine() {
  Machine host = getHostMachine();
  return host.triple.str() + " " + host.processor + " " + host.features;
}
