vortex_add_library(VortexLegalizeKernels
  FastMath.cpp LegalizeKernels.cpp NarrowFloats.cpp
  LINK VortexTarget)
