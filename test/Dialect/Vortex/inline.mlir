// RUN: vortex-opt %s --inline | FileCheck %s

!table = !vortex.page_table<page_size = 16>
!pool = !vortex.vtensor<?x1x8xf32, paged>

func.func private @clear(%kv: !table, %pool: !pool) {
  vortex.fill %pool with 0.0 over %kv : !pool, !table
  return
}

// CHECK-LABEL: @caller(
// CHECK-NEXT: vortex.fill
// CHECK-NEXT: return
func.func @caller(%kv: !table, %pool: !pool) {
  call @clear(%kv, %pool) : (!table, !pool) -> ()
  return
}
