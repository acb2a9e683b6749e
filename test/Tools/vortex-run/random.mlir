// Random inputs follow their seed and their size flags.
// RUN: vortex-run %s --device=cpu --function=score --rows=3 --pages=50 --outputs=%t.score | FileCheck %s --check-prefix=SCORE
// SCORE: device: cpu ({{.+}}, {{[0-9]+}} thread{{s?}})
// SCORE-NEXT: result0: F32[50, 1, 1]

// RUN: vortex-run %s --device=emulated --function=score --rows=3 --pages=50 --expect=%t.score | FileCheck %s --check-prefix=SAME
// SAME: device: emulated
// SAME-NEXT: result0: error {{.+}} (limit 1e-05): ok

// RUN: not vortex-run %s --device=cpu --function=score --rows=3 --pages=50 --seed=1 --expect=%t.score 2>&1 | FileCheck %s --check-prefix=SEED
// SEED: error: 'result0' does not match '{{.+}}': error {{.+}} (limit 1e-05)

// RUN: not vortex-run %s --device=cpu --function=score --pages=51 --expect=%t.score 2>&1 | FileCheck %s --check-prefix=SHAPE
// SHAPE: error: 'result0' does not match '{{.+}}': is F32[51, 1, 1], but F32[50, 1, 1] is expected

// RUN: vortex-run %s --device=cpu --function=score --rows=0 | FileCheck %s --check-prefix=EMPTY
// EMPTY: result0: F32[0, 1, 1]

// A strided pool is raw storage. This one has room for 5 pages in each head.
// RUN: vortex-run %s --device=cpu --function=reset | FileCheck %s --check-prefix=RESET
// RESET: state: F32[120]

// RUN: not vortex-run %s --device=cpu --function=reset --expect=%t.score 2>&1 | FileCheck %s --check-prefix=KEYS
// KEYS: error: '{{.+}}' has no tensor 'state'
// KEYS-NEXT: error: '{{.+}}' expects 'result0', which is not an output

// RUN: vortex-run %s --device=cpu --function=score --benchmark | FileCheck %s --check-prefix=BENCHMARK
// BENCHMARK: time: {{[0-9.]+}} us (median)
// BENCHMARK-NEXT: data: 74.3 kB
// BENCHMARK-NEXT: workspace: {{[0-9]+}} bytes

// RUN: not vortex-run %s --device=cpu 2>&1 | FileCheck %s --check-prefix=SEVERAL
// SEVERAL: error: the file has 2 functions; choose one with --function: 'score', 'reset'

// RUN: not vortex-run %s --device=cpu --function=other 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// UNKNOWN: error: there is no function 'other'; the module has 'score', 'reset'

// RUN: not vortex-run %s --device=cpu --function=score --rows=-1 2>&1 | FileCheck %s --check-prefix=NEGATIVE
// NEGATIVE: error: --rows must be between 0 and 2147483647, but is -1

// RUN: not vortex-run %s --inputs=%t.score --seed=1 2>&1 | FileCheck %s --check-prefix=BOTH
// BOTH: error: --seed is for random inputs, but --inputs is given

// RUN: not vortex-run %s --device=cpu --target=sm_80 2>&1 | FileCheck %s --check-prefix=TARGET
// TARGET: error: the module was compiled for sm_80, but the context is on the CPU

// RUN: not vortex-run %s --device=cpu --function=score --outputs=%t.missing/out 2>&1 | FileCheck %s --check-prefix=UNWRITABLE
// UNWRITABLE: error: cannot write '{{.+}}/out': No such file or directory

!table = !vortex.page_table<page_size = 4>
!query = !vortex.vtensor<?x1x32xbf16, batched>
!pool = !vortex.vtensor<?x1x32xbf16, paged>
!scores = !vortex.vtensor<?x1x1xf32, ragged>
!state = !vortex.vtensor<?x4x3xf32, paged, heads = 2, strides = [12, 60, 3]>

func.func @score(%kv: !table, %q: !query, %pool: !pool) -> !scores {
  %scores = vortex.gemv %q, %pool over %kv : !query, !pool, !table -> !scores
  return %scores : !scores
}

func.func @reset(%loc: tensor<?xi32>, %state: !state {vortex.name = "state"}) {
  %completed = vortex.completed_pages %loc {kv_heads = 2} : tensor<?xi32> -> !table
  vortex.fill %state with 0.5 over %completed : !state, !table
  return
}
