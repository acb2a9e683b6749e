// Random inputs have a token for each slot, and pools that hold every slot.
// RUN: vortex-run %s --device=cpu --tokens=5 --outputs=%t | FileCheck %s
// RUN: vortex-run %s --device=emulated --tokens=5 --expect=%t | FileCheck %s --check-prefix=SAME
// CHECK: k: F8_E4M3[10, 4, 8]
// SAME: k: {{.*}}: ok

!new = tensor<?x2x8xbf16>
!pool = !vortex.vtensor<?x4x8xf8E4M3FN, paged>

func.func @append(%new: !new, %k: !pool {vortex.name = "k"}, %slots: tensor<?xi32>, %scale: f32) {
  vortex.append %new, %k, %slots scale(%scale : f32) : !new, !pool, tensor<?xi32>
  return
}
