// Each page keeps a score that halves at every step, and gains that step's centroid logit.
// The state belongs to the page, so rows must not share pages.
!table = !vortex.page_table<page_size = 16>
!new = tensor<?x2x128xbf16>
!tokens = !vortex.vtensor<?x16x128xbf16, paged>
!queries = !vortex.vtensor<?x4x128xbf16, batched>
!centroids = !vortex.vtensor<?x1x128xbf16, paged>
!summary = !vortex.vtensor<?x1x128xf32, ragged>
!query = !vortex.vtensor<?x1x128xf32, batched>
!state = !vortex.vtensor<?x1x1xf32, paged>
!scores = !vortex.vtensor<?x1x1xf32, ragged>

func.func @cache(%loc: tensor<?xi64> {vortex.name = "loc"},
    %new_k: !new {vortex.name = "new_k"}, %new_v: !new {vortex.name = "new_v"},
    %k: !tokens {vortex.name = "k"}, %v: !tokens {vortex.name = "v"},
    %centroids: !centroids {vortex.name = "centroids"},
    %running: !state {vortex.name = "running"}) {
  vortex.append %new_k, %k, %loc : !new, !tokens, tensor<?xi64>
  vortex.append %new_v, %v, %loc : !new, !tokens, tensor<?xi64>
  %completed = vortex.completed_pages %loc {kv_heads = 2} : tensor<?xi64> -> !table
  %mean = vortex.reduce mean %k axis 1 over %completed : !tokens, !table -> !summary
  vortex.store %mean, %centroids over %completed : !summary, !centroids, !table
  vortex.fill %running with 0.0 over %completed : !state, !table
  return
}

func.func @decode(%kv: !table {vortex.name = "kv"}, %q: !queries {vortex.name = "q"},
    %k: !tokens {vortex.name = "k"}, %v: !tokens {vortex.name = "v"},
    %centroids: !centroids {vortex.name = "centroids"},
    %running: !state {vortex.name = "running"})
    -> (!table {vortex.name = "kept"}, !queries {vortex.name = "out"}) {
  %query = vortex.reduce mean %q axis 1 over %kv : !queries, !table -> !query
  %logits = vortex.gemv %query, %centroids over %kv : !query, !centroids, !table -> !scores
  %scores = vortex.map %running, %logits over %kv : !state, !scores, !table -> !scores {
  ^bb0(%before: f32, %logit: f32):
    %decay = arith.constant 0.5 : f32
    %decayed = arith.mulf %before, %decay : f32
    %after = arith.addf %decayed, %logit : f32
    vortex.yield %after : f32
  }
  vortex.store %scores, %running over %kv : !scores, !state, !table
  %kept = vortex.topk %scores over %kv {k = 6, keep_first = 1, keep_last = 1} : !scores, !table -> !table
  %out = vortex.attention %q, %k, %v over %kept : !queries, !tokens, !tokens, !table -> !queries
  return %kept, %out : !table, !queries
}
