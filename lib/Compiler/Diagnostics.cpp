//===- Diagnostics.cpp - Diagnostics for the C API ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Diagnostics.h"

#include <cstdio>

using namespace mlir;
using namespace mlir::vortex;

static llvm::SourceMgr::DiagKind getKind(DiagnosticSeverity severity) {
  switch (severity) {
  case DiagnosticSeverity::Note:
    return llvm::SourceMgr::DK_Note;
  case DiagnosticSeverity::Warning:
    return llvm::SourceMgr::DK_Warning;
  case DiagnosticSeverity::Remark:
    return llvm::SourceMgr::DK_Remark;
  case DiagnosticSeverity::Error:
    break;
  }
  return llvm::SourceMgr::DK_Error;
}

DiagnosticForwarder::DiagnosticForwarder(MLIRContext *context,
                                         llvm::SourceMgr &sources,
                                         const VortexCompileOptions &options)
    : ScopedDiagnosticHandler(context), sources(sources), options(options) {
  setHandler([this](Diagnostic &diagnostic) { forward(diagnostic); });
}

/// Unlike MLIR's own printer, this opens no file that a location names.
void DiagnosticForwarder::print(raw_ostream &os, Diagnostic &diagnostic) {
  unsigned buffer = sources.getMainFileID();
  StringRef file = sources.getMemoryBuffer(buffer)->getBufferIdentifier();
  llvm::SourceMgr::DiagKind kind = getKind(diagnostic.getSeverity());
  std::string place = file.str();
  auto location = diagnostic.getLocation()->findInstanceOf<FileLineColLoc>();
  if (location && location.getLine() != 0) {
    SMLoc position = sources.FindLocForLineAndColumn(buffer, location.getLine(),
                                                     location.getColumn());
    if (location.getFilename() == file && position.isValid())
      return sources.PrintMessage(os, position, kind, diagnostic.str(), {}, {},
                                  /*ShowColors=*/false);
    place = (location.getFilename().getValue() + ":" +
             Twine(location.getLine()) + ":" + Twine(location.getColumn()))
                .str();
  }
  llvm::SMDiagnostic(place, kind, diagnostic.str())
      .print(nullptr, os, /*ShowColors=*/false);
}

void DiagnosticForwarder::forward(Diagnostic &diagnostic) {
  VortexDiagnostic result = {};
  result.size = sizeof(result);
  if (diagnostic.getSeverity() == DiagnosticSeverity::Error) {
    result.severity = VORTEX_SEVERITY_ERROR;
    reportedError = true;
  } else if (diagnostic.getSeverity() == DiagnosticSeverity::Warning) {
    result.severity = VORTEX_SEVERITY_WARNING;
  } else {
    result.severity = VORTEX_SEVERITY_REMARK;
    if (!options.remarks)
      return;
  }
  if (auto place = diagnostic.getLocation()->findInstanceOf<FileLineColLoc>()) {
    result.line = place.getLine();
    result.column = place.getColumn();
  }

  std::string message = diagnostic.str(), text;
  llvm::raw_string_ostream os(text);
  print(os, diagnostic);
  for (Diagnostic &note : diagnostic.getNotes())
    print(os, note);
  result.message = message.c_str();
  // The line of source may hold a zero byte.
  llvm::replace(text, '\0', ' ');
  result.text = text.c_str();
  if (options.onDiagnostic)
    options.onDiagnostic(&result, options.userData);
  else
    std::fputs(result.text, stderr);
}
