//===- Diagnostics.h - Diagnostics for the C API --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_COMPILER_DIAGNOSTICS_H
#define VORTEX_LIB_COMPILER_DIAGNOSTICS_H

#include "vortex-c/Compiler.h"

#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/SourceMgr.h"

namespace mlir::vortex {

/// A diagnostic or one of its notes, in a form that outlives its context.
struct Message {
  DiagnosticSeverity severity = DiagnosticSeverity::Note;
  /// Empty for the file that is compiled, whatever its name.
  std::string file;
  unsigned line = 0, column = 0;
  std::string text;
};

/// While it lives, hands a context's diagnostics to the callback in `options`.
class DiagnosticForwarder : ScopedDiagnosticHandler {
public:
  /// `sources` holds the one file that is compiled.
  DiagnosticForwarder(MLIRContext *context, llvm::SourceMgr &sources,
                      const VortexCompileOptions &options);

  bool hasReportedError() const { return reportedError; }

  /// Every diagnostic so far, each followed by its notes. Remarks are among
  /// them even if the options do not ask for any.
  const std::vector<Message> &getMessages() const { return messages; }

  /// Reports what `getMessages` gave for another compilation of this source.
  void replay(ArrayRef<Message> earlier);

private:
  StringRef getFileName() const;
  void record(Diagnostic &diagnostic);
  void forward(const Message &diagnostic, ArrayRef<Message> notes);
  void print(raw_ostream &os, const Message &message);

  llvm::SourceMgr &sources;
  const VortexCompileOptions &options;
  std::vector<Message> messages;
  bool reportedError = false;
};

} // namespace mlir::vortex

#endif // VORTEX_LIB_COMPILER_DIAGNOSTICS_H
