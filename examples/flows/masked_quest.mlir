// Quest's bound on a page's best logit, without the first eight features.
!table = !vortex.page_table<page_size = 16>
!new = tensor<?x2x128xbf16>
!tokens = !vortex.vtensor<?x16x128xbf16, paged>
!queries = !vortex.vtensor<?x4x128xbf16, batched>
!envelope = !vortex.vtensor<?x1x128xbf16, paged>
!summary = !vortex.vtensor<?x1x128xf32, ragged>
!terms = !vortex.vtensor<?x4x128xf32, ragged>
!bounds = !vortex.vtensor<?x4x1xf32, ragged>
!scores = !vortex.vtensor<?x1x1xf32, ragged>

func.func @cache(%loc: tensor<?xi64> {vortex.name = "loc"},
    %new_k: !new {vortex.name = "new_k"}, %new_v: !new {vortex.name = "new_v"},
    %k: !tokens {vortex.name = "k"}, %v: !tokens {vortex.name = "v"},
    %high: !envelope {vortex.name = "high"},
    %low: !envelope {vortex.name = "low"}) {
  vortex.append %new_k, %k, %loc : !new, !tokens, tensor<?xi64>
  vortex.append %new_v, %v, %loc : !new, !tokens, tensor<?xi64>
  %completed = vortex.completed_pages %loc {kv_heads = 2} : tensor<?xi64> -> !table
  %highest = vortex.reduce max %k axis 1 over %completed : !tokens, !table -> !summary
  vortex.store %highest, %high over %completed : !summary, !envelope, !table
  %lowest = vortex.reduce min %k axis 1 over %completed : !tokens, !table -> !summary
  vortex.store %lowest, %low over %completed : !summary, !envelope, !table
  return
}

func.func @decode(%kv: !table {vortex.name = "kv"}, %q: !queries {vortex.name = "q"},
    %k: !tokens {vortex.name = "k"}, %v: !tokens {vortex.name = "v"},
    %high: !envelope {vortex.name = "high"},
    %low: !envelope {vortex.name = "low"})
    -> (!table {vortex.name = "kept"}, !queries {vortex.name = "out"}) {
  %terms = vortex.map %q, %high, %low over %kv : !queries, !envelope, !envelope, !table -> !terms {
  ^bb0(%query: f32, %hi: f32, %lo: f32):
    %up = arith.mulf %query, %hi : f32
    %down = arith.mulf %query, %lo : f32
    %term = arith.maximumf %up, %down : f32
    %feature = vortex.index column : index
    %first = arith.constant 8 : index
    %is_masked = arith.cmpi ult, %feature, %first : index
    %zero = arith.constant 0.0 : f32
    %masked = arith.select %is_masked, %zero, %term : f32
    vortex.yield %masked : f32
  }
  %bounds = vortex.reduce sum %terms axis 2 over %kv : !terms, !table -> !bounds
  %scores = vortex.reduce max %bounds axis 1 over %kv : !bounds, !table -> !scores
  %kept = vortex.topk %scores over %kv {k = 6, keep_first = 1, keep_last = 1} : !scores, !table -> !table
  %out = vortex.attention %q, %k, %v over %kept : !queries, !tokens, !tokens, !table -> !queries
  return %kept, %out : !table, !queries
}
