vortex_tablegen(VortexKernelsToPTXPasses Passes.td
  Passes.h.inc "-gen-pass-decls -name KernelsToPTX")
