import synthetic
import torch
from datasets import Dataset
from torch.utils.data import DataLoader
from transformers import DataCollatorWithPadding, set_seed

if __name__ == "__main__":
    set_seed(0)
    tokenizer = synthetic.tokenizer()
    data = Dataset.from_generator(synthetic.reviews, gen_kwargs={"count": 700})
    data = data.map(
        lambda rows: tokenizer(rows["text"], truncation=True), batched=True, remove_columns="text"
    )
    data = data.filter(lambda row: len(row["input_ids"]) > 8).shuffle(seed=0).with_format("torch")
    collator = DataCollatorWithPadding(tokenizer)
    loader = DataLoader(data, batch_size=16, shuffle=True, num_workers=2, collate_fn=collator)
    model = synthetic.bert(tokenizer)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    for _ in range(3):
        for batch in loader:
            model(**batch).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
