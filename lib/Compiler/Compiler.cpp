//===- Compiler.cpp - C API of the compiler -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "vortex-c/Compiler.h"

#include "Cache.h"
#include "Diagnostics.h"
#include "Header.h"
#include "Isolation.h"
#include "JIT.h"
#include "Parse.h"
#include "Tuning.h"
#include "vortex-c/AheadOfTime.h"
#include "vortex/Conversion/LLVMCommon/KernelABI.h"
#include "vortex/InitAll.h"
#include "vortex/Pipelines/Pipelines.h"
#include "vortex/Runtime/HostLevels.h"
#include "vortex/Support/Source.h"
#include "vortex/Target/CodeGen.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/AsmState.h"

#include <cstring>

using namespace mlir;
using namespace mlir::vortex;
using ::vortex::abi::getHostLevel;
using ::vortex::abi::kHostLevels;

struct VortexProgram {
  std::string ptx;
  std::unique_ptr<LoadedObject> object;
  bool isCached = false;
  /// Empty unless the program was compiled ahead of time.
  std::string objectFile, header;
  /// Empty unless the source was bytecode.
  std::string text;
  /// Empty unless the options asked for them.
  std::string proposals;
};

static constexpr StringLiteral kEmulatedTarget = "emulated";

namespace {
/// What a compilation leaves for its caller, even if it is abandoned.
struct Outcome {
  std::unique_ptr<VortexProgram> program;
  std::vector<Report> reports;
  /// The passes that did not finish, as vortex-opt names them.
  std::string failedPipeline;
};

/// What an object file needs besides the options.
struct ObjectRequest {
  ObjectNames names;
  /// The level of x86-64 for kernels on the host.
  StringRef level;
};

/// A source, with a context that is ready to parse it.
struct Session {
  Session(StringRef source, StringRef fileName, std::vector<Report> &reports)
      : diagnostics(&context, sources, reports) {
    context.printOpOnDiagnostic(false);
    std::unique_ptr<llvm::MemoryBuffer> copy =
        llvm::MemoryBuffer::getMemBufferCopy(dropByteOrderMark(source),
                                             fileName);
    if (!copy)
      llvm::report_bad_alloc_error("cannot copy the source");
    sources.AddNewSourceBuffer(std::move(copy), SMLoc());
  }

  // Starting threads would take longer than they save.
  MLIRContext context{MLIRContext::Threading::DISABLED};
  llvm::SourceMgr sources;
  DiagnosticForwarder diagnostics;
};
} // namespace

static OwningOpRef<ModuleOp> parse(Session &session) {
  DialectRegistry registry;
  registerDialects(registry);
  registerCodeGenTranslations(registry);
  session.context.appendDialectRegistry(registry);
  return parseSource(session.sources, &session.context, session.diagnostics);
}

static FailureOr<std::string> emitObjectFile(ModuleOp module,
                                             const Target &target,
                                             const ObjectRequest &request) {
  module.lookupSymbol<LLVM::GlobalOp>(kDescriptorSymbol)
      .setSymName(request.names.image);
  // Host code that only launches kernels gains nothing from a higher level.
  if (target.isGpu())
    return emitHostObject(module, kHostLevels[0]);

  Builder b(module);
  std::string level = request.level.str() + '\0';
  auto name = module.lookupSymbol<LLVM::GlobalOp>(kTargetSymbol);
  name.setGlobalType(LLVM::LLVMArrayType::get(b.getI8Type(), level.size()));
  name.setValueAttr(b.getStringAttr(level));
  return emitHostObject(module, request.level);
}

/// `request` is set for an object file, and null for code that stays in memory.
static FailureOr<Artifacts> lower(Session &session, const Target &target,
                                  bool emulated,
                                  const VortexCompileOptions &options,
                                  const ObjectRequest *request,
                                  Outcome &outcome) {
  OwningOpRef<ModuleOp> module = parse(session);
  if (!module)
    return failure();
  attachTuning(*module, options);
  PassManager pm(&session.context);
  if (target.isGpu()) {
    bool lineInfo = options.flags & VORTEX_COMPILE_LINE_INFO;
    buildLowerToPTXPipeline(pm, {target.name.str(), lineInfo});
    outcome.failedPipeline = "vortex-lower-to-ptx{target=" + target.name.str() +
                             (lineInfo ? " line-info}" : "}");
  } else if (emulated) {
    buildLowerToEmulatorPipeline(pm);
    outcome.failedPipeline = "vortex-lower-to-emulator";
  } else {
    buildLowerToCPUPipeline(pm);
    outcome.failedPipeline = "vortex-lower-to-cpu";
  }
  if (failed(pm.run(*module)) || session.diagnostics.hasReportedError())
    return failure();
  outcome.failedPipeline.clear();

  Artifacts artifacts;
  if (auto ptx = module->lookupSymbol<LLVM::GlobalOp>(kPtxSymbol))
    artifacts.ptx = cast<StringAttr>(ptx.getValueAttr()).str();
  if (options.output == VORTEX_OUTPUT_PTX)
    return artifacts;
  FailureOr<std::string> object =
      request ? emitObjectFile(*module, target, *request)
              : emitHostObject(*module);
  if (failed(object))
    return failure();
  artifacts.object = std::move(*object);
  return artifacts;
}

