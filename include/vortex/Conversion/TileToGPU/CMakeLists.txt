vortex_tablegen(TileToGPUIncGen Passes.td
  Passes.h.inc "-gen-pass-decls -name TileToGPU")
