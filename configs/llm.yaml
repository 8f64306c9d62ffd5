# Language models with a KV cache. Try: ci_prof run --config configs/llm.yaml --only decoder
models:
  decoder:
    zoo: decoder
    llm: {prefill: 32, decode: 32}
  smollm2:
    huggingface: HuggingFaceTB/SmolLM2-135M-Instruct
    precision: int8-dynamic
    llm: {prefill: 64, decode: 32}
gates: {prefill_rate: 3%, decode_rate: 2%}
