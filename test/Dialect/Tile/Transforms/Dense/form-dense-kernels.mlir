// RUN: vortex-opt %s --tile-form-kernels --split-input-file --verify-diagnostics | FileCheck %s

// A narrow sum is taken in f32. Its start value, its rounding and its consumer
// become one epilogue, and the transpose becomes the layout of the right input.
// CHECK: #[[NK:.+]] = affine_map<(d0, d1, d2) -> (d1, d2)>
// CHECK-LABEL: func @epilogue
// CHECK: tile.kernel attributes {config = #vortex.matmul_config<stages = 2>}
// CHECK: %[[X:.+]] = tile.load %{{.+}} -> tensor<?x8xbf16>
// CHECK: %[[W:.+]] = tile.load %{{.+}} -> tensor<4x8xbf16>
// CHECK: %[[SUMS:.+]] = linalg.generic {indexing_maps = [#{{.+}}, #[[NK]], #{{.+}}], {{.+}} ins(%[[X]], %[[W]] : {{.+}}) outs(%{{.+}} : tensor<?x4xf32>)
// CHECK: arith.mulf %{{.+}} : f32
// CHECK: %[[Y:.+]] = linalg.generic {{.+}} ins(%[[SUMS]], %{{.+}} : tensor<?x4xf32>, tensor<?x4xbf16>)
// CHECK: arith.addf %{{.+}} : f32
// CHECK: arith.truncf
// CHECK: math.tanh
// CHECK: tile.save %[[Y]]
// CHECK-NOT: tile.kernel
func.func @epilogue(%x: tensor<?x8xbf16>, %w: tensor<4x8xbf16>, %c: tensor<?x4xbf16>) -> tensor<?x4xbf16> {
  %empty = tensor.empty() : tensor<8x4xbf16>
  %wt = linalg.transpose ins(%w : tensor<4x8xbf16>) outs(%empty : tensor<8x4xbf16>) permutation = [1, 0]
  %sums = linalg.matmul {vortex.config = #vortex.matmul_config<stages = 2>}
      ins(%x, %wt : tensor<?x8xbf16>, tensor<8x4xbf16>) outs(%c : tensor<?x4xbf16>) -> tensor<?x4xbf16>
  %y = linalg.tanh ins(%sums : tensor<?x4xbf16>) outs(%c : tensor<?x4xbf16>) -> tensor<?x4xbf16>
  return %y : tensor<?x4xbf16>
}

// -----

!t = tensor<4x4xf32>

// A contraction's input goes through memory. Of two contractions that meet, the
// first takes the consumer, and so runs last.
// CHECK-LABEL: func @gate
// CHECK: tile.kernel
// CHECK: math.exp
// CHECK: tile.save %{{.+}}, %[[INPUT:.+]] :
// CHECK: tile.kernel
// CHECK: tile.load %[[INPUT]]
// CHECK: tile.save %{{.+}}, %[[UP:.+]] :
// CHECK: tile.kernel
// CHECK: tile.load %[[INPUT]]
// CHECK: "reduction"
// CHECK: tile.load %[[UP]]
// CHECK-NOT: tile.kernel
func.func @gate(%x: !t, %v: !t, %w: !t) -> !t {
  %zeros = arith.constant dense<0.0> : !t
  %e = linalg.exp ins(%x : !t) outs(%zeros : !t) -> !t
  %gate = linalg.matmul ins(%e, %v : !t, !t) outs(%zeros : !t) -> !t
  // expected-remark @below {{an elementwise consumer is not fused into the epilogue: it is in the epilogue of another contraction}}
  %up = linalg.matmul ins(%e, %w : !t, !t) outs(%zeros : !t) -> !t
  // expected-note @below {{the consumer is here}}
  %y = linalg.mul ins(%gate, %up : !t, !t) outs(%zeros : !t) -> !t
  return %y : !t
}

// -----

!t = tensor<4x4xf32>

// CHECK-LABEL: func @not_fused
// CHECK-COUNT-4: tile.kernel
// CHECK-NOT: tile.kernel
func.func @not_fused(%x: !t, %w: !t) -> (!t, !t, !t) {
  %zeros = arith.constant dense<0.0> : !t
  // expected-remark @below {{an elementwise consumer is not fused into the epilogue: other ops need the same value in memory}}
  %p = linalg.matmul ins(%x, %w : !t, !t) outs(%zeros : !t) -> !t
  // expected-note @below {{the consumer is here}}
  %e = linalg.exp ins(%p : !t) outs(%zeros : !t) -> !t
  // expected-remark @below {{an elementwise consumer is not fused into the epilogue: it moves or repeats the elements}}
  %q = linalg.matmul ins(%w, %x : !t, !t) outs(%zeros : !t) -> !t
  // expected-note @below {{the consumer is here}}
  %t = linalg.transpose ins(%q : !t) outs(%zeros : !t) permutation = [1, 0]
  return %p, %e, %t : !t, !t, !t
}

// -----

// Only the maxima and the sums pass between kernels.
// CHECK-LABEL: func @softmax
// CHECK: memref.alloc(%{{.+}}, %{{.+}}) : memref<?x?xf16>
// CHECK: memref.alloc(%{{.+}}) : memref<?xf32>
// CHECK: arith.maxnumf
// CHECK: memref.alloc(%{{.+}}) : memref<?xf32>
// CHECK: math.exp %{{.+}} : f32
// CHECK: tile.kernel
// CHECK: math.exp %{{.+}} : f32
// CHECK: arith.divf
// CHECK-NOT: tile.kernel
func.func @softmax(%x: tensor<?x?xf16>) -> tensor<?x?xf16> {
  %y = linalg.softmax dimension(1) ins(%x : tensor<?x?xf16>) outs(%x : tensor<?x?xf16>) -> tensor<?x?xf16>
  return %y : tensor<?x?xf16>
}

// -----

// CHECK-LABEL: func @two_results
// CHECK: tile.kernel
// CHECK-NOT: arith.maximumf
// CHECK: arith.addf
// CHECK: tile.kernel
// CHECK-NOT: arith.addf
// CHECK: arith.maximumf
func.func @two_results(%x: tensor<4x?xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %zeros = arith.constant dense<0.0> : tensor<4xf32>
  %r:2 = linalg.reduce ins(%x, %x : tensor<4x?xf32>, tensor<4x?xf32>)
      outs(%zeros, %zeros : tensor<4xf32>, tensor<4xf32>) dimensions = [1]
      (%a: f32, %b: f32, %sum: f32, %max: f32) {
    %0 = arith.addf %a, %sum : f32
    %1 = arith.maximumf %b, %max : f32
    linalg.yield %0, %1 : f32, f32
  }
  return %r#0, %r#1 : tensor<4xf32>, tensor<4xf32>
}

// -----

// A reshape, and a broadcast from an axis of size 1, are views.
// CHECK-LABEL: func @views
// CHECK-DAG: %[[X:.+]] = memref.reinterpret_cast %{{.+}} : memref<?x2x3xf32> to memref<?x6xf32>
// CHECK-DAG: %[[S:.+]] = memref.reinterpret_cast %{{.+}} : memref<?x1xf32> to memref<?xf32>
// CHECK: tile.kernel
// CHECK-DAG: tile.load %[[X]]
// CHECK-DAG: tile.load %[[S]]
// CHECK-NOT: tile.kernel
func.func @views(%x: tensor<?x2x3xf32>, %s: tensor<?x1xf32>) -> tensor<?x6xf32> {
  %flat = tensor.collapse_shape %x [[0], [1, 2]] : tensor<?x2x3xf32> into tensor<?x6xf32>
  %y = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, 0)>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%s : tensor<?x1xf32>) outs(%flat : tensor<?x6xf32>) {
  ^bb0(%a: f32, %b: f32):
    %0 = arith.mulf %a, %b : f32
    linalg.yield %0 : f32
  } -> tensor<?x6xf32>
  return %y : tensor<?x6xf32>
}

