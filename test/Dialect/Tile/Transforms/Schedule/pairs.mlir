// DEFINE: %{plan} = vortex-opt %s --vortex-lower-to-linalg --tile-form-kernels --tile-plan-memory
// RUN: %{plan} --tile-schedule=target=sm_90a | FileCheck %s --check-prefixes=CHECK,HOPPER
// RUN: %{plan} --tile-schedule=target=sm_80 | FileCheck %s --check-prefixes=CHECK,AMPERE
// RUN: vortex-compile %s --target=sm_90a | FileCheck %s --check-prefix=PTX

!table = !vortex.page_table<page_size = 16>
!query = !vortex.vtensor<?x1x128xbf16, batched>
!keys = !vortex.vtensor<?x1x128xbf16, paged>
!score = !vortex.vtensor<?x1x1xf32, ragged>

// Where launches overlap, the scores that a function returns come from two
// blocks, which must both fit in the registers.
// CHECK-LABEL: @returned
// HOPPER: stages = 3, warps = 8, blocks = 2>, target = "sm_90a", tile.max_registers = 128
// AMPERE: stages = 2, warps = 16, blocks = 1>, target = "sm_80"}
// PTX: .entry vortex_returned
// PTX: .maxnreg 128
// PTX: .entry vortex_selected
func.func @returned(%kv: !table, %q: !query, %k: !keys) -> !score {
  %s = vortex.gemv %q, %k over %kv : !query, !keys, !table -> !score
  return %s : !score
}

// CHECK-LABEL: @selected
// CHECK: stages = 2, warps = 16, blocks = 1>, target = "{{[^"]+}}"}
func.func @selected(%kv: !table, %q: !query, %k: !keys) -> !table {
  %s = vortex.gemv %q, %k over %kv : !query, !keys, !table -> !score
  %kept = vortex.topk %s over %kv {k = 8} : !score, !table -> !table
  return %kept : !table
}
