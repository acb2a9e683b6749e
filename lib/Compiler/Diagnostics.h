//===- Diagnostics.h - Diagnostics for the C API --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_COMPILER_DIAGNOSTICS_H
#define VORTEX_LIB_COMPILER_DIAGNOSTICS_H

#include "vortex-c/Compiler.h"

#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/StringSet.h"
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

/// A diagnostic with its notes, as the caller is to see it.
struct Report {
  VortexSeverity severity;
  uint32_t line, column;
  std::string message, text;

  /// Calls the callback in `options`, or prints to standard error.
  void deliver(const VortexCompileOptions &options) const;
};

/// As above, for an error that has no place. This allocates nothing.
void deliverError(const char *message, const char *notes,
                  const VortexCompileOptions &options);

/// While it lives, adds a context's diagnostics to `reports`, each once.
class DiagnosticForwarder : ScopedDiagnosticHandler {
public:
  /// `sources` holds the one file that is compiled.
  DiagnosticForwarder(MLIRContext *context, llvm::SourceMgr &sources,
                      std::vector<Report> &reports);

  bool hasReportedError() const { return reportedError; }

  /// Every diagnostic so far, each followed by its notes.
  const std::vector<Message> &getMessages() const { return messages; }

  /// Reports what `getMessages` gave for another compilation of this source.
  void replay(ArrayRef<Message> earlier);

private:
  StringRef getFileName() const;
  void record(Diagnostic &diagnostic);
  void forward(const Message &diagnostic, ArrayRef<Message> notes);
  void print(raw_ostream &os, const Message &message);

  llvm::SourceMgr &sources;
  std::vector<Report> &reports;
  std::vector<Message> messages;
  llvm::StringSet<> forwarded;
  bool reportedError = false;
};

} // namespace mlir::vortex

#endif // VORTEX_LIB_COMPILER_DIAGNOSTICS_H
