vortex_tablegen(TileEnumsIncGen TileEnums.td
  TileEnums.h.inc -gen-enum-decls
  TileEnums.cpp.inc -gen-enum-defs)
vortex_tablegen(TileAttrsIncGen TileAttrs.td
  TileDialect.h.inc "-gen-dialect-decls -dialect=tile"
  TileDialect.cpp.inc "-gen-dialect-defs -dialect=tile"
  TileAttrs.h.inc "-gen-attrdef-decls -attrdefs-dialect=tile"
  TileAttrs.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=tile")
vortex_tablegen(TileInterfacesIncGen TileInterfaces.td
  TileInterfaces.h.inc -gen-op-interface-decls
  TileInterfaces.cpp.inc -gen-op-interface-defs)
vortex_tablegen(TileOpsIncGen TileOps.td
  TileOps.h.inc -gen-op-decls
  TileOps.cpp.inc -gen-op-defs)
vortex_tablegen(StageEnumsIncGen StageEnums.td
  StageEnums.h.inc -gen-enum-decls
  StageEnums.cpp.inc -gen-enum-defs)
vortex_tablegen(StageOpsIncGen StageOps.td
  StageOps.h.inc -gen-op-decls
  StageOps.cpp.inc -gen-op-defs)
vortex_tablegen(FoldOpsIncGen FoldOps.td
  FoldOps.h.inc -gen-op-decls
  FoldOps.cpp.inc -gen-op-defs)
vortex_tablegen(SelectionOpsIncGen SelectionOps.td
  SelectionOps.h.inc -gen-op-decls
  SelectionOps.cpp.inc -gen-op-defs)
