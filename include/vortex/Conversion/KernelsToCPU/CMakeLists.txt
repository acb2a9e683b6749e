vortex_tablegen(VortexKernelsToCPUPasses Passes.td
  Passes.h.inc "-gen-pass-decls -name KernelsToCPU")