// -----

// A store that is not taken goes outside the buffer.
// CHECK: func @scatter(%{{.+}}, %{{.+}}, %[[OUT:.+]]: memref<?xf32>)
// CHECK: tile.kernel
// CHECK: %[[TAKEN:.+]] = arith.cmpf
// CHECK: %[[VALUE:.+]] = tile.peek
// CHECK: %[[NOWHERE:.+]] = arith.constant -1 : index
// CHECK: %[[AT:.+]] = arith.select %[[TAKEN]], %{{.+}}, %[[NOWHERE]]
// CHECK: tile.poke %[[VALUE]], %[[OUT]][%[[AT]]]
func.func @scatter(%x: tensor<?xf32>, %table: tensor<?xf32>, %out: memref<?xf32>) {
  %zero = arith.constant 0.0 : f32
  %unused = linalg.map outs(%x : tensor<?xf32>) (%a: f32) {
    %i = linalg.index 0 : index
    %twice = arith.addi %i, %i : index
    %positive = arith.cmpf ogt, %a, %zero : f32
    scf.if %positive {
      %value = tensor.extract %table[%twice] : tensor<?xf32>
      memref.store %value, %out[%i] : memref<?xf32>
    }
    linalg.yield %a : f32
  }
  return
}

// -----

// An empty sum is its start value, and an empty result takes no kernel.
// CHECK-LABEL: func @empty
// CHECK: tile.kernel
// CHECK-NOT: "reduction"
// CHECK: tile.save
// CHECK-NOT: tile.kernel
func.func @empty(%a: tensor<2x0xf32>, %b: tensor<0x3xf32>, %c: tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<2x0xf32>) {
  %y = linalg.matmul ins(%a, %b : tensor<2x0xf32>, tensor<0x3xf32>) outs(%c : tensor<2x3xf32>) -> tensor<2x3xf32>
  return %y, %a : tensor<2x3xf32>, tensor<2x0xf32>
}

// -----

func.func @number(%x: f32, %y: tensor<f32>) -> (f32, tensor<f32>) {
  // expected-error @below {{expected "result0" to be a tensor, but got 'f32'; only an argument can be a scalar}}
  return %x, %y : f32, tensor<f32>
}

