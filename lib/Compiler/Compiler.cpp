//===- Compiler.cpp - C API of the compiler -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "vortex-c/Compiler.h"

#include "Cache.h"
#include "Diagnostics.h"
#include "JIT.h"
#include "vortex/Conversion/LLVMCommon/KernelABI.h"
#include "vortex/InitAll.h"
#include "vortex/Pipelines/Pipelines.h"
#include "vortex/Support/Source.h"
#include "vortex/Target/CodeGen.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/AsmState.h"
#include "mlir/Parser/Parser.h"

using namespace mlir;
using namespace mlir::vortex;

struct VortexProgram {
  std::string ptx;
  std::unique_ptr<LoadedObject> object;
  bool isCached = false;
};

static constexpr StringLiteral kEmulatedTarget = "emulated";

static OwningOpRef<ModuleOp> parse(const llvm::SourceMgr &sources,
                                   MLIRContext *context) {
  const llvm::MemoryBuffer *buffer =
      sources.getMemoryBuffer(sources.getMainFileID());
  auto file = StringAttr::get(context, buffer->getBufferIdentifier());
  if (isBytecode(*buffer)) {
    emitError(FileLineColLoc::get(file, 0, 0))
        << "expected MLIR text, but got bytecode; vortex-opt prints it as text";
    return nullptr;
  }
  Block block;
  if (failed(verifyNesting(*buffer, context)) ||
      failed(parseAsmSourceFile(sources, &block, ParserConfig(context))))
    return nullptr;
  return mlir::detail::constructContainerOpForParserIfNecessary<ModuleOp>(
      &block, context, FileLineColLoc::get(file, 0, 0));
}

static FailureOr<Artifacts> lower(const llvm::SourceMgr &sources,
                                  const Target &target, bool emulated,
                                  VortexOutput output, MLIRContext *context) {
  DialectRegistry registry;
  registerDialects(registry);
  registerCodeGenTranslations(registry);
  context->appendDialectRegistry(registry);

  OwningOpRef<ModuleOp> module = parse(sources, context);
  if (!module)
    return failure();
  PassManager pm(context);
  if (target.isGpu())
    buildLowerToPTXPipeline(pm, {target.name.str()});
  else if (emulated)
    buildLowerToEmulatorPipeline(pm);
  else
    buildLowerToCPUPipeline(pm);
  if (failed(pm.run(*module)))
    return failure();

  Artifacts artifacts;
  if (auto ptx = module->lookupSymbol<LLVM::GlobalOp>(kPtxSymbol))
    artifacts.ptx = cast<StringAttr>(ptx.getValueAttr()).str();
  if (output == VORTEX_OUTPUT_PTX)
    return artifacts;
  FailureOr<std::string> object = emitHostObject(*module);
  if (failed(object))
    return failure();
  artifacts.object = std::move(*object);
  return artifacts;
}

static LogicalResult compile(const llvm::SourceMgr &sources,
                             const VortexCompileOptions &options,
                             DiagnosticForwarder &diagnostics,
                             MLIRContext *context, VortexProgram &program) {
  auto emitOptionError = [&] { return emitError(UnknownLoc::get(context)); };
  StringRef targetName = options.target ? options.target : "cpu";
  bool emulated = targetName == kEmulatedTarget;
  const Target *target =
      lookupTarget(emulated ? "cpu" : targetName, emitOptionError);
  if (!target)
    return failure();
  if (options.output != VORTEX_OUTPUT_IMAGE &&
      options.output != VORTEX_OUTPUT_PTX)
    return emitOptionError()
           << "unknown kind of output " << static_cast<int>(options.output);
  if (options.output == VORTEX_OUTPUT_PTX && !target->isGpu())
    return emitOptionError()
           << "expected a GPU target for PTX, but got '" << targetName << "'";

  bool wantsImage = options.output == VORTEX_OUTPUT_IMAGE;
  CacheEntry entry(
      {sources.getMemoryBuffer(sources.getMainFileID())->getBuffer(),
       targetName, wantsImage ? describeHostMachine() : ""});
  std::optional<Artifacts> artifacts = entry.load();
  program.isCached = artifacts.has_value();
  if (program.isCached) {
    diagnostics.replay(artifacts->messages);
  } else {
    artifacts = lower(sources, *target, emulated, options.output, context);
    if (!artifacts || diagnostics.hasReportedError())
      return failure();
    artifacts->messages = diagnostics.getMessages();
    entry.store(*artifacts);
  }

  program.ptx = std::move(artifacts->ptx);
  if (!wantsImage)
    return success();
  initializeBackEnds();
  if (llvm::Error error =
          LoadedObject::load(artifacts->object, kDescriptorSymbol)
              .moveInto(program.object))
    return emitOptionError()
           << "cannot load the compiled code: " << toString(std::move(error));
  return success();
}

/// Checks that options from a newer header ask for nothing that we lack.
static LogicalResult verifySize(const VortexCompileOptions &options,
                                MLIRContext *context) {
  if (options.size < sizeof(options))
    return emitError(UnknownLoc::get(context))
           << "expected options of at least " << sizeof(options)
           << " bytes, but their size is " << options.size;
  StringRef bytes(reinterpret_cast<const char *>(&options), options.size);
  if (bytes.find_first_not_of('\0', sizeof(options)) != StringRef::npos)
    return emitError(UnknownLoc::get(context))
           << "an option is set that is newer than this library, which knows "
           << sizeof(options) << " of their " << options.size << " bytes";
  return success();
}

VortexProgram *vortexCompile(const char *source, size_t length,
                             const VortexCompileOptions *options) {
  VortexCompileOptions known = {};
  if (options && options->size >= sizeof(known))
    known = *options;

  // Starting threads would take longer than they save.
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);

  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBufferCopy(
          source ? dropByteOrderMark({source, length}) : StringRef(),
          known.fileName ? known.fileName : "<source>"),
      SMLoc());
  DiagnosticForwarder diagnostics(&context, sources, known);

  auto program = std::make_unique<VortexProgram>();
  if ((options && failed(verifySize(*options, &context))) ||
      failed(compile(sources, known, diagnostics, &context, *program))) {
    if (!diagnostics.hasReportedError())
      emitError(UnknownLoc::get(&context), "a pass failed without saying why");
  }
  // Some upstream passes report an error, and then carry on.
  return diagnostics.hasReportedError() ? nullptr : program.release();
}

const char *vortexProgramGetPtx(const VortexProgram *program) {
  return program && !program->ptx.empty() ? program->ptx.c_str() : nullptr;
}

int32_t vortexProgramIsCached(const VortexProgram *program) {
  return program && program->isCached;
}

const VortexModuleImage *vortexProgramGetImage(const VortexProgram *program) {
  if (!program || !program->object)
    return nullptr;
  return static_cast<const VortexModuleImage *>(program->object->getRoot());
}

void vortexProgramDestroy(VortexProgram *program) { delete program; }
