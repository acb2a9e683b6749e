// RUN: vortex-opt %s --vortex-legalize-kernels=target=sm_80 | FileCheck %s

gpu.module @kernels {
  // CHECK-LABEL:   func @bf16
  // CHECK-COUNT-6: vector.bitcast %{{.*}} : vector<2xbf16> to vector<1xi32>
  // CHECK:         nvvm.mma.sync
  // CHECK-SAME:      multiplicandAPtxType = #nvvm.mma_type<bf16>
  // CHECK-SAME:      #nvvm.shape<m = 16, n = 8, k = 16>
  // CHECK:         vector.from_elements {{.*}} : vector<2x2xf32>
  gpu.func @bf16(%a: vector<4x2xbf16>, %b: vector<2x2xbf16>, %c: vector<2x2xf32>) -> vector<2x2xf32> {
    %d = nvgpu.mma.sync(%a, %b, %c) {mmaShape = [16, 8, 16]}
        : (vector<4x2xbf16>, vector<2x2xbf16>, vector<2x2xf32>) -> vector<2x2xf32>
    gpu.return %d : vector<2x2xf32>
  }

  // Upstream lowers this one.
  // CHECK-LABEL: func @f16
  // CHECK-NEXT:  nvgpu.mma.sync
  gpu.func @f16(%a: vector<4x2xf16>, %b: vector<2x2xf16>, %c: vector<2x2xf32>) -> vector<2x2xf32> {
    %d = nvgpu.mma.sync(%a, %b, %c) {mmaShape = [16, 8, 16]}
        : (vector<4x2xf16>, vector<2x2xf16>, vector<2x2xf32>) -> vector<2x2xf32>
    gpu.return %d : vector<2x2xf32>
  }
}
