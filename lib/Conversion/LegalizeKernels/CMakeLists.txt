vortex_add_library(VortexLegalizeKernels LegalizeKernels.cpp NarrowFloats.cpp
  LINK VortexTarget)
