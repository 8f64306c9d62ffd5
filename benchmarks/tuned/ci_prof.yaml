# Six pretrained models, exported the ordinary way: in fp32, with the library's default attention.
# The samples have no labels, so each score is against the eager fp32 model.
models:
  minilm:
    huggingface: sentence-transformers/all-MiniLM-L6-v2
    args: {attention: default}
    samples: samples:minilm
    accuracy: cosine
  resnet-50:
    huggingface: microsoft/resnet-50
    samples: samples:photos
    calibration: samples:other_photos
    accuracy: kl
    gates: {accuracy: 5%}
  distilbert:
    huggingface: distilbert/distilbert-base-uncased
    args: {attention: default}
    samples: samples:distilbert
    accuracy: kl
    gates: {accuracy: 5%}
  dinov2-small:
    huggingface: facebook/dinov2-small
    args: {attention: default}
    samples: samples:photos
    accuracy: cosine
  whisper-tiny:
    huggingface: openai/whisper-tiny
    args: {attention: default}
    samples: samples:vowels
    accuracy: cosine
  distilgpt2:
    huggingface: distilbert/distilgpt2
    args: {attention: default}
    llm: {prefill: 32, decode: 16}
    samples: samples:distilgpt2
    accuracy: kl
    gates: {accuracy: 5%}
