!table = !vortex.page_table<page_size = 16>
!scores = !vortex.vtensor<?x1x1xf32, ragged>
!pool = !vortex.vtensor<?x256x256xf32, paged>

// With even rows, no budget limits a row: each of the 8 keeps 5 pages.
// RUN: vortex-run %s --device=cpu --function=select --rows=8 --pages=80 --even-rows | FileCheck %s --check-prefix=EVEN
// EVEN: result0.indices: I32[40]
func.func @select(%kv: !table, %scores: !scores, %budgets: tensor<?xi32>) -> !table {
  %kept = vortex.topk %scores budgets(%budgets : tensor<?xi32>) over %kv {k = 5} : !scores, !table -> !table
  return %kept : !table
}

// This is found before the table is made, which would take minutes.
// RUN: not vortex-run %s --device=cpu --function=clear --pages=2147483647 2>&1 | FileCheck %s --check-prefix=HUGE
// HUGE: error: cannot make 'arg1': out of memory: 562949953159168 more bytes are needed
func.func @clear(%kv: !table, %pool: !pool) {
  vortex.fill %pool with 0.0 over %kv : !pool, !table
  return
}
