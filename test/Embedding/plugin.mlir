// DEFINE: %{plugin} = %{build}/lib/libVortexMLIR.so
// DEFINE: %{opt} = mlir-opt --load-dialect-plugin=%{plugin} --load-pass-plugin=%{plugin}

// RUN: not mlir-opt %s
// RUN: mlir-opt --load-dialect-plugin=%{plugin} %s | FileCheck %s

// RUN: %{opt} %s --pass-pipeline='builtin.module(convert-vortex-to-tile)' | FileCheck %s --check-prefix=PASS

// The whole road gives what vortex-opt gives.
// RUN: %{opt} %s --pass-pipeline='builtin.module(vortex-lower-to-ptx{target=sm_90a})' -o %t
// RUN: FileCheck %s --check-prefix=PTX < %t
// RUN: vortex-opt %s --vortex-lower-to-ptx=target=sm_90a | diff - %t

!table = !vortex.page_table<page_size = 16>
!pool = !vortex.vtensor<?x1x8xf32, paged>

// CHECK: vortex.fill
// PASS: tile.rows
// PTX: .entry vortex_reset_0
func.func @reset(%kv: !table, %pool: !pool) {
  vortex.fill %pool with 0.5 over %kv : !pool, !table
  return
}
