import json

import synthetic
from transformers import set_seed

set_seed(0)
tokenizer = synthetic.tokenizer(padding_side="left")
model = synthetic.llama(tokenizer).to(synthetic.device()).eval()
prompts = [row["text"] for row in synthetic.reviews(120)]

with open("answers.jsonl", "w") as answers:
    for start in range(0, len(prompts), 4):
        inputs = tokenizer(prompts[start : start + 4], padding=True, return_tensors="pt").to(model.device)
        tokens = model.generate(**inputs, max_new_tokens=32, do_sample=True, top_p=0.9)
        for text in tokenizer.batch_decode(tokens[:, inputs.input_ids.shape[1] :], skip_special_tokens=True):
            print(json.dumps({"answer": text}), file=answers)
