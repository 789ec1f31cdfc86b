import synthetic
import torch
from accelerate import Accelerator
from accelerate.utils import set_seed
from torch.utils.data import DataLoader
from transformers import DataCollatorWithPadding

set_seed(0)
accelerator = Accelerator(gradient_accumulation_steps=2)
tokenizer = synthetic.tokenizer()
collator = DataCollatorWithPadding(tokenizer)
model = synthetic.bert(tokenizer)
model, optimizer, train, validation = accelerator.prepare(
    model,
    torch.optim.AdamW(model.parameters(), lr=1e-3),
    DataLoader(synthetic.encoded_reviews(tokenizer, 480), batch_size=8, shuffle=True, collate_fn=collator),
    DataLoader(synthetic.encoded_reviews(tokenizer, 160, seed=1), batch_size=16, collate_fn=collator),
)

for epoch in range(4):
    model.train()
    for batch in train:
        with accelerator.accumulate(model):
            accelerator.backward(model(**batch).loss)
            optimizer.step()
            optimizer.zero_grad()
    model.eval()
    correct = []
    for batch in validation:
        with torch.no_grad():
            predictions = model(**batch).logits.argmax(-1)
        correct.append(accelerator.gather_for_metrics(predictions == batch["labels"]))
    accelerator.print(epoch, torch.cat(correct).float().mean().item())
    accelerator.save_state("checkpoint")
accelerator.end_training()
