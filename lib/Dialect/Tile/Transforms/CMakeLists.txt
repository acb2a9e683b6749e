vortex_add_library(VortexTileTransforms
  Distribute.cpp
  Footprint.cpp
  FormKernels.cpp
  Fragments.cpp
  KernelAxes.cpp
  Lanes.cpp
  LayoutAnalysis.cpp
  LowerToSimd.cpp
  Pipeline.cpp
  PlanMemory.cpp
  Schedule.cpp
  SplitWork.cpp
  TileAndFuse.cpp
  Transfers.cpp
  Vectorize.cpp
  VerifySchedule.cpp
  LINK VortexTileUtils)
