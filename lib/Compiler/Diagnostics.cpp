//===- Diagnostics.cpp - Diagnostics for the C API ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Diagnostics.h"

#include "mlir/Bytecode/BytecodeReader.h"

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
  setHandler([this](Diagnostic &diagnostic) {
    size_t first = messages.size();
    record(diagnostic);
    for (Diagnostic &note : diagnostic.getNotes())
      record(note);
    forward(messages[first], ArrayRef(messages).drop_front(first + 1));
  });
}

StringRef DiagnosticForwarder::getFileName() const {
  return sources.getMemoryBuffer(sources.getMainFileID())
      ->getBufferIdentifier();
}

void DiagnosticForwarder::record(Diagnostic &diagnostic) {
  Message &message = messages.emplace_back();
  message.severity = diagnostic.getSeverity();
  message.text = diagnostic.str();
  auto place = diagnostic.getLocation()->findInstanceOf<FileLineColLoc>();
  if (!place)
    return;
  if (place.getFilename() != getFileName())
    message.file = place.getFilename().str();
  message.line = place.getLine();
  message.column = place.getColumn();
}

void DiagnosticForwarder::replay(ArrayRef<Message> earlier) {
  while (!earlier.empty()) {
    ArrayRef<Message> notes =
        earlier.drop_front().take_while([](const Message &message) {
          return message.severity == DiagnosticSeverity::Note;
        });
    forward(earlier.front(), notes);
    earlier = earlier.drop_front(1 + notes.size());
  }
}

/// Unlike MLIR's own printer, this opens no file that a location names.
void DiagnosticForwarder::print(raw_ostream &os, const Message &message) {
  llvm::SourceMgr::DiagKind kind = getKind(message.severity);
  std::string place = getFileName().str();
  if (message.line != 0) {
    SMLoc position = sources.FindLocForLineAndColumn(
        sources.getMainFileID(), message.line, message.column);
    if (message.file.empty() && position.isValid() &&
        !isBytecode(*sources.getMemoryBuffer(sources.getMainFileID())))
      return sources.PrintMessage(os, position, kind, message.text, {}, {},
                                  /*ShowColors=*/false);
    place = ((message.file.empty() ? place : message.file) + ":" +
             Twine(message.line) + ":" + Twine(message.column))
                .str();
  }
  llvm::SMDiagnostic(place, kind, message.text)
      .print(nullptr, os, /*ShowColors=*/false);
}

void DiagnosticForwarder::forward(const Message &diagnostic,
                                  ArrayRef<Message> notes) {
  VortexDiagnostic result = {};
  result.size = sizeof(result);
  if (diagnostic.severity == DiagnosticSeverity::Error) {
    result.severity = VORTEX_SEVERITY_ERROR;
    reportedError = true;
  } else if (diagnostic.severity == DiagnosticSeverity::Warning) {
    result.severity = VORTEX_SEVERITY_WARNING;
  } else {
    result.severity = VORTEX_SEVERITY_REMARK;
    if (!options.remarks)
      return;
  }
  result.line = diagnostic.line;
  result.column = diagnostic.column;

  std::string text;
  llvm::raw_string_ostream os(text);
  print(os, diagnostic);
  for (const Message &note : notes)
    print(os, note);
  result.message = diagnostic.text.c_str();
  // The line of source may hold a zero byte.
  llvm::replace(text, '\0', ' ');
  result.text = text.c_str();
  if (options.onDiagnostic)
    options.onDiagnostic(&result, options.userData);
  else
    std::fputs(result.text, stderr);
}
