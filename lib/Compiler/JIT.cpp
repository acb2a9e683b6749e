//===- JIT.cpp - Loads an object file into this process -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "JIT.h"

#include "vortex/Emulator/Emulator.h"

#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"

using namespace llvm;
using mlir::vortex::LoadedObject;

/// The library does not export the emulator, so the linker is told where it is.
static orc::SymbolMap getEmulatorSymbols(orc::LLJIT &jit) {
  orc::SymbolMap symbols;
  auto add = [&](StringRef name, auto *function) {
    symbols[jit.mangleAndIntern(name)] = {orc::ExecutorAddr::fromPtr(function),
                                          JITSymbolFlags::Callable};
  };
  add("vortexEmulatorBallot", vortexEmulatorBallot);
  add("vortexEmulatorSum", vortexEmulatorSum);
  add("vortexEmulatorCheckAccess", vortexEmulatorCheckAccess);
  add("vortexEmulatorCommitGroup", vortexEmulatorCommitGroup);
  add("vortexEmulatorCopyAsync", vortexEmulatorCopyAsync);
  add("vortexEmulatorLoadMatrices", vortexEmulatorLoadMatrices);
  add("vortexEmulatorMma", vortexEmulatorMma);
  add("vortexEmulatorRunBlock", vortexEmulatorRunBlock);
  add("vortexEmulatorSharedMemory", vortexEmulatorSharedMemory);
  add("vortexEmulatorShuffle", vortexEmulatorShuffle);
  add("vortexEmulatorSyncBlock", vortexEmulatorSyncBlock);
  add("vortexEmulatorSyncWarp", vortexEmulatorSyncWarp);
  add("vortexEmulatorThreadId", vortexEmulatorThreadId);
  add("vortexEmulatorWaitGroups", vortexEmulatorWaitGroups);
  return symbols;
}

LoadedObject::LoadedObject() = default;
LoadedObject::~LoadedObject() = default;

Expected<std::unique_ptr<LoadedObject>> LoadedObject::load(StringRef object,
                                                           StringRef root) {
  std::unique_ptr<LoadedObject> loaded(new LoadedObject);
  if (Error error = orc::LLJITBuilder()
                        .setPlatformSetUp(orc::setUpInactivePlatform)
                        .create()
                        .moveInto(loaded->jit))
    return error;
  orc::LLJIT &jit = *loaded->jit;
  jit.getExecutionSession().setErrorReporter(
      [&messages = loaded->messages](Error error) {
        messages += toString(std::move(error)) + "; ";
      });

  if (Error error = jit.getMainJITDylib().define(
          orc::absoluteSymbols(getEmulatorSymbols(jit))))
    return error;
  if (Error error = jit.addObjectFile(MemoryBuffer::getMemBufferCopy(object)))
    return error;
  Expected<orc::ExecutorAddr> address = jit.lookup(root);
  // The error refers to the session, so only its text may leave.
  if (!address)
    return createStringError(loaded->messages + toString(address.takeError()));
  loaded->root = address->toPtr<const void *>();
  return loaded;
}
