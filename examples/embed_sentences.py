"""Private sentence embeddings: only the similarities are revealed. Needs huggingface_hub and tokenizers."""

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import mpctensor as mt

sentences = ["The cat sleeps.", "A kitten is taking a nap.", "Interest rates rose again."]
model = mt.load_onnx(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
tokenizer = Tokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
tokenizer.enable_padding(length=16)
encoded = tokenizer.encode_batch(sentences)
ids, mask = np.array([e.ids for e in encoded]), np.array([e.attention_mask for e in encoded])

with mt.local():
    (states,) = model.run({"input_ids": ids, "attention_mask": mask, "token_type_ids": ids * 0}).values()
    embeddings = (states * (mask[..., None] > 0)).sum(1)
    embeddings = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    print((embeddings @ embeddings.T).reveal().round(3))
