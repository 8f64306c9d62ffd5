# yaml-language-server: $schema=ci_prof.schema.json
# The nine models of Arm's guide to benchmarking KleidiAI in ExecuTorch, and per-channel int4:
#   ci_prof kernels --config configs/kleidiai.yaml
# One row selects the one-row kernels, and many select the tiled ones.
models:
  linear_model_pf16_gemm:
    zoo: linear
    shapes: &one_row_and_tiled {rows: [1, 64]}
    precision: fp16
    expect: {variant: pf16_gemm}
  linear_model_pf32_gemm:
    zoo: linear
    shapes: *one_row_and_tiled
    expect: {variant: pf32_gemm}
  linear_model_pqs8_qc8w_gemm:
    zoo: linear
    shapes: *one_row_and_tiled
    precision: int8
    expect: {variant: pqs8_qc8w_gemm}
  linear_model_qp8_f32_qc8w_gemm:
    zoo: linear
    shapes: *one_row_and_tiled
    precision: int8-dynamic
    expect: {variant: qp8_f32_qc8w_gemm}
  linear_model_qp8_f32_qb4w_gemm:
    zoo: linear
    shapes: *one_row_and_tiled
    precision: int4
    # `neon` is the least level that passes. Whether this variant reaches SME2 is left for the run to show.
    expect: {variant: qp8_f32_qb4w_gemm, isa: neon}
  linear_model_qp8_f32_qc4w_gemm:
    zoo: linear
    shapes: *one_row_and_tiled
    precision: int4-channel
    expect: {variant: qp8_f32_qc4w_gemm}
  qint8_conv2d_pqs8_qc8w_gemm:
    zoo: conv
    args: {outputs: 6, kernel: 3}
    precision: int8-tensor
    expect: {variant: pqs8_qc8w_gemm}
  pointwise_conv2d_pf32_gemm:
    zoo: conv
    args: {outputs: 2, kernel: 1}
    expect: {variant: pf32_gemm}
  matrix_mul_pf16_gemm:
    zoo: matmul
    shapes: {rows: 256}
    precision: fp16
    expect: {variant: pf16_gemm}
  matrix_mul_pf32_gemm:
    zoo: matmul
    shapes: {rows: 256}
    expect: {variant: pf32_gemm}

# `make baselines` writes them.
baselines: ../baselines

targets:
  qemu: {kind: qemu}

matrix:
  isa: [sme2, neon]
