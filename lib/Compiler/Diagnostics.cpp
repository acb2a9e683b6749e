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
                                         std::vector<Report> &reports)
    : ScopedDiagnosticHandler(context), sources(sources), reports(reports) {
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
  VortexSeverity severity = VORTEX_SEVERITY_REMARK;
  if (diagnostic.severity == DiagnosticSeverity::Error) {
    severity = VORTEX_SEVERITY_ERROR;
    reportedError = true;
  } else if (diagnostic.severity == DiagnosticSeverity::Warning) {
    severity = VORTEX_SEVERITY_WARNING;
  }

  std::string text;
  llvm::raw_string_ostream os(text);
  print(os, diagnostic);
  for (const Message &note : notes)
    print(os, note);
  // The line of source may hold a zero byte.
  llvm::replace(text, '\0', ' ');
  // Each copy of an op that was unrolled has the same fault.
  if (!forwarded.insert(text).second)
    return;
  reports.push_back({severity, diagnostic.line, diagnostic.column,
                     diagnostic.text, std::move(text)});
}

static void send(const VortexDiagnostic &diagnostic,
                 const VortexCompileOptions &options) {
  if (options.onDiagnostic)
    options.onDiagnostic(&diagnostic, options.userData);
  else
    std::fputs(diagnostic.text, stderr);
}

void Report::deliver(const VortexCompileOptions &options) const {
  if (severity != VORTEX_SEVERITY_REMARK || options.remarks)
    send({sizeof(VortexDiagnostic), severity, line, column, message.c_str(),
          text.c_str()},
         options);
}

void mlir::vortex::deliverError(const char *message, const char *notes,
                                const VortexCompileOptions &options) {
  char text[4096];
  std::snprintf(text, sizeof(text), "%.1024s: error: %s\n%s", options.fileName,
                message, notes);
  send({sizeof(VortexDiagnostic), VORTEX_SEVERITY_ERROR, 0, 0, message, text},
       options);
}
