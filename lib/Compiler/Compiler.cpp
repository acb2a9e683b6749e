//===- Compiler.cpp - C API of the compiler -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "vortex-c/Compiler.h"

#include "Cache.h"
#include "Diagnostics.h"
#include "Header.h"
#include "JIT.h"
#include "vortex-c/AheadOfTime.h"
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
  /// Empty unless the program was compiled ahead of time.
  std::string objectFile, header;
  /// Empty unless the source was bytecode.
  std::string text;
};

static constexpr StringLiteral kEmulatedTarget = "emulated";

static OwningOpRef<ModuleOp> parse(const llvm::SourceMgr &sources,
                                   MLIRContext *context) {
  DialectRegistry registry;
  registerDialects(registry);
  registerCodeGenTranslations(registry);
  context->appendDialectRegistry(registry);

  const llvm::MemoryBuffer *buffer =
      sources.getMemoryBuffer(sources.getMainFileID());
  auto file = StringAttr::get(context, buffer->getBufferIdentifier());
  Block block;
  ParserConfig config(context);
  if (isBytecode(*buffer)) {
    if (failed(readBytecodeFile(*buffer, &block, config)))
      return nullptr;
  } else if (failed(verifyNesting(*buffer, context)) ||
             failed(parseAsmSourceFile(sources, &block, config))) {
    return nullptr;
  }
  return mlir::detail::constructContainerOpForParserIfNecessary<ModuleOp>(
      &block, context, FileLineColLoc::get(file, 0, 0));
}

/// `names` is set for an object file, and null for code that stays in memory.
static FailureOr<Artifacts> lower(const llvm::SourceMgr &sources,
                                  const Target &target, bool emulated,
                                  VortexOutput output, const ObjectNames *names,
                                  MLIRContext *context) {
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
  if (names)
    module->lookupSymbol<LLVM::GlobalOp>(kDescriptorSymbol)
        .setSymName(names->image);
  // Host code that only launches kernels gains nothing from this processor.
  FailureOr<std::string> object = names && target.isGpu()
                                      ? emitPortableHostObject(*module)
                                      : emitHostObject(*module);
  if (failed(object))
    return failure();
  artifacts.object = std::move(*object);
  return artifacts;
}

static LogicalResult compile(const llvm::SourceMgr &sources,
                             const VortexCompileOptions &options,
                             const ObjectNames *names,
                             DiagnosticForwarder &diagnostics,
                             MLIRContext *context, VortexProgram &program) {
  auto emitOptionError = [&] { return emitError(UnknownLoc::get(context)); };
  StringRef targetName = options.target ? options.target : "cpu";
  // The emulator is part of this library, so no object file can call it.
  bool emulated = !names && targetName == kEmulatedTarget;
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
  std::string root = names ? names->image : kDescriptorSymbol.str();
  CacheEntry entry(
      {sources.getMemoryBuffer(sources.getMainFileID())->getBuffer(),
       targetName, wantsImage ? describeHostMachine() : "", root});
  std::optional<Artifacts> artifacts = entry.load();
  program.isCached = artifacts.has_value();
  if (program.isCached) {
    diagnostics.replay(artifacts->messages);
  } else {
    artifacts =
        lower(sources, *target, emulated, options.output, names, context);
    if (!artifacts || diagnostics.hasReportedError())
      return failure();
    artifacts->messages = diagnostics.getMessages();
    entry.store(*artifacts);
  }

  if (isBytecode(*sources.getMemoryBuffer(sources.getMainFileID()))) {
    OwningOpRef<ModuleOp> module = parse(sources, context);
    if (!module)
      return failure();
    llvm::raw_string_ostream os(program.text);
    module->print(os, OpPrintingFlags().elideLargeElementsAttrs());
  }

  program.ptx = std::move(artifacts->ptx);
  if (!wantsImage)
    return success();
  initializeBackEnds();
  if (llvm::Error error =
          LoadedObject::load(artifacts->object, root).moveInto(program.object))
    return emitOptionError()
           << "cannot load the compiled code: " << toString(std::move(error));
  if (names) {
    program.objectFile = std::move(artifacts->object);
    program.header = writeHeader(
        *static_cast<const ::vortex::abi::Module *>(program.object->getRoot()),
        *names);
  }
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

static VortexProgram *createProgram(StringRef source,
                                    const VortexCompileOptions *options,
                                    const ObjectNames *names) {
  VortexCompileOptions known = {};
  if (options && options->size >= sizeof(known))
    known = *options;
  if (names)
    known.output = VORTEX_OUTPUT_IMAGE;

  // Starting threads would take longer than they save.
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);

  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBufferCopy(
                                 dropByteOrderMark(source),
                                 known.fileName ? known.fileName : "<source>"),
                             SMLoc());
  DiagnosticForwarder diagnostics(&context, sources, known);

  auto program = std::make_unique<VortexProgram>();
  if ((options && failed(verifySize(*options, &context))) ||
      failed(compile(sources, known, names, diagnostics, &context, *program))) {
    if (!diagnostics.hasReportedError())
      emitError(UnknownLoc::get(&context), "a pass failed without saying why");
  }
  // Some upstream passes report an error, and then carry on.
  return diagnostics.hasReportedError() ? nullptr : program.release();
}

VortexProgram *vortexCompile(const char *source, size_t length,
                             const VortexCompileOptions *options) {
  return createProgram({source, source ? length : 0}, options, nullptr);
}

VortexProgram *vortexCompileAheadOfTime(const char *source, size_t length,
                                        const VortexCompileOptions *options,
                                        const char *name) {
  StringRef text(source, source ? length : 0);
  ObjectNames names(name, text);
  return createProgram(text, options, &names);
}

const char *vortexProgramGetObject(const VortexProgram *program, size_t *size) {
  size_t bytes = program ? program->objectFile.size() : 0;
  if (size)
    *size = bytes;
  return bytes ? program->objectFile.data() : nullptr;
}

const char *vortexProgramGetHeader(const VortexProgram *program) {
  return program && !program->header.empty() ? program->header.c_str()
                                             : nullptr;
}

const char *vortexProgramGetPtx(const VortexProgram *program) {
  return program && !program->ptx.empty() ? program->ptx.c_str() : nullptr;
}

const char *vortexProgramGetDisassembly(const VortexProgram *program) {
  return program && !program->text.empty() ? program->text.c_str() : nullptr;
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
