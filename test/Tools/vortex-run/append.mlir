// Random inputs have a token for each slot, and pools that hold every slot.
// RUN: vortex-run %s --device=cpu --tokens=5 --outputs=%t | FileCheck %s
// RUN: vortex-run %s --device=emulated --tokens=5 --expect=%t | FileCheck %s --check-prefix=SAME
// CHECK: k: F8_E4M3[10, 4, 8]
// SAME: k: {{.*}}: ok

// Tokens whose type has strides are made packed, with a tile for each (token, head).
// RUN: sed 's/^!new = .*/!new = !vortex.vtensor<?x1x8xbf16, batched, heads = 2, strides = [?, ?, ?]>/' %s > %t.mlir
// RUN: vortex-run %t.mlir --device=emulated --tokens=5 --expect=%t | FileCheck %s --check-prefix=SAME

!new = tensor<?x2x8xbf16>
!pool = !vortex.vtensor<?x4x8xf8E4M3FN, paged>

func.func @append(%new: !new, %k: !pool {vortex.name = "k"}, %slots: tensor<?xi32>, %scale: f32) {
  vortex.append %new, %k, %slots scale(%scale : f32) : !new, !pool, tensor<?xi32>
  return
}
