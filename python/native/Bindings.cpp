//===- Bindings.cpp - The module vortex_mlir._native ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Requests.h"
#include "Variants.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

using namespace vortex::python;
using namespace nb::literals;

/// A diagnostic may quote source that is not UTF-8.
static nb::object decode(const std::string &text) {
  return nb::bytes(text.data(), text.size()).attr("decode")("utf-8", "replace");
}

static nb::object describeArray(nb::handle value, const char *name) {
  std::optional<Array> array = Array::view(value, name);
  if (!array)
    return nb::none();
  nb::list shape, strides;
  for (int32_t axis = 0; axis < array->rank; ++axis) {
    shape.append(array->shape[axis]);
    strides.append(array->strides[axis]);
  }
  return nb::make_tuple(
      array->type == kUnknownType ? "" : getTypeName(array->type),
      array->device == VORTEX_DEVICE_CPU ? -1 : array->ordinal,
      nb::tuple(shape), nb::tuple(strides));
}

static bool isStrided(nb::handle value, const char *name) {
  std::optional<Array> array = Array::view(value, name);
  return array && array->isStrided();
}

static nb::list describeParameters(const Function &function) {
  nb::list parameters;
  for (const VortexParameterInfo &parameter : function.parameters)
    parameters.append(nb::make_tuple(decode(parameter.name),
                                     parameter.kind == VORTEX_PARAMETER_TABLE));
  return parameters;
}

// The stubs in _native.pyi document what follows.
NB_MODULE(_native, m) {
  // Contexts and compiled flows are kept for as long as the process runs.
  nb::set_leak_warnings(false);

  m.def("describe", describeArray, "value"_a.none(), "name"_a);
  m.def("is_strided", isStrided, "value"_a.none(), "name"_a);

  nb::class_<Context>(m, "Context")
      .def(nb::init<int32_t>())
      .def_prop_ro("name", [](Context &self) { return self.info.name; })
      .def_prop_ro("target", [](Context &self) { return self.info.target; })
      .def("check",
           [](Context &self) { check(vortexContextCheck(self.handle.get())); });

  nb::class_<Program>(m, "Program")
      .def(nb::init<std::string, std::string, std::string, std::string,
                    std::string, nb::bytes>())
      .def_prop_ro("failed", [](Program &self) { return !self.handle; })
      .def_prop_ro("cached",
                   [](Program &self) {
                     return vortexProgramIsCached(self.handle.get()) != 0;
                   })
      .def_prop_ro("ptx",
                   [](Program &self) {
                     const char *ptx = vortexProgramGetPtx(self.handle.get());
                     return ptx ? ptx : "";
                   })
      .def_prop_ro("diagnostics", [](Program &self) {
        nb::list diagnostics;
        for (const auto &[severity, line, message, text] : self.diagnostics)
          diagnostics.append(
              nb::make_tuple(severity, line, decode(message), decode(text)));
        return diagnostics;
      });

  nb::class_<Module>(m, "Module")
      .def(nb::init<const Context &, const Program &>(), nb::keep_alive<1, 2>(),
           nb::keep_alive<1, 3>())
      .def_prop_ro("num_functions", [](Module &self) {
        return vortexModuleGetNumFunctions(self.handle.get());
      });

  nb::class_<Function>(m, "Function")
      .def(nb::init<const Module &, int64_t, int64_t>(), nb::keep_alive<1, 2>())
      .def_prop_ro("name",
                   [](Function &self) { return decode(self.info.name); })
      .def_prop_ro("num_arguments",
                   [](Function &self) { return self.info.numArguments; })
      .def_prop_ro("parameters", describeParameters)
      .def("call", &Function::call, "arguments"_a, "results"_a.none());

  nb::class_<Variants>(m, "Variants")
      .def(nb::init<nb::tuple>())
      .def("call", &Variants::call, "before"_a, "cache"_a.none(), "after"_a,
           "results"_a.none(), "largest_page"_a)
      .def("add", &Variants::add, "before"_a, "cache"_a.none(), "after"_a,
           "function"_a, nb::keep_alive<1, 5>());

  nb::class_<Expander>(m, "Expander")
      .def(nb::init<Function &>(), nb::keep_alive<1, 2>())
      .def_ro_static("PIECE_ENTRIES", &Expander::kPieceEntries)
      .def_ro_static("PIECE_COPIES", &Expander::kPieceCopies);

  nb::class_<Requests>(m, "Requests")
      .def(nb::init<const nb::dict &, const Context &, int64_t, int64_t>())
      .def_ro("is_on_host", &Requests::isOnHost)
      .def_ro("count", &Requests::count)
      .def_ro("pages", &Requests::pages)
      .def_ro("largest_page", &Requests::largestPage)
      .def("find_shared_page", &Requests::findSharedPage)
      .def("write", &Requests::write, nb::arg(), nb::arg().none());
}