// -----

func.func @weights() -> tensor<2xf32> {
  // expected-error @below {{'arith.constant' op cannot be compiled: expected a constant whose elements are all present}}
  %w = arith.constant dense_resource<absent> : tensor<2xf32>
  return %w : tensor<2xf32>
}

// -----

func.func @insert(%x: tensor<4xf32>, %y: f32, %at: index) -> tensor<4xf32> {
  // expected-error @below {{'tensor.insert' op cannot be compiled: expected linalg ops on tensors, arithmetic, or a tensor op that makes, reads, reshapes, slices, pads or joins tensors}}
  %z = tensor.insert %y into %x[%at] : tensor<4xf32>
  return %z : tensor<4xf32>
}

// -----

func.func @disagree(%x: tensor<3xf32>) -> tensor<4xf32> {
  %any = tensor.cast %x : tensor<3xf32> to tensor<?xf32>
  // expected-error @below {{expected the sizes of one axis to agree, but got 3 and 4}}
  %y = tensor.cast %any : tensor<?xf32> to tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @computed_size(%x: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %size = tensor.dim %x, %c0 : tensor<?xf32>
  %rest = arith.remui %size, %size : index
  // expected-error @below {{expected the size of axis 0 of 'tensor<?xf32>' to be a constant that is not negative, or to follow from the sizes of the arguments by a few sums, products and divisions by constants}}
  %y = tensor.empty(%rest) : tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

// CHECK: #[[SIDES:.+]] = affine_map<()[s0, s1, s2, s3] -> (s0 * 4, s2 * 3)>
// CHECK: func @two_formulas
// CHECK-SAME: tile.conditions = [#tile.condition<#[[SIDES]], line {{[0-9]+}}>]
func.func @two_formulas(%x: tensor<?x4xf32>, %y: tensor<?x3xf32>) -> tensor<?xf32> {
  %a = tensor.collapse_shape %x [[0, 1]] : tensor<?x4xf32> into tensor<?xf32>
  %b = tensor.collapse_shape %y [[0, 1]] : tensor<?x3xf32> into tensor<?xf32>
  %sum = arith.addf %a, %b : tensor<?xf32>
  return %sum : tensor<?xf32>
}

// -----

func.func @ordered_reduction(%x: tensor<4xf32>, %start: tensor<f32>) -> tensor<f32> {
  // expected-error @below {{cannot be compiled: expected a reduction that uses no memref, and whose accumulator is used once, by a sum, product, maximum, minimum or bitwise op that is yielded}}
  %y = linalg.reduce { arith.subf } ins(%x : tensor<4xf32>) outs(%start : tensor<f32>) dimensions = [0]
  return %y : tensor<f32>
}

// -----

func.func @misplaced_config(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{expected 'vortex.config' on a contraction, but this op does not sum products}}
  %y = linalg.exp {vortex.config = #vortex.matmul_config<>} ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// CHECK-LABEL: func @reshaped_product
// CHECK-COUNT-2: tile.kernel
func.func @reshaped_product(%x: tensor<4x4xf32>) -> tensor<16xf32> {
  %zeros = arith.constant dense<0.0> : tensor<4x4xf32>
  // expected-remark @below {{an elementwise consumer is not fused into the epilogue: a reshape comes first}}
  %p = linalg.matmul ins(%x, %x : tensor<4x4xf32>, tensor<4x4xf32>) outs(%zeros : tensor<4x4xf32>) -> tensor<4x4xf32>
  %flat = tensor.collapse_shape %p [[0, 1]] : tensor<4x4xf32> into tensor<16xf32>
  // expected-note @below {{the consumer is here}}
  %y = math.exp %flat : tensor<16xf32>
  return %y : tensor<16xf32>
}

// -----

func.func @other_assertion(%x: tensor<?xf32>, %n: index) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %size = tensor.dim %x, %c0 : tensor<?xf32>
  %fits = arith.cmpi ult, %size, %n : index
  // expected-error @below {{cannot be compiled: expected it to say that two sizes are equal}}
  cf.assert %fits, "too long"
  return %x : tensor<?xf32>
}

// -----

// expected-error @below {{expected 'tile.shape' to map 1 symbols to 1 sizes, but got affine_map<()[s0, s1] -> (s1)>}}
func.func @recorded_shape(%x: tensor<?xf32> {tile.shape = affine_map<()[s0, s1] -> (s1)>}) -> tensor<?xf32> {
  return %x : tensor<?xf32>
}

// -----

// CHECK-LABEL: func @assertion_in_a_body
// CHECK-NOT: cf.assert
// CHECK: arith.divf
func.func @assertion_in_a_body(%x: tensor<4xf32>) -> tensor<4xf32> {
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %y = linalg.map ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) (%a: f32, %unused: f32) {
    %isValid = arith.cmpf one, %a, %zero : f32
    // expected-warning @below {{assertion is not checked, since a kernel cannot stop}}
    cf.assert %isValid, "division by zero"
    %inverse = arith.divf %one, %a : f32
    linalg.yield %inverse : f32
  }
  return %y : tensor<4xf32>
}
