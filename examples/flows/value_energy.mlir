// Scales each page's centroid logit by the mean length of its values.
!table = !vortex.page_table<page_size = 16>
!new = tensor<?x2x128xbf16>
!tokens = !vortex.vtensor<?x16x128xbf16, paged>
!queries = !vortex.vtensor<?x4x128xbf16, batched>
!centroids = !vortex.vtensor<?x1x128xbf16, paged>
!summary = !vortex.vtensor<?x1x128xf32, ragged>
!query = !vortex.vtensor<?x1x128xf32, batched>
!energy = !vortex.vtensor<?x1x1xbf16, paged>
!lengths = !vortex.vtensor<?x16x1xf32, ragged>
!scores = !vortex.vtensor<?x1x1xf32, ragged>

func.func @cache(%loc: tensor<?xi64> {vortex.name = "loc"},
    %new_k: !new {vortex.name = "new_k"}, %new_v: !new {vortex.name = "new_v"},
    %k: !tokens {vortex.name = "k"}, %v: !tokens {vortex.name = "v"},
    %centroids: !centroids {vortex.name = "centroids"},
    %energy: !energy {vortex.name = "energy"}) {
  vortex.append %new_k, %k, %loc : !new, !tokens, tensor<?xi64>
  vortex.append %new_v, %v, %loc : !new, !tokens, tensor<?xi64>
  %completed = vortex.completed_pages %loc {kv_heads = 2} : tensor<?xi64> -> !table
  %mean = vortex.reduce mean %k axis 1 over %completed : !tokens, !table -> !summary
  vortex.store %mean, %centroids over %completed : !summary, !centroids, !table
  %lengths = vortex.reduce l2norm %v axis 2 over %completed : !tokens, !table -> !lengths
  %length = vortex.reduce mean %lengths axis 1 over %completed : !lengths, !table -> !scores
  vortex.store %length, %energy over %completed : !scores, !energy, !table
  return
}

func.func @decode(%kv: !table {vortex.name = "kv"}, %q: !queries {vortex.name = "q"},
    %k: !tokens {vortex.name = "k"}, %v: !tokens {vortex.name = "v"},
    %centroids: !centroids {vortex.name = "centroids"},
    %energy: !energy {vortex.name = "energy"})
    -> (!table {vortex.name = "kept"}, !queries {vortex.name = "out"}) {
  %query = vortex.reduce mean %q axis 1 over %kv : !queries, !table -> !query
  %logits = vortex.gemv %query, %centroids over %kv : !query, !centroids, !table -> !scores
  %scores = vortex.map %logits, %energy over %kv : !scores, !energy, !table -> !scores {
  ^bb0(%logit: f32, %gate: f32):
    %gated = arith.mulf %logit, %gate : f32
    vortex.yield %gated : f32
  }
  %kept = vortex.topk %scores over %kv {k = 6, keep_first = 1, keep_last = 1} : !scores, !table -> !table
  %out = vortex.attention %q, %k, %v over %kept : !queries, !tokens, !tokens, !table -> !queries
  return %kept, %out : !table, !queries
}
