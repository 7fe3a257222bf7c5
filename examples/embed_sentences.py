"""Private sentence embeddings: only the similarities are revealed. Needs transformers."""

import numpy as np
from huggingface_hub import hf_hub_download
from transformers import AutoTokenizer

import mpctensor as mt

sentences = ["The cat sleeps.", "A kitten is taking a nap.", "Interest rates rose again."]
model = mt.load_onnx(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
tokenizer = AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
encoded = tokenizer(sentences, padding=True, return_tensors="np")
ids, mask = encoded["input_ids"], encoded["attention_mask"] > 0

with mt.local():
    (states,) = model.run({"input_ids": ids, "attention_mask": mask, "token_type_ids": ids * 0}).values()
    embeddings = (states * mask[..., None]).sum(1)
    embeddings = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    print((embeddings @ embeddings.T).reveal().round(3))
