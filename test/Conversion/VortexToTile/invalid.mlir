// RUN: vortex-opt %s --convert-vortex-to-tile --split-input-file --verify-diagnostics

!table = !vortex.page_table<page_size = 16>
!pool = !vortex.vtensor<?x1x8xf32, paged>

func.func @nested(%kv: !table, %pool: !pool, %flag: i1) {
  scf.if %flag {
    // expected-error @below {{'vortex.fill' op must stand directly in a 'func.func' to be compiled, but is in 'scf.if'}}
    vortex.fill %pool with 0.0 over %kv : !pool, !table
  }
  return
}

// -----

// expected-error @below {{expected a function that uses the vortex dialect to have one block, but got 2}}
func.func @branches(%kv: !vortex.page_table<page_size = 16>) {
  cf.br ^exit
^exit:
  return
}

// -----

func.func private @callee()

func.func @calls(%kv: !vortex.page_table<page_size = 16>) {
  // expected-error @below {{'func.call' op cannot be compiled with the vortex dialect; only a call that '--inline' removes can be}}
  call @callee() : () -> ()
  return
}

// -----

!pool = !vortex.vtensor<?x1x8xf32, paged>

// expected-error @below {{expected batched or ragged results, but result 0 is a pool; ops write to a pool in place}}
func.func @returns_pool(%pool: !pool) -> !pool {
  return %pool : !pool
}

// -----

!strided = !vortex.vtensor<?x1x8xf32, batched, heads = 2, strides = [?, ?, ?]>

// expected-error @below {{expected packed results, since only an argument can have strides, but got '!vortex.vtensor<?x1x8xf32, batched, heads = 2, strides = [?, ?, ?]>'}}
func.func @returns_strided(%q: !strided) -> !strided {
  return %q : !strided
}

// -----

!table = !vortex.page_table<page_size = 4>
!strided = !vortex.vtensor<?x1x8xf32, batched, heads = 2, strides = [?, ?, ?]>

func.func @makes_strided(%kv: !table, %q: !strided) {
  // expected-error @below {{expected packed results, since only an argument can have strides, but got '!vortex.vtensor<?x1x8xf32, batched, heads = 2, strides = [?, ?, ?]>'}}
  %x = vortex.reduce max %q axis 1 over %kv : !strided, !table -> !strided
  return
}

// -----

!query = !vortex.vtensor<?x1x8xf32, batched>

func.func @no_table(%q: !query) -> !query {
  // expected-error @below {{'func.return' op must copy operand #0, but no vortex op uses it with a table that would give its length}}
  return %q : !query
}

// -----

!table = !vortex.page_table<page_size = 16>

func.func @foreign_op(%a: !table, %b: !table, %flag: i1) {
  // expected-error @below {{'arith.select' op cannot be compiled, since only vortex ops may take or give a '!vortex.page_table<page_size = 16>'}}
  %chosen = arith.select %flag, %a, %b : !table
  return
}

// -----

func.func @computed_slots(%slots: tensor<?xi64>) {
  %doubled = arith.addi %slots, %slots : tensor<?xi64>
  // expected-error @below {{expected slots that are an argument of the function, but they come from 'arith.addi'}}
  %completed = vortex.completed_pages %doubled {kv_heads = 2} : tensor<?xi64> -> !vortex.page_table<page_size = 16>
  return
}
