import json
from pathlib import Path

import synthetic
import torch
from datasets import load_dataset
from torch.utils.data import DataLoader
from transformers import DataCollatorWithPadding, set_seed

set_seed(0)
shards = [f"shard{index}.jsonl" for index in range(8)]
for seed, shard in enumerate(shards):
    Path(shard).write_text("\n".join(map(json.dumps, synthetic.reviews(128, seed))))

tokenizer = synthetic.tokenizer()
data = load_dataset("json", data_files=shards, split="train", streaming=True)
data = data.map(lambda rows: tokenizer(rows["text"], truncation=True), batched=True, remove_columns="text")
data = data.shuffle(seed=0, buffer_size=256)
loader = DataLoader(data, batch_size=16, collate_fn=DataCollatorWithPadding(tokenizer))
model = synthetic.bert(tokenizer)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
for epoch in range(2):
    data.set_epoch(epoch)
    for batch in loader:
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