static LogicalResult compile(Session &session,
                             const VortexCompileOptions &options,
                             const ObjectRequest *request, Outcome &outcome) {
  MLIRContext *context = &session.context;
  const llvm::SourceMgr &sources = session.sources;
  DiagnosticForwarder &diagnostics = session.diagnostics;
  VortexProgram &program = *outcome.program;
  auto emitOptionError = [&] { return emitError(UnknownLoc::get(context)); };
  StringRef targetName = options.target ? options.target : "cpu";
  // The emulator is part of this library, so no object file can call it.
  bool emulated = !request && targetName == kEmulatedTarget;
  const Target *target =
      lookupTarget(emulated ? "cpu" : targetName, emitOptionError);
  if (!target)
    return failure();
  if (options.output != VORTEX_OUTPUT_IMAGE &&
      options.output != VORTEX_OUTPUT_PTX)
    return emitOptionError()
           << "unknown kind of output " << static_cast<int>(options.output);
  if (options.flags &
      ~uint64_t{VORTEX_COMPILE_LINE_INFO | VORTEX_COMPILE_NO_CACHE})
    return emitOptionError() << "a flag is set that is newer than this "
                                "library, among "
                             << options.flags;
  if (options.output == VORTEX_OUTPUT_PTX && !target->isGpu())
    return emitOptionError()
           << "expected a GPU target for PTX, but got '" << targetName << "'";

  if (options.proposeFor) {
    OwningOpRef<ModuleOp> module = parse(session);
    const Target &scheduled = emulated ? *lookupTarget("sm_80") : *target;
    return module
               ? listProposals(*module, scheduled, options, program.proposals)
               : failure();
  }

  bool wantsImage = options.output == VORTEX_OUTPUT_IMAGE;
  std::string root = request ? request->names.image : kDescriptorSymbol.str();
  // Lines come with the name of their file.
  std::string lines = options.flags & VORTEX_COMPILE_LINE_INFO
                          ? std::string("lines of ") + options.fileName
                          : "";
  CacheEntry entry(
      {sources.getMemoryBuffer(sources.getMainFileID())->getBuffer(),
       targetName, wantsImage ? describeHostMachine() : "", root,
       request ? request->level : "", lines, describeTuning(options)});
  bool usesCache = !(options.flags & VORTEX_COMPILE_NO_CACHE);
  std::optional<Artifacts> artifacts = usesCache ? entry.load() : std::nullopt;
  program.isCached = artifacts.has_value();
  if (program.isCached) {
    diagnostics.replay(artifacts->messages);
  } else {
    artifacts = lower(session, *target, emulated, options, request, outcome);
    if (!artifacts || diagnostics.hasReportedError())
      return failure();
    artifacts->messages = diagnostics.getMessages();
    if (usesCache)
      entry.store(*artifacts);
  }

  if (isBytecode(*sources.getMemoryBuffer(sources.getMainFileID()))) {
    OwningOpRef<ModuleOp> module = parse(session);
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
  if (request) {
    program.objectFile = std::move(artifacts->object);
    program.header = writeHeader(
        *static_cast<const ::vortex::abi::Module *>(program.object->getRoot()),
        request->names);
  }
  return success();
}

/// The size of the options in the oldest header.
static constexpr size_t kLeastOptionsBytes =
    offsetof(VortexCompileOptions, flags);

/// Checks that options from a newer header ask for nothing that we lack.
static LogicalResult verifySize(const VortexCompileOptions &options,
                                MLIRContext *context) {
  if (options.size < kLeastOptionsBytes)
    return emitError(UnknownLoc::get(context))
           << "expected options of at least " << kLeastOptionsBytes
           << " bytes, but their size is " << options.size;
  StringRef bytes(reinterpret_cast<const char *>(&options), options.size);
  if (bytes.find_first_not_of('\0', sizeof(options)) != StringRef::npos)
    return emitError(UnknownLoc::get(context))
           << "an option is set that is newer than this library, which knows "
           << sizeof(options) << " of their " << options.size << " bytes";
  return success();
}

/// Leaves the source and the pipeline in a file that vortex-opt can run.
/// Returns a note that says so, or nothing.
static std::string leaveReproducer(StringRef source,
                                   const VortexCompileOptions &options,
                                   StringRef pipeline) {
  std::vector<Report> repeated;
  Session session(source, options.fileName, repeated);
  OwningOpRef<ModuleOp> module = parse(session);
  if (!module)
    return "";
  attachTuning(*module, options);
  AsmState state(*module, OpPrintingFlags().enableDebugInfo());
  state.attachResourcePrinter(
      "mlir_reproducer", [&](Operation *, AsmResourceBuilder &builder) {
        builder.buildString("pipeline",
                            ("builtin.module(" + pipeline + ")").str());
      });
  std::string text;
  llvm::raw_string_ostream os(text);
  module.get()->print(os, state);
  std::optional<std::string> path = storeReproducer(text);
  return path ? "note: for 'vortex-opt --run-reproducer': " + *path + "\n" : "";
}

/// `objectName` is set for an object file. Only `runIsolated` allocates.
static VortexProgram *createProgram(StringRef source,
                                    const VortexCompileOptions *options,
                                    std::optional<StringRef> objectName) {
  VortexCompileOptions known = {};
  if (options && options->size >= kLeastOptionsBytes)
    std::memcpy(&known, options, std::min(options->size, sizeof(known)));
  if (!known.fileName)
    known.fileName = "<source>";
  StringRef level = kHostLevels[getHostLevel()];
  if (objectName) {
    known.output = VORTEX_OUTPUT_IMAGE;
    if (llvm::is_contained(kHostLevels, StringRef(known.target)))
      level = std::exchange(known.target, "cpu");
  }

  Outcome outcome;
  std::optional<Abandonment> abandoned = runIsolated([&] {
    Session session(source, known.fileName, outcome.reports);
    std::optional<ObjectRequest> request;
    if (objectName)
      request = {{*objectName, source}, level};
    outcome.program = std::make_unique<VortexProgram>();
    if (((options && failed(verifySize(*options, &session.context))) ||
         failed(compile(session, known, request ? &*request : nullptr,
                        outcome))) &&
        !session.diagnostics.hasReportedError())
      emitError(UnknownLoc::get(&session.context),
                "a pass failed without saying why");
  });

  // Some upstream passes report an error, and then carry on.
  auto lastError =
      llvm::find_if(llvm::reverse(outcome.reports), [](const Report &report) {
        return report.severity == VORTEX_SEVERITY_ERROR;
      });
  bool hasError = lastError != outcome.reports.rend();
  std::string note;
  if (!outcome.failedPipeline.empty() &&
      !(known.flags & VORTEX_COMPILE_NO_CACHE))
    runIsolated([&] {
      note = leaveReproducer(source, known, outcome.failedPipeline);
      if (!abandoned)
        lastError->text += note;
    });

  // Several kernels may hold copies of one op.
  llvm::DenseSet<StringRef> remarks;
  for (const Report &report : outcome.reports)
    if (report.severity != VORTEX_SEVERITY_REMARK ||
        remarks.insert(report.text).second)
      report.deliver(known);
  if (abandoned) {
    deliverError(abandoned->data(), note.c_str(), known);
    // It may be half made.
    std::ignore = outcome.program.release();
  }
  return hasError ? nullptr : outcome.program.release();
}

int32_t vortexCompilerGetApiVersion() { return VORTEX_COMPILER_API_VERSION; }

VortexProgram *vortexCompile(const char *source, size_t length,
                             const VortexCompileOptions *options) {
  return createProgram({source, source ? length : 0}, options, std::nullopt);
}

VortexProgram *vortexCompileAheadOfTime(const char *source, size_t length,
                                        const VortexCompileOptions *options,
                                        const char *name) {
  return createProgram({source, source ? length : 0}, options, StringRef(name));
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

const char *vortexProgramGetProposals(const VortexProgram *program) {
  return program && !program->proposals.empty() ? program->proposals.c_str()
                                                : nullptr;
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
