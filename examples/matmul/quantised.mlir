// i8 in and i8 out. The result has a scale for each row and 128 columns.
func.func @quantised(%a: tensor<?x64xi8> {vortex.name = "a"}, %b: tensor<200x64xi8> {vortex.name = "b"},
                     %scale_a: tensor<?xf32> {vortex.name = "scale_a"},
                     %scale_b: tensor<200xf32> {vortex.name = "scale_b"})
    -> (tensor<?x200xi8> {vortex.name = "y"}, tensor<?x2xf32> {vortex.name = "scales"}) {
  %y, %scales = vortex.matmul %a, %b scale_a(%scale_a : tensor<?xf32>) scale_b(%scale_b : tensor<200xf32>)
      {transpose_b} : tensor<?x64xi8>, tensor<200x64xi8> -> tensor<?x200xi8>, tensor<?x2xf32>
  return %y, %scales : tensor<?x200xi8>, tensor<?x2xf32>
}
