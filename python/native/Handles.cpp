//===- Handles.cpp - Owners of the objects of the C API -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Handles.h"

using namespace vortex::python;

void vortex::python::check(VortexStatus status) {
  if (status == VORTEX_SUCCESS)
    return;
  PyObject *type = PyExc_RuntimeError;
  if (status == VORTEX_ERROR_INVALID_ARGUMENT ||
      status == VORTEX_ERROR_BAD_DATA)
    type = PyExc_ValueError;
  else if (status == VORTEX_ERROR_OUT_OF_MEMORY)
    type = PyExc_MemoryError;
  // Unlike `PyErr_SetString`, this takes text that is not UTF-8.
  PyErr_Format(type, "%s", vortexGetLastError());
  throw nanobind::python_error();
}

std::string vortex::python::formatPlace(VortexDeviceKind device,
                                        int32_t ordinal) {
  return device == VORTEX_DEVICE_CPU ? "cpu"
                                     : "cuda:" + std::to_string(ordinal);
}

static Owner<VortexContext> createContext(int32_t ordinal) {
  VortexContextOptions options = {};
  options.size = sizeof(options);
  if (ordinal >= 0) {
    options.device = VORTEX_DEVICE_CUDA;
    options.ordinal = ordinal;
  }
  return create(vortexContextCreate, vortexContextDestroy, &options);
}

Context::Context(int32_t ordinal)
    : handle(createContext(ordinal)),
      info(query<VortexContextInfo>(vortexContextGetInfo, handle.get())) {}

Program::Program(const std::string &source, const std::string &target,
                 const std::string &fileName, const std::string &chip,
                 const std::string &tuningName, const nanobind::bytes &tuning) {
  VortexCompileOptions options = {};
  options.size = sizeof(options);
  options.target = target.c_str();
  options.fileName = fileName.c_str();
  options.remarks = 1;
  options.chip = chip.c_str();
  if (tuning.size() > 0) {
    options.tuning = tuning.c_str();
    options.tuningLength = tuning.size();
    options.tuningName = tuningName.c_str();
  }
  options.userData = this;
  options.onDiagnostic = [](const VortexDiagnostic *diagnostic, void *self) {
    static_cast<Program *>(self)->diagnostics.emplace_back(
        diagnostic->severity, diagnostic->line, diagnostic->message,
        diagnostic->text);
  };
  nanobind::gil_scoped_release release;
  handle.reset(vortexCompile(source.data(), source.size(), &options));
}

Module::Module(const Context &context, const Program &program)
    : context(context),
      handle(create(vortexModuleLoad, vortexModuleDestroy, context.handle.get(),
                    vortexProgramGetImage(program.handle.get()))) {}
