//===- reset.cpp - A small compiler on top of Vortex ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Builds a function that resets pages, lowers a copy of it for a GPU, and runs
// it on the CPU.

#include "vortex-c/Compiler.h"
#include "vortex-c/Runtime.h"
#include "vortex/Dialect/Vortex/IR/VortexOps.h"
#include "vortex/InitAll.h"
#include "vortex/Pipelines/Pipelines.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Format.h"

using namespace mlir;

static OwningOpRef<ModuleOp> buildReset(MLIRContext *context) {
  ImplicitLocOpBuilder b(UnknownLoc::get(context), context);
  OwningOpRef<ModuleOp> module = ModuleOp::create(b.getLoc());
  b.setInsertionPointToEnd(module->getBody());

  Type table = vortex::PageTableType::get(context, /*pageSize=*/16);
  Type pool = vortex::VTensorType::get(/*lines=*/1, /*columns=*/4,
                                       b.getF32Type(), vortex::Format::Paged);
  auto function =
      func::FuncOp::create(b, "reset", b.getFunctionType({table, pool}, {}));
  b.setInsertionPointToEnd(function.addEntryBlock());
  vortex::FillOp::create(b, function.getArgument(1), b.getF32FloatAttr(0.5),
                         function.getArgument(0), vortex::ScheduleAttr());
  func::ReturnOp::create(b);
  return module;
}

/// Prints `gpu.module` and `gpu.launch_func`, for a runtime of your own.
static LogicalResult printForGpu(ModuleOp module) {
  OwningOpRef<ModuleOp> copy = module.clone();
  PassManager pm(module.getContext());
  vortex::buildLowerToGPUPipeline(pm, {"sm_80"});
  if (failed(pm.run(*copy)))
    return failure();
  llvm::outs() << *copy << "\n";
  return success();
}

static void check(VortexStatus status) {
  if (status != VORTEX_SUCCESS) {
    llvm::errs() << "error: " << vortexGetLastError() << "\n";
    std::exit(1);
  }
}

template <typename T>
static T makeStruct() {
  T value = {};
  value.size = sizeof(T);
  return value;
}

/// Resets page 1 of a pool of three.
static void run(const VortexProgram *program) {
  auto options = makeStruct<VortexContextOptions>();
  VortexContext *context;
  check(vortexContextCreate(&options, &context));
  VortexModule *module;
  check(vortexModuleLoad(context, vortexProgramGetImage(program), &module));
  auto capacities = makeStruct<VortexProfileOptions>();
  capacities.rows = capacities.pages = 1;
  VortexProfile *profile;
  check(vortexProfileCreate(module, /*function=*/0, &capacities, &profile));

  int32_t indptr[] = {0, 1}, indices[] = {1};
  auto rows = makeStruct<VortexPageTableData>();
  rows.rows = rows.numIndices = 1;
  rows.indptr = indptr;
  rows.indices = indices;
  VortexPageTable *table;
  check(vortexPageTableCreate(context, &rows, /*pageSize=*/16, /*capacity=*/1,
                              &table));

  alignas(64) float pages[3][4] = {};
  int64_t shape[] = {3, 1, 4};
  auto pool = makeStruct<VortexTensor>();
  pool.data = pages;
  pool.elementType = VORTEX_TYPE_F32;
  pool.rank = 3;
  pool.shape = shape;

  VortexOperand operands[] = {{sizeof(VortexOperand), nullptr, table},
                              {sizeof(VortexOperand), &pool, nullptr}};
  check(vortexProfileExecute(profile, operands, 2, /*stream=*/nullptr));
  llvm::outs() << llvm::format("pages: %g %g %g\n", pages[0][3], pages[1][3],
                               pages[2][3]);

  vortexPageTableDestroy(table);
  vortexProfileDestroy(profile);
  vortexModuleDestroy(module);
  vortexContextDestroy(context);
}

int main() {
  DialectRegistry registry;
  vortex::registerDialects(registry);
  MLIRContext context(registry);
  context.loadDialect<func::FuncDialect, vortex::VortexDialect>();
  OwningOpRef<ModuleOp> module = buildReset(&context);

  // The compiler library has its own copy of MLIR, so IR crosses as bytecode.
  std::string bytecode;
  llvm::raw_string_ostream os(bytecode);
  if (failed(printForGpu(*module)) || failed(writeBytecodeToFile(*module, os)))
    return 1;
  VortexProgram *program =
      vortexCompile(bytecode.data(), bytecode.size(), nullptr);
  if (!program)
    return 1;
  run(program);
  vortexProgramDestroy(program);
  return 0;
}
