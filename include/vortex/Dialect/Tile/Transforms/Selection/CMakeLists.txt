vortex_tablegen(TileSelectionPassesIncGen Passes.td
  Passes.h.inc "-gen-pass-decls -name TileSelection")
