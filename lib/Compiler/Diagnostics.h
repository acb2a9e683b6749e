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

/// While it lives, hands a context's diagnostics to the callback in `options`.
class DiagnosticForwarder : ScopedDiagnosticHandler {
public:
  /// `sources` holds the one file that is compiled.
  DiagnosticForwarder(MLIRContext *context, llvm::SourceMgr &sources,
                      const VortexCompileOptions &options);

  bool hasReportedError() const { return reportedError; }

private:
  void forward(Diagnostic &diagnostic);
  void print(raw_ostream &os, Diagnostic &diagnostic);

  llvm::SourceMgr &sources;
  const VortexCompileOptions &options;
  bool reportedError = false;
};

} // namespace mlir::vortex

#endif // VORTEX_LIB_COMPILER_DIAGNOSTICS_H
