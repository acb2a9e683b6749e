// RUN: vortex-compile %s --target=sm_90a --remarks --emit=ptx -o %t 2>&1 \
// RUN:   | FileCheck %s --implicit-check-not=remark:

!table = !vortex.page_table<page_size = 16>
!queries = !vortex.vtensor<?x4x32xbf16, batched>
!tokens = !vortex.vtensor<?x16x32xbf16, paged>
!scores = !vortex.vtensor<?x1x1xf32, ragged>

// The weights of a default step are too few to matter.
func.func @few(%kv: !table, %q: !queries, %k: !tokens, %v: !tokens) -> !queries {
  %out = vortex.attention %q, %k, %v over %kv : !queries, !tokens, !tokens, !table -> !queries
  return %out : !queries
}

func.func @many(%kv: !table, %q: !queries, %k: !tokens, %v: !tokens) -> !queries {
  // CHECK: :[[@LINE+1]]:10: remark: an operand of this contraction is shuffled between lanes, to change its layout
  %out = vortex.attention %q, %k, %v over %kv {schedule = #vortex.schedule<tile = [64, 8, 32, 32]>}
      : !queries, !tokens, !tokens, !table -> !queries
  return %out : !queries
}

// Both sizes of block have the attention, which is remarked on once.
func.func @joined(%kv: !table, %scores: !scores, %q: !queries, %k: !tokens, %v: !tokens) -> !queries {
  %kept = vortex.topk %scores over %kv {k = 30} : !scores, !table -> !table
  // CHECK: :[[@LINE+1]]:10: remark: an operand of this contraction is shuffled
  %out = vortex.attention %q, %k, %v over %kept {schedule = #vortex.schedule<tile = [64, 8, 32, 32]>}
      : !queries, !tokens, !tokens, !table -> !queries
  return %out : !queries
}
