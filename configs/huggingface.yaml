# Three pretrained models, from Hugging Face's hub. Try: ci_prof run --config configs/huggingface.yaml
# Static int8 ruins the transformers' outputs, by 59% and more, so their activations are quantised as they run.
models:
  resnet-50:
    huggingface: microsoft/resnet-50
    precision: [fp32, int8]
  minilm:
    huggingface: sentence-transformers/all-MiniLM-L6-v2
    args: {tokens: 128}
    precision: [fp32, int8-dynamic]
  whisper-tiny-encoder:
    huggingface: openai/whisper-tiny
    precision: [fp32, int8-dynamic]
overrides:
  - cases: whisper-tiny-encoder.int8-dynamic
    gates: {outputs: 15%}
