//===- Tool.cpp - What the command-line tools share -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tool.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/WithColor.h"
#include "llvm/Support/raw_ostream.h"

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <sys/stat.h>
#include <unistd.h>

using namespace llvm;
using namespace vortex;

namespace {
/// A failure whose diagnostics have been printed.
struct ReportedError : ErrorInfo<ReportedError> {
  // NOLINTNEXTLINE(readability-identifier-naming): ErrorInfo requires it.
  static inline char ID;
  void log(raw_ostream &os) const override { os << "compilation failed"; }
  std::error_code convertToErrorCode() const override {
    return inconvertibleErrorCode();
  }
};
} // namespace

/// Takes a stream's error, which would otherwise be fatal when it is destroyed.
static std::error_code takeError(raw_fd_ostream &os) {
  os.flush();
  std::error_code error = os.error();
  os.clear_error();
  return error;
}

[[noreturn]] static void exitOutOfMemory() {
  std::fputs("error: out of memory\n", stderr);
  std::_Exit(1);
}

int tools::runTool(int argc, char **argv, StringRef overview,
                   cl::OptionCategory &category, function_ref<Error()> body) {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  std::set_new_handler(exitOutOfMemory);
  install_bad_alloc_error_handler(
      [](void *, const char *, bool) { exitOutOfMemory(); });
  cl::HideUnrelatedOptions(category);
  cl::SetVersionPrinter(
      [](raw_ostream &os) { os << "Vortex " VORTEX_VERSION "\n"; });
  cl::ParseCommandLineOptions(argc, argv, overview);

  Error error = body();
  if (std::error_code code = takeError(outs()))
    error = joinErrors(
        std::move(error),
        createStringError("cannot write standard output: " + code.message()));
  int status = error ? 1 : 0;
  handleAllErrors(
      std::move(error), [](const ReportedError &) {},
      [&](const ErrorInfoBase &info) {
        WithColor::error(errs(), sys::path::filename(argv[0]))
            << info.message() << "\n";
      });
  errs().clear_error();
  return status;
}

Expected<std::unique_ptr<MemoryBuffer>> tools::readFile(StringRef path) {
  ErrorOr<std::unique_ptr<MemoryBuffer>> buffer =
      MemoryBuffer::getFileOrSTDIN(path);
  if (!buffer)
    return createStringError("cannot read '" + path +
                             "': " + buffer.getError().message());
  return std::move(*buffer);
}

/// Writes to a descriptor, and closes it unless it is standard output.
static std::error_code writeParts(int fd, ArrayRef<StringRef> parts) {
  raw_fd_ostream os(fd, /*shouldClose=*/true);
  for (StringRef part : parts)
    os << part;
  if (fd > STDERR_FILENO)
    os.close();
  return takeError(os);
}

/// Writes a new file beside `path`, then renames it.
static std::error_code replaceFile(StringRef path, ArrayRef<StringRef> parts) {
  // A link keeps pointing at the file.
  SmallString<128> destination;
  if (sys::fs::real_path(path, destination))
    destination = path;

  // The name is made here, since `createUniqueFile` would also replace each
  // '%' in the folder's name.
  SmallString<128> name, temporary = sys::path::parent_path(destination);
  sys::fs::createUniquePath(".vortex-%%%%%%%%%%%%", name,
                            /*MakeAbsolute=*/false);
  sys::path::append(temporary, name);
  int fd = -1;
  if (std::error_code error =
          sys::fs::openFileForWrite(temporary, fd, sys::fs::CD_CreateNew))
    return error;
  if (ErrorOr<sys::fs::perms> mode = sys::fs::getPermissions(destination))
    fchmod(fd, *mode);

  std::error_code error = writeParts(fd, parts);
  if (!error)
    error = sys::fs::rename(temporary, destination);
  if (error)
    unlink(temporary.c_str());
  return error;
}

static std::error_code writeAnyFile(StringRef path, ArrayRef<StringRef> parts) {
  if (path == "-") {
    outs().flush();
    return writeParts(STDOUT_FILENO, parts);
  }
  if (!sys::fs::exists(path) || sys::fs::is_regular_file(path))
    return replaceFile(path, parts);

  // A device or a pipe must not be replaced.
  int fd = -1;
  if (std::error_code error =
          sys::fs::openFileForWrite(path, fd, sys::fs::CD_OpenExisting))
    return error;
  return writeParts(fd, parts);
}

Error tools::writeFile(StringRef path, ArrayRef<StringRef> parts) {
  if (std::error_code error = writeAnyFile(path, parts))
    return createStringError("cannot write '" + path + "': " + error.message());
  return Error::success();
}

Expected<tools::Program> tools::compileFile(StringRef path, StringRef target,
                                            VortexOutput output, bool remarks) {
  Expected<std::unique_ptr<MemoryBuffer>> source = readFile(path);
  if (!source)
    return source.takeError();

  std::string fileName = (*source)->getBufferIdentifier().str();
  std::string targetName = target.str();
  VortexCompileOptions options = {};
  options.size = sizeof(options);
  options.target = targetName.c_str();
  options.fileName = fileName.c_str();
  options.output = output;
  options.remarks = remarks;
  Program program(vortexCompile((*source)->getBufferStart(),
                                (*source)->getBufferSize(), &options));
  if (!program)
    return make_error<ReportedError>();
  return program;
}
