vortex_tablegen(VortexHostToLLVMPasses Passes.td
  Passes.h.inc "-gen-pass-decls -name HostToLLVM")
