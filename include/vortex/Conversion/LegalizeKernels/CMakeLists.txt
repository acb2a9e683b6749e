vortex_tablegen(VortexLegalizeKernelsPasses Passes.td
  Passes.h.inc "-gen-pass-decls -name LegalizeKernels")
