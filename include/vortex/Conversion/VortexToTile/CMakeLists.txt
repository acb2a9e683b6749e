vortex_tablegen(VortexToTileIncGen Passes.td
  Passes.h.inc "-gen-pass-decls -name VortexToTile")
