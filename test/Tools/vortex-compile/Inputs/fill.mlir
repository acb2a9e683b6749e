!table = !vortex.page_table<page_size = 2>
!pool = !vortex.vtensor<?x2x8xbf16, paged>

func.func @"fill it"(%kv: !table, %pool: !pool) {
  vortex.fill %pool with 0.5 over %kv : !pool, !table
  return
}

func.func @"fill.it"(%kv: !table, %pool: !pool) {
  vortex.fill %pool with 2.0 over %kv : !pool, !table
  return
}
