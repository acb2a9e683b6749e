vortex_add_library(VortexLegalizeKernels
  Elementary.cpp FastMath.cpp LegalizeKernels.cpp NarrowFloats.cpp
  LINK VortexTarget)
