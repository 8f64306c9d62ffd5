# yaml-language-server: $schema=ci_prof.schema.json
# The bundled models, in each precision that suits them: ci_prof run --config configs/zoo.yaml
models:
  toy_cnn:
    zoo: toy_cnn
    precision: [fp32, fp16, int8]
  mlp:
    zoo: mlp
    precision: [fp32, int8-dynamic, int4, int4-channel]
    gates:
      peak_memory: 200MB
  encoder:
    zoo: encoder
    args: {layers: 2, tokens: 64}
    threads: [1, 2]

gates:
  latency: {change: 2%, limit: 30ms}
  size: 5%

overrides:
  - cases: "*.t2"
    gates: {latency: 5%}
